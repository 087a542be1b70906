"""GFAR's objective on calibrated probabilities, with more weight for hard-to-satisfy members."""

from dataclasses import dataclass
from typing import NamedTuple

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
    compute_mean_scores,
    create_greedy_state,
    fill_missing,
    get_group_view,
    mark_dropped_items,
    select_next_item,
)
from evenhand.rules.engine.relevance import get_member_top_n
from evenhand.rules.engine.score_matrix import TopN
from evenhand.utils.arrays import Floats
from evenhand.utils.errors import EvenhandError
from evenhand.utils.jit import jit_kernel, jit_noalloc
from evenhand.utils.ranking import get_lane_count, get_tie_threshold, rank_top_values
from evenhand.utils.specs import declare_option

_MAX_DIFFICULTY = 1e100
_Parameters = tuple[float, float]  # need and surplus


class _MemberState(NamedTuple):
    """Arrays with one value for each member."""

    difficulties: Floats
    top_k_thresholds: Floats  # the k-th highest probability
    weights: Floats
    estimated_weights: Floats  # mid-list weights; they affect only the shortlist, not the result
    miss_probabilities: Floats
    is_underserved: Floats  # 1 while difficulty > 1 and the list has no top-k item


@jit_kernel
def _create_member_state(view: GroupView, top_n: TopN, k: int, params: _Parameters) -> _MemberState:
    bounds, entries = get_member_top_n(view, top_n, k)
    (need, surplus), count, mean_hits = params, len(view.rows), 0.0
    arrays = np.zeros((7, count))
    members = _MemberState(arrays[0], arrays[1], arrays[2], arrays[3], arrays[4], arrays[5])
    expected_hits = arrays[6]
    for member in range(count):
        row, start = view.rows[member], bounds[member, 0]
        for entry in range(start, min(start + k, bounds[member, 1])):
            members.top_k_thresholds[member] = view.scores[row, entries[entry, 0]]
            expected_hits[member] += members.top_k_thresholds[member]
        mean_hits += view.weights[member] * expected_hits[member]
    for member in range(count):
        hits = expected_hits[member]
        difficulty = min(mean_hits / hits, _MAX_DIFFICULTY) if hits else 0.0
        weight = view.weights[member] * count * difficulty**need
        members.difficulties[member], members.weights[member] = difficulty, weight
        members.estimated_weights[member] = weight * (np.exp(-0.4 * min(hits, 10)) + surplus)
    return members


@jit_noalloc
def _select_from_shortlist(
    state: GreedyState,
    probabilities: Floats,
    members: _MemberState,
    cutoff: float,
    k: int,
    params: _Parameters,
) -> bool:
    """Fill the list. Return False if an item outside the shortlist might have been selected."""
    (need, surplus), gains, count = params, state.gains, len(probabilities)
    difficulties, thresholds, weights, estimates, misses, is_underserved = members
    for member in range(count):
        misses[member], is_underserved[member] = 1.0, difficulties[member] > 1
    for slot in range(k):
        progress, max_ratio = min(1.0, slot / min(2 * count, 0.75 * k)), 0.0
        for column in range(len(gains)):
            gains[column] = 0.0
        for member in range(count):
            row, weight = probabilities[member], weights[member] * (misses[member] + surplus)
            if is_underserved[member]:
                weight *= difficulties[member] ** ((1 - need) * progress)
            if weight > max_ratio * estimates[member]:
                max_ratio = weight / estimates[member]
            for column in range(len(gains)):
                gains[column] += weight * row[column]
        gains[-1] = max_ratio * cutoff  # Upper bound outside the shortlist.
        column = select_next_item(state)
        if column < 0:
            break
        if column == len(gains) - 1:
            return False
        for member in range(count):
            misses[member] *= 1 - probabilities[member, column]
            if probabilities[member, column] >= get_tie_threshold(thresholds[member]):
                is_underserved[member] = 0.0
    return True


@jit_kernel
def _aggregate_cover(
    packed: PackedArguments, start: int, stop: int, top_n: TopN, params: _Parameters
) -> None:
    args = unpack_arguments(packed)
    item_count, k = args.scores.shape[1], args.lists.shape[1]
    keys, ranked = np.empty(item_count), np.empty(item_count + 1)
    order = np.empty(item_count + 1, np.int32)
    for group in range(start, stop):
        view = get_group_view(args, group)
        members = _create_member_state(view, top_n, k, params)
        weights = members.estimated_weights
        proxy = GroupView(view.scores, view.rows, weights, 0.0, view.drops_missing, view.exclusions)
        compute_mean_scores(proxy, keys, False)
        mark_dropped_items(view, keys, np.nan)
        depth, is_done = 3 * k + 3, False
        while not is_done:
            lanes = np.empty(get_lane_count(depth, item_count))
            count = rank_top_values(keys, depth, order, ranked, lanes)
            state = create_greedy_state(args, group, order[:count])
            probabilities = np.zeros((len(view.rows), len(state.items)))
            for member in range(len(probabilities)):
                scores = view.scores[view.rows[member]]
                for column in range(count):
                    probabilities[member, column] = fill_missing(scores[order[column]], 0.0)
            cutoff, length = ranked[count - 1] if count else 0.0, min(k, count)
            is_exact = _select_from_shortlist(state, probabilities, members, cutoff, length, params)
            is_done = is_exact or depth >= item_count
            depth *= 3


@RULES.add
@dataclass(frozen=True, kw_only=True)
class Cover(Rule):
    """Greedy on Σ w(u)·p(u,i)·(q(u) + surplus)·h(u)^need.

    q(u) is the probability that u likes no item so far. The difficulty h(u) is the group's mean sum
    of top-k probabilities over u's. While h > 1 and u has no top-k item, the exponent rises to 1.
    """

    name = "cover"
    summary = "Gives everyone the best chance of finding something. Needs probabilities."
    needs_probabilities = True

    need: float = declare_option(
        0.3, "The exponent of a member's difficulty in their weight.", ge=0, le=1
    )
    surplus: float = declare_option(
        0.085, "The value of any hit, added to that of a member's first hit.", ge=0, le=100
    )
    exact: bool = declare_option(
        False, "Have the model score every item, instead of each member's candidates. Slower."
    )

    @property
    def accepts_estimates(self) -> bool:
        return not self.exact

    def aggregate_scores(self, inputs: AggregationInput) -> AggregationResult:
        if not inputs.matrix.has_probabilities:  # A model's probabilities are in range.
            low, high = inputs.matrix.get_row_ranges()[:, inputs.groups.members]
            if low.min() < 0 or high.max() > 1:
                raise EvenhandError(
                    f"The rule cover needs probabilities in [0, 1], got scores from {low.min():g} "
                    f"to {high.max():g}. Use the rule gfar, or the model auto."
                )
        params = float(self.need), float(self.surplus)
        return inputs.run_kernel(_aggregate_cover, inputs.matrix.get_top_n(inputs.k), params)
