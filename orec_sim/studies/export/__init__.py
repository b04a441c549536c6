"""The export of a simulated scene as a data set."""
