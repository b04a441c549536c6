"""Atomic files, locked directories and serialisation."""
