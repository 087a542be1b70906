"""The best selection found so far, and the bounds proved for it."""

from functools import cached_property

import numpy as np

from evenhand.rules.maxmin.instance import Instance, get_tie_thresholds
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.ranking import TIE_TOLERANCE

_MIN_IMPROVEMENT = 1e-300


class Incumbent:
    """The best selection by lexicographic comparison of keys.

    A key holds the negated shortfall from the floors, the satisfactions in ascending order, the
    total score, and the negated sum of the column indices. The last two break ties.
    """

    columns: Ints
    key: Floats

    def __init__(self, instance: Instance) -> None:
        self.instance = instance
        self.set_selection(instance.initial_columns)
        self.bound = np.inf  # upper bound on the value of any feasible selection
        self.is_exhausted = False  # whether no selection can meet `get_targets()`

    def _compute_key(self, columns: Ints) -> Floats:
        values, floors = self.instance.compute_satisfactions(columns), self.instance.floors
        shortfall = (floors - values)[values < get_tie_thresholds(floors)].sum()
        total = self.instance.scores[:, columns].sum()
        return np.concatenate([[-shortfall], np.sort(values), [total, -columns.sum()]])

    def update_if_better(self, columns: Ints) -> None:
        """Replace the selection with `columns` if their key is greater."""
        key = self._compute_key(columns)
        better, worse = self.key < get_tie_thresholds(key), key < get_tie_thresholds(self.key)
        if better[(better | worse).argmax()]:
            self.columns, self.key = columns, key

    def set_selection(self, columns: Ints) -> None:
        """Replace the selection unconditionally."""
        self.columns, self.key = columns, self._compute_key(columns)

    def tighten_bound(self, bound: float) -> None:
        """Record a valid upper bound on the value."""
        self.bound = min(self.bound, float(bound))

    @property
    def value(self) -> float:
        """The minimum satisfaction."""
        return float(self.key[1])

    @property
    def is_feasible(self) -> bool:
        """Whether the selection meets every floor."""
        return bool(self.key[0] == 0)

    @cached_property
    def _value_granularity(self) -> float:
        """Just under the minimum difference of two averages of integer or half-integer scores."""
        instance = self.instance
        for unit in (1.0, 0.5) if instance.is_average else ():
            rows = (*instance.pinned_scores, *instance.scores)
            if all((np.rint(row / unit) * unit == row).all() for row in rows):
                return 0.99 * unit / len(instance.weights)
        return 0.0

    @property
    def next_value(self) -> float:
        """The minimum value that counts as an improvement."""
        tolerance = TIE_TOLERANCE * abs(self.value)
        return self.value + max(tolerance, self._value_granularity, _MIN_IMPROVEMENT)

    def get_targets(self, *, ties: bool = False) -> Floats:
        """Return each member's minimum satisfaction for a higher value (`ties`: an equal one)."""
        floors: Floats = get_tie_thresholds(self.instance.floors)
        if not self.is_feasible:
            return floors
        return np.maximum(floors, get_tie_thresholds(self.value) if ties else self.next_value)

    @property
    def is_solved(self) -> bool:
        """Whether the selection is proved optimal, or the floors are proved infeasible."""
        if self.is_exhausted or (self.is_feasible and self.bound < self.next_value):
            return True
        return bool((self.instance.ideal_satisfactions < self.get_targets()).any())
