"""Simulated clutter, and the training and the benchmarks of the segmentation."""
