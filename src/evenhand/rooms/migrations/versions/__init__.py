"""The schema revisions. A released revision never changes."""
