"""From a name to a class and its settings."""
