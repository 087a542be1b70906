"""`update` and `remove_users`, on a stored model of each type."""

import functools
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.api.updating import hash_contents
from evenhand.data.model_file import read_model_file

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
MODEL_NAMES = [
    str(path.relative_to(STORED_DIRECTORY).with_suffix(""))
    for path in sorted(STORED_DIRECTORY.glob("[5v]*/*.evenhand"))
]
NEW_ITEM_MODEL_NAMES = [
    *(f"5da9909/{name}" for name in ("als-plays", "ease-no-catalogue", "wrapped-calibrated")),
    "version-2/enjoyment",
]
RATINGS_MODEL, PLAYS_MODEL = "5da9909/als-ratings", "5da9909/als-plays"


@functools.cache
def load_stored(name):
    return eh.load(STORED_DIRECTORY / f"{name}.evenhand")


def build_rows(*rows, columns=("user", "item", "rating")):
    return pl.DataFrame(rows, schema=columns, orient="row")


def draw_rows(model, row_count, seed=0):
    rng = np.random.default_rng(seed)
    users = [*map(str, model.users.ids[:4]), "new-a", "new-b", "new-c"]
    columns = {"user": users, "item": model.items.ids, "rating": model.histories.values}
    return pl.DataFrame({name: rng.choice(values, row_count) for name, values in columns.items()})


def get_entries(model):
    return {
        (str(user), str(model.items.ids[item])): value
        for row, user in enumerate(model.users.ids)
        for item, value in model.histories.get_row_dict(row).items()
    }


def compute_scores(model):
    return model.source.score_users(None)


def save_and_load(model, tmp_path):
    model.save(tmp_path / "model.evenhand")
    return eh.load(tmp_path / "model.evenhand")


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_update_matches_naive_merge_and_survives_saving(name, tmp_path):
    model = load_stored(name)
    original_scores, expected = compute_scores(model), get_entries(model)
    rows, chained = draw_rows(model, 30), model
    for user, item, value in rows.iter_rows():
        key = user, str(item)
        expected[key] = value + expected.get(key, 0) * (model.scale.kind == "plays")
    for batch in rows.iter_slices(7):
        chained = chained.update(batch)
    for updated in (model.update(rows), chained, save_and_load(chained, tmp_path)):
        assert get_entries(updated) == expected
        assert updated.users.ids == chained.users.ids
        assert updated.fingerprint == chained.fingerprint != model.fingerprint
        np.testing.assert_array_equal(compute_scores(updated), compute_scores(chained))
    np.testing.assert_array_equal(compute_scores(model), original_scores)


@pytest.mark.parametrize("name", ["als-ratings", "ease-plays", "knn-ratings", "wrapped"])
def test_updated_users_are_scored_like_guests(name):
    model = load_stored(f"5da9909/{name}")
    guests = {"u0": {101: 5, 102: 1}, "new": {103: 5, 104: 4}}
    rows = [(user, *pair) for user, ratings in guests.items() for pair in ratings.items()]
    expected = model.recommend(["u0", "u1"], guests=guests, k=4)
    actual = model.update(build_rows(*rows)).recommend(["u0", "u1", "new"], k=4)
    assert actual.items == expected.items


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_remove_users_leaves_no_id_history_or_factors(name, tmp_path):
    model = load_stored(name)
    model = model.update(draw_rows(model, 20))
    removed = [str(model.users.ids[0]), "new-a"]
    before = save_and_load(model, tmp_path).scorer.get_arrays()
    result = model.remove_users(removed)
    loaded, stored = save_and_load(result, tmp_path), read_model_file(tmp_path / "model.evenhand")
    assert not set(removed).intersection(stored.tables["users"]["id"].cast(pl.String))
    expected = {key: value for key, value in get_entries(model).items() if key[0] not in removed}
    assert get_entries(loaded) == expected
    contents = (tmp_path / "model.evenhand").read_bytes()
    for array_name in before:
        if "user" in array_name:
            assert before[array_name][0].tobytes() not in contents
            assert before[array_name][1].tobytes() in contents
    np.testing.assert_array_equal(compute_scores(loaded), compute_scores(result))
    assert loaded.fingerprint == result.fingerprint != model.fingerprint


