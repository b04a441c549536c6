"""Where views come from: simulated worlds and recorded data sets."""
