"""Influence through the public API and its views."""

import json

import numpy as np
import pytest

import evenhand as eh
from evenhand.cli import main
from evenhand.data.demo import film_ratings

MEMBERS = ["Ann", "Dee"]


@pytest.fixture(scope="module")
def recommender():
    return eh.fit(film_ratings(), "ease")


@pytest.fixture(scope="module")
def favorites(recommender):
    """Ann's best unseen items: the group chose the even ranks, and will choose the odd ones."""
    items = recommender.recommend(["Ann"], 18, "average").items
    return items[::2], items[1::2]


def test_predict_and_compensate_favor_opposite_members(recommender, favorites):
    earlier, later = favorites
    equal = recommender.recommend(MEMBERS, 6, exclude=earlier)
    predicted, compensated = (
        recommender.recommend(MEMBERS, 6, choices=earlier, influence=use)
        for use in ("predict", "compensate")
    )
    assert (predicted.rule.name, compensated.rule.name) == ("average", "gfar")
    assert np.isin(predicted.items, later).sum() > np.isin(equal.items, later).sum()
    assert compensated.satisfaction["Dee"] > equal.satisfaction["Dee"]


def test_estimate_ignores_later_ratings_of_chosen_items(recommender, favorites):
    expected = recommender.estimate_influence(members=MEMBERS, choices=favorites[0])
    actual = recommender.estimate_influence(
        members=MEMBERS, choices=favorites[0], guests={"Dee": dict.fromkeys(favorites[0], 5)}
    )
    assert actual["is_leader"].to_list() == [True, False]
    assert actual["influence"].to_list() == pytest.approx(expected["influence"].to_list(), abs=0.02)


def test_views_show_influence_only_if_requested(recommender, favorites):
    guests = {"<b>\x1b": {}}
    result = recommender.recommend(
        MEMBERS, guests=guests, choices=favorites[0], influence="predict"
    )
    document = json.loads(json.dumps(result.to_dict()))["influence"]
    assert (document["use"], document["choice_count"]) == ("predict", 9)
    assert "No history shows the taste of '<b>" in document["summary"]
    for text in (str(result), result._repr_html_()):
        assert "90% interval" in text
        assert "\x1b" not in text
    assert "<b>" not in result._repr_html_()
    assert "influence" not in recommender.recommend(MEMBERS, choices=favorites[0]).to_dict()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"influence": "yes"}, "influence must be one of predict, compensate"),
        ({"influence": "predict", "weights": [1, 2]}, "Give one of the two"),
        ({"influence": "compensate", "rule": "least-misery"}, "no meaning for the rule"),
        ({"influence": "compensate", "members": range(501), "unknown": "guest"}, "1 to 500"),
    ],
)
def test_recommend_rejects_invalid_influence_options(recommender, options, message):
    with pytest.raises(eh.EvenhandError, match=message):
        recommender.recommend(**{"members": MEMBERS} | options)


@pytest.mark.parametrize(
    ("output_format", "choice_count", "expected"),
    [
        ("table", 9, "'Ann' leads"),
        ("table", 1, "Too few choices to tell who leads"),
        ("json", 9, '"leader": "Ann"'),
        ("csv", 9, "member,influence,low,high,p_leader,is_leader"),
    ],
)
def test_command_prints_influence(
    recommender, favorites, tmp_path, capsys, output_format, choice_count, expected
):
    recommender.save(path := tmp_path / "films.evenhand")
    flags = [f"--choice={item}" for item in favorites[0][:choice_count]]
    assert (
        main(["influence", str(path), "--members=Ann,Dee", "--format", output_format, *flags]) == 0
    )
    assert expected in capsys.readouterr().out
