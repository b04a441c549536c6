"""K-fold cross-validation."""
