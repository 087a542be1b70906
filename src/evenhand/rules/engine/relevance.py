"""Conversion of scores to per-member relevance, and greedy states that use it."""

from typing import Literal

import numpy as np

from evenhand.rules.engine.aggregation import AggregationInput, KernelArguments
from evenhand.rules.engine.exclusions import mark_excluded
from evenhand.rules.engine.greedy import (
    GreedyState,
    GroupView,
    create_greedy_state,
    fill_missing,
    get_group_view,
    mark_dropped_items,
)
from evenhand.rules.engine.score_matrix import TopN, find_top_n, grow_entries
from evenhand.utils.arrays import Bools, Floats, Ints
from evenhand.utils.jit import jit_kernel, jit_noalloc

BORDA, BINARY, TOP_N_INDICATOR, RECIPROCAL_RANK, REVERSED_RANK, NORMALIZED_SCORE = range(6)
DEPTH_DESCRIPTION = "How many of a member's top items count. By default k, or 20 if k < 3."
_MIN_DEFAULT_DEPTH, _SHORT_LIST_DEPTH = 3, 20
_INT32_PER_CACHE_LINE = 16


type Relevance = tuple[int, int, Ints, Ints, Floats]
"""The kind of relevance, its depth, the two top-N arrays, and each group's score shift."""

_NO_TOP_N = np.empty(0, np.int64), np.empty((0, 3), np.int32)
_NO_SHIFTS = np.empty(0)


def build_rank_relevance(inputs: AggregationInput, kind: int, depth: int) -> Relevance:
    """Build relevance from each member's top N, where N is `depth`.

    BORDA and BINARY sum to 1 for each member. TOP_N_INDICATOR is 1, RECIPROCAL_RANK is 1 / rank,
    and REVERSED_RANK is N + 1 − rank.
    """
    depth = min(depth, inputs.matrix.scores.shape[1])
    indptr, entries = inputs.matrix.get_top_n(depth)
    return kind, depth, indptr, entries, _NO_SHIFTS


def build_relevance(
    inputs: AggregationInput, name: Literal["borda", "binary", "score"], depth: int | None
) -> Relevance:
    """Build relevance from a rule's `relevance` and `depth` options."""
    if name == "score":
        return NORMALIZED_SCORE, 0, *_NO_TOP_N, inputs.get_shifts()
    if depth is None:
        # With N = k, a list of one or two would leave nothing to balance.
        depth = inputs.k if inputs.k >= _MIN_DEFAULT_DEPTH else _SHORT_LIST_DEPTH
    return build_rank_relevance(inputs, BORDA if name == "borda" else BINARY, depth)


@jit_kernel
def create_dense_state(args: KernelArguments, group: int) -> tuple[GreedyState, Floats]:
    """Return a state whose column i is item i, and the filled members × columns scores."""
    item_count = args.scores.shape[1]
    items = np.empty(item_count, np.int32)
    for item in range(item_count):
        items[item] = item
    state = create_greedy_state(args, group, items)
    view = state.group
    mark_dropped_items(view, state.mask, -np.inf)
    table = np.empty((len(view.rows), len(state.items)))
    for member in range(len(view.rows)):
        scores, row, fill_value = view.scores[view.rows[member]], table[member], view.fill_value
        for item in range(item_count):
            row[item] = fill_missing(scores[item], fill_value)
        for column in range(item_count, len(row)):
            row[column] = 0.0
    return state, table


@jit_noalloc
def _normalize_rows(table: Floats, mask: Floats, shift: float) -> None:
    for member in range(len(table)):
        row, total = table[member], 0.0
        for column in range(len(row)):
            row[column] = row[column] + shift if mask[column] == 0 else 0.0
            total += row[column]
        for column in range(len(row)):
            row[column] = row[column] / total if total else 0.0


@jit_noalloc
def _sum_rank_points(kind: int, depth: int, first: int, last: int) -> float:
    """Sum the points of ranks `first` to `last` inclusive. Ranks above `depth` have none."""
    count = min(last, depth) - first + 1
    return count * (depth - first - 0.5 * (count - 1)) if kind == BORDA else float(count)


@jit_noalloc
def _copy_top_n(top: Ints, is_excluded: Bools, depth: int, copy: Ints) -> int:
    """Rank the first `depth` entries that are not excluded, with their ties. Return their count."""
    count = start = 0
    while start < len(top) and count < depth and top[start, 2] == start + 1:  # No tie so far.
        item = top[start, 0]
        copy[count, 0], copy[count, 1], copy[count, 2] = item, count + 1, count + 1
        count += not is_excluded[np.uint32(item)]
        start += 1
    while start < len(top) and count < depth:
        first, stop = count, top[start, 2]
        for entry in range(start, stop):
            copy[count, 0] = top[entry, 0]
            count += not is_excluded[np.uint32(top[entry, 0])]
        for entry in range(first, count):
            copy[entry, 1], copy[entry, 2] = first + 1, count
        start = stop
    return count


