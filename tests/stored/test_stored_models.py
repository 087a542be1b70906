"""Files from earlier releases keep their lists and scores. `generate.py` wrote the fixtures."""

import json
from pathlib import Path

import numpy as np
import pytest

import evenhand as eh

FIXTURE_DIRECTORY = Path(__file__).parent / "5da9909"
MODEL_NAMES = [
    *(
        f"{model}-{kind}"
        for model in ("auto", "als", "ease", "knn", "popular")
        for kind in ("ratings", "plays")
    ),
    *("auto-ease-als", "auto-fallback-ease", "auto-fallback-popular", "ease-no-catalogue"),
    *("wrapped", "wrapped-calibrated"),
]


def read_expected(name):
    return json.loads((FIXTURE_DIRECTORY / f"{name}.json").read_bytes())


def build_matrix(scores_by_item):
    return np.array([list(scores.values()) for scores in scores_by_item], float)


def assert_same_result(model, expected, ledger=None, tolerance=1e-5):
    result = model.recommend(**expected["request"], seen="unless-all", ledger=ledger)
    assert (result.items, result.titles) == (expected["items"], expected["titles"])
    # The tolerance covers float32 rounding, which depends on the CPU's vector instructions.
    np.testing.assert_allclose(
        build_matrix(item["scores"] for item in result.to_dict()["items"]),
        build_matrix(expected["scores"]),
        rtol=tolerance,
        atol=1e-6,
    )


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_stored_model_keeps_its_lists_and_scores(name, tmp_path):
    model = eh.load(FIXTURE_DIRECTORY / f"{name}.evenhand")
    model.save(tmp_path / "resaved.evenhand")
    resaved = eh.load(tmp_path / "resaved.evenhand")
    for expected in read_expected(name):
        assert_same_result(model, expected)
        assert_same_result(resaved, expected)


def test_stored_ledger_keeps_its_entries_and_list():
    ledger, expected = eh.Ledger.load(FIXTURE_DIRECTORY / "ledger.json"), "ledger-expected"
    assert ledger.to_dict() == read_expected("ledger")
    assert ledger.balances == pytest.approx(read_expected(expected)["balances"])
    model = eh.load(FIXTURE_DIRECTORY / "als-ratings.evenhand")
    assert_same_result(model, read_expected(expected)["result"], ledger)


@pytest.mark.parametrize("name", ["auto-ratings", "auto-plays"])
def test_version_1_model_keeps_cover_and_asks_for_refit(name):
    model = eh.load(FIXTURE_DIRECTORY / f"{name}.evenhand")
    assert model.recommend(["u0", "u1"], k=1).to_dict()["rule"] == "cover"
    for request in (
        lambda: model.recommend(["u0"], rule="consensus"),
        lambda: model.recommend_many([["u0"]], rule="consensus"),
        lambda: model.predict(["u0"], [101]),
        model.choose_questions,
    ):
        with pytest.raises(eh.EvenhandError, match="Refit"):
            request()


def test_version_2_model_keeps_its_list_and_predictions():
    path = FIXTURE_DIRECTORY.with_name("version-2") / "enjoyment.evenhand"
    model, expected = eh.load(path), json.loads(path.with_suffix(".json").read_bytes())
    assert_same_result(model, expected["result"], tolerance=1e-3)
    frame = model.predict(["u0", "u1", "u2"], [101, 102, 103, 104]).drop("member", "item")
    np.testing.assert_allclose(frame.rows(), expected["predictions"], rtol=1e-4)


def test_version_3_model_keeps_its_groups_and_their_lists():
    path = FIXTURE_DIRECTORY.with_name("version-3") / "groups.evenhand"
    model = eh.load(path)
    for expected in json.loads(path.with_suffix(".json").read_bytes()):
        assert_same_result(model, expected, tolerance=1e-3)
