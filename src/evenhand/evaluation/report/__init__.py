"""An experiment's HTML report."""
