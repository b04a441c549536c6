"""Ready-made experiment files."""
