"""Feedback: interactions, items and user deletions that a database holds for a served model."""
