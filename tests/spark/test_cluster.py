import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import psutil
import pytest
from interfaces import GROUP_ROWS, assert_matches_single_group, fit_recommender, record_warnings

import evenhand as eh
from evenhand.pipeline.sources import resolve_rule

pytest.importorskip("pyspark")
from pyspark.ml.recommendation import ALS
from pyspark.sql import DataFrame

from evenhand.spark import Candidates, Factors, recommend_many, rejects

pytestmark = pytest.mark.xdist_group("spark")

FILTERS = {"exclude": [1, "Film 2"], "where": "genre!=a", "caps": {"genre": 2}}


def collect_rows(lists):
    assert lists.columns == ["group", "rank", "item"]
    return sorted(map(tuple, lists.collect()))


def shuffle_rows(rows):
    return rows.sample(fraction=1, shuffle=True, seed=0)


def make_vector_frame(ids, matrix):
    return pl.DataFrame({"id": ids, "features": matrix.tolist()})


@pytest.fixture(scope="module")
def factors(model, to_spark, ratings, catalog):
    """The model's own factors, as Spark would hold them."""
    arrays = model.scorer.get_arrays()
    users = to_spark(make_vector_frame(model.users.series, arrays["user_factors"]))
    items = to_spark(make_vector_frame(model.items.series, arrays["item_factors"]))
    return Factors(users, items, to_spark(ratings), catalogue=catalog)


def test_model_source_matches_local_lists(model, to_spark, make_rows, recommend_each, tmp_path):
    rows = shuffle_rows(make_rows(80))
    expected = recommend_each(
        rows, lambda members, weights: model.recommend(members, 5, weights=weights, **FILTERS)
    )
    model.save(tmp_path / "m")
    assert collect_rows(recommend_many(tmp_path / "m", to_spark(rows), 5, **FILTERS)) == sorted(
        expected
    )


def test_stored_groups_match_local_lists(model, to_spark, make_rows):
    rows = make_rows(12).drop("weight")
    stored = model.update(groups=rows, choices={0: [1, 2], 3: [2, 5], 7: [5, 9]})
    expected = [
        (group, rank, item)
        for group in range(12)
        for rank, item in enumerate(stored.recommend(group=group, k=4).items, 1)
    ]
    assert (
        collect_rows(recommend_many(stored, to_spark(rows.sort("group", "member")), 4)) == expected
    )


def test_default_model_keeps_text_ids_and_member_order(ratings, to_spark, make_rows):
    model = eh.fit(ratings.with_columns(item=pl.format("é{}", "item")), "auto:blend=ease")
    rows = shuffle_rows(make_rows(80)).select(pl.col("group", "member").cast(pl.String))
    groups = dict(rows.group_by("group").agg("member").rows())
    assert resolve_rule(None, model.source).name == "cover"
    for rule in (None, "fai"):  # fai follows the order of the members.
        expected = model.recommend_many(groups, 4, rule).rows()
        assert collect_rows(recommend_many(model, to_spark(rows), 4, rule)) == sorted(expected)


def test_unknown_members_are_guests(model, factors, to_spark):
    groups = to_spark({"group": [0, 0, 0, 1], "member": [1, -7, -8, 2]})
    options = {"unknown": "guest", "spacing": {"genre": 1}}
    expected = model.recommend_many([[1, -7, -8], [2]], 4, **options).rows()
    assert collect_rows(recommend_many(model, groups, 4, **options)) == expected
    expected = model.recommend_many([[1], [2]], 4, **options).rows()
    assert collect_rows(recommend_many(factors, groups, 4, **options)) == expected


def test_factors_match_their_model(model, factors, to_spark, make_rows, recommend_each):
    rows = shuffle_rows(make_rows(80))
    expected = recommend_each(
        rows, lambda members, weights: model.recommend(members, 5, weights=weights, **FILTERS)
    )
    assert collect_rows(recommend_many(factors, to_spark(rows), 5, **FILTERS)) == sorted(expected)


