"""Tracking of the code and the files that a component depends on."""
