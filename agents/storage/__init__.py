"""The views that agents store, and nearest-neighbour search among them."""
