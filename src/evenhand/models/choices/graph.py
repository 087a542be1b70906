"""The graph of groups, members and chosen items, and sparse propagation over it.

Each step visits a bounded number of edges, however many groups there are.
"""

from typing import NamedTuple

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import jit_kernel

_MAX_SOURCE_COUNT = 512
_MAX_EDGE_COUNT = 64_000


class SparseVector(NamedTuple):
    """Positive `weights` at `indices`."""

    indices: Ints  # int32
    weights: Floats  # float64

    @classmethod
    def from_indices(cls, indices: Ints) -> SparseVector:
        """Return a weight of 1 at each of `indices`."""
        return cls(indices.astype(np.int32), np.ones(len(indices)))

    def select_largest(self) -> SparseVector:
        """Keep the `_MAX_SOURCE_COUNT` largest weights."""
        if len(self.indices) <= _MAX_SOURCE_COUNT:
            return self
        largest = self.weights.argpartition(-_MAX_SOURCE_COUNT)[-_MAX_SOURCE_COUNT:]
        return SparseVector(self.indices[largest], self.weights[largest])


@jit_kernel
def _sum_rows(
    indptr: Ints,
    columns: Ints,
    column_count: int,
    rows: Ints,
    weights: Floats,
    power: float,
    max_length: int,
    excluded: int,
) -> tuple[Ints, Floats]:
    """Sum the binary `rows`, each times weight / (length + 1)^`power`, as a sparse vector.

    A row of more than `max_length` entries is subsampled. The column `excluded` is dropped.
    """
    sums, touched, count = np.zeros(column_count), np.empty(column_count + 1, np.int32), 0
    for source in range(len(rows)):
        if rows[source] >= len(indptr) - 1 or weights[source] <= 0:
            continue
        start, stop = indptr[rows[source]], indptr[rows[source] + 1]
        stride = 1 + (stop - start) // (max_length + 1)
        weight = weights[source] * stride / (stop - start + 1.0) ** power
        for entry in range(start, stop, stride):
            column = np.uint32(columns[entry])
            touched[count] = column
            count += (sums[column] == 0) & (column != excluded)
            sums[column] += weight
    values = np.empty(count)
    for index in range(count):
        values[index] = sums[touched[index]]
    return touched[:count], values


class Relation:
    """A binary groups × columns relation, whose columns are either items or users."""

    def __init__(self, matrix: InteractionMatrix) -> None:
        shape = matrix.item_count, len(matrix)
        transposed = InteractionMatrix.from_pairs(
            matrix.indices, matrix.row_indices, matrix.values, shape
        )
        self.group_degrees, self.column_degrees = matrix.row_lengths, transposed.row_lengths
        # Copies of a loaded model's read-only arrays avoid a second compilation of the kernel.
        self._by_group = matrix.indptr.copy(), matrix.indices.copy(), matrix.item_count
        self._by_column = transposed.indptr, transposed.indices, len(matrix)

    def find_groups(self, columns: SparseVector, power: float, excluded: int) -> SparseVector:
        """Give each group but `excluded` its columns' weights, divided by (degree + 1)^`power`."""
        columns = columns.select_largest()
        max_length = _MAX_EDGE_COUNT // max(1, len(columns.indices))
        return SparseVector(*_sum_rows(*self._by_column, *columns, power, max_length, excluded))

    def find_columns(self, groups: SparseVector) -> SparseVector:
        """Give each column its groups' weights, divided by their degree + 1."""
        max_length = len(self.column_degrees)
        return SparseVector(
            *_sum_rows(*self._by_group, *groups.select_largest(), 1.0, max_length, -1)
        )

    def find_similar_groups(self, columns: Ints, excluded: int, power: int) -> SparseVector:
        """Return each group's cosine similarity to the set `columns`, raised to `power`."""
        groups, overlaps = self.find_groups(SparseVector.from_indices(columns), 0.0, excluded)
        cosines = overlaps / np.sqrt(self.group_degrees[groups] * len(columns))
        return SparseVector(groups, np.minimum(cosines, 1) ** power)

    def propagate_columns(self, columns: SparseVector, power: float, excluded: int) -> SparseVector:
        """Take one random walk step from `columns`, through their groups, to other columns."""
        return self.find_columns(self.find_groups(columns, power, excluded))
