"""The rule `maxmin`: its options and reported facts."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from evenhand.data.ids import IdMap
from evenhand.rules.base import RULES, Rule
from evenhand.rules.custom import select_by_ranking
from evenhand.rules.engine.aggregation import AggregationInput, AggregationResult
from evenhand.rules.engine.problem import GroupProblem, GroupSolution, solve_each_group
from evenhand.rules.maxmin import options
from evenhand.rules.maxmin.incumbent import Incumbent
from evenhand.rules.maxmin.instance import Instance, StepBudget, canonicalize_problem, count_labels
from evenhand.rules.maxmin.set_cover import find_longest_selection
from evenhand.rules.maxmin.solvers import solve_by_paper, solve_by_search
from evenhand.utils.arrays import Floats
from evenhand.utils.errors import EvenhandError, format_count
from evenhand.utils.specs import declare_option

AUTO_WORK = 400_000_000

_FLOOR_NOTES = {
    True: "The list meets every floor.",
    False: "No list meets every floor, so this one was chosen without them.",
    None: "This list misses a floor, and it is not known whether another meets them all. "
    "To find out, use solver=exact with no limit on work.",
}


@RULES.add
@dataclass(frozen=True, kw_only=True)
class MaxMin(Rule):
    """The set that maximises the minimum of the members' ordered weighted averages (Eq. 2)."""

    name = "maxmin"
    summary = "The set that is best for whoever likes it least. For a list that all will share."
    citation = "Xiao and Gu, WISE 2017"
    weighted = False

    satisfaction: str | tuple[float, ...] = declare_option(
        "average",
        "A member's satisfaction with a list: least-misery, most-pleasure, average, median, or k "
        "weights for their scores from best to worst, such as 0.5/0.3/0.2.",
        parse=options.parse_satisfaction,
        serialize=options.format_satisfaction,
    )
    solver: Literal["auto", "paper", "exact"] = declare_option(
        "auto", "A search with a step limit, the paper's algorithms, or a complete search."
    )
    work: int | None = declare_option(
        None,
        f"The step limit of a search. By default {AUTO_WORK:,}, or no limit for exact.",
        ge=1,
    )
    floors: float | tuple[tuple[str, float], ...] | None = declare_option(
        None,
        "The minimum satisfaction: one number for all, or by member, as in ann:3/ben:2.5.",
        parse=options.parse_floors,
        serialize=options.format_floors,
    )
    floors_by_row: tuple[float, ...] | None = dataclasses.field(default=None, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.solver == "paper" and self.satisfaction not in options.SATISFACTION_NAMES[:3]:
            raise EvenhandError(
                "solver=paper supports only the satisfactions least-misery, most-pleasure and "
                f"average, got {options.format_satisfaction(self.satisfaction)}. "
                "For any other, use solver=auto or solver=exact."
            )

    def bind_members(self, members: IdMap | None) -> Rule:
        if not isinstance(self.floors, tuple):
            return self
        if members is None:
            raise EvenhandError(
                "floors by member apply to one group only. For a batch, give one number: floors=3."
            )
        names, floors = zip(*self.floors, strict=True)
        by_row = np.full(len(members), -np.inf)
        rows = members.require_indices(names, "member", "Give floors only for the group's members.")
        by_row[rows] = floors
        return dataclasses.replace(self, floors_by_row=tuple(by_row.tolist()))

    @property
    def max_work(self) -> float:
        """The step limit of a search, which may be infinite."""
        return self.work or (AUTO_WORK if self.solver == "auto" else np.inf)

    def aggregate_scores(self, inputs: AggregationInput) -> AggregationResult:
        if isinstance(self.satisfaction, tuple):
            weight_count, item_count = len(self.satisfaction), inputs.matrix.scores.shape[1]
            # k is below the weight count when it was clipped to the item count.
            if weight_count < inputs.k or inputs.k < min(weight_count, item_count):
                raise EvenhandError(
                    "satisfaction must have one weight for each rank, got "
                    f"{format_count(weight_count, 'weight')} for a list of "
                    f"{format_count(inputs.k, 'item')}."
                )
        if self.floors_by_row is None:
            self.bind_members(None)  # Raises if floors name members that were never bound.

        def solve(problem: GroupProblem) -> GroupSolution:
            floor = self.floors if isinstance(self.floors, float) else -np.inf
            floors = np.full(len(problem.scores), floor)
            if self.floors_by_row is not None:
                floors = np.take(self.floors_by_row, inputs.groups.members)
            if len(problem.constraints.spacing):
                return self._solve_spaced_group(problem, floors)
            return self._solve_group(problem, floors)

        # Only the main thread receives SIGINT, and an exact search may not terminate.
        return solve_each_group(inputs, solve, threads=self.solver == "auto" and self.work is None)

    def _run_solver(self, instance: Instance) -> Incumbent:
        if self.solver == "paper":
            return solve_by_paper(instance)
        return solve_by_search(instance, StepBudget(self.max_work))

    def _solve_spaced_group(self, problem: GroupProblem, floors: Floats) -> GroupSolution:
        """Solve under the caps that spacing implies, then order the set and replace conflicts."""
        constraints = problem.constraints
        gaps, first_slots = constraints.spacing.T
        slot_counts = np.maximum(0, problem.k - np.maximum(first_slots, len(constraints.pins)))
        implied = -(-slot_counts // (gaps + 1)) + count_labels(constraints, constraints.pins)
        relaxed = constraints._replace(capacities=np.minimum(constraints.capacities, implied))
        solution = self._solve_group(dataclasses.replace(problem, constraints=relaxed), floors)
        items = select_by_ranking(problem, solution.items)
        if not len(items):
            return GroupSolution(items)
        if set(items.tolist()) == set(solution.items.tolist()):
            return dataclasses.replace(solution, items=items)
        weights = options.build_owa_weights(self.satisfaction, len(items))
        values = np.sort(problem.scores[:, items])[:, ::-1] @ weights
        value, notes = float(values.min()), ["Spacing replaced some items of the best set found."]
        bound = max(value, solution.facts.get("bound", value))
        facts: dict[str, Any] = {"value": value, "bound": bound, "optimal": False}
        if self.floors is not None:
            facts["feasible"] = bool((values >= floors).all()) or None
            notes.append(_FLOOR_NOTES[True] if facts["feasible"] else "This list misses a floor.")
        return GroupSolution(items, facts, tuple(notes))

    def _solve_group(self, problem: GroupProblem, floors: Floats) -> GroupSolution:
        items, scores, pinned, floors, caps = canonicalize_problem(problem, floors)
        pins = problem.constraints.pins[: problem.k]
        initial, is_longest = find_longest_selection(caps, len(items), problem.k - len(pins))
        length = len(pins) + len(initial)
        if not length:
            return GroupSolution(initial)
        weights = options.build_owa_weights(self.satisfaction, length)
        instance = Instance(scores, pinned, floors, caps, weights, initial)
        incumbent = self._run_solver(instance)
        feasible: bool | None = incumbent.is_feasible
        if not feasible:
            feasible = False if incumbent.is_solved and is_longest else None
        if feasible is False:
            no_floors = np.full_like(floors, -np.inf)
            incumbent = self._run_solver(dataclasses.replace(instance, floors=no_floors))
        is_optimal = incumbent.is_feasible and incumbent.is_solved
        bound = incumbent.value
        if not is_optimal:
            bound = max(min(incumbent.bound, float(instance.ideal_satisfactions.min())), bound)
        facts: dict[str, Any] = {
            "value": incumbent.value,
            "bound": bound,
            "optimal": is_optimal and is_longest,
        }
        notes = []
        if isinstance(self.satisfaction, tuple) and length < len(self.satisfaction):
            used = format_count(length, "weight")
            notes.append(f"Only the first {used} of the satisfaction apply.")
        if self.floors is not None:
            facts["feasible"] = feasible
            notes.append(_FLOOR_NOTES[feasible])
        return GroupSolution(np.append(pins, items[incumbent.columns]), facts, tuple(notes))
