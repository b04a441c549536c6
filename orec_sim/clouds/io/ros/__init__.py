"""Readers of ROS bags and messages."""
