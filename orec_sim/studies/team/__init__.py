"""The team study: robots in one scene that answer the teacher together."""
