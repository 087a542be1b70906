"""The solvers' input: one group's problem without its pins, in canonical row and column order."""

import math
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from evenhand.data.interaction_matrix import gather_segments
from evenhand.rules.engine.aggregation import NO_CONSTRAINTS, Constraints
from evenhand.rules.engine.problem import GroupProblem
from evenhand.utils.arrays import Bools, Floats, Ints
from evenhand.utils.ranking import TIE_TOLERANCE

if TYPE_CHECKING:
    from scipy.sparse import csc_array

STEPS_PER_SLICE = 20_000_000
"""The steps that a kernel runs before it returns to Python, which handles SIGINT."""


@dataclass
class StepBudget:
    """A work limit in steps, not seconds, so that results are deterministic."""

    remaining: float = math.inf

    def spend_steps(self, steps: float) -> None:
        """Subtract `steps` from the budget."""
        self.remaining -= steps


def get_tie_thresholds(values: Any) -> Any:
    """Return the lowest values that tie with `values`."""
    return values - TIE_TOLERANCE * abs(values)


def argsort_descending(keys: Floats) -> Ints:
    """Return the indices of `keys` in descending order, stable within the tie tolerance."""
    order = np.argsort(-keys)
    ranked = keys[order]
    is_lower = ranked[1:] < get_tie_thresholds(ranked[:-1])
    if is_lower.all():
        return order
    return order[np.lexsort((order, np.append(0, is_lower.cumsum())))]


def find_top_indices(keys: Floats, count: int) -> Ints:
    """Return `argsort_descending(keys)[:count]` without a full sort."""
    if count >= len(keys):
        return argsort_descending(keys)
    top = np.flatnonzero(keys >= get_tie_thresholds(np.partition(keys, -count)[-count]))
    return top[argsort_descending(keys[top])[:count]]


def compute_owa(scores: Floats, weights: Floats) -> Floats:
    """Return each row's ordered weighted average, with cancellation error rounded to 0."""
    terms = np.sort(scores, axis=1) * weights[::-1]
    totals = terms.sum(axis=1)
    return np.where(abs(totals) < TIE_TOLERANCE * abs(terms).max(axis=1), 0.0, totals)


def restrict_caps(caps: Constraints, columns: Ints) -> Constraints:
    """Reindex `caps` to `columns`, with a mutable copy of the capacities."""
    if not len(caps.capacities):
        return NO_CONSTRAINTS
    indptr, entries = gather_segments(caps.label_indptr, columns)
    return Constraints(NO_CONSTRAINTS.pins, indptr, caps.labels[entries], caps.capacities.copy())


def count_labels(caps: Constraints, columns: Ints) -> Ints:
    """Return how many of `columns` have each label."""
    return np.bincount(restrict_caps(caps, columns).labels, minlength=len(caps.capacities))


def build_label_matrix(caps: Constraints) -> csc_array:
    """Return the labels × columns incidence matrix. `caps` must not be empty."""
    from scipy.sparse import csc_array

    shape = len(caps.capacities), len(caps.label_indptr) - 1
    return csc_array((np.ones(len(caps.labels)), caps.labels, caps.label_indptr), shape=shape)


def find_capped_columns(caps: Constraints, count: int) -> Bools:
    """Return whether each of `count` columns has a label with no remaining capacity."""
    if not len(caps.capacities):
        return np.zeros(count, np.bool_)
    return np.asarray((caps.capacities <= 0) @ build_label_matrix(caps) > 0)


def get_labels(caps: Constraints, column: int) -> Ints:
    """Return the labels of `column`. `caps` must not be empty."""
    return caps.labels[caps.label_indptr[column] : caps.label_indptr[column + 1]]


def select_first_fit(caps: Constraints, order: Ints, count: int) -> Ints:
    """Return up to `count` columns in `order`, skipping those that would exceed a cap."""
    if not len(caps.capacities):
        return order[:count]
    capacities = caps.capacities.copy()
    selected: list[int] = []
    for column in order.tolist():
        if len(selected) == count:
            break
        labels = get_labels(caps, column)
        if capacities[labels].all():
            capacities[labels] -= 1
            selected.append(column)
    return np.array(selected, np.int64)


