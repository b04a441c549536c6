"""The built-in agents, and the storage of the views that they are taught."""