def test_factors_read_links_next_to_catalog(to_spark, tmp_path):
    (tmp_path / "movies.csv").write_text("movieId,title\n0,First\n1,Second\n")
    (tmp_path / "links.csv").write_text("movieId,imdbId\n0,11\n1,22\n")
    unit_vectors = to_spark(make_vector_frame([0, 1], np.eye(2)))
    source = Factors(unit_vectors, unit_vectors, catalogue=tmp_path / "movies.csv")
    groups = to_spark({"group": [0], "member": [0]})
    assert collect_rows(recommend_many(source, groups, 1, where="imdbid=22")) == [(0, 1, 1)]


def test_factors_of_spark_als_match_select(ratings, to_spark, make_rows, recommend_each):
    als = ALS(rank=3, maxIter=1, numUserBlocks=1, numItemBlocks=1, seed=0).fit(to_spark(ratings))
    users, items = (
        np.array([row.features for row in sorted(side.collect())])
        for side in (als.userFactors, als.itemFactors)
    )
    rows = make_rows(40)
    expected = recommend_each(
        rows, lambda members, weights: eh.select(users[members] @ items.T, 5, weights=weights)
    )
    assert collect_rows(recommend_many(Factors.of(als), to_spark(rows), 5)) == expected


@pytest.mark.parametrize("rule", ["gfar", "average"])
def test_candidates_match_select(to_spark, make_rows, recommend_each, rule):
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((60, 90)).argsort(axis=1) < 7)
    table = pl.DataFrame({"user": users, "item": items, "score": rng.integers(-2, 9, len(users))})

    def select_items(members, weights):
        positive_weights = {
            member: weight for member, weight in zip(members, weights, strict=True) if weight
        }
        candidates = table.filter(
            pl.col("user").is_in([*positive_weights]), pl.col("item") != 3
        ).sort("item")
        return eh.select(candidates, 9, rule, weights=positive_weights)

    rows = make_rows(80)
    lists = recommend_many(Candidates(to_spark(table)), to_spark(rows), 9, rule, exclude=[3])
    assert collect_rows(lists) == recommend_each(rows, select_items)


def test_spark_matches_single_group_in_lists_and_warnings(to_spark):
    recommender, groups = fit_recommender(), to_spark(GROUP_ROWS)

    def run_interface(options):
        return record_warnings(lambda: collect_rows(recommend_many(recommender, groups, **options)))

    assert_matches_single_group(recommender, run_interface, 5)


def test_every_source_warns_of_unmatched_exclusion(model, factors, to_spark):
    groups = to_spark({"group": [0], "member": [7]})
    candidates = Candidates(to_spark({"user": [7, 7], "item": [1, 2], "score": [1, 2]}))
    for source in (model, factors, candidates):
        with pytest.warns(UserWarning, match="Not excluded.*'none'") as caught:
            recommend_many(source, groups, 1, exclude=[1, "none"])
        assert not any("'1'" in str(warning.message) for warning in caught)


def test_connect_session_is_rejected_with_remedy(model):
    # Spark Connect's frames derive from this class, and not from the classic one.
    groups = object.__new__(type("ConnectDataFrame", (DataFrame,), {}))
    with pytest.raises(eh.EvenhandError, match="Spark Connect.*classic session"):
        recommend_many(model, groups)


def test_users_are_never_collected_on_driver(spark, to_spark):
    """The users exceed `spark.driver.maxResultSize`, even as bare ids."""
    spark.conf.set("spark.sql.autoBroadcastJoinThreshold", "100k")
    users = spark.range(200_000).selectExpr("xxhash64(id) as id", "id % 2 as item", "1d as score")
    groups = users.limit(2).selectExpr("item as group", "id as member")
    items = to_spark(make_vector_frame([0, 1], np.eye(2)))
    for source in (
        Factors(users.selectExpr("id", "array(1 - item, item) as features"), items),
        Candidates(users.withColumnRenamed("id", "user")),
    ):
        assert collect_rows(recommend_many(source, groups, 1)) == [(0, 1, 0), (1, 1, 1)]
    with pytest.raises(Exception, match="maxResultSize"):
        users.select("id").collect()
    spark.conf.unset("spark.sql.autoBroadcastJoinThreshold")


