"""The public calls: `select`, `fit`, `load` and `wrap`."""
