"""Matching, metrics, plots and the registered evaluator."""
