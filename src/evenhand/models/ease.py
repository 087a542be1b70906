"""EASE: a closed-form linear regression of each item's preference on all other items."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.models import sparse
from evenhand.models.base import (
    MODELS,
    Arrays,
    Model,
    ProgressCallback,
    Scorer,
    limit_blas_threads,
    require_array,
)
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.errors import EvenhandError
from evenhand.utils.jit import jit_kernel, jit_noalloc, make_slices, map_in_threads
from evenhand.utils.specs import declare_option

_PENALTY_PER_SQRT_USERS = 3.5
_ITEMS_PER_TASK = 64
_TILE_SIZE = 32
_MAX_LEVEL = 2**15 - 1


@jit_kernel
def _fill_gram_rows(by_item: sparse.Csr, by_user: sparse.Csr, first: int, rows: Floats) -> None:
    """Fill `rows` with the lower triangle of XᵀX, starting at row `first`."""
    (item_indptr, users, weights), (indptr, items, values) = by_item, by_user
    for row in range(len(rows)):
        item = first + row
        sums = np.zeros(item + 1)
        for position in range(item_indptr[item], item_indptr[item + 1]):
            entry, weight = np.uint64(indptr[users[position]]), weights[position]
            while items[entry] < item:
                sums[np.uint32(items[entry])] += weight * values[entry]
                entry += np.uint64(1)
            sums[item] += weight * weight
        for other in range(item + 1):
            rows[row, other] = sums[other]


@jit_noalloc
def _convert_to_weights(inverse: Floats, pivots: Floats) -> None:
    """Compute B = −P / diag(P) with a zero diagonal, in place, from the lower triangle of P."""
    for top in range(0, len(inverse), _TILE_SIZE):
        for left in range(0, top + 1, _TILE_SIZE):
            for row in range(top, min(top + _TILE_SIZE, len(inverse))):
                for column in range(left, min(left + _TILE_SIZE, row)):
                    value = inverse[row, column]
                    inverse[row, column] = -value / pivots[column]
                    inverse[column, row] = -value / pivots[row]
    for row in range(len(inverse)):
        inverse[row, row] = 0


@jit_noalloc
def _gather_block(levels: Ints, rows: Ints, columns: Ints, block: Ints) -> None:
    for row in range(len(rows)):
        for column in range(len(columns)):
            if rows[row] >= 0 and columns[column] >= 0:
                block[row, column] = levels[rows[row], columns[column]]


def _quantize_rows(weights: Floats) -> tuple[Ints, Floats]:
    """Quantise to int16 with a scale per row, overwriting `weights`. Scoring is memory-bound."""
    units = np.maximum(weights.max(axis=1), -weights.min(axis=1)).clip(1e-30) / _MAX_LEVEL
    weights /= units[:, None]
    return np.rint(weights, out=weights).astype(np.int16), units


def compute_lower_gram(matrix: InteractionMatrix) -> Floats:
    """Compute the lower triangle of XᵀX."""
    by_item, by_user = map(sparse.get_csr_arrays, (sparse.transpose_matrix(matrix), matrix))
    gram = np.zeros((matrix.item_count, matrix.item_count), np.float32)
    map_in_threads(
        lambda block: _fill_gram_rows(by_item, by_user, block.start, gram[block]),
        make_slices(len(gram), _ITEMS_PER_TASK),
    )
    return gram


class ItemWeights(NamedTuple):
    """The matrix B over a subset of the items. Row i is `levels[i] * units[i]`."""

    subset: sparse.ItemSubset
    levels: Ints
    units: Floats

    @classmethod
    def from_arrays(cls, arrays: Arrays, item_count: int) -> ItemWeights:
        """Invert `get_arrays`."""
        subset = sparse.ItemSubset(arrays["items"], item_count)
        levels = require_array(arrays, "levels", len(subset), len(subset), dtype=np.int16)
        return cls(subset, levels, require_array(arrays, "units", len(subset)))

    def get_arrays(self) -> Arrays:
        """Return the named arrays to store."""
        return {"items": self.subset.items, "levels": self.levels, "units": self.units}

    def scale_rows(self, matrix: InteractionMatrix) -> InteractionMatrix:
        """Return the subset's columns of `matrix` times `units`, to be multiplied by `levels`."""
        rows = self.subset.restrict_columns(matrix)
        return replace(rows, values=rows.values * self.units.take(rows.indices))

    def score_subset(self, matrix: InteractionMatrix) -> Floats:
        """Return `matrix` × B, with a column for each item of the subset."""
        return sparse.multiply_sparse(self.scale_rows(matrix), self.levels)

    def copy_column(self, item: int) -> Ints:
        """Return the column of `levels` for `item`, or zeros if it is outside the subset."""
        column = self.subset.subset_indices[item]
        return self.levels[:, column].copy() if column >= 0 else np.zeros_like(self.levels[0])

    def gather_levels(self, rows: Ints, items: Ints) -> Ints:
        """Return `levels` at the subset's `rows` and at `items`, with 0 outside the subset."""
        levels = np.zeros((len(rows), len(items)), np.int16)
        _gather_block(self.levels, rows, self.subset.subset_indices.take(items), levels)
        return levels


