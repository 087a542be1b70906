"""Offline evaluation on held-out ratings: splits, groups, metrics, significance and reports."""
