"""Variational Bayesian matrix factorisation, with priors regressed on who rated what.

Which items a user chose to rate predicts their ratings, and so does who chose an item. The prior
variances and the noise are learned too, so there is no regularisation to tune.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.models.enjoyment.posterior import (
    Posteriors,
    Regressors,
    build_regressors,
    solve_posteriors,
)
from evenhand.models.simd import LANES
from evenhand.models.sparse import multiply_sparse, transpose_matrix
from evenhand.utils.arrays import Floats

_MAX_RANK, _POWER_ITERATION_COUNT, _SWEEP_COUNT = 128, 3, 9
_PRIOR_RIDGE = 200
_INTERCEPT_SCALE = 10  # Keeps the ridge from shrinking the intercept.
# The initial prior counts as this many rows, which matters only on small data.
_INITIAL_VARIANCE, _INITIAL_VARIANCE_WEIGHT = 0.05, 5


class Factorization(NamedTuple):
    """All that is needed to fold in a user. No user's factors are kept."""

    item_means: Floats  # items × LANES
    item_variances: Floats
    prior_loadings: Floats  # what having rated each item adds to a user's prior mean
    prior_offsets: Floats  # 2 × LANES: the effect of log(1 + history length), and the intercept
    prior_precision: Floats
    noise_variance: Floats  # of shape (1,)
    item_embeddings: Floats  # unit vectors, whose products tell how alike two audiences are

    def fold_in_users(self, matrix: InteractionMatrix, regressors: Regressors) -> Posteriors:
        """Solve the posteriors of the rows of `matrix`, whose values are standardised."""
        prior_means = multiply_sparse(_normalize_pattern(matrix), self.prior_loadings)
        prior_means += np.log1p(matrix.row_lengths)[:, None] * self.prior_offsets[0]
        prior_means += self.prior_offsets[1]
        noise_variance = float(self.noise_variance[0])
        return solve_posteriors(
            matrix, regressors, prior_means, self.prior_precision, noise_variance
        )


def _normalize_pattern(matrix: InteractionMatrix) -> InteractionMatrix:
    """Replace each value with 1 / √(1 + its row's length)."""
    lengths = matrix.row_lengths
    return replace(matrix, values=((lengths + 1.0) ** -0.5).astype(np.float32).repeat(lengths))


def _embed_pattern(
    by_user: InteractionMatrix, by_item: InteractionMatrix, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Return a truncated SVD of who rated what: the item loadings, users and items."""
    users, items = _normalize_pattern(by_user), _normalize_pattern(by_item)
    transposed = transpose_matrix(users)
    damping = ((by_item.row_lengths[:, None] + 10.0) ** -0.25).astype(np.float32)
    rank = min(_MAX_RANK, len(by_user), len(by_item))
    basis = rng.standard_normal((len(by_item), rank), np.float32)
    for _ in range(_POWER_ITERATION_COUNT):
        projected = multiply_sparse(transposed, multiply_sparse(users, damping * basis))
        basis = np.ascontiguousarray(np.linalg.qr(damping * projected)[0])
    user_vectors = multiply_sparse(users, damping * basis)
    rotation = np.linalg.eigh(user_vectors.T @ user_vectors)[1][:, ::-1]
    user_vectors = user_vectors @ rotation
    norms = np.linalg.norm(user_vectors, axis=0)
    item_vectors = multiply_sparse(items, user_vectors / np.maximum(norms, 1e-3 * norms[0]))
    user_unit, item_unit = (np.sqrt(np.mean(side**2)) for side in (user_vectors, item_vectors))
    return (
        damping * basis @ rotation / user_unit,
        user_vectors / user_unit,
        item_vectors / item_unit,
    )


class _Prior:
    """One side's Gaussian prior, whose mean is a ridge regression on the side's features."""

    def __init__(self, vectors: Floats, matrix: InteractionMatrix) -> None:
        log_lengths = np.log1p(matrix.row_lengths)
        self.mean_log_length = log_lengths.mean()
        extra = log_lengths - self.mean_log_length, np.full(len(vectors), _INTERCEPT_SCALE)
        self._features = np.column_stack([vectors, *extra]).astype(np.float32)
        ridge = _PRIOR_RIDGE * np.eye(self._features.shape[1])
        self._inverse_gram = np.linalg.inv(self._features.T @ self._features + ridge)
        self.coefficients = np.zeros((len(ridge), LANES), np.float32)
        self.means = self._features @ self.coefficients
        self.precision = np.eye(LANES) / (2 * _INITIAL_VARIANCE)

    def update_parameters(self, posteriors: Posteriors) -> None:
        moments = self._features.T @ posteriors.means
        self.coefficients = (self._inverse_gram @ moments).astype(np.float32)
        self.means = self._features @ self.coefficients
        errors = (posteriors.means - self.means).astype(np.float64)
        variances = posteriors.variances.sum(axis=0) + _INITIAL_VARIANCE * _INITIAL_VARIANCE_WEIGHT
        scatter = errors.T @ errors + np.diag(variances)
        self.precision = np.linalg.inv(scatter / (len(errors) + _INITIAL_VARIANCE_WEIGHT))


def fit_factorization(by_user: InteractionMatrix, rng: np.random.Generator) -> Factorization:
    """Fit the model to standardised values, by alternating between users and items."""
    by_item = transpose_matrix(by_user)
    loadings, user_vectors, item_vectors = _embed_pattern(by_user, by_item, rng)
    user_prior, item_prior = _Prior(user_vectors, by_user), _Prior(item_vectors, by_item)
    # The first singular vector is popularity, which says nothing about an item's kind.
    embeddings = np.zeros((len(by_item), LANES), np.float32)
    embeddings[:, : min(LANES, item_vectors.shape[1] - 1)] = item_vectors[:, 1 : LANES + 1]
    means, variances = 0.15 * embeddings, np.zeros_like(embeddings)
    means[:, -1], noise_variance = 0, 0.6
    for _ in range(_SWEEP_COUNT):
        for matrix, prior in ((by_user, user_prior), (by_item, item_prior)):
            regressors = build_regressors(means, variances)
            solved = solve_posteriors(
                matrix, regressors, prior.means, prior.precision, noise_variance
            )
            prior.update_parameters(solved)
            if matrix is by_user:
                error = np.square(solved.residuals).sum() + solved.uncertainties.sum()
                error += by_item.row_lengths @ variances[:, -1]
                noise_variance = max(0.01, float(error) / len(solved.residuals))
            means, variances = solved.means, solved.variances
    length_effect, intercept = user_prior.coefficients[-2:]
    intercept = _INTERCEPT_SCALE * intercept - user_prior.mean_log_length * length_effect
    arrays = (
        means,
        variances,
        loadings @ user_prior.coefficients[:-2],
        [length_effect, intercept],
        user_prior.precision,
        [noise_variance],
        embeddings / np.maximum(np.linalg.norm(embeddings, axis=1, keepdims=True), 1e-9),
    )
    return Factorization(*(np.ascontiguousarray(array, np.float32) for array in arrays))
