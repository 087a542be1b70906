"""A recommendation, its explanation and its rendering."""
