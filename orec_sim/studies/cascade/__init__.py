"""Studies in which an operator trains a cascade detector."""
