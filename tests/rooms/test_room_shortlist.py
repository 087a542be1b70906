import dataclasses

import pytest

import evenhand as eh
from evenhand.catalog.titles import format_display_title
from evenhand.data.tables import Upload
from evenhand.rooms import ConflictError, PermissionDeniedError, RoomService, requests, snapshots

RATINGS = {"Ann": {1: 5, 2: 5, 40: 1}, "Ben": {70: 5, 100: 4, 3: 2}}


def enter_ratings(room):
    for name, ratings in RATINGS.items():
        room.update_ratings(name, ratings)


def test_list_without_votes_equals_library_consensus(room, film_model):
    enter_ratings(room)
    room.update_member("host", "Ben", weight=3)
    expected = film_model.recommend(k=5, rule="consensus", guests=RATINGS, weights={"Ben": 3})
    assert room.get_listed_ids() == expected.items
    room.update_member("Ben", "Ben", is_away=True)
    expected = film_model.recommend(k=5, rule="consensus", guests={"Ann": RATINGS["Ann"]})
    assert room.get_listed_ids() == expected.items
    assert room.get_view()["waiting_for"] == [room.ids["Ann"]]


def test_model_without_predictions_falls_back_with_note(create_room, film_model):
    room = create_room(dataclasses.replace(film_model, enjoyment=None))
    enter_ratings(room)
    result = room.get_view()["list"]
    assert result["rule"] != "consensus"
    assert "cannot predict ratings" in " ".join(result["notes"])
    assert [item["predictions"] for item in result["items"]] == [None] * 5
    assert len(room.call_method("get_questions", "Ann", 3)["items"]) == 3


def test_votes_override_predictions_and_refill_without_rescoring(room, monkeypatch):
    enter_ratings(room)
    first = room.get_listed_ids()
    monkeypatch.setattr(snapshots, "rank_candidates", None)
    room.update_votes("Ann", {first[0]: "no", first[1]: "seen"})
    listed = room.get_listed_ids()
    assert (listed[:3], len(listed)) == (first[2:], 5)
    votes = dict.fromkeys(listed, "fine") | {listed[4]: "yes"}
    room.update_votes("Ann", votes)
    view = room.get_view()
    assert (view["waiting_for"], view["winner"]["is_final"]) == ([room.ids["Ben"]], False)
    room.update_votes("Ben", votes)
    view = room.get_view()
    assert (view["winner"]["id"], view["winner"]["is_final"]) == (listed[4], True)
    assert view["list"]["items"][0]["p_all_like"] == 1
    assert f"{view['winner']['title']} is the winner.\nEveryone said yes." in view["share_text"]


@pytest.mark.parametrize("has_predictions", [True, False])
def test_yes_never_lowers_an_item(create_room, film_model, has_predictions):
    room = create_room(
        film_model if has_predictions else dataclasses.replace(film_model, enjoyment=None)
    )
    enter_ratings(room)
    for index, item in enumerate(listed := room.get_listed_ids()):
        room.update_votes("Ann", {item: "yes"})
        assert room.get_listed_ids().index(item) <= index
        room.update_votes("Ann", {item: None})
    assert room.get_listed_ids() == listed


def test_list_refills_beyond_the_cached_reserve(room):
    room.update_settings(k=10)
    rejected = []
    for _ in range(6):
        rejected += (listed := room.get_listed_ids())
        room.update_votes("Ann", dict.fromkeys(listed, "no"))
    assert len(set(rejected)) == 60


def test_unknown_title_can_win_and_be_rated(room, film_model):
    room.update_options("Ann", add=["Barbie", "BARBIE", film_model.lookup.labels[7].lower()])
    unknown, known = room.get_view()["options"]
    assert (unknown["is_known"], unknown["title"], known["id"]) == (False, "Barbie", 7)
    for name in RATINGS:
        room.update_votes(name, {unknown["id"]: "yes", 7: "seen"})
    assert room.get_view()["winner"]["title"] == "Barbie"
    room.record_session(unknown["id"])
    room.update_ratings("Ann", {unknown["id"]: 4})
    assert room.get_view("Ann")["evenings"][0]["chosen"][0]["my_rating"] == 4
    assert room.get_view("Ben")["evenings"][0]["chosen"][0]["my_rating"] is None
    assert [item["id"] for item in room.call_method("get_tastes", "Ben")["seen"]] == [7]
    assert unknown["id"] not in room.get_listed_ids()


