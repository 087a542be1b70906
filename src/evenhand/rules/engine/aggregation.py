"""A rule's input and result, and the dispatch of its kernel over groups."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.data.groups import Groups
from evenhand.data.ids import IdMap
from evenhand.rules.engine.exclusions import NO_EXCLUSIONS, Exclusions, mark_excluded
from evenhand.rules.engine.score_matrix import ScoreMatrix
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import jit_intrinsic, jit_kernel, make_slices, map_in_threads
from evenhand.utils.ranking import find_range_by_lanes, get_lane_count

_GROUPS_PER_TASK = 2048
_CELLS_PER_TASK = 50_000_000
_NO_SPACING = np.empty((0, 2), np.int64)


class Constraints(NamedTuple):
    """Pinned items, which start the list, and caps and spacing for items that share a label."""

    pins: Ints  # int64
    label_indptr: Ints  # int64; the CSR index pointer into `labels`, by item
    labels: Ints  # int64
    capacities: Ints  # int64; the maximum item count of each label. Empty without labels.
    # Labels × (the minimum item count between two uses, the first allowed slot), or empty.
    spacing: Ints = _NO_SPACING


_EMPTY = np.empty(0, np.int64)
NO_CONSTRAINTS = Constraints(_EMPTY, _EMPTY, _EMPTY, _EMPTY)


class AggregationResult(NamedTuple):
    """Groups × k item indices, padded with -1, and the marginal gain of each item."""

    items: Ints
    gains: Floats
    facts: Mapping[str, Any] = {}  # describes the first list, as `notes` does
    notes: tuple[str, ...] = ()


class KernelArguments(NamedTuple):
    """An `AggregationInput` as arrays, with the output arrays `lists` and `gains`."""

    scores: Floats
    members: Ints
    indptr: Ints
    weights: Floats
    fill_values: Floats
    drops_missing: bool
    exclusions: Exclusions
    constraints: Constraints
    lists: Ints
    gains: Floats


type PackedArguments = tuple[Any, ...]
"""`KernelArguments` as plain tuples, whose types numba resolves three times faster."""


@jit_intrinsic("evenhand.utils.kernels.borrowing_llvm:define_borrow_arrays", is_exact=True)
def borrow_arrays[T](value: T) -> T:
    """Return `value` with no reference counts on its arrays, since atomic updates are slow.

    `value` must be a kernel's argument from Python, which owns the arrays during the call.
    """
    return value


@jit_kernel
def unpack_arguments(packed: PackedArguments) -> KernelArguments:
    """Convert the first argument of a rule's kernel."""
    scores, members, indptr, weights, fill_values, drops, exclusions, constraints, lists, gains = (
        borrow_arrays(packed)
    )
    named = Constraints(*constraints)
    return KernelArguments(
        scores, members, indptr, weights, fill_values, drops, exclusions, named, lists, gains
    )


@functools.lru_cache(maxsize=8)
def _get_cached_zeros(count: int) -> Floats:
    return np.zeros(count)


@jit_kernel
def _compute_group_ranges(row_ranges: Floats, members: Ints, indptr: Ints) -> Floats:
    """Return 3 × groups: the minimum score, the maximum, and max(0, -minimum)."""
    ranges = np.zeros((3, len(indptr) - 1))
    for group in range(len(indptr) - 1):
        low, high = np.inf, -np.inf
        for row in members[indptr[group] : indptr[group + 1]]:
            low, high = min(low, row_ranges[0, row]), max(high, row_ranges[1, row])
        if low <= high:
            ranges[0, group], ranges[1, group], ranges[2, group] = low, high, max(0.0, -low)
    return ranges


def _find_extreme_items(matrix: ScoreMatrix) -> Ints:
    """Return 2 × rows: the item index of each row's minimum score, and of its maximum."""
    ranges = matrix.get_row_ranges()
    return np.array([(matrix.scores == values[:, None]).argmax(axis=1) for values in ranges])


