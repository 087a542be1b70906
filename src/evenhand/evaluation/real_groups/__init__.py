"""Evaluation on the held-out choices of real groups."""
