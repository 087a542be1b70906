"""The shared form of learned weights: log-linear in features of a member's history."""

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.utils.arrays import Floats

FEATURE_NAMES = ("like_count", "like_rate", "item_popularity")
_MAX_Z_SCORE = 2.5


def compute_user_features(histories: InteractionMatrix, scale: RatingScale) -> Floats:
    """Return users × `FEATURE_NAMES` as clipped z-scores. A user with no history gets zeros.

    Z-scores carry over from a training split to the whole data, in which histories are longer.
    """
    rows, lengths = histories.row_indices, histories.row_lengths
    like_counts = np.bincount(rows, scale.find_likes(histories.values), len(histories))
    log_counts = np.log(np.bincount(histories.indices)[histories.indices])
    popularity_sums = np.bincount(rows, log_counts, len(histories))
    has_history = lengths > 0
    values = np.column_stack([np.log1p(like_counts), like_counts, popularity_sums])[has_history]
    values[:, 1:] /= lengths[has_history, None]
    features = np.zeros((len(histories), len(FEATURE_NAMES)))
    # The floor keeps the rounding error of a constant feature near 0.
    features[has_history] = (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-6)
    return features.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)
