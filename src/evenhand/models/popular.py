"""The non-personalised popularity baseline."""

from dataclasses import dataclass

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.data.overlay import OverlayMatrix
from evenhand.models.base import MODELS, Arrays, Model, ProgressCallback, Scorer, require_array
from evenhand.models.sparse import compute_item_stats
from evenhand.utils.arrays import Floats, Ints


def compute_popularity(
    matrix: InteractionMatrix, scale: RatingScale, item_count: int | None = None
) -> Floats:
    """Return like counts scaled to 0..1. The summed margin over the like threshold breaks ties."""
    counts, likes, sums = compute_item_stats(matrix, scale)[:, :item_count]
    margins = sums - counts * scale.liked
    scores = likes + (margins - margins.min()) / (2 * np.ptp(margins) or 1)
    return np.asarray(scores / (scores.max() or 1), np.float32)


@MODELS.add
@dataclass(frozen=True, kw_only=True)
class Popular(Model):
    """An item's score is its like count divided by the maximum like count."""

    name = "popular"
    summary = "The most liked items, the same for everyone. A baseline."

    def fit(
        self, matrix: InteractionMatrix, scale: RatingScale, seed: int, progress: ProgressCallback
    ) -> Scorer:
        scorer = _PopularScorer(compute_popularity(matrix, scale), scale)
        progress(1)
        return scorer

    def load_scorer(self, arrays: Arrays, matrix: InteractionMatrix, scale: RatingScale) -> Scorer:
        return _PopularScorer(require_array(arrays, "popularity", matrix.item_count), scale)


class _PopularScorer(Scorer):
    def __init__(self, scores: Floats, scale: RatingScale) -> None:
        self._scores = scores
        self._scale = scale

    def score_items(self, matrix: InteractionMatrix, users: Ints) -> Floats:
        return np.tile(self._scores, (len(matrix), 1))

    def update_histories(self, histories: OverlayMatrix) -> Scorer:
        return self._recount_likes(histories)

    def select_users(self, users: Ints, histories: InteractionMatrix) -> Scorer:
        return self._recount_likes(histories)

    def _recount_likes(self, histories: InteractionMatrix) -> Scorer:
        scores = compute_popularity(histories, self._scale, len(self._scores))
        return _PopularScorer(scores, self._scale)

    def get_arrays(self) -> Arrays:
        return {"popularity": self._scores}
