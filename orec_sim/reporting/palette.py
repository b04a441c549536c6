"""The colours of all plots."""

# Paul Tol's muted scheme and black: ten colours that colour-blind readers can tell apart.
COLORS = (
    *("#332288", "#CC6677", "#117733", "#88CCEE", "#DDCC77"),
    *("#882255", "#44AA99", "#999933", "#AA4499", "#000000"),
)
