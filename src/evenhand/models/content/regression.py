"""Regressing the collaborative embedding and the popularity of an item on its features."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.models.content.vocabulary import fit_ridge, predict_ridge
from evenhand.models.factors import ItemFactors
from evenhand.models.features import Features
from evenhand.models.simd import allocate_aligned, pad_length
from evenhand.models.sparse import (
    Csr,
    compute_item_stats,
    compute_preferences,
    get_csr_arrays,
    multiply_sparse,
    transpose_matrix,
)
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import jit_noalloc

RANK, FEATURE_COUNT = 128, 7
_POWER_ITERATION_COUNT = 2
_EMBEDDING_PENALTY, _POPULARITY_PENALTY = 0.4, 3.0
_SUPPORT_PRIOR = 10


class ContentRegression(NamedTuple):
    """A user's embedding is their history × `loadings`. An item's is predicted by ridge."""

    loadings: Floats  # warm items × RANK
    embedding_coefficients: Floats
    popularity_coefficients: Floats  # for log(1 + likes)

    def embed_users(self, preferences: InteractionMatrix) -> Floats:
        """Return a unit vector for each row of `preferences` over the warm items, or zeros."""
        return normalize_rows(multiply_sparse(preferences, self.loadings))


def normalize_rows(vectors: Floats) -> Floats:
    """Scale each row to unit length. A row of zeros stays so."""
    return np.asarray(vectors / np.sqrt((vectors * vectors).sum(axis=1, keepdims=True) + 1e-12))


def fit_regression(
    matrix: InteractionMatrix,
    scale: RatingScale,
    vectors: InteractionMatrix,
    regressor_count: int,
    rng: np.random.Generator,
) -> ContentRegression:
    """Fit on the items that have interactions in `matrix`. `vectors` has a row for each item."""
    counts, like_counts, _ = compute_item_stats(matrix, scale)
    preferences = compute_preferences(matrix, scale)
    row_scales = ((matrix.row_lengths + 1.0) ** -0.5).astype(np.float32)
    by_user = replace(preferences, values=preferences.values * row_scales[matrix.row_indices])
    by_item = transpose_matrix(by_user)
    # A truncated SVD by power iteration, in which popular items are damped.
    damping = ((counts[:, None] + 5) ** -0.25).astype(np.float32)
    basis = rng.standard_normal((len(by_item), RANK), np.float32)
    for _ in range(_POWER_ITERATION_COUNT + 1):
        basis = damping * multiply_sparse(by_item, multiply_sparse(by_user, damping * basis))
        eigenvalues, rotation = np.linalg.eigh(np.asarray(basis.T, np.float64) @ basis)
        eigenvalues = eigenvalues.clip(1e-8 * eigenvalues[-1] + 1e-20)
        basis = basis @ (rotation / np.sqrt(eigenvalues))[:, ::-1].astype(np.float32)
    loadings = np.ascontiguousarray(damping * basis)
    users = multiply_sparse(by_user, loadings)
    loadings /= (np.linalg.norm(users, axis=0) + 1e-6) ** 0.5
    users = normalize_rows(multiply_sparse(by_user, loadings))
    embeddings = normalize_rows(multiply_sparse(by_item, users))
    support = counts / (counts + _SUPPORT_PRIOR)
    popularity = np.log1p(like_counts[:, None])
    return ContentRegression(
        loadings,
        fit_ridge(vectors, regressor_count, embeddings, support, _EMBEDDING_PENALTY),
        fit_ridge(vectors, regressor_count, popularity, np.sqrt(support), _POPULARITY_PENALTY),
    )


@jit_noalloc
def _compute_cosines(users: Csr, sources: Csr, targets: Csr, profile: Floats, out: Floats) -> None:
    """Write the cosine of each user's summed `sources` to each of `targets`, in `out[:, 0]`.

    It is stored as about its signed square root. `profile` is zeroed scratch space, by token.
    """
    (indptr, items, preferences), (source_indptr, source_tokens, source_values) = users, sources
    target_indptr, target_tokens, target_values = targets
    for user in range(len(out)):
        for entry in range(indptr[user], indptr[user + 1]):
            item, preference = np.uint32(items[entry]), preferences[entry]
            for slot in range(np.uint64(source_indptr[item]), np.uint64(source_indptr[item + 1])):
                profile[np.uint32(source_tokens[slot])] += preference * source_values[slot]
        for row in range(len(target_indptr) - 1):
            total = np.float32(0)
            for slot in range(np.uint64(target_indptr[row]), np.uint64(target_indptr[row + 1])):
                total += profile[np.uint32(target_tokens[slot])] * target_values[slot]
            out[user, 0, row] = total
        square = 1e-12
        for entry in range(indptr[user], indptr[user + 1]):
            item = np.uint32(items[entry])
            for slot in range(np.uint64(source_indptr[item]), np.uint64(source_indptr[item + 1])):
                token = np.uint32(source_tokens[slot])
                square += profile[token] * profile[token]
                profile[token] = 0
        for row in range(len(target_indptr) - 1):
            cosine = out[user, 0, row] / np.sqrt(square)
            out[user, 0, row] = cosine / np.sqrt(abs(cosine) + 0.01)


def compute_item_cosines(vectors: InteractionMatrix, sources: Ints, targets: Ints) -> Floats:
    """Return sources × targets similarities of the rows of `vectors`."""
    one_hot = np.arange(len(sources) + 1), sources.astype(np.int32), np.ones(len(sources), "f4")
    out = np.zeros((len(sources), 1, len(targets)), np.float32)
    matrices = get_csr_arrays(vectors), get_csr_arrays(vectors.select_rows(targets))
    _compute_cosines(one_hot, *matrices, np.zeros(vectors.item_count, np.float32), out)
    return out[:, 0] ** 2


class ContentFeatures:
    """Computes the calibration network's inputs for the items in the rows of `targets`."""

    def __init__(
        self, regression: ContentRegression, sources: InteractionMatrix, targets: InteractionMatrix
    ) -> None:
        self._sources, self._targets = sources, targets
        embeddings = predict_ridge(targets, regression.embedding_coefficients)
        self._factors = ItemFactors(normalize_rows(embeddings))
        self._by_item = allocate_aligned(2, pad_length(len(targets)))
        popularity = predict_ridge(targets, regression.popularity_coefficients)
        self._by_item[:, : len(targets)] = popularity[:, 0], np.linalg.norm(embeddings, axis=1)

    def extract_features(
        self, preferences: InteractionMatrix, users: Floats, coverage: float = 1
    ) -> Features:
        """Describe the rows of `preferences`, whose embeddings are `users`.

        `coverage` is the share of a typical history that is left after holding items out.
        """
        by_pair = np.zeros((len(users), 2, self._by_item.shape[1]), np.float32)
        matrices = get_csr_arrays(self._sources), get_csr_arrays(self._targets)
        profile = np.zeros(self._sources.item_count, np.float32)
        _compute_cosines(get_csr_arrays(preferences), *matrices, profile, by_pair)
        by_pair[:, 1, : len(self._targets)] = self._factors.compute_scores(users)
        totals = np.bincount(preferences.row_indices, preferences.values, len(users))
        by_user = np.empty((len(users), 3), np.float32)
        by_user[:, 0] = np.log1p(preferences.row_lengths / coverage)
        by_user[:, 1] = np.log1p(np.maximum(totals, 0) / coverage)
        by_user[:, 2] = np.abs(users[:, 0])
        return Features(by_pair, self._by_item, by_user)
