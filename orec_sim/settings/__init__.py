"""Settings come from flags, experiment files or Python, and fill one model."""
