"""Calibration features of a user-item pair: each model's score, and user and item statistics."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.models.base import Scorer
from evenhand.models.simd import allocate_aligned, pad_length
from evenhand.models.sparse import compute_item_stats, compute_row_means
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import jit_kernel
from evenhand.utils.ranking import get_lane_count, rank_top_values

type CentredScores = tuple[Floats, Floats]
"""One model's users × columns scores, and each user's mean score over all items."""

_TOP_COUNT = 30
_ITEM_PRIOR, _USER_PRIOR = 10, 3
_MAX_MAGNITUDE, _SOFTENING, _MIN_SPREAD = np.float32(4), np.float32(0.1), np.float32(1e-30)


class Features(NamedTuple):
    """The features of some users for all items. Item axes are padded to a multiple of `LANES`."""

    by_pair: Floats  # users × models × items
    by_item: Floats  # features × items
    by_user: Floats  # users × features

    def gather_vectors(self, user: int, items: Ints) -> Floats:
        """Return the feature vectors of one `user`, with a row for each of `items`."""
        user_features = np.repeat(self.by_user[user, :, None], len(items), axis=1)
        return np.vstack([self.by_pair[user][:, items], self.by_item[:, items], user_features]).T


def count_features(model_count: int) -> int:
    """Return the length of a feature vector for `model_count` models."""
    return 2 * model_count + 7


@jit_kernel
def _normalize_scores(
    scores: Floats, centres: Floats, indptr: Ints, seen: Ints, out: Floats, model: int
) -> Floats:
    """Map each user's mean score to 0 and top unseen scores to about 1, in `out[:, model]`.

    Return each user's spread: the mean of those top scores minus the overall mean.
    """
    size = scores.shape[1]
    top_count, spreads = min(_TOP_COUNT, -(-size // 10)), np.empty(len(scores), np.float32)
    order, ranked = np.empty(size + 1, np.int32), np.empty(size + 1)
    lanes = np.empty(get_lane_count(top_count, size))
    for user in range(len(scores)):
        row, normalized, centre = scores[user], out[user, model][:size], centres[user]
        for item in range(size):
            normalized[item] = row[item] - centre
        for entry in range(indptr[user], indptr[user + 1]):
            normalized[seen[entry]] = 0
        total = 0.0
        ranked_count = rank_top_values(normalized, top_count, order, ranked, lanes)
        for rank in range(min(top_count, ranked_count)):
            total += ranked[rank]
        spreads[user] = spread = max(np.float32(total / top_count), _MIN_SPREAD)
        for item in range(size):
            value = min(max((row[item] - centre) / spread, -_MAX_MAGNITUDE), _MAX_MAGNITUDE)
            normalized[item] = value / np.sqrt(abs(value) + _SOFTENING)
    return spreads


class FeatureExtractor:
    """Computes features from `scorers` that were trained on `matrix`."""

    def __init__(
        self,
        scorers: Sequence[Scorer],
        matrix: InteractionMatrix,
        scale: RatingScale,
        item_count: int | None = None,
    ) -> None:
        self.scorers = scorers
        self._scale = scale
        counts, likes, _ = compute_item_stats(matrix, scale)[:, :item_count]
        self._item_count, total = len(counts), max(1, int(counts.sum()))
        self.like_rate = likes.sum() / total
        self._by_item = allocate_aligned(2, pad_length(len(counts)))
        self._by_item[0, : len(counts)] = np.log((counts + 1) / total)
        smoothed_likes = likes + _ITEM_PRIOR * self.like_rate
        self._by_item[1, : len(counts)] = smoothed_likes / (counts + _ITEM_PRIOR)
        self._item_means = (self._by_item[:, : len(counts)] * counts).sum(axis=1) / total

    def with_scorers(
        self, scorers: Sequence[Scorer], matrix: InteractionMatrix
    ) -> FeatureExtractor:
        """Return an extractor for the same items, with the item statistics of `matrix`."""
        return FeatureExtractor(scorers, matrix, self._scale, self._item_count)

    def extract_features(self, matrix: InteractionMatrix, users: Ints) -> Features:
        """Compute the features for the arguments of `Scorer.score_items`."""
        shape = len(matrix), len(self.scorers), pad_length(matrix.item_count)
        by_pair = np.zeros(shape, np.float32)
        scores = (scorer.score_items(matrix, users) for scorer in self.scorers)
        centred_scores = ((values, values.mean(axis=1)) for values in scores)
        by_user = self._normalize_models(matrix, centred_scores, matrix, by_pair)
        return Features(by_pair, self._by_item, by_user)

    def extract_candidate_features(
        self, matrix: InteractionMatrix, items: Ints, centred_scores: Iterable[CentredScores]
    ) -> Features:
        """Compute the features of users × slots unseen `items`, which include the top items.

        Here the items' features differ by user, so they follow the models' in `by_pair`.
        """
        model_count, size = len(self.scorers), items.shape[1]
        by_pair = np.zeros((len(matrix), model_count + 2, pad_length(size)), np.float32)
        for row, values in enumerate(self._by_item, model_count):
            by_pair[:, row, :size] = values.take(items)
        no_entries = matrix.filter_entries(np.zeros(matrix.entry_count, np.bool_))
        by_user = self._normalize_models(matrix, centred_scores, no_entries, by_pair)
        return Features(by_pair, np.zeros((2, pad_length(size)), np.float32), by_user)

    def _normalize_models(
        self,
        matrix: InteractionMatrix,
        centred_scores: Iterable[CentredScores],
        seen: InteractionMatrix,
        by_pair: Floats,
    ) -> Floats:
        """Write each model's normalised scores to `by_pair`, and return the users' features."""
        by_user = self._compute_user_features(matrix)
        for model, (scores, centres) in enumerate(centred_scores):
            spreads = _normalize_scores(scores, centres, seen.indptr, seen.indices, by_pair, model)
            by_user.append(np.log(np.maximum(spreads, 1e-4)))
        return np.stack(by_user, axis=1, dtype=np.float32)

    def _compute_user_features(self, matrix: InteractionMatrix) -> list[Floats]:
        """Compute each user's activity and like rate, and the mean features of their items."""
        popularity, item_like_rate = self._by_item[:, matrix.indices]
        likes = self._scale.find_likes(matrix.values).astype(np.float32)
        like_rate = compute_row_means(matrix, likes, self.like_rate, _USER_PRIOR)
        return [
            np.log1p(matrix.row_lengths),
            like_rate,
            np.log(like_rate * matrix.row_lengths + 1),
            compute_row_means(matrix, popularity, self._item_means[0], _USER_PRIOR),
            compute_row_means(matrix, item_like_rate, self._item_means[1], _USER_PRIOR),
        ]
