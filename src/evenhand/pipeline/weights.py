"""Members' weights for one group."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from evenhand.data.groups import (
    MAX_MEMBER_COUNT,
    Groups,
    make_single_group,
    make_weighted_groups,
    parse_weights,
)
from evenhand.data.ids import IdMap
from evenhand.pipeline.sources import GroupScores
from evenhand.rules import RULES, Rule
from evenhand.utils.arrays import Floats
from evenhand.utils.errors import EvenhandError, format_count, format_value
from evenhand.utils.validation import to_id_list

type Weights = Mapping[Any, float] | Iterable[float] | None


def check_weights_supported(rule: Rule, groups: Groups) -> None:
    """Reject unequal weights for a rule that would ignore them."""
    if groups.has_unequal_weights and not rule.weighted:
        raise EvenhandError(
            f"Weights have no meaning for the rule {rule.name}. Leave them out, or use one of: "
            f"{', '.join(sorted(other.name for other in RULES if other.weighted))}."
        )


def parse_member_weights(members: IdMap, weights: Weights) -> Floats:
    """Return each member's weight, which is 1 unless `weights` gives it."""
    by_row = np.ones(len(members))
    if weights is None:
        return by_row
    if hasattr(weights, "keys"):
        by_name = dict(weights)  # type: ignore[arg-type]
        values = parse_weights(list(by_name.values()))
        rows = members.require_indices(
            by_name, "member", "Give weights only for members of the group."
        )
    else:
        values, rows = parse_weights(to_id_list(weights)), np.arange(len(members))
    if values.shape != rows.shape:
        raise EvenhandError(
            f"There are {format_count(values.size, 'weight')} for "
            f"{format_count(len(rows), 'member')}. Give one for each, or {{member: weight}}."
        )
    for row, weight in zip(rows, values, strict=True):
        if not 0 <= weight < np.inf:
            raise EvenhandError(
                f"The weight of {format_value(members.ids[row])} must be a finite number >= 0, "
                f"got {weight:g}."
            )
    by_row[rows] = values
    return by_row


def build_group(scores: GroupScores, weights: Weights, rule: Rule) -> Groups:
    """Build the group of all rows of `scores`. A merged ballot is weighted by its voter count."""
    member_count, voter_counts = len(scores.scores), scores.voter_counts
    if not member_count:
        raise EvenhandError("The group is empty. Give it at least one member.")
    if voter_counts is None:  # The reader limits the number of ballots.
        if member_count > MAX_MEMBER_COUNT:
            raise EvenhandError(
                f"A group must have 1 to {MAX_MEMBER_COUNT:,} members, got {member_count:,}."
            )
        if weights is None:
            return make_single_group(member_count)
    by_row = parse_member_weights(scores.users, weights)
    if voter_counts is not None and rule.weighted:
        by_row = by_row * voter_counts
    group = make_weighted_groups(np.arange(member_count), np.array([member_count]), by_row)
    check_weights_supported(rule, group)
    return group
