"""Rules that weight members by their earlier satisfaction. Without a ledger, history is empty."""

import math
from dataclasses import dataclass, replace

import numpy as np

from evenhand.rules.base import RULES
from evenhand.rules.classic import Average
from evenhand.rules.engine.aggregation import (
    AggregationInput,
    AggregationResult,
    PackedArguments,
    unpack_arguments,
)
from evenhand.rules.engine.greedy import select_next_item
from evenhand.rules.engine.relevance import create_dense_state
from evenhand.rules.history import LedgerHistory, SequentialRule
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import jit_kernel, jit_noalloc
from evenhand.utils.ranking import TIE_TOLERANCE, get_tie_threshold
from evenhand.utils.specs import declare_option

_STRATIGI_CITATION = "Stratigi et al., JIIS 2022"
_MIN_WEIGHT_FACTOR = 0.01  # A member with any lead still decides between near-equal items.
_FIRST_ITEM_CANDIDATE_COUNT = 8
_LOOKAHEAD_LENGTH = 4


@jit_noalloc
def _convert_to_utilities(scores: Floats, mask: Floats, strength: float) -> None:
    """Replace scores with 1 − exp(−strength·x/2), where x is the min-max normalised score."""
    low, high = np.inf, -np.inf
    for column in range(len(scores) - 1):
        if mask[column] == 0:
            low, high = min(low, scores[column]), max(high, scores[column])
    for column in range(len(scores)):
        if mask[column] == 0 and low < get_tie_threshold(high):
            scores[column] = -math.expm1(-strength / 2 * (scores[column] - low) / (high - low))
        else:
            scores[column] = 0.0


@jit_kernel
def _aggregate_catch_up(
    packed: PackedArguments, start: int, stop: int, strength: float, is_skewed: bool
) -> None:
    args = unpack_arguments(packed)
    for group in range(start, stop):
        state, utilities = create_dense_state(args, group)
        gains, totals = state.gains, np.zeros(len(utilities))  # strength × the sum of x
        for member in range(len(utilities)):
            row = utilities[member]
            for column in range(len(row) if is_skewed else 0):
                row[column] = math.sqrt(math.sqrt(row[column]))
            _convert_to_utilities(row, state.mask, strength)
        for _ in range(len(state.selected_items)):
            min_total = np.inf
            for member in range(len(utilities)):
                min_total = min(min_total, totals[member])
            for column in range(len(gains)):
                gains[column] = 0.0
            for member in range(len(utilities)):
                factor = math.exp(min_total - totals[member]) + _MIN_WEIGHT_FACTOR
                row, weight = utilities[member], state.group.weights[member] * factor
                for column in range(len(gains)):
                    gains[column] += weight * row[column]
            column = select_next_item(state)
            if column < 0:
                break
            for member in range(len(utilities)):
                totals[member] -= 2 * math.log1p(-utilities[member, column])


def _has_skewed_scores(inputs: AggregationInput) -> bool:
    """Test for a model's utilities, of which min-max scaling would leave all but a few near 0."""
    return inputs.matrix.item_embeddings is not None


def _compute_cumulative_utilities(inputs: AggregationInput, lists: Ints) -> Floats:
    """Return members × lists × length cumulative sums of x. Padding (-1) adds 0."""
    scores = inputs.matrix.scores[inputs.groups.members]
    scores = np.nan_to_num(scores, copy=False, nan=inputs.get_fill_values()[0])
    scores = np.sqrt(np.sqrt(scores)) if _has_skewed_scores(inputs) else scores
    low, high = scores.min(axis=1)[:, None, None], scores.max(axis=1)[:, None, None]
    span = np.where(high - low > TIE_TOLERANCE * np.abs(high), high - low, np.inf)
    totals: Floats = np.cumsum((scores[:, lists] - low) / span * (lists >= 0), axis=2)
    return totals


