"""The built-in descriptors that need no network."""
