"""Small tools that know nothing of objects or lessons."""
