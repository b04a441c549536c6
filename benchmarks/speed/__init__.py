"""Benchmarks that mainly measure the run time and memory of one machine."""