def fit_item_weights(
    subset: sparse.ItemSubset, rows: InteractionMatrix, penalty: float
) -> ItemWeights:
    """Solve for B, given `rows` whose columns are those of `subset`."""
    from scipy.linalg import lapack

    gram = compute_lower_gram(rows)
    gram[np.diag_indices_from(gram)] += penalty
    with limit_blas_threads():
        # The transpose is a Fortran-ordered view, which LAPACK overwrites in place.
        _, status = lapack.spotrf(gram.T, overwrite_a=True, clean=False)
        if status:
            raise EvenhandError(f"ease is singular at regularization={penalty:g}. Increase it.")
        lapack.spotri(gram.T, overwrite_c=True)
    _convert_to_weights(gram, gram.diagonal().copy())
    return ItemWeights(subset, *_quantize_rows(gram))


@MODELS.add
@dataclass(frozen=True, kw_only=True)
class Ease(Model):
    """Minimises ‖X − XB‖² + λ‖B‖² subject to diag(B) = 0, where X holds signed preferences."""

    name = "ease"
    summary = "A linear item-to-item model. Strong, quick, and a low rating pushes like items down."
    citation = "Steck, WWW 2019"

    regularization: float | None = declare_option(
        None, "The L2 penalty λ. By default 3.5 × √users.", ge=0.01, le=10**9
    )
    damping: float = declare_option(0.5, "A user's weight is length^-damping.", ge=0, le=1)
    items: int = declare_option(8000, "Model only this many most frequent items.", ge=1, le=30_000)

    def fit(
        self, matrix: InteractionMatrix, scale: RatingScale, seed: int, progress: ProgressCallback
    ) -> Scorer:
        subset = sparse.ItemSubset.select_most_frequent(matrix, self.items)
        rows = subset.restrict_columns(sparse.compute_preferences(matrix, scale))
        weights = np.maximum(1.0, rows.row_lengths) ** -self.damping
        row_scales = np.sqrt(weights / weights.mean()).astype(np.float32)
        values = rows.values * np.repeat(row_scales, rows.row_lengths)
        penalty = self.regularization or _PENALTY_PER_SQRT_USERS * len(matrix) ** 0.5
        item_weights = fit_item_weights(subset, replace(rows, values=values), penalty)
        progress(1)
        return EaseScorer(item_weights, scale)

    def load_scorer(self, arrays: Arrays, matrix: InteractionMatrix, scale: RatingScale) -> Scorer:
        return EaseScorer(ItemWeights.from_arrays(arrays, matrix.item_count), scale)


class EaseScorer(Scorer):
    """The fitted weights, which cover the items of `subset`."""

    def __init__(self, weights: ItemWeights, scale: RatingScale) -> None:
        self._weights, self.subset = weights, weights.subset
        self._scale = scale
        if weights.subset.is_partial:
            count = len(weights.subset)
            self.notes = (f"ease scores only the {count:,} most used items; the rest get 0.",)

    def score_items(self, matrix: InteractionMatrix, users: Ints) -> Floats:
        return self.subset.expand_scores(self.score_subset(matrix))

    def score_subset(self, matrix: InteractionMatrix) -> Floats:
        """Score the items of `subset` for each row of `matrix`."""
        return self._weights.score_subset(sparse.compute_preferences(matrix, self._scale))

    def compute_affinities(self, sources: Ints, targets: Ints) -> Floats:
        rows = self.subset.subset_indices.take(sources)
        return self._weights.gather_levels(rows, targets) * self._weights.units.take(rows)[:, None]

    def get_arrays(self) -> Arrays:
        return self._weights.get_arrays()
