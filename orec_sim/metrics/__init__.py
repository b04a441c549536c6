"""The measures of runs, and the significance test that compares them."""
