"""The sparse users × items interaction matrix, and the scale of its values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from evenhand.utils.arrays import Bools, Floats, Ints
from evenhand.utils.jit import jit_kernel, jit_noalloc


@dataclass(frozen=True)
class RatingScale:
    """The feedback kind, the observed range, and the like and dislike thresholds."""

    kind: Literal["ratings", "plays"]
    low: float
    high: float
    liked: float
    disliked: float | None = None  # The highest value that is a dislike. None if no value is.

    def transform_values(self, values: Floats) -> Floats:
        """Return `values` as model input: ratings unchanged, play counts as log2(1 + count)."""
        return np.log2(1 + values) if self.kind == "plays" else values

    def find_likes(self, values: Floats) -> Bools:
        """Return a mask of the values at or above `liked`."""
        return values >= np.float32(self.liked)

    def find_dislikes(self, values: Floats) -> Bools:
        """Return a mask of the values at or below `disliked`."""
        return values <= np.float32(np.nan if self.disliked is None else self.disliked)


@dataclass(frozen=True)
class InteractionMatrix:
    """A users × items CSR matrix. Each row's item indices are sorted and unique."""

    indptr: Ints  # int64; row u is indptr[u]:indptr[u + 1]
    indices: Ints  # int32
    values: Floats  # float32, as given: ratings, or raw play counts
    item_count: int

    @classmethod
    def from_pairs(
        cls, users: Ints, items: Ints, values: Floats, shape: tuple[int, int]
    ) -> InteractionMatrix:
        """Build the matrix from unique (user, item) index pairs in any order."""
        order = argsort_stable(users.astype(np.int64) * shape[1] + items)
        indptr = make_indptr(np.bincount(users, minlength=shape[0]))
        return cls(
            indptr, items[order].astype(np.int32), values[order].astype(np.float32), shape[1]
        )

    @classmethod
    def from_dicts(cls, rows: Sequence[Mapping[int, float]], item_count: int) -> InteractionMatrix:
        """Build the matrix from one `{item index: value}` per row."""
        users = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
        items = np.array([item for row in rows for item in row], dtype=np.int64)
        values = np.array([value for row in rows for value in row.values()])
        return cls.from_pairs(users, items, values, (len(rows), item_count))

    @classmethod
    def from_mask(cls, mask: Bools) -> InteractionMatrix:
        """Build a matrix with a value of 1 wherever the rows × items `mask` is true."""
        rows, items = np.divmod(np.flatnonzero(mask), mask.shape[1])
        return cls.from_pairs(rows, items, np.ones(len(rows)), (len(mask), mask.shape[1]))

    def to_mask(self) -> Bools:
        """Return a dense rows × items array that is true at each entry."""
        mask = np.zeros((len(self), self.item_count), np.bool_)
        self.fill_dense(mask, True)
        return mask

    def get_row_dict(self, row: int) -> dict[int, float]:
        """Return one row as `{item index: value}`."""
        entries = slice(self.indptr[row], self.indptr[row + 1])
        return dict(zip(self.indices[entries].tolist(), self.values[entries].tolist(), strict=True))

    def validate_arrays(self, user_count: int) -> None:
        """Raise ValueError unless the arrays are safe for kernels, which check no bounds."""
        indptr, indices, values = self.indptr, self.indices, self.values
        if not (
            [array.dtype.name for array in (indptr, indices, values)]
            == ["int64", "int32", "float32"]
            and indptr.shape == (user_count + 1,)
            and indptr[0] == 0
            and indices.shape == values.shape == (indptr[-1],)
            and self.row_lengths.min(initial=0) >= 0
            and 0 <= indices.min(initial=0) <= indices.max(initial=0) < self.item_count
        ):
            raise ValueError("the interaction matrix does not match the users and the items")

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @property
    def entry_count(self) -> int:
        """The number of stored entries."""
        return len(self.indices)

    @cached_property
    def _item_stats(self) -> dict[float, Floats]:
        return {}

    def get_item_stats(self, liked: float) -> Floats:
        """Return three cached rows: each item's entry count, like count and sum of values."""
        if liked not in self._item_stats:
            self._item_stats[liked] = self._compute_item_stats(liked)
        return self._item_stats[liked]

    def _compute_item_stats(self, liked: float) -> Floats:
        threshold = np.float32(liked)
        return _accumulate_item_stats(self.indices, self.values, threshold, self.item_count).T

    def encode_pairs(self) -> Ints:
        """Return `row * item_count + item` for each entry, in ascending order."""
        return self.row_indices.astype(np.int64) * self.item_count + self.indices

    @property
    def row_lengths(self) -> Ints:
        """The entry count of each row."""
        return self.indptr[1:] - self.indptr[:-1]

    @property
    def row_indices(self) -> Ints:
        """The row index of each entry."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.row_lengths)

    def select_rows(self, rows: Ints) -> InteractionMatrix:
        """Return the rows at the indices `rows`, in that order."""
        return InteractionMatrix(
            *_gather_rows(self.indptr, self.indices, self.values, rows), self.item_count
        )

    def fill_dense(self, dense: Bools | Floats, value: bool | float) -> None:
        """Write `value` into the rows × items array `dense` at each stored entry."""
        if dense.shape != (len(self), self.item_count):
            raise ValueError(f"dense must be {len(self)} × {self.item_count}, got {dense.shape}")
        _fill_dense(self.indptr, self.indices, dense, value)

    def filter_entries(self, mask: Bools) -> InteractionMatrix:
        """Return a matrix of the same shape with the entries that `mask` selects."""
        kept = mask.nonzero()[0]
        return InteractionMatrix(
            kept.searchsorted(self.indptr).astype(np.int64, copy=False),
            self.indices.take(kept),
            self.values.take(kept),
            self.item_count,
        )

    def merge_entries(self, other: InteractionMatrix) -> InteractionMatrix:
        """Return the union with the disjoint entries of `other`, in this matrix's shape."""
        return InteractionMatrix.from_pairs(
            np.concatenate([self.row_indices, other.row_indices]),
            np.concatenate([self.indices, other.indices]),
            np.concatenate([self.values, other.values]),
            (len(self), self.item_count),
        )


