"""The export of tables as LaTeX."""
