"""Memories: their file format, its migrations, and the `Memory` class."""
