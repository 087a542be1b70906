"""Named groups: adding rosters and choices to a recommender, and selecting groups by name."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from evenhand.api.new_items import add_items
from evenhand.catalog.lookup import ItemLookup, RowMatches, build_rows
from evenhand.data.choices import GroupChoices, count_pairs, expand_counts
from evenhand.data.groups import Groups, make_validated_groups, parse_groups
from evenhand.data.ids import IdMap, get_near_duplicate_notes
from evenhand.data.interaction_matrix import InteractionMatrix, make_indptr
from evenhand.data.overlay import OverlayMatrix, append_ids, set_rows
from evenhand.models.choices.training import fit_choice_weights
from evenhand.pipeline.sources import ModelSource
from evenhand.readers.choices import GroupRows, read_choice_rows, read_roster_rows
from evenhand.utils.arrays import Ints
from evenhand.utils.errors import EvenhandError, format_count, format_list, format_value

if TYPE_CHECKING:
    from evenhand.api.recommender import Recommender


def read_group_rows(groups: object, choices: object) -> tuple[GroupRows | None, GroupRows | None]:
    """Read the arguments `groups` and `choices`. Each result is None if it has no rows."""
    roster_rows = None if groups is None else read_roster_rows(groups)
    choice_rows = None if choices is None else read_choice_rows(choices)
    return (
        roster_rows if roster_rows and len(roster_rows.frame) else None,
        choice_rows if choice_rows and len(choice_rows.frame) else None,
    )


def _append_unknown(known: IdMap, ids: pl.Series) -> tuple[IdMap, Ints]:
    """Return `known` followed by the others of `ids`, and the index of each of `ids` in it."""
    unknown = ids.filter(known.find_series_indices(ids) < 0).unique(maintain_order=True)
    if len(unknown):
        known = IdMap(append_ids(known, unknown.to_list()).series if len(known) else unknown)
    return known, known.find_series_indices(ids)


def _make_empty_matrix(row_count: int, column_count: int) -> InteractionMatrix:
    indptr = make_indptr(np.zeros(row_count, np.int64))
    return InteractionMatrix(indptr, np.zeros(0, np.int32), np.zeros(0, np.float32), column_count)


def _get_new_duplicate_notes(recommender: Recommender, ids: IdMap, noun: str) -> list[str]:
    return [note for note in get_near_duplicate_notes(ids, noun) if note not in recommender.notes]


def _reject_member_lists(rows: GroupRows, users: IdMap) -> None:
    """Reject a cell that lists several users, which would otherwise become one new user."""
    members = rows.frame["member"].cast(pl.String)
    for row in members.str.contains("[,;|]").arg_true():
        parts = members[row].replace(";", ",").replace("|", ",").split(",")
        if members[row] not in users and any(part.strip() in users for part in parts):
            raise EvenhandError(
                f"{rows.table.format_location(row)}: {format_value(members[row])} lists several "
                "members. Give each member a row of their own."
            )


def _add_users(recommender: Recommender, users: IdMap, notes: list[str]) -> Recommender:
    """Give an empty history to each of `users` after the recommender's own."""
    if not len(added := np.arange(len(recommender.users), len(users))):
        return recommender
    notes.append(
        f"{format_count(len(added), 'member has', 'members have')} no interactions: "
        f"{format_list(users.get_id_series(added), 3)}."
    )
    notes += _get_new_duplicate_notes(recommender, users, "user")
    histories = recommender.histories
    if not isinstance(histories, OverlayMatrix):
        histories = OverlayMatrix(histories, recommender.scale.liked)
    overlay = histories.with_rows(added, _make_empty_matrix(len(added), histories.item_count))
    indices = np.arange(len(users))
    flattened = overlay.select_rows(indices)
    scorer = recommender.scorer.update_histories(overlay).select_users(indices, flattened)
    return replace(recommender, scorer=scorer, users=users, histories=flattened)


def set_rosters(recommender: Recommender, rows: GroupRows, notes: list[str]) -> Recommender:
    """Add the groups of `rows`, or replace their rosters. Append any warning to `notes`."""
    notes += rows.table.notes
    _reject_member_lists(rows, recommender.users)
    users, members = _append_unknown(recommender.users, rows.frame["member"])
    recommender = _add_users(recommender, users, notes)
    item_count = len(recommender.items)
    stored = recommender.group_choices or GroupChoices(
        IdMap([]), _make_empty_matrix(0, len(users)), _make_empty_matrix(0, item_count)
    )
    groups, group_indices = _append_unknown(stored.groups, rows.frame["group"])
    notes += _get_new_duplicate_notes(recommender, groups, "group")
    changed, codes = np.unique(group_indices, return_inverse=True)
    rosters = count_pairs(codes, members, (len(changed), len(users)))
    rosters = replace(rosters, values=np.ones_like(rosters.values))
    labels = groups.get_id_series(changed)
    make_validated_groups(
        labels, rosters.indices.astype(np.int64), rosters.row_lengths, None, users
    )
    added = np.arange(len(stored.groups), len(groups))
    stored = GroupChoices(
        groups,
        set_rows(stored.rosters, len(groups), changed, rosters),
        set_rows(stored.choices, len(groups), added, _make_empty_matrix(len(added), item_count)),
    )
    return replace(recommender, group_choices=stored)


