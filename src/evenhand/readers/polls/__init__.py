"""Parsers that convert form responses and PrefLib files to scores."""
