"""Benchmarks that mainly measure accuracy: of preprocessing, agents and statistical tests."""
