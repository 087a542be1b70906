"""Parsers for a user's data export from a site."""