def test_filters_pool_and_vetoes_restrict_the_list(room, film_model):
    room.update_settings("Ann", k=50, min_year=1925, max_minutes=125, genres=["sci-fi", "Comedy"])
    assert set(room.get_listed_ids()) == {*range(25, 30), *range(60, 66)}
    room.update_veto("Ann", genre="comedy")
    room.update_veto("Ben", item=25)
    assert set(room.get_listed_ids()) == {26, 27, 28, 29}
    with pytest.raises(PermissionDeniedError, match="owner"):
        room.update_veto("Ben", genre="Comedy", is_active=False)
    room.update_veto("Ann", genre="Comedy", is_active=False)
    titles = [film_model.lookup.labels[index] for index in (25, 26, 60, 99)]
    summary = room.call_method(
        "import_pool", "Ann", Upload("\n".join([*titles, "Zardoz"]).encode())
    )
    assert (summary["matched_count"], summary["notes"]) == (4, ["No match for 'Zardoz'."])
    assert set(room.get_listed_ids()) == {26, 60}
    room.update_settings(min_year=2000)
    assert room.get_view()["list"]["notes"][-1].startswith("Nothing is left")
    room.call_method("delete_pool", "Ben")
    room.update_settings(k=None, min_year=None, max_minutes=None, genres=None)
    assert len(room.get_listed_ids()) == 5


def test_record_is_idempotent_and_undo_restores_votes(room):
    item, other = room.get_listed_ids()[:2]
    room.update_votes("Ann", {item: "yes"})
    room.update_votes("Ben", {item: "fine"})
    for _ in range(2):
        room.record_session(item, 1)
    with pytest.raises(ConflictError):
        room.record_session(other, 1)
    with pytest.raises(ConflictError):
        room.update_votes("Ann", {other: "yes"}, round=1)
    view = room.get_view()
    assert room.get_balances() == {"Ann": 0.25, "Ben": -0.25}
    assert view["list"]["members"][1]["weight"] > 0.5
    assert item not in room.get_listed_ids()
    (session,) = view["evenings"]
    for _ in range(2):
        room.call_method("undo_session", "Ben", session["id"])
    view = room.get_view("Ann")
    assert view["evenings"] == []
    assert {row["id"]: row["my_vote"] for row in view["list"]["items"]}[item] == "yes"


def test_questions_omit_answered_items_and_ratings_are_validated(room):
    rated, skipped = (item["id"] for item in room.call_method("get_questions", "Ann", 2)["items"])
    room.update_ratings("Ann", {rated: 5}, skipped=[skipped])
    questions = room.call_method("get_questions", "Ann", 20)["items"]
    assert not {rated, skipped} & {item["id"] for item in questions}
    for ratings, message in (({1: 50}, "scale"), ({999: 5}, "No item or option")):
        with pytest.raises(eh.EvenhandError, match=message):
            room.update_ratings("Ann", ratings)
    room.update_ratings("Ann", {rated: None})
    assert room.get_view("Ann")["rating_count"] == 0


def test_import_keeps_misses_and_offers_no_other_year(room, film_model):
    titles = [label[:-7] for label in film_model.lookup.labels]
    rows = [(titles[1], 1901, 5), (titles[1], 2019, 1), (titles[50][:-1], 1950, 1)]
    text = "Date,Name,Year,Letterboxd URI,Rating\n"
    text += "".join(f"2020-01-01,{title},{year},,{rating}\n" for title, year, rating in rows)
    summary = room.call_method("import_ratings", "Ann", Upload(text.encode()))
    assert (summary["matched_count"], summary["unmatched_count"]) == (1, 2)
    misspelled, remake = room.call_method("get_tastes", "Ann")["unmatched"]
    assert (misspelled["suggestions"][0]["id"], remake["suggestions"]) == (50, [])
    room.update_settings(min_year=1950, max_year=1951)
    assert room.get_listed_ids() == [51]
    body = requests.MatchesUpdate(matches={misspelled["entry"]: 50, remake["entry"]: 1})
    room.call_method("resolve_matches", "Ann", body)
    tastes = room.call_method("get_tastes", "Ann")
    assert {item["id"]: item["rating"] for item in tastes["ratings"]} == {1: 5, 50: 1}
    assert tastes["unmatched"] == []
    assert room.call_method("search_items", "Ann", titles[50], 1)["items"][0]["rating"] == 1


def test_ratings_follow_titles_to_a_model_with_other_ids(room, film_model, database):
    room.update_ratings("Ann", {1: 5, 2: 4})
    room.service = RoomService(database, lambda: None)
    assert "this server has no model" in room.get_view()["list"]["notes"][0]
    renumbered = dataclasses.replace(film_model, catalogue=film_model.catalogue.reverse())
    room.service = RoomService(database, lambda: renumbered)
    room.update_ratings("Ann", {118: 3, 2: 1})
    ratings = room.call_method("get_tastes", "Ann")["ratings"]
    assert {item["id"]: item["rating"] for item in ratings} == {118: 3, 117: 4, 2: 1}


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("Amelie (Fabuleux destin d'Amélie Poulain, Le) (2001)", "Amelie (2001)"),
        ("Godfather: Part II, The (1974)", "The Godfather: Part II (1974)"),
        ("Atalante, L' (1934)", "L'Atalante (1934)"),
        ("Das Boot (Director's Cut) (1997)", "Das Boot (Director's Cut) (1997)"),
        ("Friday (7pm)", "Friday (7pm)"),
    ],
)
def test_format_display_title(label, expected):
    assert format_display_title(label) == expected
