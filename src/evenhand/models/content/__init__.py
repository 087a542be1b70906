"""Cold start for items: scores from catalog features, and from interactions after the fit."""
