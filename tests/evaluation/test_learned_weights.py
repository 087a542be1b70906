"""Learned weights: the search, the fallback to equal weights, and the interval."""

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.cli import main
from evenhand.data.demo import film_ratings
from evenhand.data.groups import make_weighted_groups
from evenhand.evaluation.weights.result import estimate_gain

OPTIONS = {"k": 3, "sizes": [3], "group_count": 200}


def generate_plays():
    """Users below 200 play one of 10 genres. The others play more items, at random."""
    rng = np.random.default_rng(0)
    rows = [
        (user, int(item))
        for user in range(400)
        for item in (
            user % 10 * 12 + rng.choice(12, 10, replace=False)
            if user < 200
            else rng.choice(120, 25, replace=False)
        )
    ]
    return pl.DataFrame(rows, schema=["user", "item"], orient="row")


def test_learn_weights_favors_predictable_members_and_gains_on_test_data():
    plays = generate_plays()
    result = eh.learn_weights(plays, "recall_mean", "gfar", "ease", **OPTIONS)
    assert not result.is_equal
    assert 0 < result.test_gain.low < result.test_gain.mean < result.test_gain.high
    weights = result.get_weights([0, 300, "guest"])
    assert weights[0] > weights[300]
    assert weights["guest"] == 1
    recommender, weights = eh.fit(plays, "ease"), result.get_weights([0, 300])
    lists = recommender.recommend_many([[0, 300]], 3, weights=[weights])
    assert lists["item"].to_list() == recommender.recommend([0, 300], 3, weights=weights).items


def test_learn_weights_keeps_equal_weights_without_reliable_gain():
    result = eh.learn_weights(film_ratings(), "ndcg_min", "average", "popular", **OPTIONS)
    assert result.is_equal
    assert result.to_frame()["weight"].unique().to_list() == [1]
    assert "the weights stay equal" in str(result)


def test_gain_interval_covers_zero_if_groups_share_members():
    rng, covered_count = np.random.default_rng(0), 0
    for _ in range(200):
        members = rng.random((400, 50)).argsort(axis=1)[:, :3]
        gains = rng.normal(size=50)[members].mean(axis=1) + rng.normal(0, 0.3, 400)
        gain = estimate_gain(make_weighted_groups(members.ravel(), np.full(400, 3)), gains, gains)
        covered_count += gain.low < 0 < gain.high
    assert 175 <= covered_count < 200


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"goal": "fairness"}, "goal must be one of zrecall"),
        ({"rule": "least-misery"}, "no meaning for the rule"),
        ({"rule": "cover"}, "needs probabilities"),
        ({"sizes": [0]}, "Group size"),
        ({"sizes": []}, "sizes must not be empty"),
        ({"sizes": [200]}, "requires 800 users"),
        ({"group_count": 0}, "group_count must be"),
    ],
)
def test_learn_weights_rejects_invalid_options(options, message):
    with pytest.raises(eh.EvenhandError, match=message):
        eh.learn_weights(generate_plays(), model="popular", **options)


def test_command_writes_weighted_groups_and_replaces_only_its_own_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    generate_plays().write_csv("plays.csv")
    (tmp_path / "groups.csv").write_text("group,member\nhome,0\nclub,1\nhome,300\n")
    (tmp_path / "mine.csv").write_text("group,member,weight\nhome,0,2\n")
    command = "weights plays.csv --model ease --goal recall_mean -k 3 --sizes 3"
    command += " --group-count 200 --groups groups.csv -o"
    statuses = [main([*command.split(), name]) for name in ("out.csv", "out.csv", "mine.csv")]
    assert statuses == [0, 0, 2]
    frame = pl.read_csv("out.csv")
    assert frame.select("group", "member").rows() == [("home", 0), ("home", 300), ("club", 1)]
    assert frame["weight"][0] > frame["weight"][1]
