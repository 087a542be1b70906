"""One group's scores as a dense array, for rules that are not a compiled greedy loop."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evenhand.data.ids import Id
from evenhand.data.interaction_matrix import gather_segments
from evenhand.rules.engine.aggregation import AggregationInput, AggregationResult, Constraints
from evenhand.rules.engine.exclusions import mark_excluded
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import map_in_threads


@dataclass(frozen=True)
class GroupProblem:
    """Every column is a candidate, subject to `constraints`; k is at most the column count."""

    scores: Floats  # members × items, float64, with missing scores filled
    weights: Floats
    k: int
    constraints: Constraints
    member_ids: list[Id] | None = None  # by row, if the input has ids
    item_ids: list[Id] | None = None  # by column


@dataclass(frozen=True)
class GroupSolution:
    """The selected columns in list order, with the rule's facts and notes."""

    items: Ints
    facts: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def restrict_constraints(constraints: Constraints, columns: Ints) -> Constraints:
    """Reindex `constraints` to `columns`, which must be sorted and include every pin."""
    constraints = constraints._replace(pins=np.searchsorted(columns, constraints.pins))
    if not len(constraints.capacities):
        return constraints
    indptr, entries = gather_segments(constraints.label_indptr, columns)
    return constraints._replace(label_indptr=indptr, labels=constraints.labels[entries])


def solve_each_group(
    inputs: AggregationInput, solve: Callable[[GroupProblem], GroupSolution], *, threads: bool
) -> AggregationResult:
    """Call `solve` once for each group, concurrently if `threads` is true."""
    groups, fill_values = inputs.groups, inputs.get_fill_values()
    lists = np.full((groups.group_count, inputs.k), -1)

    def solve_group(group: int) -> GroupSolution:
        entries = slice(*groups.indptr[group : group + 2])
        rows = groups.members[entries]
        scores = inputs.matrix.scores[rows].astype(np.float64, copy=False)
        is_missing = np.isnan(scores)
        constraints, columns = inputs.constraints, np.arange(scores.shape[1])
        if inputs.matrix.drops_missing:
            is_dropped = is_missing.all(axis=0)
            mark_excluded(inputs.matrix.exclusions, rows, is_dropped, True)
            columns = np.union1d(np.flatnonzero(~is_dropped), constraints.pins)
            scores, is_missing = scores.take(columns, axis=1), is_missing.take(columns, axis=1)
            constraints = restrict_constraints(constraints, columns)
        if not len(columns):
            return GroupSolution(columns)
        scores[is_missing] = fill_values[group]
        weights, k = groups.weights[entries].copy(), min(inputs.k, len(columns))
        ids = []
        if groups.member_ids is not None and inputs.item_ids is not None:
            ids = [groups.member_ids[entries].tolist(), inputs.item_ids[columns].tolist()]
        solution = solve(GroupProblem(scores, weights, k, constraints, *ids))
        lists[group, : len(solution.items)] = columns[solution.items]
        return solution

    indices = range(groups.group_count)
    first, *_ = map_in_threads(solve_group, indices) if threads else map(solve_group, indices)
    return AggregationResult(lists, np.full(lists.shape, np.nan), first.facts, first.notes)
