"""The users × items score matrix, with cached per-user results that all groups share."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evenhand.data.interaction_matrix import make_indptr
from evenhand.rules.engine.exclusions import NO_EXCLUSIONS, Exclusions
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import jit_kernel, make_slices, map_in_threads
from evenhand.utils.ranking import find_range_by_lanes, get_lane_count, rank_top_values

type TopN = tuple[Ints, Ints]
"""Each row's top N in CSR form: `indptr`, and entries of (item, first rank, last rank).

The ranks are 1-based, and span the item and all items tied with it.
"""

MAX_ABS_SCORE = 1e100
_CELLS_PER_TASK = 2_000_000
_MAX_EXTRA_DEPTH = 128


@jit_kernel
def grow_entries(entries: Ints, used_count: int, capacity: int) -> Ints:
    """Copy the first `used_count` top-N entries to an array of `capacity` entries."""
    grown = np.empty((capacity, 3), np.int32)
    for entry in range(used_count):
        for column in range(3):
            grown[entry, column] = entries[entry, column]
    return grown


@jit_kernel
def find_top_n(scores: Floats, depth: int) -> TopN:
    """Return each row's top `depth` items, plus any tied with the last."""
    row_count, item_count = scores.shape
    order, ranked = np.empty(item_count + 1, np.int32), np.empty(item_count + 1)
    lanes = np.empty(get_lane_count(depth, item_count))
    indptr = np.empty(row_count + 1, np.int64)
    entries = np.empty((row_count * depth, 3), np.int32)
    indptr[0] = used = 0
    for row in range(row_count):
        count = rank_top_values(scores[row], depth, order, ranked, lanes)
        if used + count > len(entries):
            entries = grow_entries(entries, used, 2 * (used + count))
        first = last = 0
        for index in range(count):
            if index == last:
                first, last = index + 1, index + 1
                while last < count and ranked[last] == ranked[index]:
                    last += 1
            entries[used, 0], entries[used, 1], entries[used, 2] = order[index], first, last
            used += 1
        indptr[row + 1] = used
    return indptr, entries[:used]


@jit_kernel
def copy_and_check_scores(scores: Floats, copy: Floats) -> bool:
    """Copy `scores` to `copy`. Return whether all are within ±MAX_ABS_SCORE, and none is NaN."""
    invalid_count = 0
    for row in range(len(scores)):
        source, target = scores[row], copy[row]
        for item in range(len(source)):
            target[item] = source[item]
            invalid_count += not abs(target[item]) <= MAX_ABS_SCORE
    return invalid_count == 0


@jit_kernel
def has_only_valid_scores(scores: Floats) -> bool:
    """Return what `copy_and_check_scores` would, with memory for one row."""
    copy = np.empty((1, scores.shape[1]))
    for row in range(len(scores)):  # noqa: SIM110 (numba compiles no generator)
        if not copy_and_check_scores(scores[row : row + 1], copy):
            return False
    return True


@jit_kernel
def _compute_row_ranges(scores: Floats) -> Floats:
    ranges, lanes = np.empty((2, len(scores))), np.empty(get_lane_count(1, scores.shape[1]))
    for row in range(len(scores)):
        ranges[0, row], ranges[1, row] = find_range_by_lanes(scores[row], lanes)
    return ranges


@dataclass(slots=True, eq=False)
class ScoreMatrix:
    """A users × items array. NaN is a missing score (blank or seen), and is never in a top N.

    A missing score counts as 0 if `missing_is_zero`, and otherwise as min(0, the group's minimum).
    With `drops_missing`, a group's candidates omit the items that are missing for every member,
    and each member's `exclusions`, which require `drops_missing`.
    """

    scores: Floats
    missing_is_zero: bool
    drops_missing: bool = False
    exclusions: Exclusions = NO_EXCLUSIONS
    has_probabilities: bool = False
    item_embeddings: Floats | None = None  # unit vectors; set only if the scores are utilities
    _cache: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def get_cached[T](self, compute: Callable[..., T], *args: Hashable) -> T:
        """Return `compute(self, *args)`, memoized."""
        key = (compute, args)
        result: T | None = self._cache.get(key)
        if result is None:
            result = self._cache[key] = compute(self, *args)
        return result

    def map_row_blocks[T](self, function: Callable[..., T], *args: Any) -> list[T]:
        """Return `function(block, *args)` for each block of rows, computed in threads."""
        if self.scores.size <= _CELLS_PER_TASK:
            return [function(self.scores, *args)]
        row_count, item_count = self.scores.shape
        blocks = make_slices(row_count, max(1, _CELLS_PER_TASK // item_count))
        return map_in_threads(lambda block: function(self.scores[block], *args), blocks)

    def get_top_n(self, depth: int) -> TopN:
        """Return each row's top `depth` items with ties, and extra ones if there are exclusions."""
        if self.exclusions is not NO_EXCLUSIONS:
            mean_excluded_count = len(self.exclusions[1]) // len(self.scores)
            extra_depth = 2 * depth + 16 + min(mean_excluded_count // 2, _MAX_EXTRA_DEPTH)
            depth = min(depth + extra_depth, self.scores.shape[1])
        return self.get_cached(_compute_top_n, depth)

    def get_row_ranges(self) -> Floats:
        """Return 2 × rows: the minimum and maximum scores; inf and -inf for an all-NaN row."""
        return self.get_cached(_compute_ranges)


def _compute_top_n(matrix: ScoreMatrix, depth: int) -> TopN:
    if matrix.scores.size <= _CELLS_PER_TASK:
        return find_top_n(matrix.scores, depth)
    parts = matrix.map_row_blocks(find_top_n, depth)
    lengths = np.concatenate([np.diff(indptr) for indptr, _ in parts])
    return make_indptr(lengths), np.concatenate([entries for _, entries in parts])


def _compute_ranges(matrix: ScoreMatrix) -> Floats:
    parts = matrix.map_row_blocks(_compute_row_ranges)
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
