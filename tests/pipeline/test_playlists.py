"""Spacing, variety, and the continuation of a playlist."""

import json

import numpy as np
import polars as pl
import pytest
from tastes import GENRE_COUNT, fit_taste_model

import evenhand as eh
from evenhand.cli import main
from evenhand.rules import RULES

RULE_NAMES = sorted(rule.name for rule in RULES)
ITEM_COUNT = 40


def build_catalog(labels, column="artist"):
    return pl.DataFrame({"item": range(len(labels)), column: labels})


def assert_spaced(items, labels, gap):
    assert len(set(items)) == len(items)
    for index, item in enumerate(items):
        for earlier in items[max(0, index - gap) : index]:
            assert not {*labels[item].split("|")} & {*labels[earlier].split("|")} - {""}


def rank_by_index(scores, k):
    return range(k)


@pytest.mark.parametrize("rule", [*RULE_NAMES, rank_by_index])
def test_spacing_holds_across_the_played_boundary(rule):
    rng = np.random.default_rng(0)
    labels = [f"a{item // 5}" + ("|live" if item % 7 == 0 else "") for item in range(ITEM_COUNT)]
    for gap in (1, 3):
        scores = np.sort(rng.random((3, ITEM_COUNT)) ** 3)[:, ::-1]  # The top is one artist's.
        options = {"items": build_catalog(labels), "spacing": {"artist": gap}, "played": [1]}
        items = eh.select(scores, 8, rule, **options).items
        assert len(items) == 8
        assert_spaced([1, *items], labels, gap)


@pytest.mark.parametrize("seed", range(8))
def test_spacing_matches_reference(seed):
    rng = np.random.default_rng(seed)
    labels, gap = rng.choice([*"abcde", ""], 20).tolist(), int(rng.integers(1, 5))
    scores, expected = rng.random((1, 20)), [0, 1]
    for _ in range(15):
        blocked = {labels[item] for item in expected[-gap:]} - {""}
        order = np.argsort(-scores[0]).tolist()
        expected += [i for i in order if i not in expected and labels[i] not in blocked][:1]
    options = {"items": build_catalog(labels), "spacing": {"artist": gap}, "played": [0, 1]}
    for rule in ("average", "gfar:depth=3", "cover", "fai"):
        assert eh.select(scores, 15, rule, **options).items == expected[2:]


def test_spacing_combines_with_caps_and_pins_and_reports_a_short_list():
    options = {"items": build_catalog([*"aaaabbbb"]), "spacing": {"artist": 1}, "pins": [7]}
    result = eh.select([range(8, 0, -1)], 8, caps={"artist": 2}, **options)
    assert result.items == [7, 0, 4, 1]
    assert "within the caps and spacing" in result.notes[0]


def test_maxmin_reports_the_value_of_the_spaced_list():
    rng, catalog = np.random.default_rng(0), build_catalog([*"aaaabbbbccdd"])
    for _ in range(10):
        scores = rng.random((3, 12))
        result = eh.select(scores, 5, "maxmin", items=catalog, spacing={"artist": 2})
        assert result.facts["value"] == pytest.approx(scores[:, result.items].mean(axis=1).min())
        assert result.facts["bound"] >= result.facts["value"]


@pytest.mark.parametrize("rule", ["cover", "gfar", "consensus", "catch-up", "maxmin"])
def test_batch_matches_single_group_with_spacing_and_variety(rule):
    model, groups = fit_taste_model(), [[0, 1, 2], [3, 4]]
    options = {"k": 6, "rule": rule, "spacing": {"genre": 2}, "variety": 0.3, "seed": 5}
    frame = model.recommend_many(groups, **options)
    for index, members in enumerate(groups):
        items = frame.filter(group=index)["item"].to_list()
        assert items == model.recommend(members, **options).items
        assert_spaced(items, [str(item % GENRE_COUNT) for item in range(len(model.items))], 2)


def test_variety_is_seeded_and_keeps_the_list_full():
    scores = np.random.default_rng(0).random((3, ITEM_COUNT))
    lists = [eh.select(scores, 5, variety=0.5, seed=seed).items for seed in (1, 1, 2)]
    assert lists[0] == lists[1] != lists[2]
    assert eh.select(scores, 5, variety=0, seed=1).items == eh.select(scores, 5).items
    assert len(eh.select(scores, 15, variety=1).items) == 15


