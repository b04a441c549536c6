"""The resolution of settings into a plan: a scene, configurations and an executor."""
