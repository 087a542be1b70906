"""Greedy selection, with tie-breaking, pins, caps and spacing.

A rule creates a `GreedyState`, then repeatedly writes each column's marginal gain to `gains` and
calls `select_next_item`. A column holds one shortlisted item. The last one, the fallback column,
represents all other items: they have equal gain, so tie-breaking selects among them.
"""

from typing import NamedTuple

import numpy as np

from evenhand.rules.engine.aggregation import Constraints, KernelArguments
from evenhand.rules.engine.exclusions import Exclusions, mark_excluded
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import jit_inline, jit_kernel, jit_noalloc
from evenhand.utils.ranking import (
    add_term,
    decode_ordinal,
    encode_ordinal,
    get_lane_count,
    get_tie_threshold,
    rank_top_values,
)

_SELECTED_COUNT, _NEXT_FALLBACK, _FALLBACK_COUNT = range(3)
_COLUMN_BLOCK_SIZE = 16
_SCAN_BLOCK_SIZE = 64
_BLOCKED = -1e300  # The mask of a column that spacing rules out for the current slot only.


class GroupView(NamedTuple):
    """One group's rows of the score matrix."""

    scores: Floats
    rows: Ints
    weights: Floats
    fill_value: float
    drops_missing: bool
    exclusions: Exclusions


class GreedyState(NamedTuple):
    """One group's partial list and work buffers."""

    group: GroupView
    items: Ints  # each column's item, or -1
    gains: Floats
    mask: Floats  # added to gains: 0, or -inf if selected, capped or padding
    means: Floats  # each column's weighted mean score, NaN until a tie needs it
    tied_columns: Ints
    fallback_items: Ints  # best first; computed lazily
    scratch: Floats
    counters: Ints
    constraints: Constraints
    selected_items: Ints
    selected_gains: Floats


@jit_kernel
def get_group_view(args: KernelArguments, group: int) -> GroupView:
    """Return the rows, weights and fill value of the group at index `group`."""
    start, stop = args.indptr[group], args.indptr[group + 1]
    return GroupView(
        args.scores,
        args.members[start:stop],
        args.weights[start:stop],
        args.fill_values[group],
        args.drops_missing,
        args.exclusions,
    )


@jit_noalloc
def fill_missing(score: float, fill_value: float) -> float:
    """Return `score`, or `fill_value` if it is NaN."""
    return score if score == score else fill_value


@jit_noalloc
def compute_mean_scores(view: GroupView, means: Floats, can_cancel: bool) -> None:
    """Write each item's weighted mean score to `means`. Scores `can_cancel` if any is negative."""
    fill_value = view.fill_value
    for item in range(len(means)):
        means[item] = 0.0
    for member in range(len(view.rows)):
        scores, weight = view.scores[view.rows[member]], view.weights[member]
        for item in range(len(means)):
            term = weight * fill_missing(scores[item], fill_value)
            means[item] = add_term(means[item], term) if can_cancel else means[item] + term


@jit_noalloc
def mark_dropped_items(view: GroupView, values: Floats, mark: float) -> None:
    """Write `mark` to `values` at excluded items and at items missing for every member."""
    if view.drops_missing:
        mark_excluded(view.exclusions, view.rows, values, mark)
        scores, rows, last = view.scores, view.rows, len(view.rows) - 1
        for start in range(0, scores.shape[1], _SCAN_BLOCK_SIZE):
            # A vectorized test of four members rules out most blocks.
            a, b = scores[rows[0]][start:][:_SCAN_BLOCK_SIZE], scores[rows[min(1, last)]][start:]
            c, d = scores[rows[min(2, last)]][start:], scores[rows[min(3, last)]][start:]
            missing_count = 0
            for i in range(len(a)):
                missing_count += (a[i] != a[i]) & (b[i] != b[i]) & (c[i] != c[i]) & (d[i] != d[i])
            for i in range(len(a) if missing_count else 0):
                if (a[i] != a[i]) & (b[i] != b[i]):
                    member = 2
                    while member <= last and np.isnan(scores[rows[member], start + i]):
                        member += 1
                    if member > last:
                        values[start + i] = mark


@jit_kernel
def count_candidates(view: GroupView) -> int:
    """Return the number of items that are not dropped for this group."""
    count = len(view.scores[0])
    if view.drops_missing:
        is_dropped = np.zeros(count)
        mark_dropped_items(view, is_dropped, 1.0)
        for item in range(len(is_dropped)):
            count -= is_dropped[item] != 0
    return count


@jit_noalloc
def get_ranking_depth(args: KernelArguments) -> int:
    """Return how many top ranks a list can use: k, or all if caps may skip items."""
    return len(args.scores[0]) if len(args.constraints.capacities) else len(args.lists[0])


