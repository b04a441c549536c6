"""Transforms, cameras, boxes, voxels and planes."""
