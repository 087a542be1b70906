"""Active learning: the items whose ratings would tell most about a user."""

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.models.enjoyment.features import RatingFeatures
from evenhand.utils.arrays import Floats, Ints

_MAX_CANDIDATE_COUNT = 1000
_FAMILIARITY_EXPONENT = 0.5


def select_questions(
    features: RatingFeatures, history: InteractionMatrix, familiarity: Floats, count: int
) -> Ints:
    """Greedily select the items that most reduce the expected error of a user's predictions.

    Args:
        features: The fitted base predictors.
        history: One row: the user's ratings so far.
        familiarity: For each item, how likely the user is to know it; 0 to leave it out.
        count: How many items to select. Each accounts for the answers to those before it.
    """
    candidates = np.argsort(-familiarity, kind="stable")[: max(count, _MAX_CANDIDATE_COUNT)]
    candidates = candidates[familiarity[candidates] > 0]
    design, popularity = features.regressors.means, np.exp(features.by_item[0])
    importance = (design.T * popularity) @ design / popularity.sum()
    vectors, weights = design[candidates], familiarity[candidates] ** _FAMILIARITY_EXPONENT
    noise = features.factorization.noise_variance + features.by_item[1, candidates].clip(0)
    covariance = features.fold_in_users(history)[1].last_covariance.astype(np.float64)
    selected: list[int] = []
    for _ in range(min(count, len(candidates))):
        updates = vectors @ covariance
        variances = noise + (updates * vectors).sum(axis=1)
        gains = weights * ((updates @ importance) * updates).sum(axis=1) / variances
        gains[selected] = -np.inf
        selected.append(best := int(gains.argmax()))
        covariance -= np.outer(updates[best], updates[best]) / variances[best]
    return candidates[selected]
