import json
import math
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from models.samples import generate_clustered_ratings
from rich.cells import cell_len

import evenhand as eh
from evenhand.results.views.text import render_text

TABLE = generate_clustered_ratings()
RATINGS = pl.DataFrame(
    [(user, item, TABLE[user, item]) for user, item in np.argwhere(TABLE > 0).tolist()],
    schema=["user", "item", "rating"],
    orient="row",
)
TITLES = {item: f"<b>映画映画映画\x1b[2J {item}" for item in range(50)}


@pytest.fixture(scope="module")
def calibrated():
    return eh.fit(RATINGS, "auto:blend=ease+als", items=TITLES)


def test_chance_follows_from_list_scores(calibrated):
    result = calibrated.recommend([0, 1, 2], 5, guests={"cy": {1: 5}}).to_dict()
    assert json.loads(json.dumps(result)) == result
    assert "grown by a quarter" in result["probability"]
    for member in result["members"]:
        scores = [item["scores"][str(member["id"])] or 0 for item in result["items"]]
        assert member["chance"] == pytest.approx(1 - math.prod(1 - score for score in scores))


def test_chance_requires_probabilities(calibrated):
    scores = [[0.5, 0.2, 0.0], [np.nan, 0.4, 0.0]]
    assert eh.select(scores, 2, "cover").chances == pytest.approx({0: 0.6, 1: 0.4})
    assert calibrated.recommend([0], rule="average").chances
    for result in (
        eh.select(scores, 2),
        eh.select(scores, 2, "cover", scale="minmax"),
        calibrated.recommend([0], scale="rank"),
        eh.fit(RATINGS, "knn").recommend([0]),
    ):
        assert result.to_dict()["members"][0]["chance"] is None
        assert not re.search(r"^ *chance\b", str(result), re.MULTILINE)


@pytest.mark.parametrize("model", ["als:factors=4", "ease", "knn"])
def test_reasons_are_top_contributions(model):
    recommender = eh.fit(RATINGS, model, items=TITLES)
    all_items = np.arange(50)
    strengths = np.select([TABLE == 5, TABLE == 4], [1.3, 1.0], 0)
    affinities = recommender.scorer.compute_affinities(all_items, all_items) * (
        all_items[:, None] != all_items
    )
    result = recommender.recommend([0, 1, 2], 6, exclude=[0, 3], seen="allow").to_dict()
    for item in result["items"]:
        assert set(item["because"]) <= {str(member) for member in item["serves"]}
        for member in item["serves"]:
            contributions = (strengths[member] * affinities[:, item["id"]]).clip(0)
            best = np.argsort(-contributions)[:3]
            best = best[contributions[best] > 0.1 * contributions.sum()].tolist()
            expected = [{"id": index, "title": TITLES[index]} for index in best]
            assert item["because"].get(str(member), []) == expected
    assert any(item["because"] for item in result["items"])


def test_reasons_require_likes_and_affinities(calibrated):
    assert calibrated.recommend(k=2, guests={"cy": {1: 1}, "di": {}}).because == [{}, {}]
    assert eh.fit(RATINGS, "popular").recommend([0], 2).because == [{}, {}]


def test_reasons_are_limited_to_similar_items(calibrated):
    embeddings = calibrated.enjoyment.features.factorization.item_embeddings
    result = calibrated.recommend([0, 1], 20)
    unfiltered = replace(calibrated, enjoyment=None).recommend([0, 1], 20)
    outcomes = set()
    for item, kept, reasons in zip(result.items, result.because, unfiltered.because, strict=True):
        for member, entries in reasons.items():
            for entry in entries:
                is_similar = bool(embeddings[item] @ embeddings[entry["id"]] >= 0.5)
                assert (entry in kept.get(member, [])) == is_similar
                outcomes.add(is_similar)
    assert outcomes == {True, False}


def test_reasons_are_computed_lazily(calibrated, monkeypatch):
    monkeypatch.setattr(type(calibrated.scorer), "compute_affinities", None)
    assert len(calibrated.recommend([0, 1]).items) == 10


@pytest.mark.parametrize("width", [40, 80])
@pytest.mark.parametrize("size", [2, 60])
def test_views_escape_reasons(calibrated, size, width):
    # With no enjoyment model, no reason is dropped for low similarity.
    result = replace(calibrated, enjoyment=None).recommend(range(size), 4)
    text = render_text(result.to_dict(), width)
    assert max(map(cell_len, text.splitlines())) <= width
    assert "\x1b" not in text
    page = "".join(ElementTree.fromstring(result._repr_html_()).itertext())
    for view in (" ".join(text.split()), page):
        assert 4 <= view.count(" liked <b>") <= 8
        assert result.probability in view
        assert f"{result.chances[0]:.0%}" in view


def test_rounding_never_shows_certainty():
    text = str(eh.select([[0.999, 0.001]], 2, "cover"))
    assert (text.count(">99%"), text.count("<1%"), "100%*" in text) == (2, 1, False)
