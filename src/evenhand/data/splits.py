"""Train/test splits: per user, or at one point in time."""

from typing import NamedTuple

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.utils.arrays import Bools, Floats


class Split(NamedTuple):
    """Disjoint train and test interactions of the same users."""

    train: InteractionMatrix
    test: InteractionMatrix
    train_times: Floats | None


def split_interactions(
    interactions: InteractionMatrix,
    test_fraction: float,
    rng: np.random.Generator,
    times: Floats | None = None,
) -> Split:
    """Hold out each user's latest entries, or a random sample if `times` is None.

    A user with two or more entries has at least one in each part. A single entry goes to `train`.
    """
    return split_by_mask(
        interactions, _make_test_mask(interactions, test_fraction, rng, times), times
    )


def find_time_cutoff(times: Floats, test_fraction: float) -> float:
    """Return the time from which nearest `test_fraction` of the entries lie. Ties stay together."""
    distinct, counts = np.unique(times, return_counts=True)
    if len(distinct) == 1:
        return float(distinct[0])
    test_counts = len(times) - counts.cumsum()[:-1]
    return float(distinct[1 + np.abs(test_counts - test_fraction * len(times)).argmin()])


def split_at_time(interactions: InteractionMatrix, times: Floats, cutoff: float) -> Split:
    """Hold out every entry at or after `cutoff`. A user's row may be empty in either part."""
    return split_by_mask(interactions, times >= cutoff, times)


def split_by_mask(interactions: InteractionMatrix, is_test: Bools, times: Floats | None) -> Split:
    """Hold out the entries where `is_test` is true."""
    return Split(
        interactions.filter_entries(~is_test),
        interactions.filter_entries(is_test),
        None if times is None else times[~is_test],
    )


def sample_rows(
    matrix: InteractionMatrix, max_entry_count: int, rng: np.random.Generator
) -> InteractionMatrix:
    """Return random rows with about `max_entry_count` entries, to bound the cost of training."""
    fraction = max_entry_count / len(matrix.values)
    if fraction >= 1:
        return matrix
    return matrix.select_rows(np.flatnonzero(rng.random(len(matrix)) < fraction))


def _make_test_mask(
    interactions: InteractionMatrix,
    test_fraction: float,
    rng: np.random.Generator,
    times: Floats | None,
) -> Bools:
    lengths, users = interactions.row_lengths, interactions.row_indices
    random_keys = rng.integers(1 << 32, size=len(users))
    if times is None:
        order = np.argsort(users.astype(np.int64) << 32 | random_keys, kind="stable")
    else:
        order = np.lexsort((random_keys, times, users))  # Ties break randomly, not by id.
    test_counts = np.minimum(np.maximum(1, np.rint(lengths * test_fraction)), lengths - 1)
    test_starts = interactions.indptr[1:] - test_counts.astype(np.int64)
    is_test = np.empty(len(users), np.bool_)
    is_test[order] = np.arange(len(users)) >= np.repeat(test_starts, lengths)
    return is_test