@jit_kernel
def _accumulate_item_stats(
    items: Ints, values: Floats, liked: np.float32, item_count: int
) -> Floats:
    sums = np.zeros((item_count, 3))
    for entry in range(len(items)):
        item, value = np.uint32(items[entry]), values[entry]
        sums[item, np.uint32(value >= liked)] += 1  # Branch-free: the outcome is unpredictable.
        sums[item, 2] += value
    for row in range(item_count):
        sums[row, 0] += sums[row, 1]
    return sums


@jit_kernel
def _gather_rows(
    indptr: Ints, indices: Ints, values: Floats, rows: Ints
) -> tuple[Ints, Ints, Floats]:
    new_indptr = np.empty(len(rows) + 1, np.int64)
    new_indptr[0] = 0
    for index in range(len(rows)):
        new_indptr[index + 1] = new_indptr[index] + indptr[rows[index] + 1] - indptr[rows[index]]
    new_indices, new_values = (
        np.empty(new_indptr[-1], indices.dtype),
        np.empty(new_indptr[-1], values.dtype),
    )
    for index in range(len(rows)):
        source, target = np.uint64(indptr[rows[index]]), np.uint64(new_indptr[index])
        for entry in range(np.uint64(new_indptr[index + 1] - new_indptr[index])):
            new_indices[target + entry] = indices[source + entry]
            new_values[target + entry] = values[source + entry]
    return new_indptr, new_indices, new_values


@jit_noalloc
def _fill_dense(indptr: Ints, indices: Ints, dense: Bools | Floats, value: bool | float) -> None:
    for row in range(len(dense)):
        for entry in range(indptr[row], indptr[row + 1]):
            dense[row, indices[entry]] = value


def argsort_stable(keys: Ints) -> Ints:
    """Return the stable argsort of non-negative int64 keys."""
    return sort_with_order(keys)[1]


def sort_with_order(keys: Ints) -> tuple[Ints, Ints]:
    """Return the non-negative int64 `keys` in ascending order, and their stable argsort."""
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 63:
        order = keys.argsort(kind="stable")
        return keys[order], order
    # numpy sorts plain integers six times as fast as it argsorts them.
    packed, order = keys << bits, np.arange(len(keys))
    packed |= order
    packed.sort()
    np.bitwise_and(packed, (1 << bits) - 1, out=order)
    packed >>= bits
    return packed, order


def make_indptr(lengths: Ints | Bools) -> Ints:
    """Return the CSR index pointer of consecutive segments with these lengths."""
    indptr = np.zeros(len(lengths) + 1, dtype=np.int64)
    np.cumsum(lengths, out=indptr[1:])
    return indptr


def gather_segments(indptr: Ints, segments: Ints) -> tuple[Ints, Ints]:
    """Return the index pointer of the concatenated `segments`, and each entry's source index."""
    lengths = indptr[segments + 1] - indptr[segments]
    new_indptr = make_indptr(lengths)
    return new_indptr, np.arange(new_indptr[-1]) + np.repeat(
        indptr[segments] - new_indptr[:-1], lengths
    )
