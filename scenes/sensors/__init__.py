"""Sensor models: the depth camera and the lidar."""
