"""Reproductions of the papers' experiments, compared with their published results."""
