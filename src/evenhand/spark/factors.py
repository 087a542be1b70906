"""A score source of latent factors: item vectors are broadcast, and user vectors are joined."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from pyspark import Broadcast
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as f
from pyspark.sql.types import ArrayType, NumericType

from evenhand.catalog.loading import load_catalog
from evenhand.catalog.lookup import ItemLookup
from evenhand.data.ids import IdMap
from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.data.scales import apply_thresholds, infer_scale
from evenhand.data.tables import column_names
from evenhand.models.factors import ItemFactors
from evenhand.pipeline.batch import BatchRecommender, build_list_frame
from evenhand.pipeline.candidates import Candidates, prepare_candidates
from evenhand.pipeline.options import RecommendOptions
from evenhand.pipeline.sources import ScoreSource
from evenhand.rules import Gfar
from evenhand.spark import columns
from evenhand.spark.source import JobPlan, SparkSource, get_spark_type, index_block_members
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.errors import EvenhandError, format_value

_BLOCK_ROW_COUNT = 10_000
_MAX_FACTOR_MAGNITUDE = 1e9
_VECTOR_COLUMN_NAMES = ("features", "factors", "vector", "embedding")


class Factors(SparkSource):
    """Scores as dot products of user and item vectors, such as those of Spark's ALS.

    Args:
        users: Rows of `id` and `features`, a numeric array. They are never collected.
        items: The same for items. Ties go to the lower id.
        interactions: Rows of user, item and optionally rating: each user's seen items.
        catalogue: Item titles and attributes for filters, as a path or a local table.
        disliked: The highest rating that counts as a dislike. By default, the bottom third.

    Raises:
        EvenhandError: If a column is missing or has an unsupported type.
    """

    def __init__(
        self,
        users: DataFrame,
        items: DataFrame,
        interactions: DataFrame | None = None,
        *,
        catalogue: object = None,
        disliked: float | None = None,
    ) -> None:
        self._disliked = disliked
        self._users = _select_vectors(users, "user factors", column_names.USERS)
        self._items = _select_vectors(items, "item factors", column_names.ITEMS)
        self._interactions = interactions
        self._catalog = catalogue

    @classmethod
    def of(
        cls,
        model: Any,
        interactions: DataFrame | None = None,
        *,
        catalogue: object = None,
        disliked: float | None = None,
    ) -> Factors:
        """Create a score source from a fitted `pyspark.ml.recommendation.ALSModel`.

        Args:
            model: The fitted model.
            interactions: Rows of user, item and optionally rating: each user's seen items.
            catalogue: Item titles and attributes for filters, as a path or a local table.
            disliked: The highest rating that counts as a dislike. By default, the bottom third.

        Returns:
            A score source with the model's user and item factors.

        Raises:
            EvenhandError: If a column is missing or has an unsupported type.
        """
        users, items = model.userFactors, model.itemFactors
        return cls(users, items, interactions, catalogue=catalogue, disliked=disliked)

    def select_members(self, spark: SparkSession) -> DataFrame:
        return self._users.select(f.col("id").alias("member"))

    def plan_job(self, spark: SparkSession, options: RecommendOptions) -> JobPlan:
        table = pl.DataFrame(self._items.toArrow()).sort("id")
        if table.is_empty() or table["id"].has_nulls() or table["id"].is_duplicated().any():
            raise EvenhandError("The item factors need exactly one row for each item, with its id.")
        items = IdMap(table["id"])
        vectors = _stack_vectors(table["features"], table["id"], len(table["features"][0]), "item")
        lookup = ItemLookup(items, load_catalog(items, self._catalog))
        candidates = prepare_candidates(lookup, options)
        member_data, seen_is_zero = self._users.withColumnRenamed("id", "member"), True
        if self._interactions is not None and options.seen != "allow":
            seen, seen_is_zero = _collect_seen_items(self._interactions, self._disliked)
            seen = columns.align_key_type(seen, "member", member_data)
            member_data = member_data.join(seen, "member", "left")
        broadcast = spark.sparkContext.broadcast(_BroadcastItems(table["id"], vectors, candidates))
        unfiltered = dataclasses.replace(options, filters={})
        recommend = functools.partial(_recommend_block, broadcast, unfiltered, seen_is_zero)
        item_type, rule = get_spark_type(table["id"]), options.rule or Gfar()
        return JobPlan(
            recommend, item_type, rule, _BLOCK_ROW_COUNT, member_data, candidates.warnings
        )


def _select_vectors(frame: DataFrame, label: str, id_names: tuple[str, ...]) -> DataFrame:
    vector, dtype = columns.require_column(frame, label, _VECTOR_COLUMN_NAMES)
    if not (isinstance(dtype, ArrayType) and isinstance(dtype.elementType, NumericType)):
        raise EvenhandError(
            f"The {label} must be numeric arrays. Convert them with vector_to_array."
        )
    ids = columns.get_id_column(frame, label, ("id", *id_names))
    return frame.select(ids.alias("id"), vector.cast("array<float>").alias("features"))


def _collect_seen_items(interactions: DataFrame, disliked: float | None) -> tuple[DataFrame, bool]:
    """Return each member's seen items with a dislike flag, and whether all ratings are >= 0."""
    label, is_zero, is_dislike = "interactions", True, f.lit(False)
    if columns.find_column_name(interactions, label, column_names.RATINGS):
        rating = columns.get_numeric_column(interactions, label, column_names.RATINGS)
        low, high = interactions.agg(f.min(rating), f.max(rating)).collect()[0]
        if low is not None:
            bounds = np.array([low, high], np.float32)
            scale = apply_thresholds(infer_scale(bounds, "ratings"), bounds, disliked=disliked)
            is_zero = low >= 0
            is_dislike = f.coalesce(rating <= f.lit(scale.disliked), is_dislike)
    member = columns.get_id_column(interactions, label, ("user", *column_names.USERS))
    item = columns.get_id_column(interactions, label, ("item", *column_names.ITEMS))
    entry = f.struct(item.alias("item"), is_dislike.alias("is_dislike"))
    seen = interactions.groupBy(member.alias("member")).agg(f.collect_list(entry).alias("seen"))
    return seen, is_zero


