import json

from evenhand.data.tables.table import Upload
from evenhand.rooms.catalog import Catalog
from evenhand.rooms.tastes import _describe_suggestions

EXPORT = b"""Const,Title,Year,Genres,Your Rating
tt9000001,Zzyzx Qq,2031,Western,10
tt9000002,Xanthic Ww,2032,Western,10
tt9000003,Quokka Jj,2033,Comedy,2
"""


def get_added_item(room, caller):
    return next(item for item in room.get_view(caller)["list"]["items"] if item["is_added"])


def test_added_title_with_year_is_scored_and_keeps_its_id(room, monkeypatch):
    room.update_options("Ann", add=["Zzyzx Qq (2031)"])
    item = get_added_item(room, "Ben")
    assert item["id"] == room.get_view()["options"][0]["id"]
    assert item["predictions"].keys() == set(room.ids.values())
    with monkeypatch.context() as patch:
        patch.setattr("evenhand.rooms.snapshots.rank_candidates", None)  # A vote must not call it.
        room.update_votes("Ben", {item["id"]: "yes"})
        assert get_added_item(room, "Ben")["my_vote"] == "yes"
    room.record_session(item["id"])
    room.update_ratings("Ann", {item["id"]: 4})
    assert room.get_view("Ann")["evenings"][0]["chosen"][0]["my_rating"] == 4


def test_unknown_export_titles_affect_scores_and_stay_private(room):
    room.update_options(add_items=[100])
    room.update_veto("Ben", genre="Mystery")
    before = get_added_item(room, "Ann")["predictions"][room.ids["Ann"]]
    room.call_method("import_ratings", "Ann", Upload(EXPORT, "ratings.csv"))
    assert get_added_item(room, "Ann")["predictions"][room.ids["Ann"]] != before
    assert "Zzyzx" not in json.dumps(room.get_view("Ben"), default=str)
    entries = room.call_method("export_room", "Ann")["members"][0]["unmatched"]
    assert [entry["genres"] for entry in entries] == ["Comedy", "Western", "Western"]


def test_repeated_suggestions_are_distinguished_without_ids(film_model):
    items = _describe_suggestions(Catalog(film_model), [("a", "Zzyzx"), ("b", "Zzyzx")])
    assert [item["title"] for item in items] == ["Zzyzx (version 1)", "Zzyzx (version 2)"]
