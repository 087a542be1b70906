"""The policies on seen and disliked items, for one group and for many."""

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.rules import RULES

RULE_SPECS = [rule.name for rule in RULES] + ["gfar:relevance=score", "spgreedy:likes=0.2"]
USER_COUNT = 60


def generate_ratings(item_count, density, offset=0, seed=0):
    rng = np.random.default_rng(seed)
    users, items = np.nonzero(rng.random((USER_COUNT, item_count)) < density)
    ratings = rng.integers(1, 6, len(users)) + offset
    return pl.DataFrame({"user": users, "item": items, "rating": ratings})


def generate_groups(recommender, count=12):
    rng, users = np.random.default_rng(1), list(recommender.users.ids)
    return [rng.choice(users, 1 + index % 5, replace=False).tolist() for index in range(count)]


@pytest.fixture(scope="module")
def recommenders():
    return {
        "probabilities": eh.fit(generate_ratings(150, 0.2), "auto:blend=ease"),
        "ties": eh.fit(generate_ratings(90, 0.1), "knn:neighbours=3"),
        "negative": eh.fit(generate_ratings(40, 0.4, offset=-3), "als:factors=4"),
        "short lists": eh.fit(generate_ratings(9, 0.5), "als:factors=4"),
    }


def assert_batch_matches_single(recommender, rule, **options):
    groups = generate_groups(recommender)
    lists = recommender.recommend_many(groups, 6, rule, **options)
    for index, members in enumerate(groups):
        try:
            expected = recommender.recommend(members, 6, rule, **options).items
        except eh.EvenhandError as error:
            if "No item is left" not in str(error):
                raise
            expected = []
        assert lists.filter(group=index)["item"].to_list() == expected, (members, options)


@pytest.mark.parametrize("rule", RULE_SPECS)
def test_batch_matches_single_group_under_exclusions(recommenders, rule):
    for name, recommender in recommenders.items():
        if rule not in ("cover", "consensus") or name == "probabilities":
            assert_batch_matches_single(recommender, rule)
            assert_batch_matches_single(recommender, rule, seen="drop")
            assert_batch_matches_single(recommender, rule, exclude=[0, 3])


@pytest.mark.parametrize("scale", ["minmax", "rank"])
@pytest.mark.parametrize("seen", [None, "drop"])
def test_batch_rescales_without_excluded_items(recommenders, scale, seen):
    for recommender in recommenders.values():
        assert_batch_matches_single(recommender, "average", scale=scale, seen=seen)


def test_default_equals_unless_all_with_dislikes_excluded(recommenders):
    recommender, ratings = recommenders["probabilities"], generate_ratings(150, 0.2)
    for members in generate_groups(recommender):
        disliked = ratings.filter(pl.col("user").is_in(members), pl.col("rating") <= 2)["item"]
        expected = recommender.recommend(members, 20, seen="unless-all", exclude=disliked)
        assert recommender.recommend(members, 20).items == expected.items


def test_guest_dislike_excludes_item_unless_weight_is_zero_or_item_is_pinned(recommenders):
    recommender = recommenders["probabilities"]
    best = recommender.recommend([0], 1).items[0]
    group = {"members": [0], "k": 150, "guests": {"zed": {best: 2}}}
    assert best not in recommender.recommend(**group).items
    assert best in recommender.recommend(**group, seen="unless-all").items
    assert best in recommender.recommend(**group, weights={"zed": 0}).items
    assert recommender.recommend(**group, pins=[best]).items[0] == best


@pytest.mark.parametrize(
    ("values", "expected"),
    [([1, 3, 5], 2), ([0.5, 3, 5], 2), ([1, 6, 10], 4), ([3, 4, 5], 2), ([-1, 1, 1], -0.3333)],
)
def test_disliked_defaults_to_bottom_third_of_scale(values, expected):
    table = pl.DataFrame({"user": 1, "item": [1, 2, 3], "rating": values}, strict=False)
    assert eh.read_interactions(table).scale.disliked == expected


def test_disliked_is_stored_and_stays_below_liked(tmp_path):
    ratings = generate_ratings(20, 0.3)
    eh.fit(ratings, "popular", disliked=1).save(tmp_path / "model")
    assert eh.load(tmp_path / "model").scale.disliked == 1
    assert eh.fit(ratings, "popular", liked=2).scale.disliked == 1
    assert eh.fit(ratings, "popular", liked=1).scale.disliked is None
    with pytest.raises(eh.EvenhandError, match="below liked=4"):
        eh.fit(ratings, "popular", disliked=4)
    with pytest.raises(eh.EvenhandError, match="plays"):
        eh.fit(ratings.drop("rating"), "popular", disliked=1)


@pytest.mark.parametrize("options", [{"exclude": ["none"]}, {"pool": [1, 2, 3, "none"]}])
def test_batch_reports_unmatched_filters_as_single_group_does(recommenders, options, tmp_path):
    from evenhand.batch import write_lists

    recommender = recommenders["probabilities"]
    expected = recommender.recommend([0], 1, seen="allow", **options).notes
    assert "'none'" in expected[0]
    with pytest.warns(UserWarning, match="'none'") as caught:
        recommender.recommend_many([[0]], 1, seen="allow", **options)
    assert [str(warning.message) for warning in caught] == expected
    groups = pl.DataFrame({"group": [1], "member": [0]})
    summary = write_lists(recommender, groups, tmp_path / "lists.csv", 1, seen="allow", **options)
    assert list(summary.notes) == expected


def test_select_many_warns_of_unmatched_exclusion():
    with pytest.warns(UserWarning, match="'9'"):
        eh.select_many(np.eye(3), [[0, 1]], 1, exclude=[9])


def test_misery_threshold_suits_probabilities(recommenders):
    recommender = recommenders["probabilities"]
    result = recommender.recommend(range(6), 150, "average-without-misery", seen="allow").to_dict()
    lowest = np.array([min(item["scores"].values()) for item in result["items"]])
    passes = lowest >= lowest.max() / 2
    assert passes.tolist() == sorted(passes, reverse=True)
    assert passes.tolist() == [item["gain"] is not None for item in result["items"]]


def test_misery_threshold_that_rejects_every_item_is_reported():
    result = eh.select([[0.9, 0.01], [0.01, 0.5]], 2, "average-without-misery")
    assert "this is the list of average" in result.notes[0]
