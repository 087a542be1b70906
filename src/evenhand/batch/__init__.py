"""Batch recommendation for any number of groups, in bounded memory, with checkpoints."""

from evenhand.batch.job import Summary, write_lists

__all__ = ["Summary", "write_lists"]
