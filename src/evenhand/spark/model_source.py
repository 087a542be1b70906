"""A score source of an evenhand model, whose file each executor fetches once and memory-maps."""

import dataclasses
import functools
import hashlib
import secrets
import tempfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from pyspark import SparkFiles
from pyspark.sql import DataFrame, SparkSession

from evenhand.api.recommender import Recommender, load_private_copy
from evenhand.pipeline.batch import BatchRecommender, build_list_frame
from evenhand.pipeline.candidates import Candidates
from evenhand.pipeline.options import RecommendOptions
from evenhand.readers.groups import build_groups
from evenhand.spark.source import JobPlan, SparkSource, get_spark_type
from evenhand.utils.errors import EvenhandError, format_list

_BLOCK_ROW_COUNT = 100_000
_MAX_OUTPUT_ROW_COUNT = 500_000


class ModelSource(SparkSource):
    """A recommender on the driver."""

    def __init__(self, recommender: Recommender, has_guests: bool) -> None:
        self._recommender = recommender
        self._has_guests = has_guests

    def select_members(self, spark: SparkSession) -> DataFrame:
        users = self._recommender.users.series.to_frame("member")
        return spark.createDataFrame(users.to_arrow()).hint("broadcast")

    def plan_job(self, spark: SparkSession, options: RecommendOptions) -> JobPlan:
        model = self._recommender
        batch = BatchRecommender(model.source, options)
        # Filters may name files that only the driver has, so the candidates are sent instead.
        unfiltered = dataclasses.replace(options, filters={})
        file = _distribute_model(spark, model)
        recommend = _BlockRecommender(file, self._has_guests, unfiltered, batch.candidates)
        item_type, notes = get_spark_type(model.items.series), batch.candidates.warnings
        return JobPlan(recommend, item_type, batch.rule, _BLOCK_ROW_COUNT, notes=notes)


def _distribute_model(spark: SparkSession, recommender: Recommender) -> str:
    """Add the model to `SparkFiles` and return its name. Spark deletes the file on shutdown."""
    context = spark.sparkContext
    path = Path(tempfile.mkdtemp(dir=SparkFiles.getRootDirectory())) / "model"
    recommender.save(path)
    with path.open("rb") as file:
        name = f"{hashlib.file_digest(file, 'sha256').hexdigest()[:32]}.evenhand"
    if any(uri.endswith(name) for uri in context.listFiles):
        path.unlink()
    else:
        context.addFile(str(path.rename(path.with_name(name))))
    return name


@dataclasses.dataclass(frozen=True)
class _BlockRecommender:
    """Compares equal to its pickled copies, so that a worker's cache hits across tasks."""

    file: str
    has_guests: bool
    options: RecommendOptions = dataclasses.field(compare=False)
    candidates: Candidates = dataclasses.field(compare=False)
    job_id: str = dataclasses.field(default_factory=secrets.token_hex)

    def __call__(self, rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
        model, batch = _load_model(self.file), _get_batch_recommender(self)
        indices = model.users.find_series_indices(rows["member"])
        if self.has_guests:
            is_guest = pl.Series(indices < 0)
            rows = rows.with_columns(unknown=pl.when(is_guest).then(pl.col("member")))
        elif (indices < 0).any():
            unknown = format_list(rows["member"].filter(indices < 0).unique())
            raise EvenhandError(f"Unknown members: {unknown}. The groups changed since the check.")
        labels, groups = build_groups(rows.with_columns(member=indices), model.users)
        size = max(1, _MAX_OUTPUT_ROW_COUNT // batch.list_length)
        for start in range(0, groups.group_count, size):
            names = labels.slice(start, size)
            lists = batch.recommend_groups(groups.slice_groups(start, start + size), labels=names)
            yield build_list_frame(names, lists, model.items)


@functools.lru_cache(maxsize=1)
def _load_model(file: str) -> Recommender:
    return load_private_copy(SparkFiles.get(file))


@functools.lru_cache(maxsize=1)
def _get_batch_recommender(job: _BlockRecommender) -> BatchRecommender:
    source = _load_model(job.file).source
    return BatchRecommender(
        source.with_guest_row if job.has_guests else source, job.options, job.candidates
    )
