"""`evenhand.spark` after start-up, from Parquet to Parquet, against `batch` on the same cores."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from batches import GROUP_SIZE, K, measure_batch, save_movielens_model, write_groups
from pyspark.sql import SparkSession
from selection import score_users
from timing import Measurement, print_measurements, time_call

import evenhand as eh
from evenhand.spark import Candidates, Factors, recommend_many
from evenhand.utils.jit import get_thread_count

CANDIDATE_COUNT = 100


def create_spark_session():
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    spark = SparkSession.builder.master(f"local[{get_thread_count()}]").config(map=settings)
    return spark.getOrCreate()


def build_join_sources(spark, model):
    """Build `Factors` and `Candidates` sources from the model, backed by Parquet files."""
    recommender = eh.load(model)
    users, items, interactions = (
        recommender.users.series,
        recommender.items.series,
        recommender.histories,
    )

    def store_as_parquet(name, **columns):
        pl.DataFrame(columns).write_parquet(model.with_name(name))
        return spark.read.parquet(str(model.with_name(name)))

    arrays = recommender.scorer.get_arrays()
    factors = Factors(
        store_as_parquet("users", id=users, features=arrays["user_factors"]),
        store_as_parquet("items", id=items, features=arrays["item_factors"]),
        store_as_parquet(
            "seen",
            user=users.gather(interactions.row_indices),
            item=items.gather(interactions.indices),
        ),
    )
    scores = score_users(recommender)
    top_items = np.argsort(-scores, axis=1)[:, :CANDIDATE_COUNT].ravel()
    user_indices = np.repeat(np.arange(len(users)), CANDIDATE_COUNT)
    columns = {"user": users.gather(user_indices), "item": items.gather(top_items)}
    return factors, Candidates(
        store_as_parquet("candidates", **columns, score=scores[user_indices, top_items])
    )


def run_benchmarks(count=1_000_000):
    with tempfile.TemporaryDirectory() as temporary_directory:
        model, groups = (
            Path(temporary_directory, "films.evenhand"),
            Path(temporary_directory, "groups.parquet"),
        )
        users = save_movielens_model(model)
        write_groups(groups, users, count)
        batch_seconds = min(measure_batch(model, groups)[0] for _ in range(2))

        with create_spark_session() as spark:

            def time_spark_job(source, rounds=1):
                def run_job():
                    lists = recommend_many(source, spark.read.parquet(str(groups)), K, "gfar")
                    lists.write.mode("overwrite").parquet(f"{temporary_directory}/lists")

                run_job()  # Starts the Python workers, and warms the JVM.
                return min(time_call(run_job) for _ in range(rounds))

            seconds = time_spark_job(model, rounds=2)
            workload = f"Spark, {count:,} groups of {GROUP_SIZE}, `gfar` on `als`, ml-1m"
            yield Measurement(
                workload,
                seconds,
                batch_seconds,
                "`batch`",
                f"{count / seconds:,.0f} groups a second",
            )
            write_groups(groups, users, reduced_count := count // 20)
            names = "factors and seen items", f"{CANDIDATE_COUNT} candidates a user"
            for name, source in zip(names, build_join_sources(spark, model), strict=True):
                seconds = time_spark_job(source)
                workload = f"Spark, {reduced_count:,} groups, from {name}"
                yield Measurement(
                    workload, seconds, note=f"{reduced_count / seconds:,.0f} groups a second"
                )


if __name__ == "__main__":
    print_measurements(run_benchmarks(*map(int, sys.argv[1:])))