@jit_noalloc
def _load_cache_lines(view: GroupView, bounds: Ints, entries: Ints) -> bool:
    """Read one value in each cache line of the members' lists, so that the misses overlap."""
    (indptr, items), checksum = view.exclusions, 0
    for member in range(len(bounds)):
        start, row = bounds[member, 0], view.rows[member]
        for entry in range(start, (start + bounds[member, 1]) // 2, _INT32_PER_CACHE_LINE // 3):
            checksum ^= entries[np.uint64(entry), 0]
        for entry in range(indptr[row], indptr[row + 1], _INT32_PER_CACHE_LINE):
            checksum ^= items[np.uint64(entry)]
    return checksum == 0


@jit_kernel
def get_member_top_n(view: GroupView, top_n: TopN, depth: int) -> tuple[Ints, Ints]:
    """Return each member's top `depth` in this group: (start, stop) rows, and the entries."""
    (indptr, entries), rows = top_n, view.rows
    bounds, capacity = np.empty((len(rows), 2), np.int64), 0
    for member in range(len(rows)):
        bounds[member, 0], bounds[member, 1] = indptr[rows[member]], indptr[rows[member] + 1]
        capacity += bounds[member, 1] - bounds[member, 0]
    if not len(view.exclusions[0]):
        return bounds, entries
    is_excluded = np.zeros(view.scores.shape[1] + 1, np.bool_)
    is_excluded[-1] = _load_cache_lines(view, bounds, entries)  # Unused, but forces the reads.
    mark_excluded(view.exclusions, rows, is_excluded, True)
    filtered, used = np.empty((capacity, 3), np.int32), 0
    for member in range(len(rows)):
        top = entries[bounds[member, 0] : bounds[member, 1]]
        count = _copy_top_n(top, is_excluded, depth, filtered[used:])
        if count < depth:  # Too few precomputed entries remain after exclusions.
            scores, remaining = view.scores[rows[member]], np.empty((1, view.scores.shape[1]))
            for item in range(len(scores)):
                remaining[0, item] = scores[item] + (np.nan if is_excluded[item] else 0.0)
            top = find_top_n(remaining, depth)[1]
            if len(top) > bounds[member, 1] - bounds[member, 0]:
                filtered = grow_entries(filtered, used, len(filtered) + len(top))
            count = _copy_top_n(top, is_excluded, depth, filtered[used:])
        bounds[member, 0], bounds[member, 1] = used, used + count
        used += count
    return bounds, filtered


@jit_noalloc
def _assign_columns(bounds: Ints, entries: Ints, items: Ints, item_columns: Ints) -> int:
    """Write the distinct items to `items`, and their 1-based columns to `item_columns`."""
    for member in range(len(bounds)):
        for entry in range(bounds[member, 0], bounds[member, 1]):
            item_columns[np.uint32(entries[np.uint64(entry), 0])] = 0
    count = 0
    for member in range(len(bounds)):
        top = entries[bounds[member, 0] : bounds[member, 1]]
        for entry in range(len(top)):
            item = np.uint32(top[entry, 0])
            column = item_columns[item]
            count += column == 0
            # Branchless, because this condition is unpredictable.
            column += count * (column == 0)
            item_columns[item], items[np.uint32(column - 1)] = column, item
    return count


@jit_noalloc
def _scatter_relevance(
    top: Ints, kind: int, depth: int, item_columns: Ints, relevance: Floats
) -> None:
    """Write one member's relevance to the column of each item in their top N."""
    total = _sum_rank_points(kind, depth, 1, len(top))
    unit = 1 / total if total > 0 else 0.0
    for entry in range(len(top)):
        first, last = top[entry, 1], top[entry, 2]
        if kind == TOP_N_INDICATOR:
            value = 1.0 if first <= depth else 0.0
        elif kind == RECIPROCAL_RANK:
            value = 1 / first
        elif kind == REVERSED_RANK:
            value = _sum_rank_points(BORDA, depth + 1, first, last) / (last - first + 1)
        elif first == last:
            value = unit * (depth - first) if kind == BORDA else unit
        else:
            value = unit * _sum_rank_points(kind, depth, first, last) / (last - first + 1)
        relevance[np.uint32(item_columns[np.uint32(top[entry, 0])] - 1)] = value


@jit_kernel
def create_top_n_state(
    args: KernelArguments, group: int, relevance: Relevance
) -> tuple[GreedyState, Floats]:
    """Return a state over the union of the members' top N, and the members × columns relevance."""
    kind, depth, indptr, entries, _ = relevance
    item_count = args.scores.shape[1]
    bounds, entries = get_member_top_n(get_group_view(args, group), (indptr, entries), depth)
    integers = np.empty((2, item_count), np.int32)
    items, item_columns = integers[0], integers[1]
    count = _assign_columns(bounds, entries, items, item_columns)
    # Fewer than N columns means that every candidate has one.
    depth = min(depth, count if args.drops_missing else item_count)
    state = create_greedy_state(args, group, items[:count])
    table = np.zeros((len(bounds), len(state.items)))
    for member in range(len(bounds)):
        top = entries[bounds[member, 0] : bounds[member, 1]]
        _scatter_relevance(top, kind, depth, item_columns, table[member])
    return state, table


@jit_kernel
def create_relevance_state(
    args: KernelArguments, group: int, relevance: Relevance
) -> tuple[GreedyState, Floats]:
    """Return a state for any kind of relevance, and the members × columns relevance."""
    kind, _, _, _, shifts = relevance
    if kind != NORMALIZED_SCORE:
        return create_top_n_state(args, group, relevance)
    state, table = create_dense_state(args, group)
    _normalize_rows(table, state.mask, shifts[group])
    return state, table
