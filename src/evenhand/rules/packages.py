"""Package-to-group fairness: greedy coverage of the members by items that satisfy them."""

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
    count_candidates,
    get_group_view,
    select_next_item,
)
from evenhand.rules.engine.relevance import (
    TOP_N_INDICATOR,
    Relevance,
    build_rank_relevance,
    create_dense_state,
    create_top_n_state,
)
from evenhand.rules.engine.static_ranking import compute_extreme_scores, compute_order_statistic
from evenhand.utils.arrays import Floats
from evenhand.utils.jit import jit_kernel
from evenhand.utils.ranking import add_scaled, get_tie_threshold
from evenhand.utils.specs import declare_option


@jit_kernel
def _convert_share_to_count(share: float, total: int) -> int:
    """Return ceil(share × total), and at least 1."""
    return max(1, int(np.ceil(get_tie_threshold(share * total))))


@jit_kernel
def _cover_members(state: GreedyState, hits: Floats, need: int) -> None:
    """Greedily maximise newly covered weight. `hits` is 1 where a column satisfies a member."""
    hit_counts, gains, weights = np.zeros(len(hits)), state.gains, state.group.weights
    if need == 1:
        for member in range(len(hits)):
            add_scaled(gains, hits[member], weights[member] * len(hits))
    for _ in range(len(state.selected_items)):
        column = select_next_item(state)
        if column < 0:
            break
        for member in range(len(hits)):
            hit_counts[member] += hits[member, column]
            if hits[member, column] and need - 1 <= hit_counts[member] <= need:
                sign = -1 if hit_counts[member] == need else 1
                add_scaled(gains, hits[member], sign * weights[member] * len(hits))


@jit_kernel
def _aggregate_spgreedy(
    packed: PackedArguments, start: int, stop: int, top_n: Relevance, likes: float, need: int
) -> None:
    args = unpack_arguments(packed)
    kind, depth, indptr, entries, shifts = top_n
    for group in range(start, stop):
        if likes < 1:
            depth = _convert_share_to_count(likes, count_candidates(get_group_view(args, group)))
        liked = kind, depth, indptr, entries, shifts
        state, hits = create_top_n_state(args, group, liked)
        _cover_members(state, hits, need)


@jit_kernel
def _aggregate_efgreedy(
    packed: PackedArguments, start: int, stop: int, share: float, need: int
) -> None:
    args = unpack_arguments(packed)
    thresholds = np.empty(args.scores.shape[1])
    for group in range(start, stop):
        state, hits = create_dense_state(args, group)
        view, rank = state.group, _convert_share_to_count(share, len(hits)) - 1
        if rank:
            compute_order_statistic(view, rank, rank, thresholds)
        else:
            compute_extreme_scores(view, True, thresholds)
        for member in range(len(hits)):
            scores, row = view.scores[view.rows[member]], hits[member]
            for item in range(len(thresholds)):
                row[item] = scores[item] >= get_tie_threshold(thresholds[item])
        _cover_members(state, hits, need)


def _parse_count_or_share(value: object) -> float:
    try:
        number = float(str(value))
    except ValueError:
        number = 0
    if not (0 < number < 1 or (1 <= number < 2**31 and number.is_integer())):
        raise ValueError("an integer >= 1, or a fraction between 0 and 1")
    return number if number < 1 else int(number)


@dataclass(frozen=True, kw_only=True)
class _PackageRule(Rule):
    citation = "Serbos et al., WWW 2017"

    need: int = declare_option(1, "The number of hits that cover a member.", ge=1, le=10_000)


@RULES.add
@dataclass(frozen=True, kw_only=True)
class SpGreedy(_PackageRule):
    """An item counts for a member if it is among their best, or tied with the last of those."""

    name = "spgreedy"
    summary = "Covers as many members as it can with one of their very best items."

    likes: float = declare_option(
        1,
        "How many of their best items a member likes, or what share.",
        parse=_parse_count_or_share,
    )

    def aggregate_scores(self, inputs: AggregationInput) -> AggregationResult:
        likes, item_count = float(self.likes), inputs.matrix.scores.shape[1]
        depth = int(likes) if likes >= 1 else _convert_share_to_count(likes, item_count)
        top_n = build_rank_relevance(inputs, TOP_N_INDICATOR, depth)
        return inputs.run_kernel(_aggregate_spgreedy, top_n, likes, self.need)


@RULES.add
@dataclass(frozen=True, kw_only=True)
class EfGreedy(_PackageRule):
    """An item counts for a member whose score for it is among the highest in the group."""

    name = "efgreedy"
    summary = "Covers as many members as it can with an item for which they envy nobody."

    share: float = declare_option(
        0.0,
        "The top share of the group that an item counts for. 0 is the highest.",
        ge=0,
        le=1,
    )

    def aggregate_scores(self, inputs: AggregationInput) -> AggregationResult:
        return inputs.run_kernel(_aggregate_efgreedy, self.share, self.need)
