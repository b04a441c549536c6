"""The lesson, its measures, the check of an agent, and saved agents."""
