"""Cameras' tags, and the way from a photo's pixels to the ground."""
