"""Sparse matrix operations: signed preferences, item subsets, transposition and products."""

import functools

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale, make_indptr
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import jit_noalloc, make_slices, map_in_threads

_MIN_PREFERENCE, _MAX_PREFERENCE = -0.5, 1.3
_PREFERENCE_PER_DOUBLING = 0.2
_ROWS_PER_TASK = 256
_CELLS_PER_TASK = 1 << 19

type Csr = tuple[Ints, Ints, Floats]


def get_csr_arrays(matrix: InteractionMatrix) -> Csr:
    """Return (indptr, indices, values), the form that kernels take."""
    return matrix.indptr, matrix.indices, matrix.values


def make_row_blocks(matrix: InteractionMatrix) -> list[slice]:
    """Split the rows into blocks whose dense scores fit the cache."""
    return make_slices(len(matrix), max(8, _CELLS_PER_TASK // matrix.item_count))


def compute_row_means(
    matrix: InteractionMatrix, values: Floats, prior: float = 0, weight: float = 0
) -> Floats:
    """Average per-entry `values` by row, shrunk toward `prior` by `weight` pseudo-entries."""
    sums = np.bincount(matrix.row_indices, values, len(matrix))
    return np.asarray((sums + prior * weight) / np.maximum(matrix.row_lengths + weight, 1))


def compute_item_stats(matrix: InteractionMatrix, scale: RatingScale) -> Floats:
    """Return three rows: each item's interaction count, like count and sum of values."""
    return matrix.get_item_stats(scale.liked)


@functools.lru_cache(maxsize=16)
def _get_preference_knots(scale: RatingScale) -> tuple[Floats, Floats]:
    """Return the ascending ratings and preferences between which to interpolate."""
    knots = {scale.low: _MIN_PREFERENCE, scale.high: _MAX_PREFERENCE}
    knots[float(np.clip(scale.liked, scale.low, scale.high))] = 1.0
    ratings, preferences = np.array(sorted(knots.items())).T.copy()
    return ratings, preferences


def compute_preferences(matrix: InteractionMatrix, scale: RatingScale) -> InteractionMatrix:
    """Map values to signed preferences: 1 at the like threshold, negative at the lowest rating."""
    values = matrix.values.astype(np.float64)
    if scale.kind == "plays":
        strengths = scale.transform_values(values.clip(0))
        deviations = strengths - compute_row_means(matrix, strengths)[matrix.row_indices]
        preferences = (1 + _PREFERENCE_PER_DOUBLING * deviations).clip(0.3, 2)
    else:
        preferences = np.interp(values, *_get_preference_knots(scale))
    values = preferences.astype(np.float32)
    return InteractionMatrix(matrix.indptr, matrix.indices, values, matrix.item_count)


class ItemSubset:
    """A subset of the items, reindexed from 0, for models that cannot scale to all of them."""

    def __init__(self, items: Ints, item_count: int) -> None:
        is_valid = items.ndim == 1 and items.dtype == np.int64 and len(items) and items[0] >= 0
        if not is_valid or items[-1] >= item_count or (np.diff(items) <= 0).any():
            raise ValueError("the array items must hold ascending int64 item indices in range")
        self.items = items
        self.is_partial = len(items) < item_count
        self.subset_indices = np.full(item_count, -1, np.int32)
        self.subset_indices[items] = np.arange(len(items))

    @classmethod
    def select_most_frequent(cls, matrix: InteractionMatrix, count: int) -> ItemSubset:
        """Select the `count` items with the most interactions."""
        counts = np.bincount(matrix.indices, minlength=matrix.item_count)
        return cls(np.sort(np.argsort(-counts, kind="stable")[:count]), matrix.item_count)

    def __len__(self) -> int:
        return len(self.items)

    def restrict_columns(self, matrix: InteractionMatrix) -> InteractionMatrix:
        """Keep only the subset's columns of `matrix`, reindexed."""
        if not self.is_partial:
            return matrix
        kept = matrix.filter_entries(self.subset_indices[matrix.indices] >= 0)
        indices = self.subset_indices[kept.indices]
        return InteractionMatrix(kept.indptr, indices, kept.values, len(self))

    def expand_scores(self, scores: Floats) -> Floats:
        """Expand the subset's `scores` to all items, with 0 for the others."""
        if not self.is_partial:
            return scores
        expanded = np.zeros((len(scores), len(self.subset_indices)), np.float32)
        expanded[:, self.items] = scores
        return expanded


def transpose_matrix(matrix: InteractionMatrix) -> InteractionMatrix:
    """Return the items × users transpose of `matrix`."""
    indptr = make_indptr(np.bincount(matrix.indices, minlength=matrix.item_count))
    users, values = np.empty_like(matrix.indices), np.empty_like(matrix.values)
    _scatter_entries(*get_csr_arrays(matrix), indptr.copy(), users, values)
    return InteractionMatrix(indptr, users, values, len(matrix))


@jit_noalloc
def _scatter_entries(
    indptr: Ints, items: Ints, values: Floats, cursors: Ints, users_out: Ints, values_out: Floats
) -> None:
    for user in range(len(indptr) - 1):
        for entry in range(indptr[user], indptr[user + 1]):
            slot = cursors[items[entry]]
            cursors[items[entry]] = slot + 1
            users_out[slot] = user
            values_out[slot] = values[entry]


@jit_noalloc
def add_products(
    indptr: Ints, items: Ints, values: Floats, dense: Floats | Ints, out: Floats
) -> None:
    """Compute `out += sparse @ dense`, in a summation order that is independent of the batch."""
    for row in range(len(out)):
        sums, entry, stop = out[row], indptr[row], indptr[row + 1]
        # Unrolled by four to saturate memory bandwidth.
        while entry + 4 <= stop:
            a, b = dense[items[entry]], dense[items[entry + 1]]
            c, d = dense[items[entry + 2]], dense[items[entry + 3]]
            va, vb, vc, vd = values[entry], values[entry + 1], values[entry + 2], values[entry + 3]
            for column in range(len(sums)):
                sums[column] += (va * a[column] + vb * b[column]) + (
                    vc * c[column] + vd * d[column]
                )
            entry += 4
        for last in range(entry, stop):
            a, va = dense[items[last]], values[last]
            for column in range(len(sums)):
                sums[column] += va * a[column]


def multiply_sparse(rows: InteractionMatrix, dense: Floats | Ints) -> Floats:
    """Return `rows @ dense` for a float32 or int16 `dense`, using threads for large inputs."""
    out = np.zeros((len(rows), dense.shape[1]), np.float32)

    def multiply_block(block: slice) -> None:
        add_products(rows.indptr[block.start :], rows.indices, rows.values, dense, out[block])

    map_in_threads(multiply_block, make_slices(len(rows), _ROWS_PER_TASK))
    return out
