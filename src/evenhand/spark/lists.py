"""The Spark job: validate the groups, partition them, and compute the lists in `mapInArrow`."""

import functools
import os
from collections.abc import Iterable, Iterator
from typing import Any, Unpack

import polars as pl
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as f

from evenhand.api.recommender import Recommender, load
from evenhand.pipeline.batch import emit_warnings
from evenhand.pipeline.options import (
    ItemFilters,
    RuleLike,
    SeenPolicy,
    UnknownPolicy,
    allows_unknown,
    build_options,
)
from evenhand.pipeline.scaling import Scaling
from evenhand.readers.groups import rechunk_by_group
from evenhand.spark import columns
from evenhand.spark.groups import mark_known_members, select_member_rows, validate_member_rows
from evenhand.spark.model_source import ModelSource
from evenhand.spark.source import BlockRecommender, SparkSource
from evenhand.utils.errors import EvenhandError
from evenhand.utils.files import PathLike

type Scores = Recommender | PathLike | SparkSource
_BLOCKS_PER_TASK = 10


def _resolve_source(scores: object, has_guests: bool = False) -> SparkSource:
    if isinstance(scores, str | os.PathLike):
        scores = load(scores)
    if isinstance(scores, Recommender):
        return ModelSource(scores, has_guests)
    if not isinstance(scores, SparkSource):
        raise EvenhandError(
            "scores must be an evenhand model or its file, Factors.of(als_model, ratings) or "
            f"Candidates(frame), got {type(scores).__name__}."
        )
    return scores


def rejects(scores: Scores, groups: DataFrame) -> DataFrame:
    """Find the groups that have an unknown member.

    Args:
        scores: The score source, as for `recommend_many`.
        groups: Rows of group, member and optionally weight.

    Returns:
        Every row of those groups, with a boolean column `known`.

    Raises:
        EvenhandError: If `scores` or the columns of `groups` are invalid.
    """
    rows = mark_known_members(select_member_rows(groups), _resolve_source(scores))
    return rows.join(_select_rejected_groups(rows), "group", "semi")


def _select_rejected_groups(rows: DataFrame) -> DataFrame:
    return rows.where(~f.col("known")).select("group")


def recommend_many(
    scores: Scores,
    groups: DataFrame,
    k: int = 20,
    rule: RuleLike = None,
    *,
    skip_unknown: bool = False,
    unknown: UnknownPolicy = "error",
    exclude: Iterable[object] | None = None,
    seen: SeenPolicy | None = None,
    scale: Scaling = None,
    **filters: Unpack[ItemFilters],
) -> DataFrame:
    """Compute a list for each group on the cluster.

    Args:
        scores: An evenhand model or its file on the driver, `Factors` or `Candidates`.
        groups: Rows of group, member and optionally weight, in any order. Validated eagerly.
        k: The list length.
        rule: The aggregation rule. By default the model's, or `gfar` for other sources.
        skip_unknown: Skip the groups with unknown members, which are otherwise an error.
        unknown: `"guest"` treats unknown members as guests with no history instead. `Factors` and
            `Candidates` have no scores for a guest, so the other members decide.
        exclude: Items to exclude, by id or title.
        seen: The policy for seen items, as in `Recommender.recommend`.
        scale: Per-member score normalization: `minmax` or `rank`.
        **filters: The keys of `ItemFilters`, as in `Recommender.recommend`.

    Returns:
        A lazy DataFrame of group, rank and item.

    Raises:
        EvenhandError: If an input or option is invalid.
    """
    options = build_options(k, rule, seen, scale, exclude, filters)
    if (has_guests := allows_unknown(unknown)) and skip_unknown:
        raise EvenhandError('With unknown="guest" no group is skipped. Omit it or skip_unknown.')
    rows, source = select_member_rows(groups), _resolve_source(scores, has_guests)
    plan = source.plan_job(groups.sparkSession, options)
    emit_warnings(plan.notes)
    known = mark_known_members(rows, source)
    row_count, unknown_count = validate_member_rows(
        known, plan.rule.bind_members(None), skip_unknown or has_guests
    )
    # Preserve member order, on which some rules depend.
    indexed = rows.withColumn("row_index", f.monotonically_increasing_id())
    if unknown_count and skip_unknown:
        indexed = indexed.join(_select_rejected_groups(known), "group", "anti")
    if plan.member_data is not None:
        indexed = indexed.join(columns.align_key_type(plan.member_data, "member", rows), "member")
    # Spark sizes partitions by bytes, which would put few but expensive groups on one core.
    cores = groups.sparkSession.sparkContext.defaultParallelism
    task_count = cores * (row_count // (cores * plan.block_row_count * _BLOCKS_PER_TASK) + 1)
    partitioned = indexed.repartition(task_count, "group").sortWithinPartitions(
        "group", "row_index"
    )
    schema = f"group {dict(rows.dtypes)['group']}, rank long, item {plan.item_type}"
    task = functools.partial(_run_task, plan.recommend_block, plan.block_row_count)
    return partitioned.drop("row_index").mapInArrow(task, schema)


def _run_task(
    recommend: BlockRecommender, block_size: int, batches: Iterable[Any]
) -> Iterator[Any]:
    if context := TaskContext.get():  # The other cores belong to other tasks.
        os.environ["EVENHAND_THREADS"] = str(context.cpus())
    for rows in rechunk_by_group(map(pl.DataFrame, batches), block_size):
        for lists in recommend(rows):
            table = lists.to_arrow()
            types = [pa.string() if dtype == pl.String else pa.int64() for dtype in lists.dtypes]
            yield from table.cast(pa.schema(zip(lists.columns, types, strict=True))).to_batches()
