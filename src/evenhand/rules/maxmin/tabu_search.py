"""Tabu search over single-item swaps."""

from typing import NamedTuple

import numpy as np

from evenhand.rules.engine.aggregation import Constraints
from evenhand.rules.maxmin.incumbent import Incumbent
from evenhand.rules.maxmin.instance import (
    STEPS_PER_SLICE,
    StepBudget,
    count_labels,
    find_top_indices,
    get_tie_thresholds,
    restrict_caps,
)
from evenhand.rules.maxmin.kernels import (
    build_candidate_table,
    build_sorted_scores,
    consume_capacity,
    insert_scores,
    is_better_key,
    remove_scores,
    sort_objective_key,
)
from evenhand.utils.arrays import Bools, Floats, Ints
from evenhand.utils.jit import jit_noalloc
from evenhand.utils.ranking import add_term, get_tie_threshold

_MAX_MOVES = 1500
_MIN_CANDIDATES, _MAX_CANDIDATES = 80, 400
_TRIAL, _MOVE, _BEST = range(3)


class _TabuState(NamedTuple):
    table: Floats
    sorted_scores: Floats
    weights: Floats
    weighted_ranks: Ints  # the ranks with nonzero weight; empty for the average
    floors: Floats
    caps: Constraints
    current: Ints
    best: Ints
    is_selected: Bools
    tabu_until: Ints  # the first move at which each candidate may be swapped again
    keys: Floats  # of the trial swap, of this move's best swap, and of the best list
    partial_totals: Floats  # the table's totals over the list, without the outgoing item
    members: Ints
    slots_per_move: int


@jit_noalloc
def _evaluate_swap(state: _TabuState, item: int, reference: Floats) -> int:
    """Compute the trial key. Return the step count, negated unless the key beats `reference`."""
    key, ranked, count = state.keys[_TRIAL], state.sorted_scores, len(state.members)
    min_value = get_tie_threshold(reference[1]) if reference[0] == 0 else -np.inf
    cost, shortfall = 3 + 2 * len(state.weighted_ranks), 0.0
    for index in range(count):
        member = state.members[index]
        score, value = state.table[item, member], 0.0
        if len(state.weighted_ranks) == 0:
            value = add_term(state.partial_totals[member], score) * state.weights[0]
        for rank in state.weighted_ranks:
            rank_score = min(ranked[member, rank], max(ranked[member, rank + 1], score))
            value = add_term(value, state.weights[rank] * rank_score)
        if value < min_value:
            return -cost * (index + 3)
        if value < state.floors[member]:
            shortfall += state.floors[member] - value
        key[index + 1] = value
    key[0] = -shortfall
    for index in range(count, count + 2):
        key[index + 1] = state.partial_totals[index] + state.table[item, index]
    steps = cost * count + sort_objective_key(key, state.members)
    return steps if is_better_key(key, reference) else -steps


