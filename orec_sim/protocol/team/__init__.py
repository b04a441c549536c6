"""Several robots that look at one object, and agree on an answer through a network."""
