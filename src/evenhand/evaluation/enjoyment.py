"""Metrics on held-out rating values: dislikes in lists, and the accuracy of predictions."""

from typing import NamedTuple

import numpy as np

from evenhand.api.recommender import Recommender
from evenhand.data.groups import Groups
from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.evaluation.reliability import RATING_EVENTS, RELIABILITY_SHAPE, sum_by_bin
from evenhand.models.enjoyment.features import find_enjoyed
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import make_slices

_USERS_PER_BLOCK = 32
_MAX_CHUNK_CELL_COUNT = 1 << 20


class PredictionSums(NamedTuple):
    """Sums over held-out ratings. All are 0 for a model that predicts no ratings."""

    squared_errors: Floats  # the rating count, and the sum of squared errors
    reliability: Floats  # RATING_EVENTS × the bins of RELIABILITY_SHAPE


def compute_rating_metrics(
    test: InteractionMatrix, scale: RatingScale, groups: Groups, lists: Ints
) -> dict[str, Floats]:
    """Return each group's `dislike_share`, `someone_disliked` and `all_liked`; NaN if undefined."""
    stride = test.item_count + 1  # Padding (-1) then matches no entry.
    # The sentinel keeps every searchsorted result in bounds.
    keys = np.append(test.row_indices * np.int64(stride) + test.indices, np.iinfo(np.int64).max)
    values = np.append(test.values, np.float32(np.nan))
    group_indices = np.repeat(np.arange(groups.group_count), groups.sizes)
    counts = np.empty((3, len(groups.members)))
    for chunk in make_slices(len(groups.members), 1 + _MAX_CHUNK_CELL_COUNT // lists.shape[1]):
        listed = groups.members[chunk, None] * stride + lists[group_indices[chunk]]
        entries = np.searchsorted(keys, listed)
        ratings = np.where(keys[entries] == listed, values[entries], np.float32(np.nan))
        masks = ~np.isnan(ratings), scale.find_likes(ratings), scale.find_dislikes(ratings)
        counts[:, chunk] = np.sum(masks, axis=2)
    rated, liked, disliked = np.add.reduceat(counts, groups.indptr[:-1], axis=1)
    if scale.disliked is None:
        disliked[:] = np.nan
    return {
        "dislike_share": disliked / np.where(rated, rated, np.nan),
        "someone_disliked": np.minimum(disliked, 1),
        "all_liked": (liked == groups.sizes * lists.shape[1]).astype(np.float64),
    }


def compute_prediction_sums(
    recommender: Recommender, test: InteractionMatrix, users: Ints
) -> PredictionSums:
    """Compare predictions with the ratings of `users` in `test`. Plays count as log2(1 + plays)."""
    sums = PredictionSums(np.zeros(2), np.zeros((len(RATING_EVENTS), *RELIABILITY_SHAPE[1:])))
    enjoyment, scale = recommender.enjoyment, recommender.scale
    if enjoyment is None:
        return sums
    users = users[test.row_lengths[users] > 0]
    for block in make_slices(len(users), _USERS_PER_BLOCK):
        histories = recommender.histories.select_rows(users[block])
        entries = test.select_rows(users[block])
        items, columns = np.unique(entries.indices, return_inverse=True)
        rating, p_like, p_dislike = enjoyment.predict_items(histories, items)
        cells = entries.row_indices, columns
        errors = scale.transform_values(rating[cells]) - scale.transform_values(entries.values)
        sums.squared_errors[:] += np.array([len(errors), errors @ errors])
        sums.reliability[0] += sum_by_bin(p_like[cells], find_enjoyed(entries, scale, histories))
        if p_dislike is not None:
            sums.reliability[1] += sum_by_bin(p_dislike[cells], scale.find_dislikes(entries.values))
    return sums
