"""Rosters, training choices and test cases, encoded as indices that ignore the order of rows."""

import numbers
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenhand.data.ids import Id, IdMap
from evenhand.evaluation.real_groups.sources import Sources
from evenhand.readers.choices import GroupRows, read_choice_rows, read_roster_rows
from evenhand.readers.negatives import read_negatives
from evenhand.readers.ratings import Interactions
from evenhand.utils.arrays import Bools, Ints
from evenhand.utils.errors import EvenhandError, format_count, format_value


@dataclass(frozen=True, eq=False)
class GroupDataset:
    """A split data set. `training` and `test` are sorted rows of (group index, item index)."""

    interactions: Interactions
    groups: IdMap
    items: IdMap  # of the interactions, the training choices and the test choices
    members: list[list[Id]]  # for each group
    training: Ints
    test: Ints
    negatives: list[Ints] | int | None  # for each test row; a sample size; or None for all items
    is_holdout: bool
    notes: tuple[str, ...]


def load_dataset(
    interactions: Interactions, sources: Sources, test_share: float, seed: int
) -> GroupDataset:
    """Read the resolved `sources`. With no test source, hold out `test_share` of the choices."""
    rosters = read_roster_rows(sources.groups)
    parts = [read_choice_rows(sources.choices)]
    if sources.test is not None:
        parts.append(read_choice_rows(sources.test))
    groups = _build_id_map(rosters.frame["group"])
    items = _build_id_map(interactions.items.series, *(part.frame["item"] for part in parts))
    training, *test_parts = (_encode_choices(part, groups, items) for part in parts)
    if test_parts:
        test = test_parts[0]
    else:
        is_held_out = _draw_holdout(training[:, 0], test_share, seed)
        training, test = training[~is_held_out], training[is_held_out]
    if not len(test):
        raise EvenhandError(
            "There is no test choice. Give some with --test (test=), or give a group at least 2 "
            "choices, so that one can be held out."
        )
    members = (
        rosters.frame.with_columns(group=groups.find_series_indices(rosters.frame["group"]))
        .unique()
        .sort("group", "member")
        .group_by("group", maintain_order=True)
        .agg("member")["member"]
    )
    negatives: list[Ints] | int | None = None
    if isinstance(sources.negatives, numbers.Number):
        negatives = check_count("negatives", sources.negatives)
    elif sources.negatives is not None:
        negatives = _match_negatives(sources.negatives, test, groups, items, not test_parts)
    notes = [
        *interactions.notes,
        *(note for rows in (rosters, *parts) for note in rows.table.notes),
    ]
    if test_parts and (count := _count_shared_pairs(training, test, len(items))):
        notes.append(
            f"{format_count(count, 'test choice is', 'test choices are')} also among the same "
            "group's training choices. Unless groups repeat choices, the test data has leaked."
        )
    return GroupDataset(
        interactions,
        groups,
        items,
        members.to_list(),
        training,
        test,
        negatives,
        not test_parts,
        tuple(notes),
    )


def check_count(name: str, value: object) -> int:
    """Return `value`, of the parameter `name`, if it is an integer >= 1."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise EvenhandError(f"{name} must be an integer >= 1, got {format_value(value)}.")
    return int(value)


def split_by_group(choices: Ints, group_count: int) -> list[Ints]:
    """Return each group's item indices in the sorted rows `choices`."""
    return np.split(choices[:, 1], np.searchsorted(choices[:, 0], np.arange(1, group_count)))


def _build_id_map(*columns: pl.Series) -> IdMap:
    """Sort the distinct ids by length and text, which is numeric order for natural numbers."""
    ids = pl.concat([column.to_frame("id") for column in columns], how="vertical_relaxed").unique()
    text = pl.col("id").cast(pl.String)
    return IdMap(ids.sort(text.str.len_bytes(), text)["id"].rechunk())


def _encode_choices(rows: GroupRows, groups: IdMap, items: IdMap) -> Ints:
    group_indices = groups.find_series_indices(rows.frame["group"])
    if (group_indices < 0).any():
        row = int(group_indices.argmin())
        group = format_value(rows.frame["group"][row])
        raise EvenhandError(
            f"{rows.table.format_location(row)}: the group {group} "
            "has no roster. Add its members to the groups, or remove its choices."
        )
    item_indices = items.find_series_indices(rows.frame["item"])
    order = np.lexsort([item_indices, group_indices])
    return np.column_stack([group_indices, item_indices])[order]


def _draw_holdout(groups: Ints, test_share: float, seed: int) -> Bools:
    """Mark `test_share` of each group's rows: at least one, but never all. `groups` is sorted."""
    sizes = np.bincount(groups)[groups]
    quotas = np.minimum(np.maximum(np.round(test_share * sizes), 1), sizes - 1)
    is_held_out = np.empty(len(groups), np.bool_)
    order = np.lexsort([np.random.default_rng(seed).random(len(groups)), groups])
    is_held_out[order] = np.arange(len(groups)) - np.searchsorted(groups, groups) < quotas
    return is_held_out


def _count_shared_pairs(training: Ints, test: Ints, item_count: int) -> int:
    return int(np.isin(test @ [item_count, 1], training @ [item_count, 1]).sum())


def _match_negatives(
    source: object, test: Ints, groups: IdMap, items: IdMap, is_holdout: bool
) -> list[Ints]:
    """Return each test row's negatives that are in `items`. Duplicate keys match in order."""
    lists = defaultdict[tuple[int, int | None], list[list[str]]](list)
    for group_id, item_id, ids in read_negatives(source):
        # A held-out training choice has no list of its own, so it takes one of its group's.
        item = None if item_id is None or is_holdout else items.find_index(item_id)
        lists[groups.find_index(group_id), item].append(ids)
    negatives, use_counts = [], Counter[tuple[int, int | None]]()
    for group, item in test.tolist():
        key = (group, item) if (group, item) in lists else (group, None)
        indices = test[:0, 0]
        if available := lists.get(key):
            indices = items.find_indices(available[use_counts[key] % len(available)])
            use_counts[key] += 1
        if not (is_negative := (indices >= 0) & (indices != item)).any():
            raise EvenhandError(
                f"No negative that is an item of the data is given for the group "
                f"{format_value(groups.ids[group])} and the item {format_value(items.ids[item])}. "
                "Add some, or set --negatives (negatives=) to all or to a sample size."
            )
        negatives.append(indices[is_negative])
    return negatives
