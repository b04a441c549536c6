"""The built-in teaching protocols and simulated operators."""