@pytest.mark.parametrize("user", ["Zebedee", "Zebedee\\\t" + "x" * 80])
def test_remove_users_drops_notes_that_name_them(user, tmp_path):
    model = eh.fit(build_rows((user, 1, 5), (user.lower(), 2, 4), ("bo", 1, 3)), "popular")
    assert "Zebedee" in "".join(model.notes)
    model.remove_users([user]).save(tmp_path / "model.evenhand")
    assert b"Zebedee" not in (tmp_path / "model.evenhand").read_bytes()


def test_remove_users_rejects_unknown_id_and_removal_of_everyone():
    model = load_stored(RATINGS_MODEL)
    with pytest.raises(eh.EvenhandError, match="Unknown user: 'nobody'"):
        model.remove_users(["u0", "nobody"])
    with pytest.raises(eh.EvenhandError, match="no interactions"):
        model.remove_users(model.users.ids)


def test_repeated_ratings_change_nothing():
    rows = draw_rows(model := load_stored(RATINGS_MODEL), 20)
    once = model.update(rows)
    twice = once.update(rows)
    assert (twice.fingerprint, twice.revision) == (once.fingerprint, once.revision)
    np.testing.assert_array_equal(compute_scores(twice), compute_scores(once))


def test_repeated_plays_are_skipped_after_saving_and_reordering(tmp_path):
    rows = draw_rows(model := load_stored(PLAYS_MODEL), 20)
    once = save_and_load(model.update(rows).update(draw_rows(model, 5, seed=1)), tmp_path)
    twice = once.update(rows.reverse())
    assert get_entries(twice) == get_entries(once)
    assert "applied before" in twice.notes[-1]
    assert get_entries(once.update(rows, allow_repeat=True)) != get_entries(once)


def test_training_plays_are_skipped():
    rows = build_rows(("a", 1), ("a", 1), ("b", 2), columns=("user", "item"))
    assert "applied before" in "".join(eh.fit(rows, "popular").update(rows).notes)


def test_same_play_at_another_time_counts():
    model = load_stored(PLAYS_MODEL)
    for time in (1_700_000_000, 1_700_000_300, 1_700_000_000):
        model = model.update(build_rows(("new", 101, time), columns=("user", "item", "time")))
    assert get_entries(model)["new", "101"] == 2


def test_latest_rating_in_batch_is_kept():
    rows = ("new", 101, 5, 1_700_000_300), ("new", 101, 1, 1_700_000_000)
    frame = build_rows(*rows, columns=("user", "item", "rating", "time"))
    for source in (frame, eh.read_interactions(frame)):
        assert get_entries(load_stored(RATINGS_MODEL).update(source))["new", "101"] == 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,item,rating\nu0,101,4\nu1,101,6\n", "line 3.*6 is not on the model's scale"),
        ("user,item,rating\nu0,101,0\n", "line 2.*0 is not on the model's scale"),
        ("user,item,rating\nu0,101,good\n", "line 2.*not a number"),
        ("user,item,plays\nu0,101,4\n", "holds plays"),
        ("user,item\nu0,101\n", "no column"),
    ],
)
def test_invalid_rows_are_rejected(text, message, saved):
    with pytest.raises(eh.EvenhandError, match=message):
        load_stored(RATINGS_MODEL).update(saved(text))


