"""Depth-first branch and bound for the integer program of Eq. 2.

Columns are ordered and filtered by their LP prices. A branch is pruned when its best completion
misses a member's target or a surrogate constraint: a weighted sum of members, near the LP duals.
"""

from typing import NamedTuple

import numpy as np

from evenhand.rules.engine.aggregation import Constraints
from evenhand.rules.maxmin.incumbent import Incumbent
from evenhand.rules.maxmin.instance import STEPS_PER_SLICE, StepBudget, restrict_caps
from evenhand.rules.maxmin.kernels import (
    build_candidate_table,
    build_sorted_scores,
    consume_capacity,
    insert_scores,
    is_better_key,
    remove_scores,
    sort_objective_key,
)
from evenhand.rules.maxmin.linear import LinearBound
from evenhand.rules.maxmin.relaxation import LpSolution
from evenhand.utils.arrays import Bools, Floats, Ints
from evenhand.utils.jit import jit_noalloc
from evenhand.utils.ranking import add_term

_SURROGATE_COUNT = 64
_MULTIPLIER_NOISE = 0.5
_MAX_CELLS = 2_000_000
_STEPS_PER_SOLUTION = 50_000
_PAUSED, _FOUND, _FINISHED = range(3)


class _SearchState(NamedTuple):
    table: Floats
    suffix_top_scores: Floats  # [i, j]: the table's (j + 1)-th highest entries from row i on
    surrogates: Floats  # candidates × surrogate constraints
    suffix_bounds: Floats  # [j, i]: the sums of the j highest surrogates from row i on
    is_duplicate: Bools  # whether a candidate equals the previous one
    weights: Floats
    caps: Constraints
    sorted_scores: Floats
    partial_sums: Floats  # of the surrogates, at each depth
    path: Ints  # the candidate at each depth, and then the depth
    key: Floats
    members: Ints
    targets: Floats
    surrogate_targets: Floats
    incumbent_key: Floats  # empty if meeting the targets is sufficient
    is_linear: bool  # whether the surrogates alone decide a branch's viability


@jit_noalloc
def _fill_suffix_top_scores(table: Floats, top_scores: Floats) -> None:
    """Write each suffix's top entries. Suffixes beyond the last row share its upper bound."""
    for item in range(len(table) - 1, -1, -1):
        row = min(item, len(top_scores) - 1)
        for column in range(table.shape[1]):
            value, source = table[item, column], min(item + 1, len(top_scores) - 1)
            if source == row and value <= top_scores[row, top_scores.shape[1] - 1, column]:
                continue
            for rank in range(top_scores.shape[1]):
                old = top_scores[source, rank, column]
                top_scores[row, rank, column], value = max(old, value), min(old, value)


