"""The HTML report, terminal tables and videos."""
