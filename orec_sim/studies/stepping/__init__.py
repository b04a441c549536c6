"""A lesson that the user steps, from a loop or as a Gymnasium environment."""
