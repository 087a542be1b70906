import dataclasses

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.evaluation.fold_evaluator import FoldEvaluator
from evenhand.evaluation.metrics import METRICS
from evenhand.evaluation.report import plots
from evenhand.evaluation.report.figures import FigureBuilder
from evenhand.evaluation.reproduction import published
from evenhand.evaluation.reproduction.comparison import (
    build_reproduction_report,
    count_wins_and_losses,
)
from evenhand.evaluation.reproduction.designs import build_paper_design
from evenhand.evaluation.result import ExperimentResult

SMALL_RUN_FLAGS = ("--sizes", "2", "--folds", "1", "--groups", "10")
RULES = ["average", "fai", "xpo", "greedy-lm", "spgreedy", "gfar"]


@pytest.fixture(scope="module")
def ratings_frame():
    """Three clusters of users, so that similar and divergent groups both exist."""
    rng = np.random.default_rng(0)
    rows = [
        (user, 30 * (user % 3) + int(item), int(rng.integers(3, 6)))
        for user in range(60)
        for item in rng.choice(30, 20, replace=False)
    ]
    return pl.DataFrame(rows, ["user", "item", "rating"], orient="row")


@pytest.fixture
def ratings(ratings_frame, tmp_path, monkeypatch):
    monkeypatch.setattr(plots, "has_matplotlib", lambda: False)  # Drawing takes most of the time.
    ratings_frame.write_csv(tmp_path / "ratings.csv")
    return tmp_path / "ratings.csv"


def read_report(directory):
    return (directory / "report.html").read_text(encoding="utf-8")


def test_reproduce_omits_published_figures_for_other_data(run, ratings, tmp_path):
    completed = run("reproduce", "gfar", ratings, "-o", tmp_path / "out", *SMALL_RUN_FLAGS)
    assert "This is not MovieLens 1M" in completed.out
    assert "of 30 cases" in completed.out
    table = pl.read_csv(tmp_path / "out" / "results.csv")
    assert sorted(table.select("kind", "rule").rows()) == sorted(
        (kind, rule) for kind in ("random", "similar", "divergent") for rule in RULES
    )
    assert "als:factors=30," in read_report(tmp_path / "out")


def test_kgrec_format_selects_music_experiment(run, ratings_frame, tmp_path):
    path = tmp_path / "implicit_lf_dataset.csv"
    ratings_frame.with_columns(rating=1).write_csv(path, include_header=False, separator="\t")
    assert "not KGRec-music" in run("reproduce", "gfar", path, "-o", tmp_path, *SMALL_RUN_FLAGS).out
    for expected in ("als:factors=230,", "Figure 1", "Figure 3", "Table 4", "1,200 plays"):
        assert expected in read_report(tmp_path)


def test_exact_solver_is_reported_and_never_worse(run, ratings, tmp_path):
    assert run("reproduce", "owa", ratings, "-o", tmp_path, *SMALL_RUN_FLAGS).status == 0
    min_satisfactions = dict(
        pl.read_csv(tmp_path / "results.csv").select("rule", "least_satisfaction").rows()
    )
    assert list(min_satisfactions)[-2:] == ["maxmin", "maxmin:solver=exact"]
    assert min_satisfactions["maxmin:solver=exact"] >= max(min_satisfactions.values()) - 1e-6
    assert "so they are not shown" in read_report(tmp_path)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (("--sizes", "two"), "--sizes must be integers"),
        (("--sizes", ""), "No sizes"),
        (("--sizes", "61"), "61"),
        (("--folds", "0"), "folds"),
        (("--groups", "0"), "0"),
    ],
)
def test_rejected_run_keeps_previous_results(run, ratings, tmp_path, options, expected):
    earlier = '<meta name="generator" content="evenhand 0.1.0">'
    (tmp_path / "report.html").write_text(earlier)
    assert expected in run("reproduce", "gfar", ratings, "-o", tmp_path, *options).error_line
    assert read_report(tmp_path) == earlier


@pytest.mark.parametrize("command", [("evaluate",), ("reproduce", "gfar")])
def test_rejected_run_creates_no_directory(run, ratings, tmp_path, command):
    (kept := tmp_path / "kept").mkdir()
    assert "61" in run(*command, ratings, "-o", kept / "new" / "out", "--sizes", "61").error_line
    assert list(kept.iterdir()) == []


