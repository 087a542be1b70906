"""From scores to lists: options, score sources, candidate filters and aggregation."""
