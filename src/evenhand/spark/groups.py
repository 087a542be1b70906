"""Read and validate a DataFrame of groups before the job starts."""

import functools
import operator
import sys

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as f
from pyspark.sql.classic.dataframe import DataFrame as ClassicDataFrame

from evenhand.data.groups import GUEST_REMEDY, make_weighted_groups
from evenhand.pipeline.weights import check_weights_supported
from evenhand.readers.groups import (
    GROUP_COLUMNS,
    MEMBER_COLUMNS,
    WEIGHT_COLUMNS,
    reject_misspelled_weight_column,
)
from evenhand.rules import Rule
from evenhand.spark import columns
from evenhand.spark.source import SparkSource
from evenhand.utils.errors import EvenhandError, format_count, format_list, format_value

_MAX_EXAMPLE_COUNT = 5


def select_member_rows(groups: DataFrame) -> DataFrame:
    """Select the columns group, member and, if present, weight. A null weight becomes 1."""
    if isinstance(groups, DataFrame) and not isinstance(groups, ClassicDataFrame):
        raise EvenhandError(
            "groups belongs to a Spark Connect session, which has no SparkContext to send the "
            "model to the executors. Use a classic session, or `evenhand batch` on one machine."
        )
    selected = [
        columns.get_id_column(groups, "groups", ("group", *GROUP_COLUMNS)).alias("group"),
        columns.get_id_column(groups, "groups", MEMBER_COLUMNS).alias("member"),
    ]
    if columns.find_column_name(groups, "groups", WEIGHT_COLUMNS):
        weight = columns.get_numeric_column(groups, "groups", WEIGHT_COLUMNS)
        selected.append(f.coalesce(weight, f.lit(1.0)).alias("weight"))
    else:
        reject_misspelled_weight_column(groups.columns, "the groups")
    return groups.select(selected)


def mark_known_members(rows: DataFrame, source: SparkSource) -> DataFrame:
    """Add the column `known`: whether `source` has scores for the member."""
    members = columns.align_key_type(source.select_members(rows.sparkSession), "member", rows)
    joined = rows.join(members.withColumn("known", f.lit(True)), "member", "left")
    return joined.select(*rows.columns, f.col("known").isNotNull().alias("known"))


def validate_member_rows(rows: DataFrame, rule: Rule, allow_unknown: bool) -> tuple[int, int]:
    """Validate the output of `mark_known_members`. Return the total and unknown row counts."""
    is_invalid, is_unknown = _is_invalid_row(rows), ~f.col("known")
    ((row_count, invalid_count, unknown_count),) = rows.select(
        f.count("*"), f.count_if(is_invalid), f.count_if(is_unknown)
    ).collect()
    for row in rows.where(is_invalid).drop("known").take(1) if invalid_count else ():
        cells = ", ".join(f"{name} {format_value(cell)}" for name, cell in row.asDict().items())
        raise EvenhandError(
            f"The groups have a row with {cells}. Each row must have both ids, and a weight must "
            "be a finite number >= 0."
        )
    if unknown_count and not allow_unknown:
        examples = rows.where(is_unknown).take(_MAX_EXAMPLE_COUNT)
        members, labels = ({row[name]: None for row in examples} for name in ("member", "group"))
        raise EvenhandError(
            f"Unknown members in {format_count(unknown_count, 'row')}, such as "
            f"{format_list(members)} in {format_list(labels)}. Correct the ids, or pass "
            f"skip_unknown=True; evenhand.spark.rejects finds all such groups. {GUEST_REMEDY}"
        )
    if "weight" in rows.columns and not rule.weighted:
        bounds = rows.groupBy("group").agg(
            f.min("weight").alias("low"), f.max("weight").alias("high")
        )
        for _, *weights in bounds.where("low < high").take(1):
            example = make_weighted_groups(np.arange(2), np.array([2]), np.array(weights))
            check_weights_supported(rule, example)
    return row_count, unknown_count


def _is_invalid_row(rows: DataFrame) -> Column:
    conditions = [f.col(name).isNull() for name in ("group", "member")]
    conditions += [f.col(name) == "" for name, dtype in rows.dtypes if dtype == "string"]
    if "weight" in rows.columns:
        conditions.append(~f.col("weight").between(0, sys.float_info.max))
    return functools.reduce(operator.or_, conditions)
