"""Studies in which robots learn to navigate in some buildings, and are tested in others."""