@jit_kernel
def create_greedy_state(args: KernelArguments, group: int, items: Ints) -> GreedyState:
    """Create the state of an empty list, with one column for each of `items`."""
    item_count = args.scores.shape[1]
    # A multiple of the SIMD block size avoids remainder loops.
    width = (len(items) // _COLUMN_BLOCK_SIZE + 1) * _COLUMN_BLOCK_SIZE
    integers = np.empty(2 * width + item_count + 4 + len(args.constraints.capacities), np.int32)
    lane_count = get_lane_count(get_ranking_depth(args), item_count)
    floats = np.empty(3 * width + max(width, item_count) + item_count + 1 + lane_count)
    columns, tied, rest = integers[:width], integers[width : 2 * width], integers[2 * width :]
    counters, fallbacks, capacities = rest[:3], rest[3 : item_count + 4], rest[item_count + 4 :]
    gains, mask, means = floats[:width], floats[width : 2 * width], floats[2 * width :][:width]
    for column in range(width):
        columns[column], gains[column], mask[column], means[column] = -1, 0.0, -np.inf, np.nan
    for column in range(len(items)):
        columns[column], mask[column] = items[column], 0.0
    if len(items) < item_count:
        mask[width - 1] = 0.0
    for label in range(len(capacities)):
        capacities[label] = args.constraints.capacities[label]
    counters[_SELECTED_COUNT], counters[_NEXT_FALLBACK], counters[_FALLBACK_COUNT] = 0, 0, -1
    selected, selected_gains = args.lists[group], args.gains[group]
    for slot in range(len(selected)):
        selected[slot], selected_gains[slot] = -1, np.nan
    pins, label_indptr, labels, _, spacing = args.constraints
    spacing = spacing.copy() if len(spacing) else spacing
    constraints = Constraints(pins, label_indptr, labels, capacities, spacing)
    view, scratch = get_group_view(args, group), floats[3 * width :]
    return GreedyState(
        view,
        columns,
        gains,
        mask,
        means,
        tied,
        fallbacks,
        scratch,
        counters,
        constraints,
        selected,
        selected_gains,
    )


@jit_noalloc
def _is_capped(constraints: Constraints, item: int) -> bool:
    if len(constraints.capacities):
        for entry in range(constraints.label_indptr[item], constraints.label_indptr[item + 1]):
            if constraints.capacities[constraints.labels[entry]] <= 0:
                return True
    return False


@jit_noalloc
def _is_blocked(constraints: Constraints, item: int, slot: int) -> bool:
    if len(constraints.spacing):
        for entry in range(constraints.label_indptr[item], constraints.label_indptr[item + 1]):
            if constraints.spacing[constraints.labels[entry], 1] > slot:
                return True
    return False


@jit_noalloc
def _block_columns(state: GreedyState, slot: int) -> None:
    """Mask the columns that spacing rules out at `slot`, and rewind the fallback column."""
    constraints, items, mask = state.constraints, state.items, state.mask
    items[-1], state.counters[_NEXT_FALLBACK] = -1, 0
    for column in range(len(items) - 1):
        if mask[column] == 0 and _is_blocked(constraints, items[column], slot):
            mask[column] = _BLOCKED


@jit_noalloc
def _unblock_columns(state: GreedyState, selected_column: int) -> None:
    """Undo `_block_columns`, and remove a selected fallback item from the fallback items."""
    for column in range(len(state.mask)):
        if state.mask[column] == _BLOCKED:
            state.mask[column] = 0.0
    if selected_column == len(state.items) - 1:
        state.fallback_items[state.counters[_NEXT_FALLBACK] - 1] = -1


@jit_noalloc
def _refill_fallback_column(state: GreedyState) -> bool:
    """Move the best item without a column to the fallback column. Return False if none is left."""
    item_count, counters, items = state.group.scores.shape[1], state.counters, state.fallback_items
    rest = state.scratch[max(len(state.items), item_count) :]  # `_break_tie` reuses the start.
    ranked, lanes = rest[: item_count + 1], rest[item_count + 1 :]
    if counters[_FALLBACK_COUNT] < 0:
        means = state.scratch[:item_count]
        compute_mean_scores(state.group, means, True)
        mark_dropped_items(state.group, means, np.nan)
        for column in range(len(state.items)):
            if state.items[column] >= 0:
                state.means[column] = means[state.items[column]]
                means[state.items[column]] = np.nan
        for item in state.constraints.pins:
            means[item] = np.nan
        depth = item_count if len(state.constraints.capacities) else len(state.selected_items)
        counters[_FALLBACK_COUNT] = rank_top_values(means, depth, items, ranked, lanes)
    while counters[_NEXT_FALLBACK] < counters[_FALLBACK_COUNT]:
        index = counters[_NEXT_FALLBACK]
        counters[_NEXT_FALLBACK] += 1
        if not (
            items[index] < 0
            or _is_capped(state.constraints, items[index])
            or _is_blocked(state.constraints, items[index], counters[_SELECTED_COUNT])
        ):
            state.items[-1], state.means[-1] = items[index], ranked[index]
            return True
    return False


@jit_noalloc
def find_max_gain(gains: Floats, mask: Floats) -> float:
    """Return the maximum of `gains + mask`."""
    best = np.int64(-1)  # The bits of non-negative floats are already ordinals.
    for column in range(len(gains)):
        best = max(best, np.float64(gains[column] + mask[column]).view(np.int64))
    if best < 0:
        best = encode_ordinal(-np.inf)
        for column in range(len(gains)):
            best = max(best, encode_ordinal(gains[column] + mask[column]))
    return decode_ordinal(best)


@jit_noalloc
def _count_tied_columns(gains: Floats, mask: Floats, min_gain: float) -> tuple[int, int]:
    """Return the number of columns with at least `min_gain`, and the sum of their indices."""
    count = index_sum = 0
    for column in range(len(gains)):
        is_tied = gains[column] + mask[column] >= min_gain
        count += is_tied
        index_sum += column if is_tied else 0
    return count, index_sum


@jit_inline
def _break_tie(state: GreedyState, min_gain: float) -> int:
    """Among columns with at least `min_gain`, return the highest mean, then the lowest item."""
    view, items, means, tied = state.group, state.items, state.means, state.tied_columns
    if state.counters[_FALLBACK_COUNT] >= 0:  # Every mean is known, so vectorized passes suffice.
        gains, mask, tied_means = state.gains, state.mask, state.scratch[: len(items)]
        for column in range(len(items)):
            mean = means[column]
            tied_means[column] = mean if gains[column] + mask[column] >= min_gain else -np.inf
        min_mean = get_tie_threshold(find_max_gain(tied_means, mask))
        count, best = _count_tied_columns(tied_means, mask, min_mean)
        if count == 1:
            return best
    count = 0
    for column in range(len(items)):
        tied[np.uint32(count)] = column
        count += state.gains[column] + state.mask[column] >= min_gain
    max_ordinal = encode_ordinal(-np.inf)
    # No branch depends on a score here, so the memory reads overlap.
    for index in range(count):
        slot = np.uint32(tied[index])
        if np.isnan(means[slot]):
            mean = 0.0
            for member in range(len(view.rows)):
                score = view.scores[np.uint64(view.rows[member]), np.uint32(items[slot])]
                mean = add_term(mean, view.weights[member] * fill_missing(score, view.fill_value))
            means[slot] = mean
        max_ordinal = max(max_ordinal, encode_ordinal(means[slot]))
    best, min_mean = -1, get_tie_threshold(decode_ordinal(max_ordinal))
    for index in range(count):
        slot = np.uint32(tied[index])
        if means[slot] >= min_mean and (best < 0 or items[slot] < items[best]):
            best = tied[index]
    return best


@jit_inline
def _find_best_column(state: GreedyState) -> int:
    gains, mask = state.gains, state.mask
    while True:
        max_gain = find_max_gain(gains, mask)
        if max_gain < _BLOCKED / 2:
            return -1
        min_gain = get_tie_threshold(max_gain)
        needs_refill = gains[-1] + mask[-1] >= min_gain and state.items[-1] < 0
        if needs_refill and not _refill_fallback_column(state):
            mask[-1] = _BLOCKED if len(state.constraints.spacing) else -np.inf
            continue
        count, column = _count_tied_columns(gains, mask, min_gain)
        return column if count == 1 else _break_tie(state, min_gain)


@jit_inline
def _close_column(state: GreedyState, column: int) -> None:
    if column == len(state.items) - 1:
        state.items[column] = -1
    else:
        state.mask[column] = -np.inf


@jit_noalloc
def _consume_capacity(state: GreedyState, item: int) -> None:
    constraints = state.constraints
    is_full = False
    for entry in range(constraints.label_indptr[item], constraints.label_indptr[item + 1]):
        constraints.capacities[constraints.labels[entry]] -= 1
        is_full |= constraints.capacities[constraints.labels[entry]] == 0
        if len(constraints.spacing):
            spacing, label = constraints.spacing, constraints.labels[entry]
            spacing[label, 1] = state.counters[_SELECTED_COUNT] + spacing[label, 0]
    if is_full:
        for column in range(len(state.items)):
            if state.items[column] >= 0 and _is_capped(constraints, state.items[column]):
                _close_column(state, column)


@jit_inline
def select_next_item(state: GreedyState) -> int:
    """Append the next pin, or else the item of maximum gain. Return its column; -1 if none."""
    slot = state.counters[_SELECTED_COUNT]
    if slot < len(state.constraints.pins):
        column = 0
        while column < len(state.items) - 1 and state.items[column] != state.constraints.pins[slot]:
            column += 1
        state.items[column] = state.constraints.pins[slot]
    else:
        if len(state.constraints.spacing):
            _block_columns(state, slot)
        column = _find_best_column(state)
        if len(state.constraints.spacing):
            _unblock_columns(state, column)
        if column < 0:
            return -1
    item = state.items[column]
    state.selected_items[slot], state.selected_gains[slot] = item, state.gains[column]
    state.counters[_SELECTED_COUNT] += 1
    _close_column(state, column)
    if len(state.constraints.capacities):
        _consume_capacity(state, item)
    return column
