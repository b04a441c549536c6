"""The stored results of a study: its directory, its record and its tables."""
