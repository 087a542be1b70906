"""The choice model: what a group will choose, from its own and similar groups' choices."""
