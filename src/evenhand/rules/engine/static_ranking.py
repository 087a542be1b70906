"""Selection by a fixed sort key for each item."""

import numpy as np

from evenhand.rules.engine.aggregation import KernelArguments
from evenhand.rules.engine.greedy import (
    GreedyState,
    GroupView,
    compute_mean_scores,
    create_greedy_state,
    fill_missing,
    get_group_view,
    get_ranking_depth,
    mark_dropped_items,
    select_next_item,
)
from evenhand.utils.arrays import Floats
from evenhand.utils.jit import jit_inline, jit_kernel, jit_noalloc
from evenhand.utils.ranking import get_lane_count, rank_top_values, sort_columns

LOWEST_KEY = -1e200
"""A key below every valid score, for items that rank last."""

_MAX_TIED_COLUMNS = 64
_BLOCK_SIZE = 128
_UNDERFLOW_THRESHOLD = 1e-100


@jit_inline
def select_all_items(state: GreedyState) -> None:
    """Fill the list from constant `state.gains`."""
    for slot in range(len(state.selected_items)):
        if select_next_item(state) < 0:
            break
        if state.selected_gains[slot] <= LOWEST_KEY:
            state.selected_gains[slot] = np.nan


@jit_kernel
def select_by_key(args: KernelArguments, group: int, keys: Floats) -> None:
    """Fill a group's list with the items of highest key. Overwrites `keys`."""
    view, item_count, depth = get_group_view(args, group), len(keys), get_ranking_depth(args)
    order, ranked = np.empty(2 * item_count + 1, np.int32), np.empty(2 * item_count + 1)
    lanes = np.empty(get_lane_count(depth, item_count))
    mark_dropped_items(view, keys, np.nan)
    count = rank_top_values(keys, depth, order, ranked, lanes)
    if count > depth + _MAX_TIED_COLUMNS:
        # Of many items tied at the cutoff, only those with the highest means can be selected.
        last_key, tie_start = ranked[count - 1], depth - 1
        while tie_start and ranked[tie_start - 1] == last_key:
            tie_start -= 1
        means = np.empty(item_count)
        compute_mean_scores(view, means, True)
        for item in range(item_count):
            keys[item] = np.nan
        for item in order[tie_start:count]:
            keys[item] = means[item]
        tied_count = rank_top_values(keys, depth, order[tie_start:], ranked[tie_start:], lanes)
        count = tie_start + tied_count
        for column in range(tie_start, count):
            ranked[column] = last_key
    state = create_greedy_state(args, group, order[:count])
    for column in range(count):
        state.gains[column] = ranked[column]
    state.gains[-1] = -np.inf
    select_all_items(state)


@jit_noalloc
def compute_extreme_scores(view: GroupView, use_max: bool, extremes: Floats) -> None:
    """Write each item's maximum score to `extremes` if `use_max`, and else its minimum."""
    fill_value = view.fill_value
    for item in range(len(extremes)):
        extremes[item] = -np.inf if use_max else np.inf
    for row in view.rows:
        scores = view.scores[row]
        for item in range(len(extremes)):
            score = fill_missing(scores[item], fill_value)
            extremes[item] = score if (score > extremes[item]) == use_max else extremes[item]


@jit_noalloc
def compute_log_products(
    view: GroupView, shift: float, scale: float, products: Floats, keys: Floats
) -> None:
    """Write Σ w(u)·log((score + `shift`) / `scale`) − 1 to `keys`. `products` is scratch.

    The 1 is subtracted because a relative tie tolerance fails near 0.
    """
    for item in range(len(keys)):
        keys[item], products[item] = -1.0, 1.0
    for member in range(len(view.rows)):
        scores, weight, tiny_count = view.scores[view.rows[member]], view.weights[member], 0
        for item in range(len(keys)):
            products[item] *= (fill_missing(scores[item], view.fill_value) + shift) / scale
            tiny_count += (products[item] > 0) & (products[item] < _UNDERFLOW_THRESHOLD)
        # Consecutive members of equal weight share one logarithm, which dominates the cost.
        if tiny_count or member + 1 == len(view.rows) or view.weights[member + 1] != weight:
            for item in range(len(keys)):
                product, products[item] = products[item], 1.0
                keys[item] = keys[item] + weight * np.log(product) if product else LOWEST_KEY


@jit_kernel
def compute_order_statistic(view: GroupView, upper: int, lower: int, result: Floats) -> None:
    """Write the mean of each item's scores at 0-based descending ranks `upper` and `lower`."""
    block, fill_value = np.zeros((len(view.rows), _BLOCK_SIZE)), view.fill_value
    for start in range(0, len(result), _BLOCK_SIZE):
        part = result[start : start + _BLOCK_SIZE]
        for member in range(len(block)):
            scores, row = view.scores[view.rows[member]][start:], block[member]
            for item in range(len(part)):
                row[item] = fill_missing(scores[item], fill_value)
        sort_columns(block)
        for item in range(len(part)):
            part[item] = 0.5 * (block[upper, item] + block[lower, item])
