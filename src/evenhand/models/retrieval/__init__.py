"""Estimated probabilities: exact for a few hundred candidates per user, cheap for the rest."""
