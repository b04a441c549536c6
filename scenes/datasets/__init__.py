"""Recorded data sets and mesh collections, in each supported layout."""
