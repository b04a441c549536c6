"""Rigid bodies, furniture and their physics."""
