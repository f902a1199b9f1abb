"""Checks of a data set, its duplicates, and splits that keep those on one side."""
