"""Threshold search, for a satisfaction that is one order statistic, such as the median.

A member reaches a threshold if enough items in the list do, which is a set multicover problem. Its
coefficients are small integers, so the solver's tolerances cannot change the result.
"""

from typing import Any

import numpy as np

from evenhand.rules.engine.aggregation import Constraints
from evenhand.rules.maxmin.incumbent import Incumbent
from evenhand.rules.maxmin.instance import (
    StepBudget,
    build_label_matrix,
    restrict_caps,
    select_first_fit,
)
from evenhand.rules.maxmin.interruption import run_interruptibly
from evenhand.utils.arrays import Floats, Ints

_STARTUP_STEPS, _STEPS_PER_ENTRY, _NODES_PER_ROOT = 5_000_000, 20_000, 50
_PACKING_STEPS = 2_000_000_000


def _solve_milp(
    rows: Floats,
    minima: Floats,
    slot_count: int,
    max_counts: Ints,
    caps: Constraints,
    budget: StepBudget,
) -> tuple[Ints | None, bool]:
    """Return column counts with `rows @ counts >= minima` (or None), and whether that is proved.

    The last row counts the items. If its minimum is 0, the item count is maximised.
    """
    import highspy
    from scipy.sparse import csr_array, vstack

    matrix: Any = csr_array(rows, dtype=np.float64)
    if len(caps.capacities):
        matrix = csr_array(vstack([matrix, build_label_matrix(caps)]))
    root_steps = _STARTUP_STEPS + _STEPS_PER_ENTRY * matrix.nnz
    if root_steps > budget.remaining:
        return None, False
    highs: Any = highspy.Highs()  # type: ignore[no-untyped-call]
    max_nodes = int(min(2**31 - 1, _NODES_PER_ROOT * budget.remaining / root_steps))
    settings = {"output_flag": False, "threads": 1, "mip_max_nodes": max_nodes, "presolve": "off"}
    for name, value in settings.items():
        highs.setOptionValue(name, value)
    count, indices = len(max_counts), np.arange(len(max_counts))
    highs.addVars(count, np.zeros(count), max_counts)
    highs.changeColsIntegrality(count, indices, np.ones(count, np.uint8))
    highs.changeColsCost(count, indices, np.full(count, 0.0 if minima[-1] else -1.0))
    lower = np.append(minima, np.zeros(len(caps.capacities)))
    upper = np.concatenate([np.full(len(minima) - 1, np.inf), [slot_count], caps.capacities])
    highs.addRows(
        len(lower), lower, upper, matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data
    )
    run_interruptibly(highs)
    budget.spend_steps(root_steps * (1 + max(0, highs.getInfo().mip_node_count) / _NODES_PER_ROOT))
    solution, statuses = highs.getSolution(), highspy.HighsModelStatus
    is_proved = highs.getModelStatus() in (statuses.kOptimal, statuses.kInfeasible)
    is_found = highs.getInfo().primal_solution_status == highspy.kSolutionStatusFeasible
    return np.rint(solution.col_value).astype(np.int64) if is_found else None, is_proved


def find_longest_selection(
    caps: Constraints, item_count: int, slot_count: int
) -> tuple[Ints, bool]:
    """Return as many columns as `caps` allow, up to `slot_count`, and whether that is proved."""
    columns = select_first_fit(caps, np.arange(item_count), slot_count)
    if len(columns) == min(item_count, slot_count) or np.diff(caps.label_indptr).max() <= 1:
        return columns, True
    # First fit is suboptimal if an item with two labels blocks two items with one each.
    ones, budget = np.ones(item_count, np.int64), StepBudget(_PACKING_STEPS)
    counts, is_proved = _solve_milp(
        np.ones((1, item_count)), np.zeros(1), slot_count, ones, caps, budget
    )
    if counts is not None and counts.sum() > len(columns):
        columns = np.flatnonzero(counts)
    return columns, is_proved


def _find_covering_selection(
    incumbent: Incumbent, targets: Floats, budget: StepBudget
) -> tuple[Ints | None, bool]:
    """Return a selection that meets `targets` (or None), and whether the result is proved."""
    instance = incumbent.instance
    missing = (instance.single_rank or 0) - (instance.pinned_scores >= targets[:, None]).sum(axis=1)
    hits = (instance.scores >= targets[:, None])[missing > 0]
    hits = np.vstack([hits, np.ones(hits.shape[1], np.bool_)])
    budget.spend_steps(10 * hits.size)
    minima = np.append(missing[missing > 0], instance.slot_count).astype(np.float64)
    usable = np.flatnonzero(hits[minima >= instance.slot_count].all(axis=0))
    if len(usable) < instance.slot_count:
        return None, True
    hits, caps = hits[:, usable], restrict_caps(instance.caps, usable)
    # Columns that cover the same members form one class, whose first columns are selected.
    classes = representatives = np.arange(hits.shape[1])
    if not len(caps.capacities):
        packed = np.ascontiguousarray(np.packbits(hits, axis=0).T)
        patterns = packed.view(f"V{packed.shape[1]}").ravel()
        _, representatives, classes = np.unique(patterns, return_index=True, return_inverse=True)
    max_counts = np.minimum(np.bincount(classes), instance.slot_count)
    rows: Any = hits[:, representatives]
    counts, is_proved = _solve_milp(rows, minima, instance.slot_count, max_counts, caps, budget)
    if counts is None:
        return None, is_proved
    parts = [np.flatnonzero(classes == index)[: counts[index]] for index in np.flatnonzero(counts)]
    return usable[np.concatenate(parts)], True


def run_threshold_search(incumbent: Incumbent, budget: StepBudget) -> None:
    """Update `incumbent` to the highest threshold that every member can reach."""
    instance = incumbent.instance
    if not incumbent.is_feasible:
        columns, is_proved = _find_covering_selection(incumbent, incumbent.get_targets(), budget)
        if columns is None:
            incumbent.is_exhausted = is_proved
            return
        incumbent.update_if_better(columns)
    upper = min(incumbent.bound, float(instance.ideal_satisfactions.min()))
    upper += 1e-9 * abs(upper)
    rows = (*instance.scores, *instance.pinned_scores)
    levels = np.unique(np.concatenate([r[(r > incumbent.value) & (r <= upper)] for r in rows]))
    # The incumbent is usually near the optimum, so use an exponential search from it.
    stride = 1
    while len(levels := levels[levels >= incumbent.next_value]):
        level = levels[min(stride - 1, len(levels) // 2)]
        targets = np.maximum(incumbent.get_targets(), level)
        columns, is_proved = _find_covering_selection(incumbent, targets, budget)
        if not is_proved:
            return
        if columns is None:
            levels = levels[levels < level]
            incumbent.tighten_bound(levels.max(initial=incumbent.value))
        else:
            incumbent.update_if_better(columns)
            levels, stride = levels[levels > level], 8 * stride
    incumbent.is_exhausted = True