def _compute_suffix_top_scores(table: Floats, slot_count: int) -> Floats:
    row_count = max(1, min(len(table), _MAX_CELLS // (slot_count * table.shape[1])))
    top_scores = np.full((row_count, slot_count, table.shape[1]), -np.inf)
    _fill_suffix_top_scores(table, top_scores)
    return top_scores


@jit_noalloc
def _is_branch_viable(state: _SearchState, depth: int) -> bool:
    """Return whether the path is viable if each member could pick the remaining items."""
    key, count = state.key, len(state.members)
    remaining = len(state.path) - 2 - depth
    top = state.suffix_top_scores[min(state.path[depth] + 1, len(state.suffix_top_scores) - 1)]
    for index in range(count):
        member = state.members[index]
        value, rank, extra = 0.0, 1, 0
        for weight in state.weights:
            score = state.sorted_scores[member, rank]
            if extra < remaining and top[extra, member] > score:
                score = top[extra, member]
                extra += 1
            else:
                rank += 1
            value = add_term(value, weight * score)
        if value < state.targets[member]:
            return False
        key[index + 1] = value
    if len(state.incumbent_key) == 0:
        return True
    for index in range(count, count + 2):
        key[index + 1] = 0.0
        for level in range(depth + 1):
            key[index + 1] += state.table[state.path[level], index]
        for extra in range(remaining):
            key[index + 1] += top[extra, index]
    sort_objective_key(key, state.members)
    return is_better_key(key, state.incumbent_key)


@jit_noalloc
def _find_next_candidate(state: _SearchState, depth: int, item: int) -> int:
    """Return the first candidate from `item` that meets every surrogate, or ~(the last tried)."""
    remaining, last = len(state.path) - 2 - depth, state.suffix_bounds.shape[1] - 1
    sums, next_sums = state.partial_sums[depth], state.partial_sums[depth + 1]
    required = state.surrogate_targets
    first = state.path[depth - 1] + 1 if depth else 0
    while item + remaining < len(state.surrogates):
        if item == first or not state.is_duplicate[item]:
            row = state.surrogates[item]
            rest_bound = state.suffix_bounds[remaining, min(item + 1, last)]
            full_bound = state.suffix_bounds[remaining + 1, min(item, last)]
            is_violated = is_exhausted = False
            for index in range(len(required)):
                is_violated |= sums[index] + row[index] + rest_bound[index] < required[index]
                is_exhausted |= sums[index] + full_bound[index] < required[index]
            if is_exhausted:
                break
            if not is_violated:
                for index in range(len(required)):
                    next_sums[index] = sums[index] + row[index]
                return item
        item += 1
    return ~item


@jit_noalloc
def _search_depth_first(state: _SearchState, max_steps: int) -> tuple[int, int]:
    """Resume until a solution is found or `max_steps` is reached. Return (outcome, steps)."""
    path, slot_count = state.path, len(state.path) - 1
    pin_count, depth, steps, outcome = len(state.weights) - slot_count, path[slot_count], 0, _PAUSED
    while steps < max_steps and outcome == _PAUSED:
        item = _find_next_candidate(state, depth, path[depth] + 1)
        steps += (max(item, ~item) - path[depth]) * (8 + len(state.surrogate_targets) // 3) + 20
        if item >= 0:
            path[depth] = item
            is_viable = consume_capacity(state.caps, item, 1)
            if not state.is_linear:
                insert_scores(state.sorted_scores, state.table[item], pin_count + depth)
                steps += 3 * state.sorted_scores.size
                is_viable = is_viable and _is_branch_viable(state, depth)
            if is_viable and depth + 1 < slot_count:
                depth += 1
                path[depth] = item
                continue
            if is_viable:
                outcome = _FOUND
        elif depth == 0:
            return _FINISHED, steps
        else:
            depth -= 1
        consume_capacity(state.caps, path[depth], -1)
        if not state.is_linear:
            remove_scores(state.sorted_scores, state.table[path[depth]], pin_count + depth + 1)
    path[slot_count] = depth
    return outcome, steps


def _filter_candidates(bound: LinearBound, lp: LpSolution, targets: Floats) -> Ints:
    """Return the columns that may be in a selection that meets `targets`, by descending price."""
    instance, prices = bound.instance, lp.prices
    order: Ints = np.argsort(-prices, kind="stable")
    if instance.is_least_misery:
        order = order[np.all(instance.scores >= targets[:, None], axis=0)[order]]
    top_prices = prices[order[: instance.slot_count - 1]].sum()
    required = (lp.duals * bound.compute_required_totals(targets)).sum()
    return order.compress(prices[order] + top_prices + lp.cap_dual_value >= required)


def _build_multipliers(duals: Floats, candidate_count: int) -> Floats:
    """Return rows of member weights: the duals, one-hot rows, and random perturbations."""
    member_count, max_rows = len(duals), max(1, _MAX_CELLS // candidate_count)
    noise = np.random.default_rng(0).normal(size=(_SURROGATE_COUNT, member_count))
    perturbed = (duals + 0.1 / member_count) * np.exp(_MULTIPLIER_NOISE * noise)
    one_hot = np.eye(member_count)[np.argsort(-duals, kind="stable")[:_SURROGATE_COUNT]]
    return np.vstack([duals, one_hot, perturbed])[:max_rows]


def run_branch_and_bound(
    incumbent: Incumbent, bound: LinearBound, lp: LpSolution, budget: StepBudget, *, ties: bool
) -> bool:
    """Search for a higher value, or with `ties` a better key. Return whether the search finished.

    Without `ties`, stop at the first selection that meets the floors, since the duals then change.
    """
    instance, was_feasible = incumbent.instance, incumbent.is_feasible
    slot_count, member_count = instance.slot_count, len(instance.scores)
    targets = incumbent.get_targets(ties=ties)
    pool = _filter_candidates(bound, lp, targets)
    if len(pool) < slot_count:
        return True
    multipliers = _build_multipliers(lp.duals, len(pool))
    setup_steps = len(pool) * (member_count + slot_count) * (len(multipliers) + 50)
    if setup_steps > budget.remaining:
        return False
    budget.spend_steps(setup_steps)
    surrogates = np.ascontiguousarray(np.einsum("bu,ui->ib", multipliers, bound.table[:, pool]))
    sums = _compute_suffix_top_scores(surrogates, slot_count).cumsum(axis=1).transpose(1, 0, 2)
    table, caps = build_candidate_table(instance, pool), restrict_caps(instance.caps, pool)
    is_duplicate = (table[1:, :member_count] == table[:-1, :member_count]).all(axis=1)
    has_all_members = member_count <= min(_SURROGATE_COUNT, len(multipliers) - 1)
    path = np.zeros(slot_count + 1, np.int64)
    path[0] = -1
    state = _SearchState(
        table,
        _compute_suffix_top_scores(table, slot_count),
        surrogates,
        np.ascontiguousarray(np.concatenate([np.zeros_like(sums[:1]), sums])),
        np.append(False, is_duplicate & (len(caps.capacities) == 0)),
        instance.weights,
        caps,
        build_sorted_scores(instance, pool[:0]),
        np.zeros((slot_count + 1, len(multipliers))),
        path,
        np.zeros(member_count + 3),
        np.arange(member_count),
        targets,
        np.empty(len(multipliers)),
        np.empty(member_count + 3 if ties else 0),
        instance.is_average and not ties and has_all_members,
    )
    outcome = _FOUND
    while budget.remaining > 0:
        if outcome == _FOUND:
            state.targets[:] = incumbent.get_targets(ties=ties)
            required = bound.compute_required_totals(state.targets)
            state.surrogate_targets[:] = (multipliers * required).sum(axis=1)
            if ties:
                state.incumbent_key[:] = incumbent.key if incumbent.is_feasible else -np.inf
        outcome, steps = _search_depth_first(state, int(min(STEPS_PER_SLICE, budget.remaining)) + 1)
        budget.spend_steps(steps)
        if outcome == _FINISHED:
            return True
        if outcome == _FOUND:
            incumbent.update_if_better(pool[path[:slot_count]])
            budget.spend_steps(_STEPS_PER_SOLUTION)
            if not ties and (incumbent.is_solved or incumbent.is_feasible != was_feasible):
                break
    return False
