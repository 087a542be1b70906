"""The default `seen` policy of `consensus`: unseen items or, if there are none, the least seen."""

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.utils.arrays import Bools


def find_least_seen(seen: InteractionMatrix, is_candidate: Bools) -> tuple[Bools, int]:
    """Mark the candidates that the fewest rows of `seen` hold, and return that number too."""
    counts = np.bincount(seen.indices, minlength=seen.item_count)
    min_count = int(counts.min(initial=len(seen), where=is_candidate))
    return is_candidate & (counts == min_count), min_count
