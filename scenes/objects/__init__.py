"""The things that stand in simulated scenes: the built-in catalogue and users' meshes."""
