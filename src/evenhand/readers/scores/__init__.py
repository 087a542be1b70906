"""Parsers for tables of scores."""
