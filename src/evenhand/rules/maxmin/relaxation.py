"""The LP relaxation of Eq. 4, solved by column generation.

Bounds are computed from the duals and the original scores. Any duals give a valid bound, so the
solver's tolerances can loosen a bound but never invalidate it.
"""

from typing import Any, NamedTuple

import numpy as np

from evenhand.rules.engine.aggregation import NO_CONSTRAINTS, Constraints
from evenhand.rules.maxmin.instance import (
    STEPS_PER_SLICE,
    StepBudget,
    build_label_matrix,
    find_top_indices,
    restrict_caps,
)
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.errors import EvenhandError

_MIN_REDUCED_COST = 1e-9
_MAX_COEFFICIENT = 1e9
_STEPS_PER_CELL = 3


class LpSolution(NamedTuple):
    """A selection's dual-weighted total is at most its `prices` plus `cap_dual_value`."""

    primal: Floats  # X
    duals: Floats  # a weight for each member; they sum to 1
    prices: Floats
    cap_dual_value: float  # the dual value of the capacities, which `prices` exclude

    def compute_upper_bound(self, base: Floats, slot_count: int) -> float:
        """Return an upper bound on min(`base` + the sum of any `slot_count` columns)."""
        best = np.partition(self.prices, -slot_count)[-slot_count:]
        return float((self.duals * base).sum() + self.cap_dual_value + best.sum())


def _estimate_scale(scores: Floats) -> tuple[float, float]:
    """Return the median and the median nonzero deviation, to condition the LP."""
    centre = np.sort(scores, axis=None)[scores.size // 2]
    distances = np.sort(abs(scores - centre)[scores != centre])
    return float(centre), float(distances[len(distances) // 2]) if len(distances) else 1.0


def _add_columns(highs: Any, block: Floats, caps: Constraints) -> None:
    """Add variables in [0, 1]. The rows are the members, the list length, then the labels."""
    count = block.shape[1]
    rows = np.vstack([block, np.ones(count)])
    if len(caps.capacities):
        from scipy.sparse import csc_array, vstack

        matrix = vstack([csc_array(rows), build_label_matrix(caps)], format="csc")
        entries = matrix.indptr[:-1], matrix.indices, matrix.data
    else:
        indices = np.arange(rows.size, dtype=np.int32)
        entries = indices[:: len(rows)].copy(), indices % len(rows), rows.T.ravel()
    zeros = np.zeros(count)
    highs.addCols(count, zeros, zeros, np.ones(count), len(entries[2]), *entries)


def _run_simplex(highs: Any, budget: StepBudget) -> bool:
    """Run the simplex method in slices. Return whether it reached the optimum."""
    import highspy

    cost = _STEPS_PER_CELL * highs.getNumNz()
    highs.setOptionValue("simplex_iteration_limit", max(50, 5 * STEPS_PER_SLICE // cost))
    while budget.remaining > 0:
        highs.run()
        budget.spend_steps(cost * (1 + highs.getInfoValue("simplex_iteration_count")[1]))
        status = highs.getModelStatus()
        if status != highspy.HighsModelStatus.kIterationLimit:
            return bool(status == highspy.HighsModelStatus.kOptimal)
    return False


def price_columns(table: Floats, duals: Floats | None = None) -> LpSolution:
    """Price the columns with `duals` (uniform by default), without solving an LP."""
    duals = np.full(len(table), 1 / len(table)) if duals is None else duals
    # BLAS would round differently on another number of threads.
    return LpSolution(np.zeros(table.shape[1]), duals, np.einsum("u,ui->i", duals, table), 0.0)


def solve_lp(
    table: Floats, base: Floats, initial: Ints, caps: Constraints, budget: StepBudget
) -> LpSolution:
    """Maximise min(`base + table @ X`), where X is in [0, 1] and sums to `len(initial)`."""
    import highspy

    member_count, slot_count = len(table), len(initial)
    lp = price_columns(table)
    batch_size = slot_count + member_count + 20
    columns = np.empty(0, np.int64)
    seeds = np.append(initial, table.argmax(axis=1))
    entering: Ints = np.union1d(seeds, find_top_indices(lp.prices, batch_size))
    centre, unit = _estimate_scale(table[:, entering])
    limit = _MAX_COEFFICIENT * unit
    highs: Any = highspy.Highs()  # type: ignore[no-untyped-call]
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("presolve", "off")
    highs.setOptionValue("simplex_scale_strategy", 0)
    cap_minima = np.full(len(caps.capacities), -np.inf)
    lower = np.concatenate([(base.min() - base) / unit, [slot_count], cap_minima])
    upper = np.concatenate([np.full(member_count, np.inf), [slot_count], caps.capacities])
    highs.addRows(len(lower), lower, upper, 0, np.zeros(len(lower), np.int32), [], [])
    member_rows = np.arange(member_count)
    highs.addCol(-1, -np.inf, np.inf, member_count, member_rows, np.full(member_count, -1.0))
    while len(entering):
        block = np.clip(table[:, entering] - centre, -limit, limit) / unit
        _add_columns(highs, block, restrict_caps(caps, entering))
        columns = np.append(columns, entering)
        if not _run_simplex(highs, budget):
            break
        solution = highs.getSolution()
        row_duals = np.array(solution.row_dual)
        duals = np.maximum(0, row_duals[:member_count])
        duals /= duals.sum()
        primal, _, prices, cap_value = price_columns(table, duals)
        if len(caps.capacities):
            cap_duals = np.maximum(0, -row_duals[member_count + 1 :]) * unit
            prices = prices - cap_duals @ build_label_matrix(caps)
            cap_value = float((cap_duals * caps.capacities).sum())
        # Rounded, so that tie-breaking and not solver noise orders equal values.
        primal[columns] = np.round(solution.col_value[1:], 9)
        lp = LpSolution(primal, duals, prices, cap_value)
        budget.spend_steps(table.size)
        gains = (prices - centre) / unit + row_duals[member_count]
        gains[columns] = 0
        entering = np.flatnonzero(gains > _MIN_REDUCED_COST)
        entering = entering[find_top_indices(gains[entering], batch_size)]
    return lp


def lp_bound(scores: Floats, k: int) -> float:
    """Return an upper bound on the minimum mean score that any k items give the members.

    Args:
        scores: A members × items array of finite scores.
        k: The list length. A value above the item count selects every item.

    Returns:
        The optimum of the LP relaxation (Eq. 4), divided by the list length.

    Raises:
        EvenhandError: If `scores` is empty, not 2-D or not finite, or if `k` is below 1.
    """
    table = np.asarray(scores, np.float64)
    if table.ndim != 2 or not table.size or not np.isfinite(table).all():
        raise EvenhandError("scores must be a non-empty members × items array of finite numbers.")
    if k < 1:
        raise EvenhandError(f"k must be an integer >= 1, got {k}.")
    initial, base = np.arange(min(k, table.shape[1])), np.zeros(len(table))
    lp = solve_lp(table, base, initial, NO_CONSTRAINTS, StepBudget())
    return lp.compute_upper_bound(base, len(initial)) / len(initial)
