"""Separation of stacked and touching objects: from points to patches, regions and objects."""
