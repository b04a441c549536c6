"""The steps by which a `SimulatedScene` turns the key of a view into points and images."""
