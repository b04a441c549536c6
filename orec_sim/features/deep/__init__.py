"""Deep transfer features. On a GPU, this package needs only NumPy, Numba, torch and timm."""
