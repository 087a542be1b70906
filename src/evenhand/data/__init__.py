"""Id maps, the interaction matrix, groups, splits, tables and the model file."""
