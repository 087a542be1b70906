"""Proportional rules: each member's share of the list's total score follows their weight."""

from dataclasses import dataclass

import numpy as np

from evenhand.rules.base import RULES, Rule
from evenhand.rules.engine.aggregation import (
    AggregationInput,
    AggregationResult,
    KernelArguments,
    PackedArguments,
    unpack_arguments,
)
from evenhand.rules.engine.greedy import (
    GroupView,
    create_greedy_state,
    fill_missing,
    find_max_gain,
    get_group_view,
    mark_dropped_items,
    select_next_item,
)
from evenhand.rules.history import LedgerHistory, SequentialRule
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import jit_inline, jit_kernel, jit_noalloc
from evenhand.utils.ranking import (
    TIE_TOLERANCE,
    add_term,
    find_finite_range,
    find_top_threshold,
    get_lane_count,
    get_tie_threshold,
)

_SHORTLIST_FACTOR = 6
_THRESHOLD_MARGIN = 0.01
_BLOCK_SIZE, _BUCKET_COUNT = 128, 64
_NO_INITIAL_UTILITIES = np.empty(0)


@jit_inline
def _compute_gains(
    table: Floats,
    totals: Floats,
    weights: Floats,
    utilities: Floats,
    has_negatives: bool,
    start: int,
    gains: Floats,
) -> None:
    """Write RLprop's gains from column `start`. They equal EP-FuzzDA's if no score is negative."""
    total, totals = 0.0, totals[start:]
    for member in range(len(table)):
        total += max(0.0, utilities[member])
    for column in range(len(gains)):
        gains[column] = 0.0
    for member in range(len(table)):
        row, weight, utility = table[member][start:], weights[member], utilities[member]
        if not has_negatives:
            for column in range(len(gains)):
                deficit = weight * (total + totals[column]) - utility
                gain = row[column] if row[column] < deficit else deficit
                gains[column] += gain if deficit >= TIE_TOLERANCE * abs(utility) else 0.0
            continue
        for column in range(len(gains)):
            score = row[column]
            deficit = add_term(weight * (total + max(0.0, totals[column])), -utility)
            if score >= 0:
                gain = max(0.0, min(score, deficit))
            else:
                gain = min(0.0, add_term(score, -deficit))
            gains[column] = add_term(gains[column], gain)


@jit_kernel
def _select_from_shortlist(
    args: KernelArguments, group: int, items: Ints, bounds: Floats, shift: float, initial: Floats
) -> float:
    """Fill the list from `items`. Return the minimum gain of a selected item.

    A step evaluates blocks of columns until no later item's bound reaches the maximum gain.
    """
    state = create_greedy_state(args, group, items)
    view, gains = state.group, state.gains
    table, totals = np.empty((len(view.rows), len(gains))), np.zeros(len(gains))
    utilities, has_negatives, min_gain = np.zeros(len(table)), False, np.inf
    for member in range(len(initial)):
        utilities[member] = initial[member]
    suffix_bounds, max_bound = np.zeros(len(gains)), 0.0
    for column in range(len(items) - 1, -1, -1):
        bound = bounds[np.uint32(items[np.uint32(column)])]
        suffix_bounds[np.uint32(column)] = max_bound = bound if bound > max_bound else max_bound
    pins, spacing, loaded_count = args.constraints.pins, args.constraints.spacing, 0
    for slot in range(len(state.selected_items)):
        start, max_gain = 0, -np.inf
        while start < len(gains) and suffix_bounds[start] >= get_tie_threshold(max_gain):
            stop = min(start + _BLOCK_SIZE, len(gains))
            if start == loaded_count:
                has_negatives |= _load_columns(view, items[start:stop], shift, start, table, totals)
                loaded_count = stop
            block = gains[start:stop]
            _compute_gains(table, totals, view.weights, utilities, has_negatives, start, block)
            gains[-1] = -np.inf
            if slot >= len(pins) and not len(spacing):  # Either may overrule the maximum.
                max_gain = max(max_gain, find_max_gain(block, state.mask[start:stop]))
            start = stop
        skipped = gains[start:]
        for column in range(len(skipped)):
            skipped[column] = -np.inf
        column = select_next_item(state)
        if column < 0:
            return -np.inf
        if slot >= len(pins):
            min_gain = min(min_gain, gains[column])
        for member in range(len(table)):
            utilities[member] = add_term(utilities[member], table[member, column])
    return min_gain


@jit_noalloc
def _load_columns(
    view: GroupView, items: Ints, shift: float, start: int, table: Floats, totals: Floats
) -> bool:
    """Write the shifted scores of `items` from column `start`. Return whether any is negative."""
    negative_count, totals = 0, totals[start:]
    for member in range(len(table)):
        scores, row = view.scores[view.rows[member]], table[member][start:]
        for column in range(len(items), min(_BLOCK_SIZE, len(row))):
            row[column] = 0.0
        for column in range(len(items)):
            row[column] = scores[np.uint32(items[column])]
        for column in range(len(items)):
            row[column] = fill_missing(row[column], view.fill_value) + shift
            totals[column] = add_term(totals[column], row[column])
            negative_count += row[column] < 0
    return negative_count > 0


