"""The comparisons, findings and tables that a report shows."""
