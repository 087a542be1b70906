"""A shortlist of alternatives, of which the whole group will consume one."""

from dataclasses import dataclass

import numpy as np

from evenhand.rules.base import RULES, Rule
from evenhand.rules.engine.aggregation import (
    AggregationInput,
    AggregationResult,
    PackedArguments,
    unpack_arguments,
)
from evenhand.rules.engine.greedy import (
    GreedyState,
    GroupView,
    create_greedy_state,
    fill_missing,
    get_group_view,
    mark_dropped_items,
    select_next_item,
)
from evenhand.rules.engine.static_ranking import compute_log_products
from evenhand.utils.arrays import Floats
from evenhand.utils.jit import jit_kernel, jit_noalloc
from evenhand.utils.ranking import get_lane_count, rank_top_values
from evenhand.utils.specs import declare_option

# On a table's scale from 0 to 1: where a like and a dislike are even odds, and the slope of both.
_LIKE_POSITION, _DISLIKE_POSITION, _STEEPNESS = 0.625, 0.375, 8.0
_TABLE_DISLIKE_AVERSION = 3.0
_SHORTLIST_FACTOR, _SHORTLIST_MARGIN = 8, 24
_MIN_SIMILARITY = 0.5
_NO_EMBEDDINGS = np.empty((0, 0), np.float32)


@jit_noalloc
def _compute_table_keys(view: GroupView, low: float, high: float, keys: Floats) -> None:
    """Write each item's weighted mean log utility, from its positions between `low` and `high`."""
    for item in range(len(keys)):
        keys[item] = -1.0
    for member in range(len(view.rows)):
        scores, weight = view.scores[view.rows[member]], view.weights[member]
        for item in range(len(keys)):
            position = (scores[item] - low) / (high - low) if high > low else scores[item] * 0 + 1
            position = fill_missing(position, 0.0)
            odds_against_like = np.exp(_STEEPNESS * (_LIKE_POSITION - position))
            odds_of_dislike = np.exp(_STEEPNESS * (_DISLIKE_POSITION - position))
            keys[item] -= weight * (
                np.log1p(odds_against_like) + _TABLE_DISLIKE_AVERSION * np.log1p(odds_of_dislike)
            )


@jit_noalloc
def _select_diverse_items(
    state: GreedyState, keys: Floats, embeddings: Floats, diversity: float
) -> None:
    """Run maximal marginal relevance. Column c has the key `keys[c]`."""
    gains = state.gains
    for column in range(len(keys)):
        gains[column] = keys[column]
    gains[-1] = -np.inf
    for slot in range(len(state.selected_items)):
        if select_next_item(state) < 0:
            break
        state.selected_gains[slot] = np.exp(state.selected_gains[slot] + 1)
        for column in range(len(keys) if len(embeddings) else 0):
            selected, other = (
                embeddings[state.selected_items[slot]],
                embeddings[state.items[column]],
            )
            similarity = 0.0
            for dimension in range(len(selected)):
                similarity += selected[dimension] * other[dimension]
            excess = max(0.0, similarity - _MIN_SIMILARITY) / (1 - _MIN_SIMILARITY)
            gains[column] = min(gains[column], keys[column] - diversity * excess)


@jit_kernel
def _aggregate_consensus(
    packed: PackedArguments,
    start: int,
    stop: int,
    lows: Floats,
    highs: Floats,
    embeddings: Floats,
    diversity: float,
) -> None:
    args = unpack_arguments(packed)
    item_count, pins = args.scores.shape[1], args.constraints.pins
    depth = _SHORTLIST_FACTOR * args.lists.shape[1] + _SHORTLIST_MARGIN
    depth = item_count if len(args.constraints.capacities) else depth
    keys, products = np.empty(item_count), np.empty(item_count)
    order, ranked = np.empty(item_count + 1, np.int32), np.empty(item_count + 1)
    lanes, pin_keys = np.empty(get_lane_count(depth, item_count)), np.empty(len(pins))
    for group in range(start, stop):
        view = get_group_view(args, group)
        if len(embeddings):
            compute_log_products(view, 0.0, 1.0, products, keys)
        else:
            _compute_table_keys(view, lows[group], highs[group], keys)
        mark_dropped_items(view, keys, np.nan)
        for pin in range(len(pins)):
            pin_keys[pin], keys[pins[pin]] = keys[pins[pin]], np.nan
        count = rank_top_values(keys, depth, order, ranked, lanes)
        for pin in range(len(pins)):
            order[count], ranked[count] = pins[pin], pin_keys[pin]
            count += 1
        state = create_greedy_state(args, group, order[:count])
        _select_diverse_items(state, ranked[:count], embeddings, diversity)


@RULES.add
@dataclass(frozen=True, kw_only=True)
class Consensus(Rule):
    """Greedy on Σ w(u)·log utility(u,i), less a penalty for resembling an item already listed.

    A utility rises with P(like) and with the member's interest, and falls steeply with P(dislike).
    On a table, both probabilities follow from a score's position in the table's range.
    """

    name = "consensus"
    summary = "Alternatives that are likely to please all and to repel none. For one shared choice."
    uses_enjoyment = True
    needs_enjoyment = True

    diversity: float = declare_option(
        0.2, "The penalty for an item of the same kind as one already listed.", ge=0, le=10
    )

    def aggregate_scores(self, inputs: AggregationInput) -> AggregationResult:
        embeddings = inputs.matrix.item_embeddings
        ranges = inputs.get_score_ranges() if embeddings is None else (np.empty(0), np.empty(0))
        embeddings = _NO_EMBEDDINGS if embeddings is None else embeddings
        return inputs.run_kernel(_aggregate_consensus, *ranges, embeddings, float(self.diversity))