@jit_kernel
def _find_member_ranges(
    scores: Floats, extremes: Ints, exclusions: Exclusions, members: Ints, indptr: Ints
) -> Floats:
    """Return each member's minimum and maximum score, without the group's excluded items."""
    ranges, is_excluded = np.empty((2, len(members))), np.zeros(scores.shape[1], np.bool_)
    remaining, lanes = np.empty(scores.shape[1]), np.empty(get_lane_count(1, scores.shape[1]))
    for group in range(len(indptr) - 1):
        rows = members[indptr[group] : indptr[group + 1]]
        mark_excluded(exclusions, rows, is_excluded, True)
        for member in range(indptr[group], indptr[group + 1]):
            row = scores[members[member]]
            lowest, highest = extremes[0, members[member]], extremes[1, members[member]]
            low, high = float(row[lowest]), float(row[highest])
            if is_excluded[lowest] or is_excluded[highest] or np.isnan(low):
                for item in range(len(row)):
                    remaining[item] = row[item] + (np.nan if is_excluded[item] else 0.0)
                low, high = find_range_by_lanes(remaining, lanes)
            ranges[0, member], ranges[1, member] = low, high
        mark_excluded(exclusions, rows, is_excluded, False)
    return ranges


@dataclass(slots=True, eq=False)
class AggregationInput:
    """Scores and groups of their rows. Weights are positive, and k is at most the item count."""

    matrix: ScoreMatrix
    groups: Groups
    k: int
    constraints: Constraints = NO_CONSTRAINTS
    item_ids: NDArray[np.object_] | None = None  # by column, if the rule needs ids
    _range_cache: Floats | None = field(default=None, init=False)

    def attach_ids(self, users: IdMap, items: IdMap, item_indices: Ints | None) -> None:
        """Record the ids of the members, and of the columns: `item_indices`, or all `items`."""
        self.groups = self.groups.label_members(users)
        self.item_ids = items.get_id_array(item_indices)

    def _get_range_table(self) -> Floats:
        if self._range_cache is None:
            matrix, members, indptr = self.matrix, self.groups.members, self.groups.indptr
            if matrix.exclusions is NO_EXCLUSIONS:
                ranges, rows = matrix.get_row_ranges(), members
            else:
                extremes, exclusions = matrix.get_cached(_find_extreme_items), matrix.exclusions
                ranges = _find_member_ranges(matrix.scores, extremes, exclusions, members, indptr)
                rows = np.arange(len(members))
            self._range_cache = _compute_group_ranges(ranges, rows, indptr)
        return self._range_cache

    def get_score_ranges(self) -> tuple[Floats, Floats]:
        """Return each group's minimum and maximum score, ignoring missing scores."""
        ranges = self._get_range_table()
        return ranges[0], ranges[1]

    def get_fill_values(self) -> Floats:
        """Return the value that replaces a missing score in each group."""
        if self.matrix.missing_is_zero:
            return _get_cached_zeros(len(self.groups.indptr) - 1)
        return 0.0 - self.get_shifts()

    def get_shifts(self) -> Floats:
        """Return the offset that makes each group's scores non-negative."""
        shifts: Floats = self._get_range_table()[2]
        return shifts

    def run_kernel(self, kernel: Callable[..., None], *extra: Any) -> AggregationResult:
        """Call `kernel(packed, start, stop, *extra)` on ranges of groups, in threads."""
        matrix, groups = self.matrix, self.groups
        group_count = len(groups.indptr) - 1
        lists, gains = np.empty((group_count, self.k), np.int64), np.empty((group_count, self.k))
        packed = (
            matrix.scores,
            groups.members,
            groups.indptr,
            groups.weights,
            self.get_fill_values(),
            matrix.drops_missing,
            matrix.exclusions,
            self.constraints[:],
            lists,
            gains,
        )
        if group_count == 1:
            kernel(packed, 0, 1, *extra)
        else:
            self._run_tasks(kernel, packed, extra)
        return AggregationResult(lists, gains)

    def _run_tasks(
        self, kernel: Callable[..., None], packed: PackedArguments, extra: tuple[Any, ...]
    ) -> None:
        group_count = self.groups.group_count
        group_cells = self.matrix.scores.shape[1] * len(self.groups.members) // group_count
        task_size = min(_GROUPS_PER_TASK, _CELLS_PER_TASK // group_cells, group_count // 8)
        tasks = make_slices(group_count, max(1, task_size))
        map_in_threads(lambda task: kernel(packed, task.start, task.stop, *extra), tasks)