def test_unknown_members_are_reported_or_skipped(model, to_spark):
    groups = to_spark({"group": ["a", "a", "b", "c"], "member": ["7", "007", "7", "zed"]})
    with pytest.raises(eh.EvenhandError, match="Unknown members.*'007'.*'a'.*skip_unknown"):
        recommend_many(model, groups)
    lists = recommend_many(model, groups, 2, skip_unknown=True)
    assert collect_rows(lists) == model.recommend_many({"b": [7]}, 2).rows()
    expected = [("a", "007", False), ("a", "7", True), ("c", "zed", False)]
    assert sorted(map(tuple, rejects(model, groups).collect())) == expected


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"group": [1, None], "member": [1, 2]}, {}, "both ids"),
        ({"group": [1], "member": [1], "weight": [-1]}, {}, ">= 0"),
        ({"group": [1, 1], "member": [1, 2], "weight": [1, 2]}, {"rule": "fai"}, "no meaning"),
        ({"group": [1], "member": [1.5]}, {}, "Cast it to long or string"),
        ({"group": [1], "age": [1]}, {}, "a column named member"),
        ({"group": [1], "member": [1]}, {"rule": "cover"}, "needs probabilities"),
        ({"group": [1], "member": [1]}, {"k": 0}, "k must be"),
    ],
)
def test_recommend_many_rejects_invalid_input_eagerly(model, to_spark, columns, options, message):
    with pytest.raises(eh.EvenhandError, match=message):
        recommend_many(model, to_spark(columns), **options)


def test_executor_failure_loses_and_duplicates_no_group(model, to_spark, make_rows, tmp_path):
    marker, rows = tmp_path / "worker", make_rows(300).drop("weight")

    def stall_once(batches):
        """Pass some lists to the writer, then block until killed."""
        for batch in batches:
            yield batch[:50]
            try:
                marker.symlink_to(str(os.getpid()))
            except FileExistsError:
                yield batch[50:]
            else:
                time.sleep(60)
                raise TimeoutError

    lists = recommend_many(model, to_spark(rows), 5)
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(lists.mapInArrow(stall_once, lists.schema).write.parquet, f"{tmp_path}/o")
        while not (marker.is_symlink() or job.done()):
            time.sleep(0.05)
        worker = psutil.Process(int(marker.readlink().name))
        executor = next(parent for parent in worker.parents() if parent.name() == "java")
        assert executor in psutil.Process().children(recursive=True)
        assert any(argument.endswith("ExecutorBackend") for argument in executor.cmdline())
        for process in (executor, worker):
            process.kill()
        job.result()
    groups = dict(rows.group_by("group", maintain_order=True).agg("member").rows())
    written = pl.read_parquet(tmp_path / "o" / "*.parquet")
    assert sorted(written.rows()) == model.recommend_many(groups, 5).rows()


def test_custom_rule_receives_member_and_item_ids(model, factors, to_spark, make_rows):
    def rank_by_ids(scores, k, members, items):
        return np.argsort((np.asarray(items) + sum(members)) % 11, kind="stable")[:k]

    rows = make_rows(6).drop("weight")
    expected = [
        (group, rank, item)
        for group, members in rows.group_by("group").agg("member").rows()
        for rank, item in enumerate(model.recommend(members, 3, rank_by_ids).items, 1)
    ]
    for source in (model, factors):
        lists = recommend_many(source, to_spark(rows), 3, rank_by_ids)
        assert collect_rows(lists) == sorted(expected)
