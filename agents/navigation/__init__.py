"""Agents that navigate a building."""
