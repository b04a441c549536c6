"""Arms that are driven by their motors, and push, pick and place objects."""
