"""Connecting to a Ray cluster, inspecting its nodes and reserving their resources."""
