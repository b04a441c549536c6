"""Executors that run a study's jobs, locally or on Ray. No other package imports Ray."""
