import json

import pytest
from pydantic import ValidationError

import evenhand as eh
from evenhand.rooms import (
    AuthenticationError,
    ConflictError,
    PermissionDeniedError,
    limits,
    requests,
)


@pytest.mark.parametrize("name", ["ann", " ANN ", "A\u200bnn", "Ａnn"])
def test_add_member_rejects_another_spelling_of_a_name(poll, name):
    with pytest.raises(ConflictError, match="Ann is already"):
        poll.add_member(name)
    with pytest.raises(ConflictError):
        poll.update_member("Ben", "Ben", name=name)


@pytest.mark.parametrize("name", ["", " \n", "\u200b", "\x00", "x" * 101])
def test_member_creation_rejects_blank_and_long_names(name):
    with pytest.raises(ValidationError):
        requests.MemberCreation(name=name)


def test_retry_with_key_returns_same_member_and_room(poll):
    assert poll.add_member("Cy", key="k" * 16)["id"] == poll.add_member("Cy", key="k" * 16)["id"]
    body = requests.RoomCreation(key=poll.id)
    assert poll.service.create_room(body)["id"] == poll.service.create_room(body)["id"]


def test_standing_survives_renaming_and_rejoining(poll):
    poll.update_votes("Ann", {"Pizza": "no"})
    poll.update_votes("Ben", {"Pizza": "yes"})
    poll.record_session("Pizza")
    poll.update_member("Ann", "Ann", name="Anna")
    assert poll.get_balances() == {"Anna": -0.5, "Ben": 0.5}
    poll.call_method("remove_member", "host", poll.ids["Ann"])
    with pytest.raises(AuthenticationError):
        poll.get_view("Ann")
    assert poll.get_view()["evenings"][0]["attendees"] == ["Anna", "Ben"]
    assert poll.add_member("anna")["id"] == poll.ids["Ann"]
    assert poll.get_balances() == {"Ben": 0.5, "anna": -0.5}


def test_token_opens_one_room_in_one_role(poll, create_room):
    poll.credentials["viewer"] = poll.create_token("Ann", "viewer")
    assert poll.get_view("viewer")["me"] is None
    for room_id in (create_room(names=()).id, "\x00"):
        with pytest.raises(AuthenticationError):
            poll.service.get_view(poll.credentials["host"]._replace(room_id=room_id))
    version = poll.get_view()["version"]
    for operation in (
        lambda: poll.get_view("invite"),
        lambda: poll.create_token("invite", "viewer"),
        lambda: poll.update_options("viewer", add=["Soup"]),
        lambda: poll.call_method("export_room", "viewer"),
        lambda: poll.add_member("Cy", "viewer"),
        lambda: poll.create_token("Ann", "host"),
        lambda: poll.create_token("Ann", "invite", revoke=True),
        lambda: poll.update_member("Ann", "Ann", weight=2),
        lambda: poll.update_member("Ann", "Ben", is_away=True),
        lambda: poll.update_scores("Ann", "Ben", {"Pizza": 1}),
        lambda: poll.update_settings("Ann", name="Mine"),
        lambda: poll.update_options("Ann", remove=["Pizza"]),
        lambda: poll.call_method("remove_member", "Ann", poll.ids["Ben"]),
        lambda: poll.call_method("delete_room", "Ann"),
    ):
        with pytest.raises(PermissionDeniedError):
            operation()
    assert poll.get_view()["version"] == version


def test_renewing_invitation_keeps_members_and_their_devices(poll):
    other_device = poll.create_token("Ann", "member")
    renewed = poll.create_token("host", "invite", revoke=True)
    with pytest.raises(AuthenticationError):
        poll.add_member("Cy")
    assert poll.service.get_invitation(renewed)["member_count"] == 2
    assert poll.service.get_view(other_device)["me"] == poll.ids["Ann"]


