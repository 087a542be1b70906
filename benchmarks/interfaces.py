"""The time per list of each rule, through Python, the command line, HTTP and Spark."""

import tempfile
from pathlib import Path

import httpx
import numpy as np
from batches import GROUP_SIZE, write_groups
from cluster import create_spark_session
from selection import K, sample_groups
from service import run_server
from timing import (
    EVENHAND,
    format_duration,
    get_data_directory,
    measure_process,
    print_table,
    time_call,
    time_interleaved,
)

import evenhand as eh
from evenhand.batch import write_lists
from evenhand.spark import recommend_many

BATCH_SECONDS = 1
HEADER = (
    "Rule",
    "`select`, 4 × 30",
    "`select`, 50 × 100,000",
    "`recommend`",
    "HTTP",
    "Command",
    "`batch`",
    "Spark",
)


def time_warm_call(function):
    return time_interleaved(function, rounds=1)[0]


def time_rule(rule, model, client, spark):
    rng, recommender = np.random.default_rng(5), eh.load(model)
    small, large = rng.random((4, 30)), rng.random((50, 100_000))
    yield time_warm_call(lambda: eh.select(small, 5, rule).items)
    yield time_warm_call(lambda: eh.select(large, 50, rule).items)

    users = recommender.users
    groups = [users.get_ids(rows) for rows in sample_groups(len(users), 10, GROUP_SIZE, seed=5)]
    bodies = [{"members": members, "k": K, "rule": rule} for members in groups]
    yield time_warm_call(lambda: [recommender.recommend(**body).items for body in bodies]) / len(
        bodies
    )
    yield time_warm_call(
        lambda: [client.post("/v1/recommend", json=body).raise_for_status() for body in bodies]
    ) / len(bodies)
    members = ",".join(map(str, groups[0]))
    yield measure_process(
        EVENHAND, "recommend", model, "--members", members, "-k", K, "--rule", rule
    )[0]

    file, lists = model.with_name("groups.parquet"), model.with_name("lists.parquet")
    count, seconds = 50, 0.0
    write_groups(file, users.series, count)
    write_lists(recommender, file, lists, K, rule)  # Warm up the JIT cache.
    while seconds < BATCH_SECONDS / 2:
        count = int(count * min(20, BATCH_SECONDS / seconds)) if seconds else count
        write_groups(file, users.series, count)
        seconds = time_call(lambda: write_lists(recommender, file, lists, K, rule))
    yield seconds / count

    def run_job():
        result = recommend_many(model, spark.read.parquet(str(file)), K, rule)
        result.write.mode("overwrite").parquet(str(model.with_name("spark")))

    yield time_call(run_job) / count


def iterate_table_rows():
    """The model is `auto` on ml-latest-small's 9,724 items, so that `cover` can run."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        model = Path(temporary_directory, "films.evenhand")
        eh.fit(get_data_directory() / "ml-latest-small" / "ratings.csv").save(model)
        with (
            run_server(EVENHAND, "serve", model) as (url, _),
            httpx.Client(base_url=url, trust_env=False, timeout=60) as client,
            create_spark_session() as spark,
        ):
            list(time_rule("gfar", model, client, spark))  # Starts Spark's workers.
            for rule in eh.rules.RULES:
                yield (
                    f"`{rule.name}`",
                    *map(format_duration, time_rule(rule.name, model, client, spark)),
                )


def main():
    print_table(HEADER, iterate_table_rows())


if __name__ == "__main__":
    main()
