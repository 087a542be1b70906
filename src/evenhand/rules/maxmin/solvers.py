"""The solvers: the paper's three algorithms, and the search for the optimum."""

import math

from evenhand.rules.maxmin.branch_and_bound import run_branch_and_bound
from evenhand.rules.maxmin.greedy import order_selection, solve_most_pleasure
from evenhand.rules.maxmin.incumbent import Incumbent
from evenhand.rules.maxmin.instance import Instance, StepBudget, find_top_indices
from evenhand.rules.maxmin.linear import LinearBound
from evenhand.rules.maxmin.relaxation import LpSolution, price_columns
from evenhand.rules.maxmin.set_cover import run_threshold_search
from evenhand.rules.maxmin.tabu_search import run_tabu_search
from evenhand.utils.arrays import Ints

_SHORT_SEARCH_STEPS = 20_000_000
_TABU_STEPS_PER_CELL = 150_000
_MAX_TABU_STEPS = 200_000_000


def _run_paper_algorithm(
    incumbent: Incumbent, budget: StepBudget
) -> tuple[Ints, LpSolution | None]:
    """Run Algorithm 1, 2 or 3. Algorithm 3 also initialises the search for other satisfactions."""
    instance = incumbent.instance
    if instance.is_least_misery:
        minima = instance.scores.min(axis=0)
        incumbent.tighten_bound(float(minima[find_top_indices(minima, instance.slot_count)].min()))
        return instance.select_top_columns(minima), None
    if instance.single_rank == 1:
        return solve_most_pleasure(instance), None
    if not instance.is_average:
        incumbent.update_if_better(instance.select_top_columns(instance.scores.min(axis=0)))
    bound = LinearBound(instance, incumbent.columns)
    lp = bound.solve_relaxation(budget)
    incumbent.tighten_bound(bound.compute_upper_bound(lp))
    return instance.select_top_columns(lp.primal), lp


def solve_by_paper(instance: Instance) -> Incumbent:
    """Run the paper's algorithm for the instance's satisfaction, ignoring floors."""
    incumbent = Incumbent(instance)
    if instance.slot_count:
        columns, lp = _run_paper_algorithm(incumbent, StepBudget())
        if lp is not None:
            columns = order_selection(instance, columns, leximin=False)
        incumbent.set_selection(columns)
    return incumbent


def _is_enumerable(instance: Instance) -> bool:
    """Return whether enumerating all subsets is cheaper than solving the relaxation."""
    (member_count, item_count), slot_count = instance.scores.shape, instance.slot_count
    subset_count = math.comb(item_count, min(slot_count, item_count - slot_count, 30))
    return bool(subset_count * member_count * len(instance.weights) <= _SHORT_SEARCH_STEPS // 10)


def _improve_incumbent(incumbent: Incumbent, budget: StepBudget) -> tuple[LinearBound, LpSolution]:
    """Run tabu search, and return the relaxation that guided it."""
    instance = incumbent.instance
    cells = len(instance.scores) * len(instance.weights)
    max_steps = min(cells * _TABU_STEPS_PER_CELL, _MAX_TABU_STEPS, budget.remaining / 2)
    columns, lp = _run_paper_algorithm(incumbent, budget)
    incumbent.update_if_better(columns)
    bound = LinearBound(instance, incumbent.columns)
    if instance.is_least_misery:
        run_tabu_search(incumbent, instance.scores.min(axis=0), budget, max_steps)
        return bound, price_columns(bound.table)
    if lp is None or not instance.is_average:
        lp = bound.solve_relaxation(budget)
        incumbent.tighten_bound(bound.compute_upper_bound(lp))
    run_tabu_search(incumbent, lp.prices, budget, max_steps)
    return bound, lp


def _prove_optimality(
    incumbent: Incumbent, bound: LinearBound, lp: LpSolution, budget: StepBudget
) -> LpSolution:
    """Search until solved or out of budget. Return the last LP solution."""
    while not incumbent.is_solved and budget.remaining > 0:
        value = incumbent.value if incumbent.is_feasible else -math.inf
        if incumbent.instance.floors.max() > value:
            lp = bound.solve_relaxation(budget, incumbent.get_targets())
            max_steps = min(_SHORT_SEARCH_STEPS, budget.remaining / 2)
            run_tabu_search(incumbent, lp.prices, budget, max_steps)
        was_feasible = incumbent.is_feasible
        incumbent.is_exhausted = run_branch_and_bound(incumbent, bound, lp, budget, ties=False)
        if incumbent.is_feasible == was_feasible:
            break
    return lp


def solve_by_search(instance: Instance, budget: StepBudget) -> Incumbent:
    """Return the best selection found within `budget`, ordered by `order_selection`."""
    incumbent = Incumbent(instance)
    if not instance.slot_count:
        return incumbent
    if _is_enumerable(instance) and budget.remaining >= _SHORT_SEARCH_STEPS:
        bound = LinearBound(instance, incumbent.columns)
        lp = price_columns(bound.table)
        incumbent.is_exhausted = run_branch_and_bound(incumbent, bound, lp, budget, ties=True)
    else:
        bound, lp = _improve_incumbent(incumbent, budget)
        if instance.single_rank is None or instance.slot_count == 1:
            lp = _prove_optimality(incumbent, bound, lp, budget)
        elif not incumbent.is_solved:
            run_threshold_search(incumbent, budget)
            run_tabu_search(incumbent, lp.prices, budget, _SHORT_SEARCH_STEPS)
        if incumbent.is_feasible and budget.remaining > 0:
            tie_budget = StepBudget(min(_SHORT_SEARCH_STEPS, budget.remaining))
            incumbent.is_exhausted |= run_branch_and_bound(
                incumbent, bound, lp, tie_budget, ties=True
            )
    incumbent.set_selection(order_selection(instance, incumbent.columns, leximin=True))
    return incumbent
