"""User-supplied embeddings, with a learned linear fold-in for new users."""

import dataclasses
from functools import partial

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.models.base import Arrays, limit_blas_threads, require_array
from evenhand.models.factors import ItemFactors
from evenhand.models.sparse import compute_preferences, multiply_sparse
from evenhand.models.user_factors import FactorScorer, UserFactors
from evenhand.utils.arrays import Floats, Ints

_MAX_EXAMPLE_COUNT = 20_000
_RIDGE = 1e-3


def _pool_item_vectors(matrix: InteractionMatrix, items: Floats, scale: RatingScale) -> Floats:
    """Return each row's preference-weighted sum of item vectors, with a bias column appended."""
    rows = compute_preferences(matrix, scale)
    values = rows.values / np.sqrt(rows.row_lengths, dtype=np.float32)[rows.row_indices]
    sums = multiply_sparse(dataclasses.replace(rows, values=values), items)
    return np.hstack([sums, np.ones((len(sums), 1), np.float32)])


def _fold_in_users(
    items: Floats, projection: ItemFactors, scale: RatingScale, matrix: InteractionMatrix
) -> Floats:
    return projection.compute_scores(_pool_item_vectors(matrix, items, scale))


class EmbeddingScorer(FactorScorer):
    """Scores are `users @ items.T`.

    The training loss is unknown, so a new user's vector comes from a ridge regression of known
    users' vectors on their pooled item vectors. That gives both the same score scale.
    """

    def __init__(
        self, users: Floats, items: Floats, projection: Floats, scale: RatingScale
    ) -> None:
        fold_in = partial(_fold_in_users, items, ItemFactors(projection.T), scale)
        self._user_factors = UserFactors(users, fold_in, len(items))
        self._items = items
        self._projection = projection
        self._packed_items = ItemFactors(items)

    @classmethod
    def from_vectors(
        cls, users: Floats, items: Floats, matrix: InteractionMatrix, scale: RatingScale
    ) -> EmbeddingScorer:
        """Fit the fold-in for float32 vectors with a row per user and per item of `matrix`."""
        active = np.flatnonzero(matrix.row_lengths)
        sample = np.random.default_rng(0).permutation(active)[:_MAX_EXAMPLE_COUNT]
        pooled = _pool_item_vectors(matrix.select_rows(sample), items, scale).astype(np.float64)
        with limit_blas_threads():
            gram = pooled.T @ pooled
            gram += np.diag(_RIDGE * gram.diagonal() + (gram.diagonal() == 0))
            projection = np.linalg.solve(gram, pooled.T @ users[sample])
        return cls(users, items, projection.astype(np.float32), scale)

    @classmethod
    def from_arrays(
        cls, arrays: Arrays, matrix: InteractionMatrix, scale: RatingScale
    ) -> EmbeddingScorer:
        """Rebuild the scorer from `get_arrays`."""
        size = len(arrays["folding"]) - 1
        return cls(
            require_array(arrays, "users", len(matrix), size),
            require_array(arrays, "items", matrix.item_count, size),
            require_array(arrays, "folding", size + 1, size),
            scale,
        )

    def score_items(self, matrix: InteractionMatrix, users: Ints) -> Floats:
        return self._packed_items.compute_scores(self._user_factors.compute_rows(matrix, users))

    def compute_affinities(self, sources: Ints, targets: Ints) -> Floats:
        projected = np.einsum("fg,tg->tf", self._projection[:-1], self._items[targets])
        return np.asarray(np.einsum("sf,tf->st", self._items[sources], projected))

    def get_arrays(self) -> Arrays:
        users = self._user_factors.to_array()
        return {"users": users, "items": self._items, "folding": self._projection}