def _find_group_indices(stored: GroupChoices | None, rows: GroupRows) -> Ints:
    groups, labels = stored.groups if stored else IdMap([]), rows.frame["group"]
    indices = groups.find_series_indices(labels) if stored else np.full(len(labels), -1)
    if (is_unknown := indices < 0).any():
        groups.require_indices(
            labels.filter(is_unknown).unique(maintain_order=True),
            "group",
            f"{rows.table.format_location(int(is_unknown.argmax()))} is a choice by a group with "
            "no roster. Give its members with --groups (groups=), or remove its choices.",
        )
    return indices


def _find_item_indices(lookup: ItemLookup, ids: pl.Series, rows: GroupRows) -> Ints:
    """Return the item index of each of the distinct ids or titles `ids`, or -1 for a new item."""
    indices = lookup.items.find_series_indices(ids)
    if ids.dtype != pl.String or (indices >= 0).all():
        return indices
    matches = RowMatches(indices, {})
    if lookup.has_titles:
        matches = lookup.match_rows(build_rows(ids.to_list()), origin="program")
    is_invalid = np.isin(np.arange(len(ids)), list(matches.ambiguous))
    # Text that is no title is a typo, not a new id, among integer ids or among other titles.
    has_integer_ids = not lookup.items.series.cast(pl.Int64, strict=False).has_nulls()
    if has_integer_ids or (matches.indices > indices).sum() > (indices >= 0).sum():
        is_text = ids.cast(pl.Int64, strict=False).is_null().to_numpy()
        is_invalid |= (matches.indices < 0) & is_text
    for reference in ids.filter(is_invalid).head(1):
        row = (rows.frame["item"] == reference).arg_true()[0]
        raise EvenhandError(
            f"{rows.table.format_location(row)}: "
            f"{' '.join(lookup.resolve_items([reference]).errors)} "
            "If it is a new item, add it to the catalogue, --items (items=)."
        )
    return matches.indices


def resolve_choices(
    recommender: Recommender, rows: GroupRows, notes: list[str]
) -> tuple[Recommender, InteractionMatrix]:
    """Return a recommender that knows every item of `rows`, and their groups × items counts."""
    notes += rows.table.notes
    group_indices = _find_group_indices(recommender.group_choices, rows)
    ids = rows.frame["item"].unique(maintain_order=True)
    indices = _find_item_indices(recommender.lookup, ids, rows)
    if len(new_ids := ids.filter(indices < 0).cast(pl.String)):
        indices = indices.copy()
        indices[indices < 0] = len(recommender.items) + np.arange(len(new_ids))
        notes.append(
            f"Added {format_count(len(new_ids), 'item')} that only groups have chosen: "
            f"{format_list(new_ids, 3)}."
        )
        recommender = add_items(recommender, new_ids.to_frame("id"))
        notes += _get_new_duplicate_notes(recommender, recommender.items, "item")
    item_indices = indices[IdMap(ids).find_series_indices(rows.frame["item"])]
    shape = len(recommender.source.require_groups().groups), len(recommender.items)
    return recommender, count_pairs(group_indices, item_indices, shape)


def add_choices(recommender: Recommender, counts: InteractionMatrix, seed: int = 0) -> Recommender:
    """Add the groups × items `counts`. The weights are learned again at each doubling."""
    stored = recommender.source.require_groups()
    old_rows, new_rows = expand_counts(stored.choices), expand_counts(counts)
    groups, items = map(np.concatenate, zip(old_rows, new_rows, strict=True))
    stored = replace(stored, choices=count_pairs(groups, items, (len(counts), counts.item_count)))
    recommender = replace(recommender, group_choices=stored)
    if len(groups).bit_length() == len(old_rows[0]).bit_length():
        return recommender
    weights = fit_choice_weights(
        stored.rosters,
        stored.choices,
        recommender.histories,
        recommender.scale,
        recommender.scorer,
        seed,
    )
    return replace(recommender, choice_weights=weights)


def parse_named_groups(
    model: ModelSource, source: Any, weights: Any, remedy: str | None
) -> tuple[pl.Series, Groups, bool]:
    """Parse `recommend_many`'s `groups`. Return labels, groups, and whether labels are names."""
    if isinstance(source, Iterator):
        source = list(source)
    if source is None:
        stored = model.require_groups()
        indices = np.arange(len(stored.groups))
    elif _is_name_list(source):
        stored = model.require_groups(list(source))
        indices = stored.require_indices([*IdMap.from_unique_ids(source, "group").ids])
    else:
        return *parse_groups(source, model.users, weights, remedy), isinstance(source, Mapping)
    labels, groups = stored.select_groups(indices)
    if weights is not None:
        members = map(model.users.get_ids, np.split(groups.members, groups.indptr[1:-1]))
        labels, groups = parse_groups(dict(zip(labels, members, strict=True)), model.users, weights)
    return labels, groups, True


def _is_name_list(source: Any) -> bool:
    if isinstance(source, str | Mapping) or hasattr(source, "columns") or not np.iterable(source):
        return False
    return isinstance(next(iter(source), None), str | Real)
