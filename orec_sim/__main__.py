"""Runs the command line, as `python -m orec_sim`."""

from orec_sim.cli import main

main()
