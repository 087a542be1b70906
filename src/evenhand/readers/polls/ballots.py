"""Convert rankings to Borda scores."""

import numpy as np

from evenhand.utils.arrays import Floats


def compute_borda_scores(ranks: Floats) -> Floats:
    """Score members × items `ranks` (lowest is best) as the items beaten plus half of those tied.

    NaN means unranked, which ties for last. A row that is all NaN stays NaN.
    """
    is_unranked = np.isnan(ranks)
    item_count = ranks.shape[1]
    order = np.argsort(ranks, axis=1)  # NaN sorts last.
    sorted_ranks = np.take_along_axis(ranks, order, axis=1)
    is_tied = (sorted_ranks[:, 1:] == sorted_ranks[:, :-1]) | np.isnan(sorted_ranks[:, :-1])
    is_run_start = np.ones(ranks.shape, bool)
    is_run_start[:, 1:] = ~is_tied
    starts = np.flatnonzero(is_run_start)
    sizes = np.diff(starts, append=ranks.size)
    points = np.repeat(item_count - 1 - starts % item_count - (sizes - 1) / 2, sizes)
    scores = np.empty(ranks.shape)
    np.put_along_axis(scores, order, points.reshape(ranks.shape), axis=1)
    scores[is_unranked.all(axis=1)] = np.nan
    return scores