def test_refit_note_appears_once():
    model = load_stored(RATINGS_MODEL)
    assert model.update(build_rows(("new", 101, 5))).notes == model.notes
    for batch in range(3):
        users = range(batch * 1000, batch * 1000 + model.histories.entry_count // 5 + 1)
        model = model.update(build_rows(*((user, 101, 5) for user in users)))
        assert sum("A refit is due" in note for note in model.notes) == 1


def test_feedback_cursor_is_stored_and_keeps_fingerprint(tmp_path):
    model = load_stored(RATINGS_MODEL)
    updated = model.update(feedback_cursor=("a", 3)).update(feedback_cursor=("b", 9))
    loaded = save_and_load(updated, tmp_path)
    assert loaded.remove_users(["u0"]).revision.feedback_cursors == {"a": 3, "b": 9}
    with pytest.raises(eh.EvenhandError, match="feedback_cursor must be"):
        model.update(feedback_cursor="ab")
    assert loaded.fingerprint == model.fingerprint


def test_update_and_recommend_do_not_flatten_histories():
    model = load_stored("version-2/enjoyment")
    updated = model.update(draw_rows(model, 20)).update(draw_rows(model, 20, seed=1))
    for k in (1, 3):
        updated.recommend(["u0", "new-a"], k=k).to_dict()
    assert "_flattened" not in vars(updated.histories)
    assert "series" not in vars(updated.users)
    assert updated.lookup is model.lookup


def test_callback_model_rejects_update_and_removes_users():
    rows = build_rows(("a", 1, 5), ("b", 1, 4), ("b", 2, 1), ("c", 3, 5))
    model = eh.wrap(lambda user: {2: float(user == "c"), 1: 0.5}, rows)
    with pytest.raises(eh.EvenhandError, match="cannot be updated"):
        model.update(build_rows(("a", 2, 5)))
    assert model.remove_users(["a"]).recommend(["c"], k=1).items == [2]


@pytest.mark.parametrize("name", NEW_ITEM_MODEL_NAMES)
def test_new_items_can_be_pinned_and_survive_saving(name, tmp_path):
    model = load_stored(name)
    model = model.update(draw_rows(model, 10))
    catalog = pl.DataFrame({"id": [900, 901], "title": ["A", "B"], "genres": ["Horror", "War"]})
    high = model.scale.high
    rows = build_rows(("new-a", 900, high), ("new-d", 902, high), ("new-d", 900, high))
    updated = model.update(rows, catalog)
    loaded = save_and_load(updated, tmp_path)
    assert list(map(str, loaded.items.ids[-3:])) == ["900", "901", "902"]
    assert loaded.fingerprint == model.update(items=catalog).update(rows).fingerprint
    assert loaded.update(items=catalog).fingerprint == loaded.fingerprint
    np.testing.assert_array_equal(compute_scores(loaded), compute_scores(updated))
    assert "B" in updated.recommend(["new-a", "new-d"], k=2, pins=["B"]).titles


def test_changed_title_is_found_and_changes_fingerprint():
    model = load_stored(RATINGS_MODEL)
    updated = model.update(items={101: "Renamed"})
    assert updated.lookup.find_indices(["Renamed"]).tolist() == [0]
    assert updated.fingerprint != model.fingerprint


@pytest.mark.parametrize("name", [RATINGS_MODEL, "version-2/enjoyment"])
def test_remove_users_reverts_what_cold_items_learned(name):
    model = load_stored(name).update(items=pl.DataFrame({"id": [900], "genres": ["Horror"]}))
    updated = model.update(build_rows(*(("new", item, 5) for item in (101, 102, 900))))
    assert hash_contents(updated) != hash_contents(model)
    assert hash_contents(updated.remove_users(["new"])) == hash_contents(model)


def test_cached_cold_item_state_equals_rebuilt_state(tmp_path):
    catalog = pl.DataFrame({"id": [900, 901, 902], "genres": ["Horror", "War", "Comedy"]})
    model = load_stored("version-2/enjoyment").update(items=catalog)
    for user, item in enumerate([900, 901, 101, 900, 902]):
        model = model.update(build_rows((f"u{user}", item, 5)))
        scores = compute_scores(model)
    np.testing.assert_array_equal(compute_scores(save_and_load(model, tmp_path)), scores)
