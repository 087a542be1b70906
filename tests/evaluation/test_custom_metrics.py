"""Custom metrics, each group's list, and the pooled significance test."""

import dataclasses
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import evenhand as eh
from evenhand.evaluation import experiment
from evenhand.evaluation.experiment import Design, run


def miss_rate(items, relevant):
    misses = [liked.isdisjoint(items) for liked in relevant.values() if liked]
    return np.mean(misses) if misses else None


miss_rate.lower_is_better = True


def index(items, relevant, k, weights, train, test):
    """The built-in metric `seen`, under a name that a frame might use internally."""
    assert k == 4
    assert sum(weights.values()) == pytest.approx(1)
    for member, liked in relevant.items():
        assert liked == {item for item, rating in test[member].items() if rating >= 4}
    return np.mean([any(item in rated for rated in train.values()) for item in items])


OPTIONS = {"models": "ease", "rules": ["gfar", "least-misery"], "k": 4, "folds": 2}
DESIGN = Design(**OPTIONS, sizes=[2, 3], group_count=20, metrics=[miss_rate, index])


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((40, 30)) < 0.4)
    columns = {"user": users + 100, "item": [f"i{item}" for item in items]}
    return eh.read_interactions(pl.DataFrame(columns | {"rating": rng.integers(1, 6, len(users))}))


@pytest.fixture(scope="module")
def result(data):
    return run(data, DESIGN)


def test_custom_metrics_match_built_in_equivalents(result):
    for custom, built_in in (("miss_rate", "zrecall"), ("index", "seen")):
        assert np.allclose(result.per_group[custom], result.per_group[built_in], equal_nan=True)
    comparisons = result.comparisons()
    assert_frame_equal(
        *(comparisons.filter(metric=name).drop("metric") for name in ("miss_rate", "zrecall"))
    )
    assert any("miss_rate" in sentence for sentence in result.verdict())


def test_pooled_test_matches_scipy(result):
    rows = result.per_group.drop_nulls("ndcg_mean")
    samples = (rows.filter(rule=rule)["ndcg_mean"] for rule in result.contenders)
    expected = pytest.approx(stats.ttest_rel(*samples).pvalue)
    assert result.test(None, "random", "ndcg_mean", *result.contenders) == expected
    assert result.test(None, None, "ndcg_mean", *result.contenders) == expected
    assert result.comparisons(pooled=True).filter(metric="ndcg_mean")["p"].item() == expected
    with pytest.raises(eh.EvenhandError, match="must be a pair"):
        result.test(None, "similar", "ndcg_mean", *result.contenders)


def test_lists_hold_the_items_that_were_measured(data):
    calls = []

    def record(items, relevant):
        calls.append((list(relevant), items))

    groups = {"home": [101, 999, 105], "club": [102, 103]}
    options = OPTIONS | {"k": 30, "seen": "drop"}
    lists = run(data, Design(**options, own_groups=groups, unknown="guest", metrics=record)).lists()
    assert sorted(lists.select("members", "items").rows()) == sorted(calls)
    assert dict(lists.select("group", "members").rows()) == groups
    assert lists.select("rule", "group", "split").n_unique() == len(lists) == 8


def test_changed_metric_is_recomputed_from_checkpoints(data, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)  # Plots are slow.
    options = OPTIONS | {"sizes": [2, 3], "groups": 5, "output": tmp_path}
    eh.evaluate(data, metrics={"mine": lambda items, relevant: 1}, **options)
    lists = pl.read_parquet(tmp_path / "group-lists.parquet")
    monkeypatch.delattr(experiment, "fit")
    eh.evaluate(data, metrics={"mine": lambda items, relevant: len(items)}, **options)
    assert set(pl.read_csv(tmp_path / "results.csv")["mine"]) == {4}
    assert_frame_equal(pl.read_parquet(tmp_path / "group-lists.parquet"), lists)
    report = (tmp_path / "report.html").read_text()
    assert "The custom metric mine: higher is better." in report
    assert "All sizes pooled" in report


def test_foreign_lists_file_is_not_overwritten(data, tmp_path):
    (tmp_path / "group-lists.parquet").write_text("mine")
    with pytest.raises(eh.EvenhandError, match="Cannot write"):
        eh.evaluate(data, output=tmp_path, **OPTIONS)


def test_too_many_lists_are_dropped_with_note(data, monkeypatch):
    monkeypatch.setattr(experiment, "MAX_KEPT_ITEM_COUNT", 10)
    result = run(data, DESIGN)
    assert any("not kept" in note for note in result.notes)
    with pytest.raises(eh.EvenhandError, match="not kept"):
        result.lists()


@pytest.mark.parametrize(
    ("metrics", "expected"),
    [
        ({"zrecall": miss_rate}, "already have a column"),
        ([miss_rate, miss_rate], "already have a column"),
        ([lambda items, relevant: 1], "must be an identifier"),
        ({"a": lambda items: 1}, "cannot be called"),
        ({"a": lambda items, relevant: "1"}, "must return a finite number"),
        ({"a": lambda items, relevant: np.inf}, "must return a finite number"),
    ],
)
def test_invalid_metric_is_rejected(data, metrics, expected):
    with pytest.raises(eh.EvenhandError, match=expected):
        run(data, dataclasses.replace(DESIGN, metrics=metrics))
