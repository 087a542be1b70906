"""Parsers for ratings, scores, groups, exports and polls."""