@jit_noalloc
def _apply_best_swap(state: _TabuState, move: int) -> int:
    """Apply the best admissible swap. Return the step count."""
    table, keys, current, length = state.table, state.keys, state.current, len(state.weights)
    for index in range(keys.shape[1]):
        keys[_MOVE, index] = -np.inf
    steps, best_slot, best_item = 0, -1, -1
    for offset in range(state.slots_per_move):
        slot = (move * state.slots_per_move + offset) % len(current)
        outgoing = current[slot]
        remove_scores(state.sorted_scores, table[outgoing], length)
        consume_capacity(state.caps, outgoing, -1)
        for member in range(len(state.sorted_scores)):
            total = 0.0
            for rank in range(1, length):
                total += state.sorted_scores[member, rank]
            state.partial_totals[member] = total
        for index in range(len(state.sorted_scores), len(state.partial_totals)):
            state.partial_totals[index] = 0.0
            for item in current:
                state.partial_totals[index] += table[item, index] if item != outgoing else 0.0
        for item in range(len(table)):
            if state.is_selected[item]:
                continue
            if len(state.caps.capacities):
                fits = consume_capacity(state.caps, item, 1)
                consume_capacity(state.caps, item, -1)
                if not fits:
                    continue
            # Aspiration criterion: a tabu swap is admissible if it gives the best list so far.
            is_tabu = max(state.tabu_until[item], state.tabu_until[outgoing]) > move
            trial_steps = _evaluate_swap(state, item, keys[_BEST if is_tabu else _MOVE])
            steps += abs(trial_steps)
            if trial_steps > 0 and is_better_key(keys[_TRIAL], keys[_MOVE]):
                best_slot, best_item = slot, item
                for index in range(keys.shape[1]):
                    keys[_MOVE, index] = keys[_TRIAL, index]
        insert_scores(state.sorted_scores, table[outgoing], length - 1)
        consume_capacity(state.caps, outgoing, 1)
        steps += 3 * state.sorted_scores.size + len(table)
    if best_slot >= 0:
        outgoing, current[best_slot] = current[best_slot], best_item
        remove_scores(state.sorted_scores, table[outgoing], length)
        insert_scores(state.sorted_scores, table[best_item], length - 1)
        consume_capacity(state.caps, outgoing, -1)
        consume_capacity(state.caps, best_item, 1)
        state.is_selected[outgoing], state.is_selected[best_item] = False, True
        state.tabu_until[outgoing] = move + 4 + move % 7
        state.tabu_until[best_item] = move + 1 + min(1 + move % 3, len(current) // 2)
        if is_better_key(keys[_MOVE], keys[_BEST]):
            for index in range(keys.shape[1]):
                keys[_BEST, index] = keys[_MOVE, index]
            for slot in range(len(current)):
                state.best[slot] = current[slot]
    return steps


@jit_noalloc
def _run_moves(state: _TabuState, move: int, max_moves: int, max_steps: int) -> tuple[int, int]:
    steps = 0
    while move < max_moves and steps < max_steps:
        steps += _apply_best_swap(state, move)
        move += 1
    return move, steps


def run_tabu_search(
    incumbent: Incumbent, priorities: Floats, budget: StepBudget, max_steps: float
) -> None:
    """Improve `incumbent` with the columns of highest `priorities`, within `max_steps`."""
    instance = incumbent.instance
    member_count, slot_count = len(instance.scores), instance.slot_count
    pool_size = slot_count + min(max(_MIN_CANDIDATES, 4 * slot_count), _MAX_CANDIDATES)
    pool = np.union1d(incumbent.columns, find_top_indices(priorities, pool_size))
    if not instance.is_average:
        pool = np.union1d(pool, instance.scores.argmax(axis=1))
    current = np.searchsorted(pool, np.sort(incumbent.columns))
    caps = restrict_caps(instance.caps, pool)
    caps.capacities[:] -= count_labels(caps, current)
    ranks = np.flatnonzero(instance.weights)[: 0 if instance.is_average else None].copy()
    steps_per_slot = member_count * (len(instance.weights) + len(pool) * (1 + len(ranks) // 4))
    state = _TabuState(
        build_candidate_table(instance, pool),
        build_sorted_scores(instance, incumbent.columns),
        instance.weights,
        ranks,
        get_tie_thresholds(instance.floors),
        caps,
        current,
        current.copy(),
        np.isin(pool, incumbent.columns),
        np.zeros(len(pool), np.int64),
        np.tile(incumbent.key, (3, 1)),
        np.zeros(member_count + 2),
        np.arange(member_count),
        max(1, min(slot_count, STEPS_PER_SLICE // steps_per_slot)),
    )
    move, max_steps = 0, min(max_steps, budget.remaining)
    while move < _MAX_MOVES and max_steps > 0:
        move, steps = _run_moves(state, move, _MAX_MOVES, int(min(STEPS_PER_SLICE, max_steps)) + 1)
        budget.spend_steps(steps)
        max_steps -= steps
    incumbent.update_if_better(pool[state.best])
