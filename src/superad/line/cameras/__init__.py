"""Cameras: one thread for each, over a device of its kind."""
