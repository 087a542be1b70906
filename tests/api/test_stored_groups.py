"""Stored groups: `fit(groups=, choices=)`, `recommend(group=)`, updates and the model file."""

import numpy as np
import polars as pl
import pytest

import evenhand as eh

USER_COUNT, ITEM_COUNT = 60, 30
ROSTERS = {f"g{index}": [f"u{3 * index + offset}" for offset in range(3)] for index in range(16)}
ROSTERS["home"] = ["u0", "u5", "newcomer"]
ROSTERS["strangers"] = ["x", "y"]
CHOICES = {name: [index % 2, 2 + index % 4, 6 + index] for index, name in enumerate(ROSTERS)}
CHOICES["g1"].append(99)
CATALOG = {item: f"Voyage {chr(65 + item % 26)}{item} (2001)" for item in range(ITEM_COUNT)}


def generate_ratings():
    rng = np.random.default_rng(0)
    affinities = rng.normal(size=(USER_COUNT, 3)) @ rng.normal(size=(3, ITEM_COUNT))
    rows = [
        (f"u{user}", int(item), float(np.clip(np.round(3.2 + affinities[user, item]), 1, 5)))
        for user in range(USER_COUNT)
        for item in rng.choice(ITEM_COUNT, 12, replace=False)
    ]
    return pl.DataFrame(rows, schema=["user", "item", "rating"], orient="row")


RATINGS = generate_ratings()


@pytest.fixture(scope="module", params=["als:factors=4", None])
def model(request):
    return eh.fit(RATINGS, request.param, CATALOG, groups=ROSTERS, choices=CHOICES)


@pytest.fixture(scope="module")
def ease():
    return eh.fit(RATINGS, "ease", CATALOG, groups=ROSTERS, choices=CHOICES)


def get_lists(frame):
    return dict(frame.group_by("group").agg("item").iter_rows())


def get_chosen_ids(recommender, name):
    stored = recommender.group_choices
    return recommender.items.get_ids(stored.get_chosen_items(stored.groups.find_index(name)))


@pytest.mark.parametrize("spec", ["als:factors=4", "ease", "popular", "auto:blend=ease+als"])
def test_rosters_alone_leave_scores_unchanged(spec):
    plain, named = eh.fit(RATINGS, spec), eh.fit(RATINGS, spec, groups=ROSTERS)
    assert named.recommend(group="g0").to_dict() == plain.recommend(ROSTERS["g0"]).to_dict()
    result, expected = (
        named.recommend(group="home"),
        plain.recommend(ROSTERS["home"], unknown="guest"),
    )
    assert result.to_dict()["items"] == expected.to_dict()["items"]
    assert result.notes == []
    assert get_lists(named.recommend_many(k=10))["home"] == result.items


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": 1},
        {"seen": "allow"},
        {"seen": "drop", "exclude": [29]},
        {"rule": "average", "scale": "minmax"},
        {"rule": "gfar", "pool": range(12)},
    ],
)
def test_batch_equals_single_lists(model, options):
    options = {"k": 4} | options
    lists = get_lists(model.recommend_many(**options))
    assert lists == {name: model.recommend(group=name, **options).items for name in ROSTERS}


def test_batch_uses_stored_choices_only_for_a_name_with_a_shared_member(model):
    groups = {"g0": ["u0", "u50"], "g1": ["u50", "u51"], "other": ["u3", "visitor"]}
    assert get_lists(model.recommend_many(groups, k=5, unknown="guest")) == {
        "g0": model.recommend(groups["g0"], 5, group="g0").items,
        "g1": model.recommend(groups["g1"], 5).items,
        "other": model.recommend(groups["other"], 5, unknown="guest").items,
    }


def test_batch_takes_names_and_weights(model):
    weights = {"u0": 3, "u1": 0}
    lists = get_lists(model.recommend_many(["home", "g0"], k=5, weights={"g0": weights}))
    assert lists == {
        "home": model.recommend(group="home", k=5).items,
        "g0": model.recommend(group="g0", k=5, weights=weights).items,
    }


def test_earlier_choices_are_excluded_unless_allowed_or_nothing_else_is_left(model):
    chosen = set(CHOICES["strangers"])
    assert chosen.isdisjoint(model.recommend(group="strangers", k=40).items)
    assert chosen <= set(model.recommend(group="strangers", k=40, seen="allow").items)
    items = model.recommend(group="strangers", pool=chosen).items
    assert set(items) == chosen
    assert model.recommend_many(["strangers"], pool=chosen)["item"].to_list() == items