def test_skip_lowers_similar_items_only_for_that_member():
    def select_scores(skipped_by):
        played, catalog = [{"item": 0, "skipped_by": skipped_by}], build_catalog([*"aabc"])
        frame = eh.select([[5, 5, 4, 0]] * 2, 3, items=catalog, played=played).to_frame()
        return frame.sort("item").select("0", "1").to_numpy()

    assert select_scores([]).tolist() == [[5, 5], [4, 4], [0, 0]]
    np.testing.assert_allclose(select_scores([1]), [[5, 1], [4, 4], [0, 0]])


def test_skip_uses_the_model_without_a_catalog():
    rows = [(user, item) for user in range(40) for item in range(user % 2, 20, 2)]
    frame = pl.DataFrame(rows, ["user", "item"], orient="row").sample(fraction=0.7, seed=0)
    model, guests = eh.fit(frame, "ease"), {"ann": {0: 1, 1: 1}}
    for skipped in (2, 3):
        played = [{"item": skipped, "skipped_by": "ann"}]
        items = model.recommend(k=3, guests=guests, played=played).items
        assert {item % 2 for item in items} == {1 - skipped % 2}


def build_disjoint_scores():
    """Member u scores only the items whose index is u modulo 3."""
    items = np.arange(60)
    return (items % 3 == np.arange(3)[:, None]) * (1 - items // 3 / 40)


@pytest.mark.parametrize("rule", ["gfar", "cover", "average", "catch-up", "fai"])
def test_continuation_by_single_items_serves_members_equally(rule):
    played = []
    for _ in range(12):
        played += eh.select(build_disjoint_scores(), 1, rule, played=played).items
    assert np.bincount(np.array(played) % 3).tolist() == [4, 4, 4]


def test_absence_earns_no_credit():
    def get_weights(present):
        played = [{"item": item, "present": present} for item in (0, 3, 6)]
        result = eh.select(build_disjoint_scores(), 5, played=played)
        return [member["weight"] for member in result.to_dict()["members"]]

    ahead, behind, absent = get_weights([0, 1, "departed"])
    assert ahead < absent < behind
    assert absent == pytest.approx(1 / 3)
    assert get_weights(None)[2] > absent


def test_skipping_gains_no_weight():
    result = eh.select(build_disjoint_scores(), 5, played=[{"item": 0, "skipped_by": [1]}])
    assert result.to_dict()["members"][1]["weight"] == pytest.approx(1 / 3)


def test_played_reports_unknown_items_and_members():
    played = [{"item": 0, "skipped_by": ["zed"]}, 99]
    result = eh.select([[3, 2, 1]], 2, played=played)
    assert result.items == [1, 2]
    assert "1 item with no match" in result.notes[0]
    assert "'zed'" in result.notes[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spacing": {"artist": 0}}, "spacing must map"),
        ({"spacing": {"artist": 1}}, "no column 'artist'"),
        ({"variety": 1.5}, "variety must be"),
        ({"variety": 0.5, "seed": -1}, "seed must be"),
        ({"played": 3}, "played must be"),
        ({"played": [{"item": 0, "skipped": [0]}]}, r"played\[0\]"),
        ({"played": pl.DataFrame({"item": [0], "skips": [0]})}, "skipped_by"),
        ({"played": [0], "ledger": eh.Ledger()}, "one of the two"),
        ({"played": [0, 1]}, "2 already played"),
    ],
)
def test_invalid_option_is_rejected(options, message):
    with pytest.raises(eh.EvenhandError, match=message):
        eh.select([[1, 2]], 1, **options)


def test_command_matches_python(saved, tmp_path, capsys):
    model, path = fit_taste_model(), tmp_path / "model.evenhand"
    model.save(path)
    file = saved("item,present,skipped_by\n5,0|1,1\n6,,\n")
    options = [
        "--members",
        "0,1,2",
        "--spacing",
        "genre=2",
        "--variety",
        "0.2",
        "--seed",
        "3",
        "--format",
        "json",
    ]
    assert main(["recommend", str(path), "--played", str(file), *options]) == 0
    played = [{"item": 5, "present": [0, 1], "skipped_by": [1]}, 6]
    expected = model.recommend([0, 1, 2], played=played, spacing={"genre": 2}, variety=0.2, seed=3)
    assert [item["id"] for item in json.loads(capsys.readouterr().out)["items"]] == expected.items