def canonicalize_problem(
    problem: GroupProblem, floors: Floats
) -> tuple[Ints, Floats, Floats, Floats, Constraints]:
    """Return the selectable items, their scores, the pins' scores, the floors and the caps.

    Columns are sorted by the tie-breaking order and rows by content, so that no solver depends on
    the input order of members or items.
    """
    scores, constraints = problem.scores, problem.constraints
    pins = constraints.pins[: problem.k]
    if len(constraints.capacities):
        capacities = np.maximum(0, constraints.capacities - count_labels(constraints, pins))
        constraints = constraints._replace(capacities=capacities)
    is_removed = find_capped_columns(constraints, scores.shape[1])
    is_removed[pins] = True
    totals = scores.sum(axis=0)
    totals[abs(totals) < TIE_TOLERANCE * scores.max(axis=0)] = 0.0
    items = argsort_descending(totals)
    items = items[~is_removed[items]]

    def get_row_key(row: int) -> tuple[Any, ...]:
        values = scores[row, items]
        checksum = zlib.crc32(values.data)
        return values[:16].tolist(), checksum, scores[row, pins].tolist(), floors[row]

    rows = sorted(range(len(scores)), key=get_row_key)
    table = np.empty((len(rows), len(items)))
    for target, row in zip(table, rows, strict=True):
        target[:] = scores[row, items]
    return items, table, scores[:, pins][rows], floors[rows], restrict_caps(constraints, items)


@dataclass(frozen=True)
class Instance:
    """The problem of adding `slot_count` columns of `scores` to the pinned items."""

    scores: Floats
    pinned_scores: Floats
    floors: Floats  # -inf for a member who has none
    caps: Constraints  # with the capacities that remain after the pins
    weights: Floats  # of the OWA, for the whole list
    initial_columns: Ints  # any selection that satisfies the caps

    @property
    def slot_count(self) -> int:
        """The number of columns to select."""
        return len(self.initial_columns)

    @cached_property
    def is_average(self) -> bool:
        """Whether satisfaction is linear in the scores."""
        return bool((self.weights == self.weights[0]).all())

    @cached_property
    def single_rank(self) -> int | None:
        """The 1-based rank that has all the OWA weight, or None if several ranks have weight."""
        ranks = np.flatnonzero(self.weights)
        return int(ranks[0]) + 1 if len(ranks) == 1 else None

    @property
    def is_least_misery(self) -> bool:
        """Whether only a member's worst item counts."""
        return self.single_rank == len(self.weights)

    @cached_property
    def ideal_satisfactions(self) -> Floats:
        """Each member's satisfaction with their own best list, ignoring caps."""
        if not self.slot_count:
            return compute_owa(self.pinned_scores, self.weights)
        start = self.scores.shape[1] - self.slot_count
        best = [np.partition(row, start)[start:].copy() for row in self.scores]
        return compute_owa(np.hstack([self.pinned_scores, best]), self.weights)

    def get_list_scores(self, columns: Ints) -> Floats:
        """Return the members' scores for the pins and `columns`."""
        return np.hstack([self.pinned_scores, self.scores[:, columns]])

    def compute_satisfactions(self, columns: Ints) -> Floats:
        """Return each member's satisfaction with a complete selection."""
        return compute_owa(self.get_list_scores(columns), self.weights)

    def ensure_complete(self, columns: Ints) -> Ints:
        """Return `columns`, or `initial_columns` if overlapping caps left them incomplete."""
        return columns if len(columns) == self.slot_count else self.initial_columns

    def select_top_columns(self, keys: Floats) -> Ints:
        """Select columns by descending `keys`, subject to the caps."""
        order = find_top_indices(keys, len(keys) if len(self.caps.capacities) else self.slot_count)
        return self.ensure_complete(select_first_fit(self.caps, order, self.slot_count))
