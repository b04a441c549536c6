"""Readers of mesh, glTF, URDF and xacro files."""
