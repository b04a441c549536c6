"""Readers of cloud files, arrays and depth images."""
