"""Round-robin selection."""

import heapq
from dataclasses import dataclass

import numpy as np

from evenhand.rules.base import RULES
from evenhand.rules.engine.aggregation import (
    AggregationInput,
    AggregationResult,
    PackedArguments,
    unpack_arguments,
)
from evenhand.rules.engine.greedy import select_next_item
from evenhand.rules.engine.relevance import (
    RECIPROCAL_RANK,
    Relevance,
    build_rank_relevance,
    create_top_n_state,
)
from evenhand.rules.history import LedgerHistory, SequentialRule
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import jit_kernel
from evenhand.utils.specs import declare_option

_MIN_SHALLOW_CELL_COUNT = 2048
_NO_SHUFFLE = np.empty(0)
_NO_TURNS = np.empty(0, np.int64)


@jit_kernel
def _aggregate_fai(
    packed: PackedArguments,
    start: int,
    stop: int,
    relevance: Relevance,
    shuffle_keys: Floats,
    turns: Ints,
) -> None:
    args = unpack_arguments(packed)
    for group in range(start, stop):
        state, table = create_top_n_state(args, group, relevance)
        count = len(table)
        order = np.empty(count, np.int32)
        for member in range(count):
            index = 0 if len(shuffle_keys) else member
            for key in shuffle_keys[:count]:
                index += key < shuffle_keys[member]
            order[index] = member
        for slot in range(len(state.selected_items)):
            turn = max(0, slot - len(args.constraints.pins))
            index = turn % (2 * count)
            row = table[turns[turn] if len(turns) else order[min(index, 2 * count - 1 - index)]]
            for column in range(len(row)):
                state.gains[column] = row[column]
            if select_next_item(state) < 0:
                break


def _schedule_turns(history: LedgerHistory, shuffle_keys: Floats, length: int) -> Ints:
    """Return the members of the next `length` turns, counting each earlier pick as a turn.

    A turn goes to the member with the largest turn deficit, and on a tie to the most recent one.
    With constant attendance, this is the snake order.
    """
    member_count, pick_counts = history.member_count, history.pick_counts.tolist()
    total_count = max(member_count, int(history.members.max()) + 1)
    turn_surplus, last_turn = [0.0] * total_count, [0] * total_count
    order = [*(shuffle_keys.tolist() or range(member_count)), *range(member_count, total_count)]
    boundaries = np.searchsorted(history.sessions, np.arange(1, len(pick_counts)))
    attendees = [*np.split(history.members, boundaries), np.arange(member_count)]
    turns: list[int] = []

    def get_priority(member: int) -> tuple[float, int, float, int]:
        return round(turn_surplus[member], 9), -last_turn[member], order[member], member

    for members, pick_count in zip(attendees, [*pick_counts, length], strict=True):
        queue = sorted(map(get_priority, members.tolist()))
        for _ in range(pick_count):
            turns.append(member := queue[0][-1])
            turn_surplus[member], last_turn[member] = turn_surplus[member] + 1, len(turns)
            heapq.heapreplace(queue, get_priority(member))
        for *_, member in queue:
            turn_surplus[member] -= pick_count / len(queue)
    return np.array(turns[-length:], np.int64)


@RULES.add
@dataclass(frozen=True, kw_only=True)
class Fai(SequentialRule):
    """Each member in turn adds their best remaining item, in snake order: ABC CBA ABC."""

    name = "fai"
    summary = "Members take turns to add their own favourite. The easiest rule to explain."
    citation = "Felfernig et al. 2018, as in Kaya, Bridge and Tintarev, RecSys 2020"
    weighted = False

    seed: int | None = declare_option(
        None, "The seed that shuffles the turn order. By default, the members' order.", ge=0
    )

    def aggregate_scores(self, inputs: AggregationInput) -> AggregationResult:
        return self._aggregate_in_turns(inputs, _NO_TURNS)

    def aggregate_with_history(
        self, history: LedgerHistory, inputs: AggregationInput
    ) -> AggregationResult:
        turns = _schedule_turns(history, self._draw_shuffle_keys(inputs), inputs.k)
        return self._aggregate_in_turns(inputs, turns)

    def _draw_shuffle_keys(self, inputs: AggregationInput) -> Floats:
        if self.seed is None:
            return _NO_SHUFFLE
        return np.random.default_rng(self.seed).random(int(inputs.groups.sizes.max()))

    def _aggregate_in_turns(self, inputs: AggregationInput, turns: Ints) -> AggregationResult:
        shuffle_keys, k = self._draw_shuffle_keys(inputs), inputs.k
        scores, groups, constraints = inputs.matrix.scores, inputs.groups, inputs.constraints
        full_depth = depth = scores.shape[1] if len(constraints.capacities) else k
        if len(groups.indptr) == 2 and scores.size >= _MIN_SHALLOW_CELL_COUNT:
            # A member's turns rarely exhaust this many ranks.
            shallow_depth = 2 * (k // len(groups.members)) + 4
            depth = shallow_depth if 2 * shallow_depth <= full_depth else full_depth
        while True:
            relevance = build_rank_relevance(inputs, RECIPROCAL_RANK, depth)
            result = inputs.run_kernel(_aggregate_fai, relevance, shuffle_keys, turns)
            # A gain of 0 means that a member's top N was exhausted.
            if depth == full_depth or all(result.gains[0].tolist()[len(constraints.pins) :]):
                break
            depth = full_depth
        result.gains.fill(np.nan)
        return result
