"""Greedy maximisation of a convex combination of mean utility and a fairness measure."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from evenhand.rules.base import RULES, Rule
from evenhand.rules.engine.aggregation import (
    AggregationInput,
    AggregationResult,
    PackedArguments,
    unpack_arguments,
)
from evenhand.rules.engine.greedy import select_next_item
from evenhand.rules.engine.relevance import (
    DEPTH_DESCRIPTION,
    Relevance,
    build_relevance,
    create_relevance_state,
)
from evenhand.utils.arrays import Floats
from evenhand.utils.jit import jit_kernel, jit_noalloc
from evenhand.utils.specs import declare_option

_MINIMUM, _VARIANCE, _RATIO, _JAIN = range(4)
_FAIRNESS_DESCRIPTION = "λ: the weight of fairness against mean utility."


@jit_noalloc
def _compute_min_utilities(
    table: Floats, utilities: Floats, weights: Floats, minima: Floats
) -> None:
    """Write the minimum weight-normalised utility after adding each column."""
    for column in range(len(minima)):
        minima[column] = np.inf
    # One member per iteration would compile to masked stores, which are slow on some CPUs.
    for first in range(0, len(table), 2):
        second = min(first + 1, len(table) - 1)
        row, utility, scale = table[first], utilities[first], 1 / (weights[first] * len(table))
        other_row, other_utility = table[second], utilities[second]
        other_scale = 1 / (weights[second] * len(table))
        for column in range(len(row)):
            value, minimum = (utility + row[column]) * scale, minima[column]
            other_value = (other_utility + other_row[column]) * other_scale
            minimum = value if value < minimum else minimum
            minima[column] = other_value if other_value < minimum else minimum


@jit_noalloc
def _compute_objective(
    table: Floats,
    utilities: Floats,
    weights: Floats,
    measure: int,
    fairness: float,
    sums: Floats,
    gains: Floats,
) -> None:
    """Replace the minimum utilities in `gains` with the scalarised objective."""
    means, squares, maxima = sums[0], sums[1], sums[2]
    for column in range(len(means)):
        means[column], squares[column], maxima[column] = 0.0, 0.0, 0.0
    for member in range(len(table)):
        row, utility, weight = table[member], utilities[member], weights[member]
        scale = 1 / (weight * len(table))
        for column in range(len(row)):
            total = utility + row[column]
            means[column] += weight * total
            squares[column] += weight * total * total
            maxima[column] = max(maxima[column], total * scale)
    for column in range(len(means)):
        mean, square, value = means[column], squares[column], gains[column]
        if measure == _VARIANCE:
            value = 1 - (square - mean * mean)
        elif measure == _RATIO:
            value = value / maxima[column] if value else 0.0
        elif measure == _JAIN:
            value = mean * mean / square if square else 0.0
        gains[column] = (1 - fairness) * mean + fairness * value


@jit_kernel
def _aggregate_scalarised(
    packed: PackedArguments,
    start: int,
    stop: int,
    relevance: Relevance,
    measure: int,
    fairness: float,
) -> None:
    args = unpack_arguments(packed)
    for group in range(start, stop):
        state, table = create_relevance_state(args, group, relevance)
        utilities, sums = np.zeros(len(table)), np.empty((3, len(state.gains)))
        gains, weights = state.gains, state.group.weights
        for _ in range(len(state.selected_items)):
            _compute_min_utilities(table, utilities, weights, gains)
            if measure != _MINIMUM or fairness < 1:
                _compute_objective(table, utilities, weights, measure, fairness, sums, gains)
            column = select_next_item(state)
            if column < 0:
                break
            for member in range(len(table)):
                utilities[member] += table[member, column]


@dataclass(frozen=True, kw_only=True)
class _ScalarisedRule(Rule):
    """Greedy on (1 − λ)·mean(U) + λ·F(U), where U sums each member's relevance over the list."""

    citation = "Xiao et al., RecSys 2017"
    measure: ClassVar[int]

    fairness: float = declare_option(1.0, _FAIRNESS_DESCRIPTION, ge=0, le=1)
    relevance: Literal["borda", "binary", "score"] = declare_option(
        "borda", "Whether utility comes from ranks, from being in the top N, or from scores."
    )
    depth: int | None = declare_option(None, DEPTH_DESCRIPTION, ge=1)

    def aggregate_scores(self, inputs: AggregationInput) -> AggregationResult:
        relevance = build_relevance(inputs, self.relevance, self.depth)
        return inputs.run_kernel(_aggregate_scalarised, relevance, self.measure, self.fairness)


@RULES.add
@dataclass(frozen=True, kw_only=True)
class GreedyLm(_ScalarisedRule):
    """F is the minimum utility."""

    name = "greedy-lm"
    summary = "Each item does the most for whoever has the least so far."
    measure = _MINIMUM


@RULES.add
@dataclass(frozen=True, kw_only=True)
class GreedyVar(_ScalarisedRule):
    """F is one minus the variance of the utilities."""

    name = "greedy-var"
    summary = "High utility in total, with little variance between members."
    measure = _VARIANCE

    fairness: float = declare_option(0.6, _FAIRNESS_DESCRIPTION, ge=0, le=1)


@RULES.add
@dataclass(frozen=True, kw_only=True)
class GreedyMinmax(_ScalarisedRule):
    """F is the minimum utility divided by the maximum."""

    name = "greedy-minmax"
    summary = "High utility in total, with the worst off close to the best off."
    measure = _RATIO

    fairness: float = declare_option(0.2, _FAIRNESS_DESCRIPTION, ge=0, le=1)


@RULES.add
@dataclass(frozen=True, kw_only=True)
class GreedyJain(_ScalarisedRule):
    """F is Jain's index of the utilities."""

    name = "greedy-jain"
    summary = "High utility in total, spread evenly by Jain's index."
    measure = _JAIN

    fairness: float = declare_option(0.2, _FAIRNESS_DESCRIPTION, ge=0, le=1)
