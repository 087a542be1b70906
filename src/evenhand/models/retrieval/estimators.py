"""Choosing a model's estimator at the fit, and storing it."""

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.models.base import Arrays, Scorer, require_array
from evenhand.models.retrieval import table
from evenhand.models.retrieval.base import Estimator
from evenhand.models.retrieval.head import HeadEstimator, get_warm_scorer
from evenhand.models.retrieval.retriever import supports_retrieval

_STORED_TYPES = (table.CandidateTable, HeadEstimator)  # A file holds the index.
_MIN_ITEM_COUNT = 4 * table.CANDIDATE_COUNT
_MAX_TABLE_CELL_COUNT = 50_000_000  # The fit scores this many pairs in a few seconds.


def fit_estimator(
    scorer: Scorer, histories: InteractionMatrix, scale: RatingScale
) -> Estimator | None:
    """Return the estimator for a model of this size, or None if exact scores are to be used."""
    user_count, item_count = len(histories), histories.item_count
    if not scorer.gives_probabilities or item_count <= _MIN_ITEM_COUNT:
        return None
    if (
        user_count <= table.MAX_USER_COUNT
        and item_count <= table.MAX_ITEM_COUNT
        and user_count * item_count <= _MAX_TABLE_CELL_COUNT
    ):
        estimator = table.CandidateTable(scorer, histories, scale)
        estimator.precompute_rows()
        return estimator
    is_supported = supports_retrieval(get_warm_scorer(scorer))
    return HeadEstimator(scorer, histories, scale) if is_supported else None


def get_estimator_arrays(estimator: Estimator) -> Arrays:
    """Return the named arrays from which `load_estimator` rebuilds `estimator`."""
    type_index = _STORED_TYPES.index(type(estimator))
    return {"type": np.array([type_index], np.uint8), **estimator.get_arrays()}


def load_estimator(
    arrays: Arrays, scorer: Scorer, histories: InteractionMatrix, scale: RatingScale
) -> Estimator:
    """Invert `get_estimator_arrays`. Raise KeyError or ValueError if they are inconsistent."""
    type_index = require_array(arrays, "type", 1, dtype=np.uint8)[0]
    if type_index == 1 and supports_retrieval(get_warm_scorer(scorer)):
        return HeadEstimator(scorer, histories, scale)
    if type_index != 0 or histories.item_count <= table.CANDIDATE_COUNT:
        raise ValueError("the estimator does not match the model")
    estimator = table.CandidateTable(scorer, histories, scale)
    if len(arrays) > 1:
        estimator.load_rows(arrays)
    return estimator
