"""Every interface gives the same lists and warnings. Spark's case is in spark/test_cluster.py."""

import inspect

import polars as pl
import pytest
from interfaces import (
    GROUP_ROWS,
    GROUPS,
    assert_matches_single_group,
    fit_recommender,
    record_warnings,
)

import evenhand as eh
from evenhand.batch import write_lists


@pytest.fixture(scope="module")
def recommender():
    return fit_recommender()


def test_recommend_many_matches_single_group(recommender):
    def run_interface(options):
        return record_warnings(lambda: recommender.recommend_many(GROUPS, **options).rows())

    assert_matches_single_group(recommender, run_interface, 60)


def test_batch_matches_single_group(recommender, tmp_path):
    def run_interface(options):
        summary = write_lists(recommender, GROUP_ROWS, tmp_path / "lists.parquet", **options)
        return pl.read_parquet(tmp_path / "lists.parquet").rows(), summary.notes

    assert_matches_single_group(recommender, run_interface, 30)


@pytest.mark.xdist_group("service")
def test_http_matches_single_group(recommender, serve, tmp_path):
    recommender.save(tmp_path / "model.evenhand")
    client = serve(tmp_path / "model.evenhand").client

    def run_interface(options):
        rows = []
        for group, members in GROUPS.items():
            response = client.post("/v1/recommend", json={"members": members, **options}).json()
            rows += [(group, item["rank"], item["id"]) for item in response["items"]]
        return rows, response["notes"]

    assert_matches_single_group(recommender, run_interface, 30)


@pytest.mark.parametrize("name", eh.__all__)
def test_public_annotations_resolve_at_run_time(name):
    """Annotations are deferred, so a name that only a type checker imports would fail here."""
    export = getattr(eh, name)
    members = vars(export).items() if inspect.isclass(export) else [(name, export)]
    functions = [value for key, value in members if inspect.isfunction(value) and key[0] != "_"]
    assert all("return" in inspect.get_annotations(function) for function in functions)
