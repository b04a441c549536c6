"""Benchmarks of scaling over runs, workers, hosts and GPUs."""
