import json
from pathlib import Path

import pytest

import evenhand as eh
from evenhand.rooms import PermissionDeniedError

STORED = Path(__file__).parents[1] / "stored" / "page"


def read_document(name):
    return json.loads((STORED / f"{name}.json").read_text())


@pytest.fixture(scope="module")
def stored_model():
    return eh.load(STORED / "films.evenhand")


@pytest.mark.parametrize("medium", ["file", "local-storage"])
@pytest.mark.parametrize("source", ["ratings", "table"])
def test_stored_group_becomes_a_whole_room(create_room, stored_model, source, medium, monkeypatch):
    # The expected list is the stored page's, which did not learn from its sessions.
    monkeypatch.setattr("evenhand.rooms.inputs.apply_choice_model", lambda _, scores, __: scores)
    group, expected = read_document(f"{source}-{medium}"), read_document("expected")[source]
    room = create_room(stored_model, document=group)
    view, people = room.get_view(), group[source]["people"]
    assert [member["name"] for member in view["members"]] == expected["members"]
    assert [session["chosen"][0]["title"] for session in view["evenings"]] == expected["evenings"]
    assert len(view["list"]["items"]) == len(expected["titles"])
    assert [veto["item"] for veto in view["vetoes"]] == group[source]["vetoes"]
    balances = eh.Ledger.from_dict(group["ledger"]).balances
    for person, member in zip(people, view["members"], strict=True):
        assert member["weight"] == person["weight"]
        assert member["balance"] == balances[person.get("user") or person["name"]]
        if source == "table":
            scores = view["scores"][member["id"]]
            assert [*map(scores.get, group["table"]["items"])] == person["scores"]
        else:
            ratings = room.call_method("get_tastes", person["name"])["ratings"]
            assert sorted(ratings, key=str) == sorted(person["ratings"], key=str)
    if source == "ratings":
        assert [item["title"] for item in room.get_view()["list"]["items"]] == expected["titles"]
    exported = room.call_method("export_room", "host")
    copy = create_room(stored_model, document=json.loads(json.dumps(exported)))
    assert copy.call_method("export_room", "host") == exported
    assert copy.get_listed_ids() == room.get_listed_ids()


def test_group_keeps_both_sources_and_names_that_differ_in_case(create_room):
    group = read_document("table-file") | {"ratings": read_document("ratings-file")["ratings"]}
    group["table"]["people"][1]["name"] = "ann"
    room = create_room(document=group)
    members = {member["name"]: member["is_away"] for member in room.get_view()["members"]}
    assert members == {"Ann": False, "ann (2)": False, "Cy": False, "Bén": True, "User 7": True}
    assert room.get_view("Ann")["rating_count"] == 3
    assert room.get_view()["evenings"][0]["attendees"] == ["Ann", "Ben", "Cy"]
    with pytest.raises(PermissionDeniedError, match="operator"):
        create_room(document=group, is_operator=False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": []}, "not an evenhand room"),
        ({"version": 2}, "newer evenhand"),
        ({"table": {"people": 1}}, "damaged at table.people"),
        ({"settings": {"k": 0}}, "damaged at k"),
        ({"ledger": {}}, "not an evenhand ledger"),
    ],
)
def test_import_rejects_invalid_document(create_room, change, message):
    with pytest.raises(eh.EvenhandError, match=message):
        create_room(document=read_document("table-file") | change)


def test_ledger_merges_once_and_keeps_undone_sessions_out(poll):
    for _ in range(2):
        poll.call_method("import_ledger", "host", read_document("ledger"))
    (session,) = poll.get_view()["evenings"]
    poll.add_member("cy")
    assert poll.get_balances()["cy"] == pytest.approx(-2 / 3, abs=0.001)
    poll.call_method("undo_session", "host", session["id"])
    poll.call_method("import_ledger", "host", read_document("ledger"))
    assert poll.get_view()["evenings"] == []
