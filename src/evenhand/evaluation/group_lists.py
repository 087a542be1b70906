"""Each group's list in an experiment: as a frame with ids, and as input to custom metrics."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
import polars as pl

from evenhand.data.groups import Groups
from evenhand.data.ids import Id, IdMap, make_id_series
from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.data.splits import Split
from evenhand.evaluation.custom_metrics import CustomMetric
from evenhand.evaluation.methods import ModelRulePair
from evenhand.evaluation.scenarios import Scenarios
from evenhand.readers.ratings import Interactions
from evenhand.utils.arrays import Floats, Ints

MAX_KEPT_ITEM_COUNT = 50_000_000
TOO_MANY_LISTS_NOTE = (
    f"The lists are not kept, since they hold more than {MAX_KEPT_ITEM_COUNT:,} items in all. "
    "Use fewer groups, folds or rules, or a smaller k."
)
LIST_COLUMNS = ("size", "kind", "model", "rule", "group", "split", "members", "items")
_CACHED_USER_COUNT = 10_000


@dataclass(frozen=True)
class GroupLists:
    """The lists of every fold, as indices until a frame is requested."""

    folds: Sequence[Ints]  # each is pairs × groups × ranks, padded with -1
    pairs: Sequence[ModelRulePair]
    scenarios: Scenarios
    users: IdMap
    items: IdMap

    def build_frame(self) -> pl.LazyFrame:
        """Return `LIST_COLUMNS`, a row per list. It is lazy, so that a file can be streamed."""
        groups = self.scenarios.groups.label_members(self.users)
        member_ids = make_id_series(np.asarray(groups.member_ids).tolist())
        members = _nest_values(member_ids, groups.indptr)
        keys = self.scenarios.frame.select("size", "kind", "group").with_columns(members=members)
        schema = keys.schema | {"items": pl.List(self.items.series.dtype)}

        def build_part(lists: Ints) -> pl.DataFrame:
            is_item = lists >= 0
            ids = self.items.get_id_series(lists[is_item].astype(np.int64))
            indptr = np.append(0, is_item.sum(axis=1).cumsum())
            return keys.with_columns(items=_nest_values(ids, indptr))

        parts = (
            pl.defer(functools.partial(build_part, lists[index]), schema=schema).with_columns(
                model=pl.lit(pair.model_name),
                rule=pl.lit(pair.rule_name),
                split=pl.lit(fold, pl.Int64),
            )
            for index, pair in enumerate(self.pairs)
            for fold, lists in enumerate(self.folds, 1)
        )
        return pl.concat(parts).select(LIST_COLUMNS)


def is_lists_file(path: Path) -> bool:
    """Return whether `path` is a Parquet file with `LIST_COLUMNS`."""
    try:
        with path.open("rb") as file:
            return tuple(pl.read_parquet_schema(file)) == LIST_COLUMNS
    except pl.exceptions.PolarsError:
        return False


def _nest_values(values: pl.Series, indptr: Ints) -> pl.Series:
    """Return a list column, whose row r is `values[indptr[r]:indptr[r + 1]]`."""
    bounds = pl.DataFrame({"start": indptr[:-1], "length": np.diff(indptr)})
    return bounds.select(pl.lit(values).implode().list.slice("start", "length")).to_series()


def compute_custom_metrics(
    metrics: Sequence[CustomMetric],
    data: Interactions,
    split: Split,
    groups: Groups,
    lists: Ints,
    k: int,
) -> Floats:
    """Return pairs × groups × `metrics`, for the pairs × groups × ranks `lists` of one fold."""
    matrices = {"train": split.train, "test": split.test}
    declared = {name for metric in metrics for name in metric.optional_parameters}
    liked = split.test.filter_entries(data.scale.find_likes(split.test.values))

    @functools.lru_cache(_CACHED_USER_COUNT)  # The values are shared, and so immutable.
    def get_user_values(user: int) -> dict[str, Any]:
        rows = {
            name: _get_row(matrices[name], user, data.items) for name in matrices.keys() & declared
        }
        return {**rows, "relevant": frozenset(_get_row(liked, user, data.items))}

    values = np.empty((*lists.shape[:2], len(metrics)))
    member_ids = np.asarray(groups.label_members(data.users).member_ids)
    for group in range(groups.group_count):
        entries = slice(*groups.indptr[group : group + 2])
        ids = member_ids[entries].tolist()
        by_member = dict(
            zip(ids, map(get_user_values, groups.members[entries].tolist()), strict=True)
        )
        relevant = {member: row["relevant"] for member, row in by_member.items()}
        optional = {
            name: MappingProxyType({member: row[name] for member, row in by_member.items()})
            for name in matrices.keys() & declared
        }
        weights = zip(ids, groups.weights[entries].tolist(), strict=True)
        optional["weights"] = MappingProxyType(dict(weights))
        for pair, indices in enumerate(lists[:, group]):
            items = data.items.get_ids(indices[indices >= 0])
            values[pair, group] = [
                metric.compute_value(items, relevant, k=k, **optional) for metric in metrics
            ]
    return values


def _get_row(matrix: InteractionMatrix, user: int, items: IdMap) -> Mapping[Id, float]:
    row = matrix.get_row_dict(user)
    return MappingProxyType({items.ids[item]: value for item, value in row.items()})
