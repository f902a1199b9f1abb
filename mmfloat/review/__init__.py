"""Checking results, correcting their count and teaching the model, in a local page."""
