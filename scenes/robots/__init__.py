"""Robots that carry the camera."""
