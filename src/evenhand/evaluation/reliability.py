"""Probability calibration: predicted against observed frequencies."""

import numpy as np
import polars as pl

from evenhand.evaluation.metrics import GroundTruth
from evenhand.utils.arrays import Bools, Floats, Ints

LIST_EVENTS = ("item", "member")
"""A listed item is a hit for a member; the list has at least one hit for a member."""
RATING_EVENTS = ("like", "dislike")
"""A held-out rating is a like; it is a dislike."""
EVENTS = (*LIST_EVENTS, *RATING_EVENTS)

_BIN_EDGES = np.array([0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95])
RELIABILITY_SHAPE = (len(EVENTS), len(_BIN_EDGES) + 1, 3)
"""Events × probability bins × (case count, sum of probabilities, positive count)."""


class ReliabilityAccumulator:
    """Accumulates binned probabilities and hits in `sums`, for `LIST_EVENTS`."""

    def __init__(self, truth: GroundTruth, item_count: int) -> None:
        users = np.repeat(np.arange(len(truth.indptr) - 1), np.diff(truth.indptr))
        self._item_count = item_count
        # The sentinel keeps every searchsorted result in bounds.
        self._relevant_keys = np.append(users * item_count + truth.indices, np.iinfo(np.int64).max)
        self.sums = np.zeros((len(LIST_EVENTS), *RELIABILITY_SHAPE[1:]))

    def add_predictions(self, users: Ints, lists: Ints, predicted: Floats) -> None:
        """Add groups × members × ranks probabilities. NaN marks a seen item or padding."""
        keys = users[..., None] * self._item_count + lists[:, None]
        is_scored = ~np.isnan(predicted)
        hits = is_scored & (self._relevant_keys[np.searchsorted(self._relevant_keys, keys)] == keys)
        any_hit = 1 - np.nanprod(1 - predicted, axis=2, dtype=np.float64)
        self.sums[0] += sum_by_bin(predicted[is_scored], hits[is_scored])
        self.sums[1] += sum_by_bin(any_hit.ravel(), hits.any(axis=2).ravel())


def sum_by_bin(predicted: Floats, observed: Bools) -> Floats:
    """Return bins × (case count, sum of probabilities, positive count)."""
    bins = np.searchsorted(_BIN_EDGES, predicted, "right")
    return np.column_stack(
        [
            np.bincount(bins, weights, RELIABILITY_SHAPE[1])
            for weights in (None, predicted, observed)
        ]
    )


def build_reliability_frame(contenders: list[str], sums: Floats) -> pl.DataFrame:
    """Return a row per contender, event and non-empty bin of `sums`."""
    contender, event, _ = nonempty = np.nonzero(sums[..., 0])
    cases, predicted, observed = sums[nonempty].T
    return pl.DataFrame(
        {
            "contender": pl.Series(contenders).gather(contender),
            "event": pl.Series(EVENTS).gather(event),
            "cases": cases.astype(np.int64),
            "predicted": predicted / cases,
            "observed": observed / cases,
        }
    )
