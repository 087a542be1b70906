"""The interface of a Spark score source."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import polars as pl
from pyspark.sql import DataFrame, SparkSession

from evenhand.data.groups import Groups
from evenhand.data.ids import IdMap
from evenhand.pipeline.options import RecommendOptions
from evenhand.readers.groups import build_groups
from evenhand.rules import Rule

type BlockRecommender = Callable[[pl.DataFrame], Iterator[pl.DataFrame]]
"""Runs on an executor: maps the rows of complete groups to frames of group, rank and item."""


@dataclass(frozen=True)
class JobPlan:
    """The source-specific part of a job."""

    recommend_block: BlockRecommender
    item_type: str
    rule: Rule
    block_row_count: int
    """The target number of member rows per call of `recommend_block`."""
    member_data: DataFrame | None = None
    """One row per `member`, joined to the input of `recommend_block`."""
    notes: tuple[str, ...] = ()


class SparkSource(ABC):
    """A source of member scores."""

    @abstractmethod
    def select_members(self, spark: SparkSession) -> DataFrame:
        """Return the distinct ids that have scores, in the column `member`."""

    @abstractmethod
    def plan_job(self, spark: SparkSession, options: RecommendOptions) -> JobPlan:
        """Validate `options`, and distribute the data that the executors need."""


def get_spark_type(ids: pl.Series) -> str:
    """Return the Spark type name of `ids`."""
    return "string" if ids.dtype == pl.String else "long"


def index_block_members(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series, Groups]:
    """Return one row per distinct member, the group labels, and groups that index those rows."""
    members = rows.unique("member", maintain_order=True)
    users = IdMap(members["member"])
    indexed = rows.with_columns(member=users.find_series_indices(rows["member"]))
    return members, *build_groups(indexed, users)
