"""Renderers, which turn bodies into ideal colour, depth and mask images."""