@jit_kernel
def _order_by_bound(items: Ints, bounds: Floats) -> Ints:
    """Return `items` in approximately descending order of bound, by a counting sort."""
    if len(items) <= _BLOCK_SIZE:
        return items
    values, ordered = np.empty(len(items)), np.empty(len(items), np.int32)
    for index in range(len(items)):
        values[index] = bounds[np.uint32(items[index])]
    low, high = find_finite_range(values)
    buckets, starts = np.empty(len(items), np.uint32), np.zeros(_BUCKET_COUNT + 1, np.uint32)
    scale = min((_BUCKET_COUNT - 1) / (high - low), 1e300) if high > low else 0.0
    for index in range(len(items)):
        buckets[index] = np.int32((high - values[index]) * scale)
    for index in range(len(items)):
        starts[buckets[index] + 1] += 1
    for bucket in range(_BUCKET_COUNT):
        starts[bucket + 1] += starts[bucket]
    for index in range(len(items)):
        ordered[starts[buckets[index]]] = items[index]
        starts[buckets[index]] += 1
    return ordered


@jit_noalloc
def _compute_gain_bounds(view: GroupView, shift: float, bounds: Floats) -> None:
    """Write an upper bound on each item's gain: the sum of its positive scores."""
    fill_value = view.fill_value
    for item in range(len(bounds)):
        bounds[item] = 0.0
    for row in view.rows:
        scores = view.scores[row]
        for item in range(len(bounds)):
            bounds[item] += max(0.0, fill_missing(scores[item], fill_value) + shift)


@jit_kernel
def _aggregate_proportional(
    packed: PackedArguments, start: int, stop: int, shifts: Floats, initial: Floats
) -> None:
    """Try the items of highest bound, then all whose bound reaches the minimum gain, then all."""
    args = unpack_arguments(packed)
    item_count, depth = args.scores.shape[1], _SHORTLIST_FACTOR * args.lists.shape[1]
    bounds, items = np.empty(item_count), np.empty(item_count + 1, np.int32)
    lanes = np.empty(get_lane_count(depth, item_count))
    for group in range(start, stop):
        view = get_group_view(args, group)
        _compute_gain_bounds(view, shifts[group], bounds)
        mark_dropped_items(view, bounds, np.nan)
        cutoff = find_top_threshold(bounds, depth, lanes)
        for item in args.constraints.pins:  # Every attempt must include them.
            bounds[item] = max(0.0, find_finite_range(bounds)[1])
        for attempt in range(3):
            count = 0
            for item in range(item_count):
                items[np.uint32(count)] = item
                count += bounds[item] >= cutoff
            shortlist = _order_by_bound(items[:count], bounds)
            min_gain = _select_from_shortlist(
                args, group, shortlist, bounds, shifts[group], initial
            )
            if cutoff <= 0 or min_gain == np.inf or get_tie_threshold(min_gain) >= cutoff:
                break
            cutoff = 0.0 if attempt else min_gain * (1 - _THRESHOLD_MARGIN)


@RULES.add
@dataclass(frozen=True, kw_only=True)
class EpFuzzDa(Rule):
    """Greedy on Σ min(score, the member's deficit), after shifting negative scores up."""

    name = "ep-fuzzda"
    summary = "Shares the list's total score in proportion to the weights. Good for playlists."
    citation = "Maleček and Peška, UMAP 2021"

    def aggregate_scores(self, inputs: AggregationInput) -> AggregationResult:
        shifts = inputs.get_shifts()
        return inputs.run_kernel(_aggregate_proportional, shifts, _NO_INITIAL_UTILITIES)


@RULES.add
@dataclass(frozen=True, kw_only=True)
class RlProp(Rule):
    """EP-FuzzDA in which a negative score is penalised by the deficit that it causes."""

    name = "rlprop"
    summary = "As ep-fuzzda, where a negative score is a real cost."
    citation = "Peška and Dokoupil, SIGIR 2022"

    def aggregate_scores(self, inputs: AggregationInput) -> AggregationResult:
        shifts = np.zeros(inputs.groups.group_count)
        return inputs.run_kernel(_aggregate_proportional, shifts, _NO_INITIAL_UTILITIES)


@RULES.add
@dataclass(frozen=True, kw_only=True)
class Ltp(RlProp, SequentialRule):
    """RLprop in which each member starts with their mean utility from earlier sessions."""

    name = "ltp"
    summary = "As rlprop, counting what each member had on earlier evenings. For a ledger."
    citation = "Dokoupil and Peška, 2026"

    def aggregate_with_history(
        self, history: LedgerHistory, inputs: AggregationInput
    ) -> AggregationResult:
        rows, weights = inputs.groups.members, inputs.groups.weights
        returning_weight = weights[history.get_returning_mask()[rows]].sum()
        mean_total = history.average_by_member(history.scores)[rows].sum() / returning_weight
        session_count = len(np.unique(history.sessions[np.isin(history.members, rows)]))
        # An absent member is assumed to have received exactly their weight share.
        initial = weights * mean_total + history.compute_score_surplus()[rows] / session_count
        return inputs.run_kernel(_aggregate_proportional, np.zeros(1), initial)