def test_tilde_is_expanded_in_every_path_check(run, ratings, monkeypatch):
    monkeypatch.setenv("HOME", str(ratings.parent))
    assert "also an input" in run("fit", ratings, f"--output=~/{ratings.name}").error_line
    assert "Cannot read ~$lock.xlsx" in run("fit", "~$lock.xlsx", "-o", "~/model").error_line


def test_reproduce_does_not_overwrite_ratings(run, ratings, tmp_path):
    path = ratings.rename(tmp_path / "results.csv")
    assert (
        "also an input"
        in run("reproduce", "owa", path, "-o", tmp_path, *SMALL_RUN_FLAGS).error_line
    )


def test_interrupted_run_leaves_no_report(run, ratings, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    assert run("reproduce", "gfar", ratings, "-o", tmp_path / "out", *SMALL_RUN_FLAGS).status == 0
    monkeypatch.setattr(FoldEvaluator, "compute_metrics", interrupt)
    rerun = run(
        "reproduce", "gfar", ratings, "-o", tmp_path / "out", *SMALL_RUN_FLAGS, "--seed", "1"
    )
    assert rerun.status == 130
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["splits"]


def build_result(data, figures):
    """Build a result in which every group has exactly these metrics."""
    rows = [
        dict.fromkeys(METRICS, 0.0)
        | {"size": size, "kind": kind, "model": "als", "rule": rule, "group": group}
        | values
        for (size, kind, rule), values in figures.items()
        for group in range(3)
    ]
    frame = pl.DataFrame(rows)
    similarities = frame.select("size", "kind", "group", similarity=0.0).unique()
    return ExperimentResult(build_paper_design("gfar", data), (), frame, similarities)


def test_standings_compare_gfar_with_best_other_rule(ratings_frame):
    figures = published.load_published_results("gfar", "ml-1m")
    figures[8, "random", "fai"]["dfh_mean"] = figures[8, "random", "gfar"]["dfh_mean"]
    builder = FigureBuilder(build_result(eh.read_interactions(ratings_frame), figures))
    assert count_wins_and_losses(builder, ["zrecall"]) == [3, 0, 0, 0]
    assert count_wins_and_losses(builder, ["recall_minmax"]) == [2, 0, 0, 1]
    assert count_wins_and_losses(builder, ["dfh_mean"]) == [2, 0, 1, 0]


def test_kgrec_sized_data_is_compared_with_table_4(ratings_frame):
    pairs = np.arange(751_000)
    data = dataclasses.replace(
        eh.read_interactions(ratings_frame),
        users=range(5_199),
        items=range(8_640),
        matrix=InteractionMatrix.from_pairs(
            pairs % 5_199, pairs % 8_640, pairs * 0 + 1, (5_199, 8_640)
        ),
        scale=RatingScale("plays", 1, 1, 1),
    )
    figures = published.load_published_results("gfar", "kgrec")
    figures[8, "similar", "xpo"]["zrecall"] += 0.021
    figures[8, "similar", "xpo"]["recall_mean"] *= 1.09
    figures[8, "similar", "xpo"]["recall_min"] *= 1.29
    summary = build_reproduction_report("gfar", build_result(data, figures), data).summary
    assert summary[0].startswith("178 of the 180 cells of the paper's Table 4")


def test_movielens_is_identified_by_content(data):
    path = data / "ml-100k" / "u.data"
    frame = pl.read_csv(path, separator="\t", has_header=False).select(
        user=pl.format("u{}", pl.nth(0)), item=pl.nth(1), rating=pl.nth(2)
    )
    assert published.identify_dataset(eh.read_interactions(frame.reverse())) == "ml-100k"
    assert published.identify_dataset(eh.read_interactions(frame[1:])) is None
    assert published.identify_dataset(eh.read_interactions(frame, liked=3)) is None


def test_reproduction_matches_table_3(run, data, tmp_path):
    completed = run(
        "reproduce", "gfar", data / "ml-1m" / "ratings.dat", "-o", tmp_path, "--sizes", "8"
    )
    actual = pl.read_csv(tmp_path / "results.csv").rows_by_key(
        ["size", "kind", "rule"], named=True, unique=True
    )
    for key, row in published.load_published_results("gfar", "ml-1m").items():
        assert actual[key]["zrecall"] == pytest.approx(row.pop("zrecall"), abs=0.02), key
        for metric, value in row.items():
            tolerance = 0.08 if metric.endswith("_mean") else 0.3
            assert actual[key][metric] == pytest.approx(value, rel=tolerance), (key, metric)
    assert completed.out.startswith("180 of the 180 cells of the paper's Table 3 are met")
