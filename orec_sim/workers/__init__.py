"""What runs in an actor, or in this process without Ray."""
