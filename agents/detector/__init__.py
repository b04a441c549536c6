"""An SVM cascade that detects one object category in whole frames."""
