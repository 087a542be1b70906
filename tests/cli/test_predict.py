"""The commands on a model that predicts enjoyment."""

import csv
import io

import pytest

import evenhand as eh
from evenhand.data.demo import film_ratings

FILM, OTHER_FILM = "Signal from Kelvara", "Dust over Cinder Mesa"


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "auto.evenhand"
    eh.fit(film_ratings()).save(path)
    return path


def test_predict_matches_library(run, model_file):
    arguments = "predict", model_file, FILM, OTHER_FILM, "--members", "Ann,Dee"
    expected = eh.load(model_file).predict(["Ann", "Dee"], [FILM, OTHER_FILM])
    assert run(*arguments, "--format", "json").json == expected.to_dicts()
    rows = csv.DictReader(io.StringIO(run(*arguments, "--format", "csv").out))
    assert [float(row["rating"]) for row in rows] == expected["rating"].to_list()
    header, first, *_ = run(*arguments).out.splitlines()
    assert header.split() == ["member", "item", "predicted", "rating", "like", "dislike"]
    assert first.split()[:5] == ["Ann", *FILM.split(), f"{expected['rating'][0]:.1f}"]


def test_predict_rejects_empty_group_and_unknown_item(run, model_file):
    assert "--members" in run("predict", model_file, FILM).error_line
    assert "'nope'" in run("predict", model_file, "nope", "--members", "Ann").error_line


def test_questions_exclude_rated_and_skipped_items(run, model_file, tmp_path):
    header, rated, skipped = run("questions", model_file, "-n", 2).out.splitlines()
    assert header == "item"
    (export := tmp_path / "zed.csv").write_text(f"item,rating\n{rated},5\n")
    rows = run(
        "questions", model_file, export, "--skip", skipped, "-n", 100, "--format", "json"
    ).json
    assert len({row["item"] for row in rows} - {rated, skipped}) == 100


def test_recommend_one_item_shows_predicted_ratings(run, model_file):
    arguments = "recommend", model_file, "--members", "Ann,Dee", "-k", 1
    (item,) = run(*arguments, "--format", "json").json["items"]
    heading, _, _, row, *_ = run(*arguments).out.splitlines()
    assert heading.endswith("by consensus")
    expected = [f"{item['predictions'][name]['rating']:.1f}" for name in ("Ann", "Dee")]
    assert [cell.rstrip("!") for cell in row.split()[-3:-1]] == expected


def test_default_comparison_includes_consensus(run, model_file):
    arguments = "recommend", model_file, "--members", "Ann,Dee", "-k", 2, "--format", "json"
    results = run(*arguments, "--compare").json["results"]
    assert [result["rule"] for result in results[:2]] == ["cover", "consensus"]


@pytest.mark.parametrize(("model", "is_reported"), [("auto", True), ("popular", False)])
def test_fit_reports_enjoyment(run, examples, tmp_path, model, is_reported):
    result = run("fit", examples / "ratings.csv", "--model", model, "-o", tmp_path / "m.evenhand")
    assert result.status == 0
    assert ("It predicts enjoyment" in result.err) == is_reported