def test_groups_that_repeat_keep_choices_that_every_member_has_seen():
    choices = {name: [index % 5] * 6 for index, name in enumerate(ROSTERS)}
    rated = pl.DataFrame({"user": ROSTERS["g2"], "item": [2] * 3, "rating": 5.0})
    recommender = eh.fit(pl.concat([RATINGS, rated]), "ease", groups=ROSTERS, choices=choices)
    items = recommender.recommend(group="g2", k=3).items
    assert items[0] == 2
    assert recommender.recommend_many(["g2"], k=3)["item"].to_list() == items
    assert 2 not in recommender.recommend(group="strangers", k=30, seen="drop").items


def test_item_that_only_groups_chose_is_recommended(model):
    assert 99 in model.recommend(group="g3", k=40).items


def test_ad_hoc_choices_take_ids_titles_or_a_ledger():
    plain, members = eh.fit(RATINGS, "ease", CATALOG), ["u0", "u1"]
    first = plain.recommend(members, k=2)
    expected = plain.recommend(members, choices=first.items).items
    assert set(first.items).isdisjoint(expected)
    assert plain.recommend(members, choices=first.titles).items == expected
    ledger = eh.Ledger().record(first, first.items)
    assert plain.recommend(members, choices=ledger).items == expected
    with pytest.raises(eh.EvenhandError, match="choices has an unknown item.*'777'"):
        plain.recommend(members, choices=[777])


def test_fit_matches_titles_and_rejects_a_misspelled_one():
    recommender = eh.fit(RATINGS, "ease", CATALOG, groups=ROSTERS, choices={"g0": [CATALOG[4], 7]})
    assert get_chosen_ids(recommender, "g0") == [4, 7]
    with pytest.raises(eh.EvenhandError, match="No item is 'Voyag E4'"):
        recommender.update(choices={"g0": ["Voyag E4"]})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.recommend(group="hom"), "Unknown group: 'hom'. Did you mean 'home'"),
        (lambda model: model.recommend_many(["g0", "hom"]), "Unknown group: 'hom'"),
        (lambda model: model.update(choices={"hom": [1]}), "'hom'. Did you mean.*no roster"),
        (lambda model: model.update(groups={"new": []}), "missing member for the group 'new'"),
        (lambda model: model.update(groups={"new": "u0, u1"}), "lists several members"),
        (
            lambda _: eh.fit(RATINGS, "ease").update(groups=ROSTERS, choices={"g0": [1, "n/a"]}),
            "entry 1: No item is 'n/a'",
        ),
        (lambda _: eh.fit(RATINGS, "ease", choices={"home": [1]}), "'home'.*no roster"),
        (lambda _: eh.fit(RATINGS, "ease").recommend(group="home"), "'home'.*stores no groups"),
        (lambda _: eh.fit(RATINGS, "ease").recommend_many(["home"]), "'home'.*stores no groups"),
    ],
)
def test_invalid_input_is_named(ease, call, message):
    with pytest.raises(eh.EvenhandError, match=message):
        call(ease)


def test_saved_model_keeps_lists_and_fingerprint(model, tmp_path):
    new_rows = pl.DataFrame({"user": ["late", "x"], "item": [500, 3], "rating": [5, 5]})
    updated = model.update(new_rows, groups={"duo": ["late", "z"]}, choices={"duo": [500, 501]})
    versions = [
        model,
        updated,
        updated.update(new_rows.with_columns(item=7)),
        updated.remove_users("u0"),
    ]
    assert len({version.fingerprint for version in versions}) == len(versions)
    for version in versions:
        version.save(tmp_path / "model.evenhand")
        loaded = eh.load(tmp_path / "model.evenhand")
        assert loaded.fingerprint == version.fingerprint
        assert loaded.recommend_many(k=5).equals(version.recommend_many(k=5))


def test_update_adds_choices_once_and_replaces_rosters(ease):
    updated = ease.update(groups={"g0": ["u0", "u9"]}, choices={"g0": [20]})
    assert updated.recommend(group="g0").members == ["u0", "u9"]
    assert get_chosen_ids(updated, "g0") == [0, 2, 6, 20]
    assert get_chosen_ids(ease, "g0") == [0, 2, 6]
    for repeated in (updated.update(choices={"g0": [20]}), ease.update(choices=CHOICES)):
        assert "applied before" in repeated.notes[-1]
        assert get_chosen_ids(repeated, "g0").count(20) <= 1
    again = updated.update(choices={"g0": [20]}, allow_repeat=True)
    assert get_chosen_ids(again, "g0") == [0, 2, 6, 20, 20]


