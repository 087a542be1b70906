"""A linear upper bound on any OWA, so that one LP relaxation and one search handle them all.

With c the highest mean of the first j weights, and any level t, a member's satisfaction is at most
t + c·Σ max(0, score − t). For the average, with t below every score, the two are equal.
"""

import math

import numpy as np

from evenhand.rules.maxmin.instance import Instance, StepBudget
from evenhand.rules.maxmin.relaxation import LpSolution, solve_lp
from evenhand.utils.arrays import Floats, Ints

_ROUNDING_TOLERANCE = 4e-15


class LinearBound:
    """The bound as `base` plus a sum of columns of `table`, with t fitted to `columns`."""

    def __init__(self, instance: Instance, columns: Ints) -> None:
        self.instance = instance
        length = len(instance.weights)
        self.table, pinned = instance.scores, instance.pinned_scores
        self._slope, self._offset = 1 / length, 0.0
        slope = float((instance.weights.cumsum() / np.arange(1, length + 1)).max())
        if slope * length > 1 + 1e-14:
            rank = min(length, math.ceil(1 / slope - 1e-9))
            level = float(np.sort(instance.get_list_scores(columns), axis=1)[:, -rank].min())
            self.table, pinned = np.maximum(self.table, level), np.maximum(pinned, level)
            self._slope, self._offset = slope, level * (1 - slope * length)
        self.base = pinned.sum(axis=1)
        self._min_totals = self.base + instance.slot_count * self.table.min(axis=1)
        self._magnitudes = abs(self.table.max(axis=1)) * length + abs(pinned).sum(axis=1)

    def compute_required_totals(self, targets: Floats) -> Floats:
        """Return the column sum that each member needs to reach `targets`, less rounding error."""
        totals = np.maximum((targets - self._offset) / self._slope, self._min_totals)
        error = _ROUNDING_TOLERANCE * (self._magnitudes + abs(totals))
        return np.asarray(totals - self.base - error)

    def solve_relaxation(self, budget: StepBudget, targets: Floats | None = None) -> LpSolution:
        """Maximise the minimum total, or the minimum margin over `targets`."""
        base = self.base if targets is None else -self.compute_required_totals(targets)
        return solve_lp(self.table, base, self.instance.initial_columns, self.instance.caps, budget)

    def compute_upper_bound(self, lp: LpSolution) -> float:
        """Return an upper bound on the minimum satisfaction."""
        total = lp.compute_upper_bound(self.base, self.instance.slot_count)
        return self._offset + self._slope * total
