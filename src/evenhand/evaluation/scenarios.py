"""The groups of an experiment, by size and kind."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.data.groups import Groups, make_weighted_groups, parse_groups
from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.evaluation.co_rated import (
    MIN_COMMON_COUNT,
    find_common_items,
    generate_co_rated_groups,
    split_members,
)
from evenhand.evaluation.design import Design
from evenhand.evaluation.similarity import (
    UserVectors,
    build_user_vectors,
    compute_mean_similarities,
)
from evenhand.evaluation.synthetic import generate_groups
from evenhand.pipeline.options import get_unknown_remedy
from evenhand.pipeline.sources import append_empty_user
from evenhand.readers.groups import read_groups
from evenhand.readers.ratings import Interactions
from evenhand.utils.arrays import Ints
from evenhand.utils.errors import EvenhandError

_DEFAULT_GROUP_SIZES = (2, 4, 8)
_CO_RATED_GROUP_SIZES = (3,)


class Scenarios(NamedTuple):
    """All groups, a frame of their size, kind, label and similarity, and notes on shortages."""

    groups: Groups
    frame: pl.DataFrame
    notes: list[str]


def build_scenarios(data: Interactions, design: Design, users: Ints | None = None) -> Scenarios:
    """Read `design.own_groups`, or generate groups of each size and kind from `users`, or all."""
    if users is not None:
        scenarios = build_scenarios(replace(data, matrix=data.matrix.select_rows(users)), design)
        groups = scenarios.groups
        return scenarios._replace(groups=groups._replace(members=users[groups.members]))
    if (source := design.own_groups) is None:
        vectors = build_user_vectors(data.matrix, data.scale)
        groups, frame, notes = _generate_scenarios(data.matrix, vectors, design)
    else:
        is_table = design.groups_file is not None or hasattr(source, "columns")
        remedy = get_unknown_remedy(design.unknown)
        labels, groups = (read_groups if is_table else parse_groups)(
            source, data.users, remedy=remedy
        )
        data = add_guest_user(data, groups)
        vectors = build_user_vectors(data.matrix, data.scale)
        order, notes = np.argsort(groups.sizes, kind="stable"), []
        if design.is_co_rated and groups.group_count:
            order, notes = _filter_co_rated(data.matrix, groups, order)
        groups = groups.select_groups(order)
        frame = pl.DataFrame({"size": groups.sizes, "kind": "own", "group": labels.gather(order)})
    similarity = pl.Series(compute_mean_similarities(vectors, groups), nan_to_null=True)
    return Scenarios(groups, frame.with_columns(similarity=similarity), notes)


def add_guest_user(data: Interactions, groups: Groups) -> Interactions:
    """Return `data` with an empty last user if `groups` have guests, and otherwise `data`."""
    if len(data.users) not in groups.members:
        return data
    users, matrix = append_empty_user(data.users, data.matrix)
    return replace(data, users=users, matrix=matrix)


def _filter_co_rated(
    matrix: InteractionMatrix, groups: Groups, order: Ints
) -> tuple[Ints, list[str]]:
    """Return the group indices in `order` that have enough common items, and a note on the rest."""
    counts = np.array([len(find_common_items(matrix, row)) for row in split_members(groups)])
    eligible = order[counts[order] >= MIN_COMMON_COUNT]
    requirement = f"{MIN_COMMON_COUNT} or more rated items in common"
    if not len(eligible):
        raise EvenhandError(f"No group has {requirement}. Use other groups, or another split.")
    note = f"Only groups with {requirement} are used: {len(eligible):,} of {len(order):,}."
    return eligible, [note] if len(eligible) < len(order) else []


def _generate_scenarios(
    matrix: InteractionMatrix, vectors: UserVectors, design: Design
) -> Scenarios:
    max_size = max(2, len(vectors.inverse_norms))
    default_sizes = [size for size in _DEFAULT_GROUP_SIZES if size <= max_size]
    sizes = design.sizes or (_CO_RATED_GROUP_SIZES if design.is_co_rated else default_sizes)
    members, frames, notes = [], [], []
    for size in dict.fromkeys(sizes):
        for kind in dict.fromkeys(design.kinds):
            rows, warnings = (
                generate_co_rated_groups(matrix, size, design.group_count, design.seed)
                if design.is_co_rated
                else generate_groups(vectors, kind, size, design.group_count, design.seed)
            )
            members.append(rows.ravel())
            notes += warnings
            labels = np.arange(1, len(rows) + 1)
            columns = {"size": np.full(len(rows), size, np.int64), "kind": kind, "group": labels}
            frames.append(pl.DataFrame(columns))
    frame = pl.concat(frames)
    groups = make_weighted_groups(np.concatenate(members), frame["size"].to_numpy())
    return Scenarios(groups, frame, notes)