def test_ratings_are_visible_only_to_owner_or_entering_host(room):
    member = room.add_member("Cy", "host")
    room.update_ratings("Ann", {1: 5, 2: 5, 3: 4})
    room.update_ratings("Cy", {4: 5})
    room.update_options(add_items=[1, 4])

    def get_exported_counts(caller):
        members = room.call_method("export_room", caller)["members"]
        return [len(member.get("ratings", ())) for member in members]

    assert [*map(get_exported_counts, ("host", "Ann", "Ben"))] == [[0, 0, 1], [3, 0, 0], [0, 0, 0]]
    items = {item["id"]: item for item in room.get_view("Ann")["list"]["items"]}
    assert (items[1]["seen_by"], items[4]["seen_by"]) == ([room.ids["Ann"]], [])
    for caller in ("host", "Ben"):
        for item in room.get_view(caller)["list"]["items"]:
            assert not any((item["seen_by"], item["because"], item["scores"]))
    with pytest.raises(PermissionDeniedError):
        room.service.get_tastes(room.credentials["host"]._replace(member_id=room.ids["Ann"]))

    managed = room.credentials["Cy"]
    room.register_member("Cy", member["id"], member["token"])
    room.credentials["Cy"] = room.create_token("Cy", "member")
    room.update_votes("Cy", {1: "yes"})
    assert get_exported_counts("host") == [0, 0, 0]
    assert not room.get_view()["members"][2]["is_managed"]
    with pytest.raises(PermissionDeniedError):
        room.service.get_tastes(managed)


def test_takeover_revokes_every_credential_of_the_host(poll):
    member = poll.add_member("Cy", "host", key="k" * 16)
    host_copies = [poll.create_token("Cy", "member")]
    poll.register_member("Cy", member["id"], member["token"])
    with pytest.raises(PermissionDeniedError, match="Exchange it"):
        poll.update_votes("Cy", {"Pizza": "yes"})
    host_copies += [poll.credentials["Cy"], poll.create_token("Cy", "member")]
    poll.credentials["Cy"] = poll.create_token("Cy", "member")
    poll.update_votes("Cy", {"Pizza": "yes"})
    assert poll.get_view("Cy")["me"] == member["id"]
    for credentials in host_copies:
        with pytest.raises(AuthenticationError):
            poll.service.get_tastes(credentials)
    for caller in ("host", "invite"):
        with pytest.raises(ConflictError):
            poll.add_member("Cy", caller, key="k" * 16)


def test_linking_a_stored_user_needs_the_operator(room, film_model):
    with pytest.raises(PermissionDeniedError, match="operator"):
        room.update_member("host", "Ben", user="Dee")
    room.credentials["operator"] = room.credentials["host"]._replace(is_operator=True)
    with pytest.raises(eh.EvenhandError, match="no user 'Deee'. Check"):
        room.update_member("operator", "Ben", user="Deee")
    room.update_member("operator", "Ben", user="Dee")
    view = room.get_view("Ann")
    item = view["list"]["items"][0]
    expected = film_model.predict(["Dee"], [item["id"]])["rating"][0]
    assert item["predictions"][room.ids["Ben"]]["rating"] == pytest.approx(expected)
    assert "Dee" not in json.dumps(view).replace("Deep", "")


def test_write_past_a_limit_changes_nothing(room, monkeypatch):
    monkeypatch.setattr(limits, "MAX_MEMBER_COUNT", 2)
    monkeypatch.setattr(limits, "MAX_RATING_COUNT", 2)
    monkeypatch.setattr(limits, "MAX_ROOM_COUNT", 1)
    before = room.get_view("Ann")
    with pytest.raises(eh.EvenhandError, match="limit is 2 members"):
        room.add_member("Cy")
    with pytest.raises(eh.EvenhandError, match="limit is 2 ratings"):
        room.update_ratings("Ann", {1: 5, 2: 5, 3: 5})
    with pytest.raises(eh.EvenhandError, match="limit is 1 rooms"):
        room.service.create_room(requests.RoomCreation())
    assert room.get_view("Ann") == before
