"""A group's earlier sessions as arrays, for rules that compensate for them."""

from dataclasses import dataclass

import numpy as np

from evenhand.rules.base import Rule
from evenhand.rules.engine.aggregation import AggregationInput, AggregationResult
from evenhand.utils.arrays import Bools, Floats, Ints
from evenhand.utils.ranking import TIE_TOLERANCE

_ROUNDING_DIGITS = 10


@dataclass(frozen=True)
class LedgerHistory:
    """One entry for each member of each earlier session, in session order.

    Current members are indexed by their rows, and former members from `member_count` upward.
    """

    member_count: int
    pick_counts: Ints  # the number of items selected in each session
    sessions: Ints  # for each entry, as are the fields below
    members: Ints
    weight_shares: Floats  # the member's share of that session's total weight
    satisfactions: Floats  # from 0 to 1
    scores: Floats

    def sum_by_member(self, values: Floats) -> Floats:
        """Sum per-entry `values` for each current member."""
        totals = np.bincount(self.members, values, self.member_count)
        return totals[: self.member_count].astype(np.float64)

    def count_sessions(self) -> Ints:
        """Return the number of sessions that each member attended."""
        return np.bincount(self.members, minlength=self.member_count)[: self.member_count]

    def get_returning_mask(self) -> Bools:
        """Return whether each member attended any session."""
        return self.count_sessions() > 0

    def average_by_member(self, values: Floats) -> Floats:
        """Average per-entry `values` over each member's sessions; 0 for a new member."""
        return self.sum_by_member(values) / np.maximum(1, self.count_sessions())

    def get_latest_satisfactions(self) -> Floats:
        """Return each member's satisfaction in their latest session; 0 for a new member."""
        entries = np.full(max(self.member_count, int(self.members.max(initial=0)) + 1), -1)
        np.maximum.at(entries, self.members, np.arange(len(self.members)))
        return np.asarray(np.append(self.satisfactions, 0.0)[entries[: self.member_count]])

    def sum_by_session(self, values: Floats) -> Floats:
        """Return, for each entry, the sum of `values` over its session."""
        return np.bincount(self.sessions, values)[self.sessions].astype(np.float64)

    def compute_score_surplus(self) -> Floats:
        """Return each member's total score in excess of their weight share of each session."""
        expected = self.weight_shares * self.sum_by_session(self.scores)
        return self.sum_by_member(self.scores - expected)

    def _compute_entitlements(self) -> Floats:
        """Divide each session's total satisfaction by weight, with at most 1 for each member."""
        is_capped = np.zeros(len(self.satisfactions), np.bool_)
        while True:
            weights = np.where(is_capped, 0.0, self.weight_shares)
            totals = self.sum_by_session(weights)
            shares = np.divide(weights, totals, out=np.zeros_like(weights), where=weights > 0)
            entitlements = is_capped + shares * self.sum_by_session(self.satisfactions - is_capped)
            if not (entitlements > 1 + TIE_TOLERANCE).any():
                return entitlements
            is_capped |= entitlements > 1

    def compute_balances(self) -> Floats:
        """Return each member's total satisfaction minus their total entitlement."""
        balances = self.sum_by_member(self.satisfactions - self._compute_entitlements())
        return balances.round(_ROUNDING_DIGITS) + 0.0  # Adding 0.0 turns -0.0 into 0.0.

    def compute_credit(self) -> Floats:
        """Return the sum of each member's weight shares minus their satisfaction shares."""
        totals, shares = self.sum_by_session(self.satisfactions), self.weight_shares.copy()
        np.divide(self.satisfactions, totals, out=shares, where=totals > 0)
        return self.sum_by_member(self.weight_shares - shares).round(_ROUNDING_DIGITS)

    def get_active_returning_mask(self, weights: Floats) -> Bools:
        """Return whether each member attended before and has a positive weight now."""
        return self.get_returning_mask() & (weights > 0)

    def redistribute_weights(self, weights: Floats, priorities: Floats) -> Floats:
        """Divide returning members' total weight by `priorities`; new members keep theirs."""
        mask, adjusted = self.get_active_returning_mask(weights), weights.copy()
        if priorities[mask].sum() > 0:
            adjusted[mask] = priorities[mask] / priorities[mask].sum() * weights[mask].sum()
        return adjusted


@dataclass(frozen=True, kw_only=True)
class SequentialRule(Rule):
    """A rule with its own use for earlier sessions. Other weighted rules get carried weights."""

    def adjust_weights(self, history: LedgerHistory, weights: Floats) -> Floats:
        """Return this session's weights, given that some member with a weight has a history."""
        return weights

    def aggregate_with_history(
        self, history: LedgerHistory, inputs: AggregationInput
    ) -> AggregationResult:
        """Build one group's list, for a rule that carries over more than weights."""
        return self.aggregate_scores(inputs)


def supports_history(rule: Rule) -> bool:
    """Test whether `rule` can compensate for earlier sessions."""
    return rule.weighted or isinstance(rule, SequentialRule)


def compute_session_weights(rule: Rule, history: LedgerHistory, weights: Floats) -> Floats:
    """Return this session's weights. Carried weights are the shares due less those received."""
    if isinstance(rule, SequentialRule):
        return rule.adjust_weights(history, weights)
    priorities = np.maximum(0.0, weights + history.compute_credit())
    return history.redistribute_weights(weights, priorities)
