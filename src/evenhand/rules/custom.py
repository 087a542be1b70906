"""Adapter from a user-defined function to a rule."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.data.groups import make_single_group
from evenhand.rules.base import Rule
from evenhand.rules.engine.aggregation import (
    AggregationInput,
    AggregationResult,
    PackedArguments,
    unpack_arguments,
)
from evenhand.rules.engine.problem import GroupProblem, GroupSolution, solve_each_group
from evenhand.rules.engine.score_matrix import ScoreMatrix
from evenhand.rules.engine.static_ranking import LOWEST_KEY, select_by_key
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.errors import EvenhandError, format_value
from evenhand.utils.jit import jit_kernel
from evenhand.utils.user_functions import find_optional_parameters, get_function_name


@jit_kernel
def _aggregate_by_key(packed: PackedArguments, start: int, stop: int, keys: Floats) -> None:
    args = unpack_arguments(packed)
    select_by_key(args, start, keys)


def select_by_ranking(problem: GroupProblem, ranking: Ints) -> Ints:
    """Select columns in the order of `ranking`, then by mean score, within the constraints."""
    keys = np.full(problem.scores.shape[1], LOWEST_KEY)
    keys[ranking] = -np.arange(len(ranking))
    group = make_single_group(len(problem.scores))._replace(weights=problem.weights)
    matrix = ScoreMatrix(problem.scores, missing_is_zero=True)
    inputs = AggregationInput(matrix, group, problem.k, problem.constraints)
    items: Ints = inputs.run_kernel(_aggregate_by_key, keys).items[0]
    return items[items >= 0]


@dataclass(frozen=True, kw_only=True)
class CustomRule(Rule):
    """`function(scores, k)` returns column indices, best first.

    `scores` is a members × candidates array with missing scores filled. `weights`, `pinned`,
    `members` (each row's id) and `items` (each column's id) are passed if the function has
    parameters of those names. Tie-breaking completes a short list. With caps or spacing, the
    function must rank every item, so `k` is the item count.
    """

    summary = "A function of your own."

    function: Callable[..., Any]

    def __post_init__(self) -> None:
        optional = self._optional_parameters
        object.__setattr__(self, "name", get_function_name(self.function))
        object.__setattr__(self, "weighted", "weights" in optional)
        object.__setattr__(self, "needs_ids", "members" in optional or "items" in optional)

    @functools.cached_property
    def _optional_parameters(self) -> list[str]:
        optional = ("weights", "pinned", "members", "items")
        return find_optional_parameters(self.function, "rule", ("scores", "k"), optional)

    def aggregate_scores(self, inputs: AggregationInput) -> AggregationResult:
        if self.needs_ids and inputs.item_ids is None:
            raise EvenhandError(f"The rule {self.name} needs ids, but its input has none.")
        # The function may be thread-unsafe.
        return solve_each_group(inputs, self._solve_group, threads=False)

    def _solve_group(self, problem: GroupProblem) -> GroupSolution:
        item_count = problem.scores.shape[1]
        values = {
            "weights": problem.weights.copy(),
            "pinned": problem.constraints.pins.tolist(),
            "members": problem.member_ids,
            "items": problem.item_ids,
        }
        length = item_count if len(problem.constraints.capacities) else problem.k
        keywords = {name: values[name] for name in self._optional_parameters}
        returned = self.function(problem.scores.copy(), length, **keywords)
        ranking = self._validate_ranking(returned, item_count)
        return GroupSolution(select_by_ranking(problem, ranking))

    def _validate_ranking(self, returned: object, item_count: int) -> Ints:
        columns = list(returned) if isinstance(returned, Iterable) else [None]
        is_valid = all(
            isinstance(column, int | np.integer) and column is not True and 0 <= column < item_count
            for column in columns
        )
        if not is_valid or len(set(columns)) < len(columns):
            raise EvenhandError(
                f"The rule {self.name} must return distinct column indices from 0 to "
                f"{item_count - 1}, best first, got {format_value(returned)}."
            )
        return np.array(columns, dtype=np.int64)
