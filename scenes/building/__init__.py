"""Public buildings in which a wheeled robot has to reach a goal."""
