"""A score source of per-user top candidates, which are joined to the member rows."""

import dataclasses
import functools
from collections.abc import Iterator

import polars as pl
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as f

from evenhand.catalog.lookup import ItemLookup
from evenhand.data.ids import IdMap, format_id
from evenhand.data.interaction_matrix import make_indptr
from evenhand.data.tables import column_names
from evenhand.pipeline.batch import build_list_frame
from evenhand.pipeline.candidates import prepare_candidates
from evenhand.pipeline.options import RecommendOptions
from evenhand.pipeline.sparse import SparseScores
from evenhand.rules import Gfar
from evenhand.spark import columns
from evenhand.spark.source import JobPlan, SparkSource, index_block_members
from evenhand.utils.errors import EvenhandError
from evenhand.utils.validation import to_id_list

_BLOCK_ROW_COUNT = 10_000


class Candidates(SparkSource):
    """Sparse scores from any model. A group's candidates are the union of its members'.

    An item that a member lacks is a missing score, as in `select`. Ties go to the lower id.

    Args:
        scores: Rows of user, item and score.

    Raises:
        EvenhandError: If a column is missing or has an unsupported type.
    """

    def __init__(self, scores: DataFrame) -> None:
        name, score_names = "candidates", (*column_names.VALUES, *column_names.RATINGS)
        self._scores = scores.select(
            columns.get_id_column(scores, name, ("user", *column_names.USERS)).alias("member"),
            columns.get_id_column(scores, name, ("item", *column_names.ITEMS)).alias("item"),
            columns.get_numeric_column(scores, name, score_names).alias("score"),
        ).dropna()

    def select_members(self, spark: SparkSession) -> DataFrame:
        return self._scores.select("member").distinct()

    def plan_job(self, spark: SparkSession, options: RecommendOptions) -> JobPlan:
        if options.seen in ("drop", "allow") or options.filters.keys() - {"exclude"}:
            raise EvenhandError(
                "Candidates have no catalogue and no history, so seen, pool, where, caps, spacing "
                "and variety do not apply. Filter the DataFrame of candidates."
            )
        scores, notes = self._scores, tuple[str, ...]()
        if (exclude := options.filters.get("exclude")) is not None:
            is_excluded = f.col("item").cast("string").isin([*map(format_id, to_id_list(exclude))])
            matched = scores.where(is_excluded).select("item").distinct().toArrow()
            others = scores.where(~is_excluded).select("item").limit(1).toArrow()
            items = pl.concat([pl.DataFrame(matched), pl.DataFrame(others)])["item"]
            notes = prepare_candidates(ItemLookup(IdMap(items), None), options).warnings
            scores = scores.withColumn("score", f.when(~is_excluded, f.col("score")))
        member_data = scores.groupBy("member").agg(
            f.collect_list(f.struct("item", "score")).alias("candidates")
        )
        recommend = functools.partial(_recommend_block, dataclasses.replace(options, filters={}))
        item_type = scores.schema["item"].dataType.simpleString()
        rule = options.rule or Gfar()
        return JobPlan(recommend, item_type, rule, _BLOCK_ROW_COUNT, member_data, notes)


def _recommend_block(options: RecommendOptions, rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    member_rows, labels, groups = index_block_members(rows)
    entries = member_rows["candidates"].explode().struct.unnest()
    items = IdMap(entries["item"].unique().sort())
    scores = SparseScores(
        IdMap(member_rows["member"]),
        items,
        make_indptr(member_rows["candidates"].list.len().to_numpy()),
        items.find_series_indices(entries["item"]),
        entries["score"].to_numpy(),
    )
    yield build_list_frame(labels, scores.recommend_groups(groups, options), items)
