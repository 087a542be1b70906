"""TF-IDF vectors of items' tokens, and ridge regression on them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.data.item_tokens import ItemTokens
from evenhand.models.sparse import multiply_sparse, transpose_matrix
from evenhand.utils.arrays import Floats, Ints

_MAX_TOKEN_COUNT, _MAX_REGRESSOR_COUNT = 100_000, 10_000
_ITERATION_COUNT = 12


class Vocabulary(NamedTuple):
    """The tokens that warm items have, the most frequent first."""

    keys: Ints
    idf: Floats

    def encode_items(self, tokens: ItemTokens) -> InteractionMatrix:
        """Return items × tokens: rows of unit length, from which unknown tokens are dropped.

        Those count in the length as the rarest token does. Otherwise a cold item would have
        higher cosines than the held-out items on which the model is calibrated.
        """
        order = self.keys.argsort()
        slots = np.searchsorted(self.keys, tokens.keys, sorter=order).clip(max=len(order) - 1)
        is_known = self.keys[order[slots]] == tokens.keys
        items, columns = tokens.items[is_known], order[slots[is_known]]
        values = tokens.weights * np.where(is_known, self.idf[order[slots]], self.idf[-1])
        values = values[is_known] / np.sqrt(np.bincount(tokens.items, values**2))[items]
        return InteractionMatrix.from_pairs(items, columns, values, (tokens.item_count, len(order)))


def build_vocabulary(tokens: ItemTokens, warm_count: int) -> tuple[Vocabulary, int] | None:
    """Return the vocabulary, and how many of its first tokens are frequent enough to regress on.

    Return None if no attribute is shared by several warm items and absent from others.
    """
    is_warm = tokens.items < warm_count
    keys, first, counts = np.unique(tokens.keys[is_warm], return_index=True, return_counts=True)
    is_shared = (counts > 1) & (counts < warm_count)
    if not (is_shared & tokens.is_attribute[is_warm][first]).any():
        return None
    order = np.argsort(-counts, kind="stable")[:_MAX_TOKEN_COUNT]
    idf = np.sqrt(1 + np.log(warm_count / counts[order]))
    regressor_count = min(_MAX_REGRESSOR_COUNT, int((counts > 1).sum()))
    return Vocabulary(keys[order], idf.astype(np.float32)), regressor_count


def _select_regressors(vectors: InteractionMatrix, count: int) -> InteractionMatrix:
    return replace(vectors.filter_entries(vectors.indices < count), item_count=count)


def fit_ridge(
    vectors: InteractionMatrix, count: int, targets: Floats, weights: Floats, penalty: float
) -> Floats:
    """Regress `targets` on the first `count` columns of `vectors`, by conjugate gradients.

    Returns:
        A row of coefficients for each column and, last, the intercept.
    """
    design = _select_regressors(vectors, count)
    weights = weights.astype(np.float32)
    weighted = transpose_matrix(replace(design, values=design.values * weights[design.row_indices]))
    intercept = np.average(targets, axis=0, weights=weights).astype(np.float32)
    diagonal = np.bincount(design.indices, design.values**2 * weights[design.row_indices], count)
    preconditioner = (1 / (diagonal[:, None] + penalty)).astype(np.float32)
    residual = multiply_sparse(weighted, np.ascontiguousarray(targets - intercept, np.float32))
    solution, direction = np.zeros_like(residual), np.zeros_like(residual)
    previous_norm = np.ones(targets.shape[1], np.float32)
    for _ in range(_ITERATION_COUNT):
        preconditioned = preconditioner * residual
        norm = np.einsum("tc,tc->c", residual, preconditioned)
        direction = preconditioned + direction * (norm / previous_norm)
        product = multiply_sparse(weighted, multiply_sparse(design, direction))
        product += np.float32(penalty) * direction
        step = norm / np.einsum("tc,tc->c", direction, product).clip(1e-20)
        solution += step * direction
        residual -= step * product
        previous_norm = norm.clip(1e-20)
    return np.vstack([solution, intercept])


def predict_ridge(vectors: InteractionMatrix, coefficients: Floats) -> Floats:
    """Apply the result of `fit_ridge` to each row of `vectors`."""
    design = _select_regressors(vectors, len(coefficients) - 1)
    return np.asarray(multiply_sparse(design, coefficients) + coefficients[-1])
