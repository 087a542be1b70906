"""Long-term fairness: a record of past sessions, and the weight adjustment that it implies."""

from evenhand.ledger.ledger import Ledger, Standing

__all__ = ["Ledger", "Standing"]