def _stack_vectors(vectors: pl.Series, ids: pl.Series, width: int, label: str) -> Floats:
    is_invalid = (vectors.list.len() != width).fill_null(True).to_numpy()
    if not is_invalid.any():
        matrix: Floats = vectors.list.to_array(width).to_numpy()
        is_invalid = ~(np.abs(matrix).max(axis=1) <= _MAX_FACTOR_MAGNITUDE)
    if is_invalid.any():
        invalid_id = format_value(ids[int(is_invalid.argmax())])
        raise EvenhandError(
            f"The vector of the {label} {invalid_id} must be {width} finite "
            f"numbers within ±{_MAX_FACTOR_MAGNITUDE:g}. Correct it, or remove that {label}."
        )
    return matrix


@dataclasses.dataclass
class _BroadcastItems:
    """The broadcast item data. A Python worker caches it, and its properties, across tasks."""

    ids: pl.Series
    vectors: Floats
    candidates: Candidates

    @functools.cached_property
    def lookup(self) -> ItemLookup:
        return ItemLookup(IdMap(self.ids), None)

    @functools.cached_property
    def factors(self) -> ItemFactors:
        return ItemFactors(self.vectors)


def _recommend_block(
    broadcast: Broadcast[_BroadcastItems],
    options: RecommendOptions,
    seen_is_zero: bool,
    rows: pl.DataFrame,
) -> Iterator[pl.DataFrame]:
    items = broadcast.value
    members, labels, groups = index_block_members(rows)
    vectors = _stack_vectors(members["features"], members["member"], items.vectors.shape[1], "user")

    seen = None
    if "seen" in members:
        pairs = members.select("seen").with_row_index("row").explode("seen").unnest("seen")
        pairs = pairs.drop_nulls("item")
        pairs = pairs.with_columns(item=items.lookup.items.find_series_indices(pairs["item"]))
        pairs = pairs.filter(pl.col("item") >= 0).group_by("row", "item").max()
        row_indices, item_indices, dislikes = (column.to_numpy() for column in pairs)
        shape = len(members), len(items.ids)
        seen = InteractionMatrix.from_pairs(row_indices, item_indices, dislikes, shape)
    users = IdMap(members["member"])
    source = _FactorSource(users, items.lookup, seen, seen_is_zero, vectors, items.factors)
    lists = BatchRecommender(source, options, items.candidates).recommend_groups(groups)
    yield build_list_frame(labels, lists, items.lookup.items)


@dataclasses.dataclass
class _FactorSource(ScoreSource):
    """Scores as products of vectors. In `seen`, the value of a dislike is 1."""

    users: IdMap
    lookup: ItemLookup
    seen: InteractionMatrix | None
    missing_is_zero: bool
    user_vectors: Floats
    item_factors: ItemFactors

    @functools.cached_property
    def disliked(self) -> InteractionMatrix | None:
        return None if self.seen is None else self.seen.filter_entries(self.seen.values > 0)

    def score_users(self, user_indices: Ints | None) -> Floats:
        indices = np.arange(len(self.users)) if user_indices is None else user_indices
        return self.item_factors.compute_scores(self.user_vectors[indices])
