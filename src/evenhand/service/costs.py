"""Upper estimates of a rule's cost, in steps of about a nanosecond."""

import dataclasses
import math

from evenhand.rules import MaxMin, Npo, Rule, Xpo
from evenhand.rules.consensus import Consensus

STEPS_PER_PREDICTION = 200
_CONSENSUS_STEPS_PER_SCORE = 50  # logarithms for a member, or a similarity for a listed item
_SOLVER_STARTUP_STEPS = 5_000_000
_PAPER_SOLVER_STEPS_PER_SCORE = 1_000
_CHOICE_MODEL_STEPS, _CHOICE_STEPS_PER_ITEM, _CHOICE_STEPS_PER_SCORE = 500_000, 300, 50
_INFLUENCE_STEPS_PER_SCORE, _INFLUENCE_SAMPLED_ITEM_COUNT = 1_000, 2_000


def limit_work(rule: Rule, max_steps: int) -> Rule:
    """Return `rule`, with a work limit of `max_steps` if it has none."""
    if isinstance(rule, MaxMin) and rule.max_work == math.inf:
        return dataclasses.replace(rule, work=max_steps)
    return rule


def estimate_steps(rule: Rule, member_count: int, item_count: int, k: int) -> float:
    """Estimate the most steps that one list can take."""
    greedy_steps = member_count * item_count * k
    if isinstance(rule, Consensus):
        return _CONSENSUS_STEPS_PER_SCORE * item_count * (member_count + k)
    if isinstance(rule, Xpo | Npo):
        return greedy_steps + member_count * min(item_count, member_count * k) * (rule.draws + k)
    if not isinstance(rule, MaxMin):
        return greedy_steps
    if rule.solver == "paper":
        return _SOLVER_STARTUP_STEPS + _PAPER_SOLVER_STEPS_PER_SCORE * greedy_steps
    exhaustive_steps = _SOLVER_STARTUP_STEPS + math.comb(item_count, k) * member_count * k
    return max(_SOLVER_STARTUP_STEPS, greedy_steps, min(rule.max_work, exhaustive_steps))


def estimate_choice_steps(member_count: int, item_count: int) -> int:
    """Estimate the most steps of adjusting one group's scores by the choice model."""
    per_item = _CHOICE_STEPS_PER_ITEM + member_count * _CHOICE_STEPS_PER_SCORE
    return _CHOICE_MODEL_STEPS + item_count * per_item


def estimate_influence_steps(member_count: int, item_count: int, choice_count: int) -> int:
    """Estimate the most steps of an influence estimate, which is quadratic in `member_count`."""
    column_count = min(item_count, choice_count + _INFLUENCE_SAMPLED_ITEM_COUNT)
    per_member = column_count * (_INFLUENCE_STEPS_PER_SCORE + 5 * member_count)
    return member_count * (per_member + item_count * STEPS_PER_PREDICTION)
