"""Studies of the teaching protocol over many orderings, for one robot or a fleet."""
