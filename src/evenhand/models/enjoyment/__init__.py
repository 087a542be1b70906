"""Rating prediction: how much a user would enjoy an item, given that they consume it."""
