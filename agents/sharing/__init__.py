"""The built-in sharing policies of a fleet."""
