"""Interactive teaching by a person, in a browser."""