def test_update_of_a_plain_model_equals_fit(ease):
    updated = eh.fit(RATINGS, "ease", CATALOG).update(groups=ROSTERS, choices=CHOICES)
    assert updated.recommend_many(k=5).equals(ease.recommend_many(k=5))


def test_remove_users_clears_rosters_and_drops_empty_groups(ease):
    reduced = ease.remove_users(["u0", "x", "y", "newcomer"])
    assert reduced.recommend(group="home").members == ["u5"]
    assert reduced.recommend(group="g1").members == ROSTERS["g1"]
    assert get_chosen_ids(reduced, "home") == CHOICES["home"]
    assert "strangers" not in reduced.group_choices.groups
    assert "newcomer" not in " ".join(reduced.notes)
    emptied = ease.remove_users({member for roster in ROSTERS.values() for member in roster})
    assert (emptied.group_choices, emptied.choice_weights) == (None, None)


def test_empty_choice_table_gives_the_model_without_choices(tmp_path):
    (path := tmp_path / "choices.csv").write_text("group,item\n")
    expected = eh.fit(RATINGS, "ease", groups=ROSTERS).recommend(group="g0").to_dict()
    for choices in (path, pl.DataFrame(schema=["group", "item"])):
        recommender = eh.fit(RATINGS, "ease", groups=ROSTERS, choices=choices)
        assert recommender.recommend(group="g0").to_dict() == expected


@pytest.mark.parametrize(("choice_count", "is_unmasked"), [(38, True), (32, False)])
def test_history_that_copies_the_choices_counts_as_unseen(choice_count, is_unmasked):
    rows = [(user, item, 1 if item == 39 else 5) for user in "ab" for item in range(40)]
    rows += [("a", 41, 5)]
    rows += [(user, item, 4) for user in "cd" for item in range(30, 50)]
    ratings = pl.DataFrame(rows, schema=["user", "item", "rating"], orient="row")
    choices = {"home": list(range(choice_count))}
    recommender = eh.fit(ratings, "ease", groups={"home": ["a", "b"]}, choices=choices)
    options = {"k": 4, "pool": [0, 38, 39, 41, 45]}
    result = recommender.recommend(group="home", **options)
    assert set(result.items) == {41, 45}
    assert any("counts as unseen" in note for note in result.notes) == is_unmasked
    for entry in result.to_dict()["items"]:
        assert entry["seen_by"] == (["a"] if entry["id"] == 41 else [])
        assert (entry["scores"]["a"] is not None) == (is_unmasked or entry["id"] != 41)
        assert entry["scores"]["b"] is not None
    assert recommender.recommend_many(**options)["item"].to_list() == result.items
    for masked in (
        recommender.recommend(group="home", seen="unless-disliked", **options),
        recommender.recommend(["a", "b"], choices=choices["home"], **options),
    ):
        assert not any("counts as unseen" in note for note in masked.notes)
        assert masked.to_frame().filter(item=41)["a"].to_list() == [None]


def test_satisfaction_uses_unadjusted_scores():
    recommender, members = eh.fit(RATINGS, "ease"), ["u0", "u1"]
    options = {"seen": "allow", "k": 3}
    plain = recommender.recommend(members, **options)
    adjusted = recommender.recommend(members, choices=list(range(10)), **options)
    pinned = recommender.recommend(members, pins=adjusted.items, **options)
    assert adjusted.satisfaction == pytest.approx(pinned.satisfaction)
    assert adjusted.because == pinned.because
    for item in (3, 20):
        expected = plain.evaluate_choice(item).satisfaction
        assert adjusted.evaluate_choice(item).satisfaction == pytest.approx(expected)


def test_consensus_uses_choices_on_an_uncalibrated_model():
    recommender = eh.fit(RATINGS.filter(pl.col("user") < "u2"), "auto:blend=ease+als")
    assert recommender.source.probability is None
    options = {"k": ITEM_COUNT, "rule": "consensus", "seen": "allow"}
    first, second = (
        recommender.recommend(["u0", "u1"], choices=choices, **options).items
        for choices in (range(10), range(20, 30))
    )
    assert first != second
