"""Members' weights, learned on validation data for a ranking metric."""
