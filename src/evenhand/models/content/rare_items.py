"""Using features to share a rare item's probability among the users more accurately."""

import numpy as np

from evenhand.models.base import Arrays, require_array
from evenhand.models.content.regression import normalize_rows
from evenhand.models.factors import ItemFactors
from evenhand.utils.arrays import Floats
from evenhand.utils.jit import jit_noalloc

_RANK = 16
_STRENGTH, _HALF_STRENGTH_COUNT = 1.5, 5
_MIN_LIFT = np.float32(0.2)


class RareItemLift:
    """A factor on each warm probability: linear in the user's embedding, and 1 on average."""

    def __init__(self, factors: Floats) -> None:
        self.factors = factors  # warm items × (_RANK + 1), with the intercept last
        self._item_factors = ItemFactors(factors)

    @classmethod
    def from_arrays(cls, arrays: Arrays, warm_count: int) -> RareItemLift:
        """Load the array `lift`. Raise KeyError or ValueError if it is inconsistent."""
        return cls(require_array(arrays, "lift", warm_count, _RANK + 1))

    def adjust_probabilities(self, users: Floats, probabilities: Floats, out: Floats) -> None:
        """Write the adjusted `probabilities` to the first columns of `out`."""
        inputs = np.ones((len(users), _RANK + 1), np.float32)
        inputs[:, :-1] = users[:, :_RANK]
        _multiply_odds(self._item_factors.compute_scores(inputs), probabilities, out)


@jit_noalloc
def _multiply_odds(lifts: Floats, probabilities: Floats, out: Floats) -> None:
    for user in range(len(lifts)):
        for item in range(lifts.shape[1]):
            probability = probabilities[user, item]
            lifted = max(lifts[user, item], _MIN_LIFT) * probability
            out[user, item] = lifted / (np.float32(1) - probability + lifted)


def build_rare_item_lift(embeddings: Floats, counts: Floats, mean_user: Floats) -> RareItemLift:
    """Weight the items' predicted `embeddings` down as their interaction `counts` grow."""
    strengths = _STRENGTH / (1 + (counts / _HALF_STRENGTH_COUNT) ** 2)
    slopes = normalize_rows(embeddings[:, :_RANK]) * strengths[:, None]
    intercepts = 1 - (slopes * mean_user[:_RANK]).sum(axis=1)
    return RareItemLift(np.column_stack([slopes, intercepts]).astype(np.float32))
