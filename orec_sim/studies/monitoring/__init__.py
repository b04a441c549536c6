"""Monitoring of a running study: the live report, TensorBoard and the callback."""
