"""`consensus`, `predict` and `choose_questions` on a fitted model."""

import json
import warnings

import numpy as np
import pytest
from tastes import GENRE_COUNT, ITEM_COUNT, fit_taste_model, generate_ratings

import evenhand as eh

MEMBERS = [0, 1, 2]


@pytest.fixture
def model():
    return fit_taste_model()


def get_rule_name(result):
    return result.to_dict()["rule"]


def build_fan(liked_genre, disliked_genre):
    genres = {item: item % GENRE_COUNT for item in range(20)}
    ratings = {liked_genre: 5, disliked_genre: 1}
    return {item: ratings[genre] for item, genre in genres.items() if genre in ratings}


def test_default_rule_depends_on_ledger_and_k(model):
    assert get_rule_name(model.recommend(MEMBERS, k=1)) == "consensus"
    assert get_rule_name(model.recommend(MEMBERS, k=2)) == "cover"
    assert get_rule_name(model.recommend(MEMBERS, k=1, ledger=eh.Ledger())) == "catch-up"
    assert get_rule_name(eh.select(np.eye(2), k=1)) == "gfar"


def test_shared_taste_wins_until_a_member_dislikes_it(model):
    guests = {"ann": build_fan(0, 1), "ben": build_fan(0, 2)}
    items = model.recommend(guests=guests, k=3, rule="consensus:diversity=0").items
    assert {item % GENRE_COUNT for item in items} == {0}
    items = model.recommend(guests=guests | {"cy": build_fan(3, 0)}, k=3, rule="consensus").items
    assert 0 not in {item % GENRE_COUNT for item in items}


def test_seen_items_are_dropped_unless_seen_is_set(model):
    unseen = np.flatnonzero(~generate_ratings()[1][MEMBERS].any(axis=0))
    assert sorted(model.recommend(MEMBERS, ITEM_COUNT, "consensus").items) == unseen.tolist()
    assert len(model.recommend(MEMBERS, ITEM_COUNT, "consensus", seen="allow").items) == ITEM_COUNT


def test_fallback_offers_least_seen_and_never_a_dislike(model):
    guests = {"ann": {0: 5, 1: 4, 2: 1, 3: 3}, "ben": {0: 5}}
    result = model.recommend(guests=guests, k=4, rule="consensus", pool=[0, 1, 2, 3])
    assert sorted(result.items) == [1, 3]
    assert any("least seen" in note for note in result.notes)
    assert model.recommend(guests=guests, k=1, pool=[0, 2]).items == [0]
    for options in ({"pool": [2]}, {"pool": [0, 1], "seen": "drop"}):
        with pytest.raises(eh.EvenhandError, match="dislike|seen"):
            model.recommend(guests=guests, k=1, **options)


@pytest.mark.parametrize("options", [{}, {"scale": "rank"}, {"caps": {"genre": 1}}])
def test_many_groups_match_single_groups_in_small_pools(model, options):
    rng = np.random.default_rng(0)
    groups = [rng.permutation(100)[:5].tolist() for _ in range(25)]
    weights = [[0, *rng.integers(1, 4, 4).tolist()] for _ in groups]
    options = {"k": 2, "rule": "consensus", "pool": [0, 1, 4], **options}
    lists, fallback_count = model.recommend_many(groups, weights=weights, **options), 0
    for index, members in enumerate(groups):
        if actual := lists.filter(group=index)["item"].to_list():
            result = model.recommend(members, weights=weights[index], **options)
            assert actual == result.items
            fallback_count += any("least seen" in note for note in result.notes)
        else:
            with pytest.raises(eh.EvenhandError, match="dislike"):
                model.recommend(members, weights=weights[index], **options)
    assert fallback_count


def test_exports_fall_back_to_least_seen_without_dislikes(saved):
    header = "Date,Name,Year,Letterboxd URI,Rating\n"
    ratings = {"ann": {"Both": 5, "Poor": 1, "Good": 4.5}, "ben": {"Both": 5, "Fair": 3}}
    paths = [
        saved(
            header + "".join(f"2025-01-01,{t},2000,,{r}\n" for t, r in rows.items()), f"{name}.csv"
        )
        for name, rows in ratings.items()
    ]
    result = eh.select(eh.read_exports(paths), 4, "consensus")
    assert [item.split()[0] for item in result.items] == ["Good", "Fair"]


def test_custom_function_may_be_named_consensus(model):
    def consensus(scores, k):
        return scores.mean(axis=0).argsort()[::-1][:k]

    assert (
        model.recommend(MEMBERS, 5, consensus).items == model.recommend(MEMBERS, 5, "average").items
    )


def test_result_reports_the_values_of_predict(model):
    result = model.recommend(MEMBERS, 60, "consensus", weights=[1, 2, 0])
    entries = json.loads(json.dumps(result.to_dict(), allow_nan=False))["items"]
    frame = model.predict(MEMBERS, result.items)
    for entry in entries:
        rows = frame.filter(item=entry["id"]).drop("item").to_dicts()
        assert entry["at_risk"] == [row["member"] for row in rows if row["p_dislike"] >= 0.2]
        assert entry["p_all_like"] == pytest.approx(rows[0]["p_like"] * rows[1]["p_like"])
        assert entry["predictions"] == {str(row.pop("member")): row for row in rows}
    assert any(entry["at_risk"] for entry in entries)


def test_ledger_counts_the_probability_of_a_like(model):
    guests = {"ann": build_fan(0, 1), "ben": build_fan(1, 0)}
    options = {"guests": guests, "k": 1, "rule": "consensus", "pool": range(20, ITEM_COUNT)}
    result = model.recommend(**options)
    p_like = model.predict([], options["pool"], guests)["p_like"].to_numpy().reshape(2, -1)
    expected = (p_like[:, 0] - p_like.min(axis=1)) / np.ptp(p_like, axis=1)
    ledger = eh.Ledger().record(result, 20)
    members = ledger.to_dict()["evenings"][0]["members"]
    assert [member["got"] for member in members] == pytest.approx(expected, abs=1e-3)
    later = model.recommend(**options, ledger=ledger).to_dict()["members"]
    assert later[1]["weight"] > later[0]["weight"]


def test_predict_warns_about_problems_but_not_match_summaries(model, saved):
    export = saved("Date,Name,Year,Letterboxd URI,Rating\n2025-01-01,Film 3,2000,,5\n")
    with warnings.catch_warnings(action="error"):
        actual = model.predict([], ["Film 7 (2000)"], {"ann": export})
    assert actual.equals(model.predict([], [7], {"ann": {3: 5}}))
    with pytest.warns(UserWarning, match="no ratings that the model can use"):
        model.predict([], [7], {"ann": {}})


@pytest.mark.parametrize(("members", "items"), [([0], []), ([], [0]), (["x"], [0]), ([0], ["x"])])
def test_predict_rejects_empty_or_unknown_arguments(model, members, items):
    with pytest.raises(eh.EvenhandError):
        model.predict(members, items)


def test_questions_span_genres_and_omit_rated_and_skipped_items(model):
    first = model.choose_questions(count=GENRE_COUNT)["item"].to_list()
    assert len({item % GENRE_COUNT for item in first}) == GENRE_COUNT
    later = model.choose_questions({first[0]: 5}, 100, skipped=first[1:])["item"].to_list()
    assert len(set(later) - set(first)) == 100
    with pytest.raises(eh.EvenhandError, match="count must be"):
        model.choose_questions(count=0)
