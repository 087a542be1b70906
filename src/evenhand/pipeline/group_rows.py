"""Scores for many groups under a choice model, where a member's row depends on the group."""

import itertools
from dataclasses import replace

import numpy as np

from evenhand.data.groups import Groups
from evenhand.data.ids import IdMap
from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.models.choices.features import compute_choice_tastes
from evenhand.pipeline.sources import GroupScores, ModelSource
from evenhand.results.explainer import Explainer
from evenhand.utils.arrays import Ints

_NO_ITEMS: Ints = np.zeros(0, np.int64)


def score_group_rows(model: ModelSource, groups: Groups, group_indices: Ints) -> GroupScores:
    """Return a row for each entry of `groups.members`, adjusted as for a single group.

    `group_indices` has each group's index in `model.group_choices`, or -1.
    """
    stored, members = model.require_groups(), groups.members
    users, rows = np.unique(members, return_inverse=True)
    scores, histories = model.score_users(users)[rows], model.seen.select_rows(members)
    known = np.where(members < stored.rosters.item_count, members, -1)
    spans = itertools.pairwise(groups.indptr.tolist())
    chosen = [_NO_ITEMS if index < 0 else stored.get_chosen_items(index) for index in group_indices]
    tastes = compute_choice_tastes(model.scorer, model.scale, chosen, scores.shape[1])
    for group, (start, stop) in enumerate(spans):
        scores[start:stop] = model.get_choice_model().adjust_scores(
            scores[start:stop],
            histories.select_rows(np.arange(start, stop)),
            known[start:stop],
            chosen[group],
            int(group_indices[group]),
            tastes[group],
        )
    return GroupScores(
        IdMap(model.users.get_ids(members)),
        model.lookup,
        scores,
        has_blanks=False,
        missing_is_zero=True,
        seen=histories,
        disliked=histories.filter_entries(model.scale.find_dislikes(histories.values)),
        probability=model.adjusted_probability,
        model_name=model.model_name,
        explainer=Explainer(
            model.scorer, histories, model.scale, model.enjoyment, model.is_widely_liked
        ),
        enjoyment=model.enjoyment,
        allows_repeats=model.allows_repeats,
        is_stored_group=True,  # Any other group of a batch has no choices.
        is_adjusted=True,
    )


def select_chosen_rows(
    model: ModelSource, groups: Groups, group_indices: Ints
) -> InteractionMatrix:
    """Return, for each row of `score_group_rows`, the items that its group has chosen."""
    by_row = np.repeat(group_indices, groups.sizes)
    rows = model.require_groups().choices.select_rows(by_row.clip(0))
    rows = rows.filter_entries(by_row[rows.row_indices] >= 0)
    return replace(rows, item_count=len(model.lookup.items))
