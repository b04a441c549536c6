"""Descriptors, their distances and their cache."""
