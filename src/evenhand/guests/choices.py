"""One group's earlier choices, and their effect on its scores."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evenhand.catalog.lookup import ItemLookup
from evenhand.ledger import Ledger
from evenhand.ledger.identity import find_chosen_items
from evenhand.pipeline.sources import GroupScores, ModelSource
from evenhand.pipeline.weights import Weights, parse_member_weights
from evenhand.utils.arrays import Ints
from evenhand.utils.errors import EvenhandError, format_problems
from evenhand.utils.validation import to_id_list

type Choices = Iterable[object] | os.PathLike[str] | Ledger | None

_NO_ITEMS: Ints = np.zeros(0, np.int64)


class GroupRequest(NamedTuple):
    """The group that `members`, `group` and `choices` describe."""

    members: list[object]  # without the guests
    group_index: int  # -1 for a group that the model does not store
    chosen: Ints  # an item index for each earlier choice


def resolve_group(
    model: ModelSource, members: Iterable[object] | None, group: object, choices: Choices
) -> GroupRequest:
    """Combine the stored `group`, if any, with the `members` present and further `choices`."""
    present = [] if members is None else to_id_list(members)
    chosen = _NO_ITEMS if choices is None else _resolve_choices(model.lookup, choices)
    if group is None:
        return GroupRequest(present, -1, chosen)
    stored = model.require_groups([group])
    index = int(stored.require_indices([group])[0])
    present = present or [*model.users.get_ids(stored.get_members(index))]
    return GroupRequest(present, index, np.concatenate([stored.get_chosen_items(index), chosen]))


def _resolve_choices(lookup: ItemLookup, choices: Choices) -> Ints:
    if isinstance(choices, Ledger):  # It may come from another source, so unknown items are normal.
        recorded = Counter(item for session in choices.evenings for item in session.chosen)
        matches = find_chosen_items(list(recorded), lookup) if recorded else {}
        counts = [recorded[item] for item in matches.values()]
        return np.repeat(np.fromiter(matches, np.int64), np.array(counts, np.int64))
    is_file = isinstance(choices, os.PathLike)
    found = lookup.resolve_items(Path(choices) if is_file else to_id_list(choices))  # type: ignore[arg-type]
    if found.errors:
        raise EvenhandError(f"choices has an unknown item. {format_problems(found.errors)}")
    return found.indices


def attach_choices(model: ModelSource, scores: GroupScores, request: GroupRequest) -> GroupScores:
    """Return `scores` with the earlier choices that the `seen` policy may exclude."""
    if not len(request.chosen):
        return scores
    return replace(
        scores,
        chosen_items=request.chosen,
        allows_repeats=model.allows_repeats,
        is_stored_group=request.group_index >= 0,
    )


def apply_choice_model(
    model: ModelSource, scores: GroupScores, request: GroupRequest, weights: Weights = None
) -> GroupScores:
    """Adjust the result of `score_group` by what this group and others have chosen."""
    if not len(scores.users) or (model.choice_model is None and not len(request.chosen)):
        return scores
    assert scores.explainer is not None
    users = np.full(len(scores.users), -1)
    users[: len(request.members)] = model.users.find_indices(request.members)
    # A member of weight 0 counts as absent, as in a batch.
    rows = np.flatnonzero(parse_member_weights(scores.users, weights))
    adjusted = scores.scores.copy()
    if len(rows):
        adjusted[rows] = model.get_choice_model().adjust_scores(
            scores.scores[rows].astype(np.float32),
            scores.explainer.interactions.select_rows(rows),
            users[rows],
            request.chosen,
            request.group_index,
        )
    return replace(
        scores,
        scores=adjusted,
        missing_is_zero=True,
        probability=model.adjusted_probability,
        is_adjusted=True,
        own_scores=scores.scores,
    )