@RULES.add
@dataclass(frozen=True, kw_only=True)
class CatchUp(SequentialRule):
    """Greedy on Σ w(u)·(exp(−strength·lead(u)) + 0.01)·(1 − exp(−strength·x(u,i)/2)).

    x is the member's min-max normalised score, and lead(u) is u's sum of x over the list minus the
    group's minimum sum. A ledger's balances scale w in the same way, and the first item is then
    selected with a lookahead. A model's utilities are replaced by their fourth roots beforehand.
    """

    name = "catch-up"
    uses_enjoyment = True
    summary = "Leans toward whoever has had least so far. The default with a ledger."

    strength: float = declare_option(
        3.5, "How quickly a member's weight decays with their lead.", ge=0.01, le=20
    )

    def aggregate_scores(self, inputs: AggregationInput) -> AggregationResult:
        return inputs.run_kernel(_aggregate_catch_up, self.strength, _has_skewed_scores(inputs))

    def adjust_weights(self, history: LedgerHistory, weights: Floats) -> Floats:
        balances = history.compute_balances()
        balance_offsets = np.maximum(
            0, balances - balances[history.get_active_returning_mask(weights)].min()
        )
        factors = np.exp(-self.strength * balance_offsets) + _MIN_WEIGHT_FACTOR
        return history.redistribute_weights(weights, weights * factors)

    def aggregate_with_history(
        self, history: LedgerHistory, inputs: AggregationInput
    ) -> AggregationResult:
        """Select the first item by lookahead, since often only that item is consumed."""
        if len(inputs.constraints.pins):
            return self.aggregate_scores(inputs)

        def select_list(length: int, *pins: int) -> AggregationResult:
            constraints = inputs.constraints._replace(pins=np.array(pins, np.int64))
            k = min(length, inputs.matrix.scores.shape[1])
            return self.aggregate_scores(replace(inputs, k=k, constraints=constraints))

        shortlist = select_list(_FIRST_ITEM_CANDIDATE_COUNT).items[0]
        first_items = shortlist[shortlist >= 0].tolist()
        rollouts = np.vstack([select_list(_LOOKAHEAD_LENGTH, item).items for item in first_items])
        losses = np.exp(-self.strength * _compute_cumulative_utilities(inputs, rollouts))
        costs = np.log(np.tensordot(inputs.groups.weights, losses, 1)).sum(axis=1)
        return select_list(inputs.k, first_items[np.argmax(costs <= costs.min() + TIE_TOLERANCE)])


@RULES.add
@dataclass(frozen=True, kw_only=True)
class Sdaa(Average, SequentialRule):
    """(1 − α)·mean + α·the score of the last session's least satisfied member.

    α is the range of the members' satisfactions in that session.
    """

    name = "sdaa"
    summary = "The mean, tilted toward whoever got least last time. For a ledger."
    citation = _STRATIGI_CITATION

    def adjust_weights(self, history: LedgerHistory, weights: Floats) -> Floats:
        mask = history.get_active_returning_mask(weights)
        latest = history.get_latest_satisfactions()
        alpha, is_lowest = np.ptp(latest[mask]), mask & (latest == latest[mask].min())
        shares = weights / weights[mask].sum()
        priorities = (1 - alpha) * shares + alpha * is_lowest / is_lowest.sum()
        return history.redistribute_weights(weights, priorities)


@RULES.add
@dataclass(frozen=True, kw_only=True)
class Siaa(Average, SequentialRule):
    """The mean, weighted by (1 − b)·(1 − mean satisfaction) + b·(last session's maximum − own)."""

    name = "siaa"
    summary = "The mean, tilted toward those who got little, last time and overall. For a ledger."
    citation = _STRATIGI_CITATION

    b: float = declare_option(
        0.5, "The weight of the last session against all sessions.", ge=0, le=1
    )

    def adjust_weights(self, history: LedgerHistory, weights: Floats) -> Floats:
        latest = history.get_latest_satisfactions()
        envy = latest[history.get_active_returning_mask(weights)].max() - latest
        deficits = 1 - history.average_by_member(history.satisfactions)
        factors = (1 - self.b) * deficits + self.b * envy
        return history.redistribute_weights(weights, weights * factors)
