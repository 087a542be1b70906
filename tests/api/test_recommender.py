import functools

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.rules import RULES


def generate_clustered_ratings(low=1):
    """Even users like the even items and odd users the odd ones. All have seen item 0."""
    rng = np.random.default_rng(0)
    rows = [
        (user, item, 5 if (user + item) % 2 == 0 else low)
        for user in range(60)
        for item in range(30)
        if item == 0 or rng.random() < (0.5 if (user + item) % 2 == 0 else 0.1)
    ]
    return pl.DataFrame(rows, schema=["user", "item", "rating"], orient="row")


RATINGS = generate_clustered_ratings()


@functools.cache
def fit_model_for_rule(rule, low=1):
    needs_auto = RULES.get(rule).needs_probabilities or RULES.get(rule).needs_enjoyment
    return eh.fit(
        generate_clustered_ratings(low),
        "auto:blend=ease+als" if needs_auto else "als:factors=4",
    )


@pytest.fixture(scope="module")
def recommender():
    titles = {item: f"Film {item}" for item in range(30)}
    return eh.fit(RATINGS, model="als:factors=2", items=titles)


def get_seen_items(user):
    return set(RATINGS.filter(user=user)["item"])


def test_each_cluster_gets_unseen_item(recommender):
    result = recommender.recommend([0, "2", 1], 3, "gfar").to_dict()
    assert {item["id"] % 2 for item in result["items"]} == {0, 1}
    for item in result["items"]:
        assert item["title"] == f"Film {item['id']}"
        assert item["seen_by"] == [
            user for user in (0, "2", 1) if item["id"] in get_seen_items(int(user))
        ]
        assert not set(item["seen_by"]) & set(item["serves"])


@pytest.mark.parametrize("rule", [rule.name for rule in RULES])
def test_seen_policies_select_candidates(rule):
    recommender = fit_model_for_rule(rule)
    all_items, group = set(range(30)), [0, 2, 4]
    seen = [get_seen_items(user) for user in group]
    expected = {
        "unless-all": all_items - set.intersection(*seen),
        "drop": all_items - set.union(*seen),
        "allow": all_items,
    }
    for policy, items in expected.items():
        assert set(recommender.recommend(group, 99, rule, seen=policy).items) == items


@pytest.mark.parametrize("low", [1, -5])
@pytest.mark.parametrize("rule", [rule.name for rule in RULES])
def test_batch_matches_single_lists(rule, low):
    recommender = fit_model_for_rule(rule, low)
    rng = np.random.default_rng(1)
    groups = {f"g{index}": rng.permutation(60)[: 1 + index % 4].tolist() for index in range(8)}
    for k, options in [
        (4, {}),
        (30, {}),
        (4, {"seen": "drop"}),
        (4, {"seen": "allow", "exclude": [3]}),
        (4, {"scale": "minmax"}),
    ]:
        expected = [
            (name, rank, item)
            for name, members in groups.items()
            for rank, item in enumerate(recommender.recommend(members, k, rule, **options).items, 1)
        ]
        assert recommender.recommend_many(groups, k, rule, **options).rows() == expected, options


def test_guest_is_folded_in(recommender, tmp_path):
    result = recommender.recommend(k=3, guests={"cy": {1: 5, "3": 5, 5: 4, "nope": 5}})
    assert all(item % 2 and item > 5 for item in result.items)
    assert "'nope'" in result.notes[0]
    (tmp_path / "cy.csv").write_text("item,rating\n1,5\n3,5\n5,4\n")
    assert recommender.recommend(k=3, guests={"cy": tmp_path / "cy.csv"}).items == result.items


def test_new_ratings_extend_member_history(recommender):
    best = recommender.recommend([0], 1).items[0]
    result = recommender.recommend([0], 99, guests={"0": {best: 5}})
    assert result.members == [0]
    assert set(result.items) == set(range(30)) - get_seen_items(0) - {best}


def test_guest_with_user_id_gets_no_stored_history(recommender):
    result = recommender.recommend(k=99, guests={0: {1: 5}})
    assert len(result.items) == 29
    assert "among the members too" in result.notes[0]


def test_missing_titles_emit_note():
    assert eh.fit(RATINGS, "als", items={1: "One"}).notes == ("29 of 30 items have no title.",)


def test_guest_without_ratings_gets_popular_items(recommender):
    result = recommender.recommend(k=1, guests={"cy": {}})
    assert result.items == [0]
    assert "popular" in result.notes[0]


def test_reloaded_model_gives_identical_results(recommender, tmp_path):
    recommender.save(tmp_path / "m.evenhand")
    results = [
        model.recommend([1, 2], 5, guests={"cy": {1: 5}, 2: {7: 1}}).to_dict()
        for model in (recommender, eh.load(tmp_path / "m.evenhand"))
    ]
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"members": [1, "007"]}, "Unknown member: '007'"),
        ({"members": [7, "7"]}, "more than once"),
        ({"members": []}, "group is empty"),
        ({"guests": {"cy": {1: 10}}}, "not on the model's scale"),
        ({"guests": {"cy": {1: "good"}}}, "not on the model's scale"),
        ({"guests": ["cy"]}, "guests must be"),
        ({"seen": "never"}, "unless-all, drop, allow"),
        ({"exclude": range(1, 30)}, "29 excluded, 1 seen by everyone"),
    ],
)
def test_invalid_argument_is_named(recommender, arguments, message):
    with pytest.raises(eh.EvenhandError, match=message):
        recommender.recommend(**{"members": [1], **arguments})
