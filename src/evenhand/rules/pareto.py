"""Items with few Pareto dominators, ordered by their top-k frequency under random weights."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from evenhand.rules.base import RULES, Rule
from evenhand.rules.engine.aggregation import (
    AggregationInput,
    AggregationResult,
    PackedArguments,
    unpack_arguments,
)
from evenhand.rules.engine.relevance import (
    REVERSED_RANK,
    Relevance,
    build_rank_relevance,
    create_top_n_state,
)
from evenhand.rules.engine.static_ranking import LOWEST_KEY, select_all_items
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import jit_kernel, jit_noalloc
from evenhand.utils.ranking import get_lane_count, rank_top_values
from evenhand.utils.specs import declare_option


@jit_noalloc
def _count_dominators(points: Floats, column: int, limit: int) -> int:
    """Count the columns that dominate `column`, up to `limit`; -1 if it is in no top N."""
    best_member = 0
    for member in range(len(points)):
        if points[member, column] > points[best_member, column]:
            best_member = member
    row, count = points[best_member], 0
    if not row[column]:
        return -1
    for other in range(len(row)):
        if row[other] >= row[column]:
            is_better = is_worse = False
            for member in range(len(points)):
                is_better |= points[member, other] > points[member, column]
                is_worse |= points[member, other] < points[member, column]
            count += is_better and not is_worse
    return min(count, limit)


@jit_kernel
def _find_pareto_columns(points: Floats, k: int, minimizes_levels: bool) -> Ints:
    levels, level_sizes = np.empty(points.shape[1], np.int32), np.zeros(k + 1, np.int32)
    for column in range(len(levels)):
        levels[column] = _count_dominators(points, column, k)
        level_sizes[levels[column]] += levels[column] >= 0
    limit = kept_count = 0
    while limit < k and not (minimizes_levels and kept_count >= k):
        kept_count += level_sizes[limit]
        limit += 1
    columns, count = np.empty(kept_count, np.int32), 0
    for column in range(len(levels)):
        if 0 <= levels[column] < limit:
            columns[count] = column
            count += 1
    return columns


@jit_kernel
def _estimate_top_k_probabilities(points: Floats, columns: Ints, k: int, weights: Floats) -> Floats:
    """Return the fraction of weight draws that rank each column in the top k, splitting ties."""
    size, draws = len(columns), weights.shape[1]
    table, totals, frequencies = np.empty((len(points), size)), np.empty(size), np.zeros(size)
    order, ranked = np.empty(size + 1, np.int32), np.empty(size + 1)
    lanes = np.empty(get_lane_count(k, size))
    for member in range(len(points)):
        for index in range(size):
            table[member, index] = points[member, columns[index]]
    for draw in range(draws if size else 0):
        for index in range(size):
            totals[index] = 0.0
        for member in range(len(table)):
            row, weight = table[member], weights[member, draw]
            for index in range(size):
                totals[index] += weight * row[index]
        count = rank_top_values(totals, k, order, ranked, lanes)
        tie_start = count
        while tie_start and ranked[tie_start - 1] == ranked[count - 1]:
            tie_start -= 1
        for index in range(count):
            share = 1.0 if index < tie_start else (min(k, count) - tie_start) / (count - tie_start)
            frequencies[order[index]] += share
    for index in range(size):
        frequencies[index] /= draws
    return frequencies


@jit_kernel
def _aggregate_pareto(
    packed: PackedArguments,
    start: int,
    stop: int,
    top_n: Relevance,
    minimizes_levels: bool,
    weights: Floats,
) -> None:
    args = unpack_arguments(packed)
    k = args.lists.shape[1]
    for group in range(start, stop):
        state, points = create_top_n_state(args, group, top_n)
        columns = _find_pareto_columns(points, k, minimizes_levels)
        frequencies = _estimate_top_k_probabilities(points, columns, k, weights)
        for column in range(len(state.gains)):
            state.gains[column] = LOWEST_KEY
        for index in range(len(columns)):
            state.gains[columns[index]] = frequencies[index]
        select_all_items(state)


@dataclass(frozen=True, kw_only=True)
class _ParetoRule(Rule):
    citation = "Sacharidis, SAC 2019"
    weighted = False
    minimizes_levels: ClassVar[bool]

    draws: int = declare_option(300, "The number of random weight vectors.", ge=1, le=10_000)
    seed: int = declare_option(0, "The seed of the random weight vectors.", ge=0)

    def aggregate_scores(self, inputs: AggregationInput) -> AggregationResult:
        # Exponential weights are uniform on the simplex, once normalised.
        shape = int(inputs.groups.sizes.max()), self.draws
        weights = np.random.default_rng(self.seed).standard_exponential(shape)
        top_n = build_rank_relevance(inputs, REVERSED_RANK, inputs.k)
        return inputs.run_kernel(_aggregate_pareto, top_n, self.minimizes_levels, weights)


@RULES.add
@dataclass(frozen=True, kw_only=True)
class Xpo(_ParetoRule):
    """Keeps the items with fewer than x dominators, for the smallest x that leaves k."""

    name = "xpo"
    summary = "Pareto-optimal items that do well however the members are weighted."
    minimizes_levels = True


@RULES.add
@dataclass(frozen=True, kw_only=True)
class Npo(_ParetoRule):
    """Keeps the items with fewer than k dominators."""

    name = "npo"
    summary = "As xpo, from the wider pool of items that fewer than k others dominate."
    minimizes_levels = False
