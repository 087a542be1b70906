"""Recorded sessions as choices: in the room's list, in its influence, and in a model file."""

import pytest
from rooms.conftest import Room

import evenhand as eh
from evenhand.cli import main
from evenhand.data.demo import _TITLE_PARTS_BY_GENRE
from evenhand.feedback.live_model import LiveModel
from evenhand.feedback.replay import apply_database
from evenhand.rooms import Database, RoomService, requests
from evenhand.rooms.group_names import find_group_index

NO_CLAIM = {"leader": None, "summary": None}


@pytest.fixture(scope="module")
def favorites(film_model):
    """The best items of two opposite tastes."""
    users = {"Ann": "Ann", "Ben": "Dee"}
    return {
        name: film_model.recommend([user], 26, seen="allow").items for name, user in users.items()
    }


def rate_favorites(room, favorites):
    for name in room.ids:
        room.update_ratings(name, {str(item): 5 for item in favorites[name][:6]})


def record_sessions(room, items):
    for item in items:
        room.record_session(str(item))


def test_list_learns_from_sessions(create_room, film_model, favorites):
    """A lone member's weight cannot change, so only the choices can move the list."""
    room, other = (create_room(film_model, ["Ann"]) for _ in range(2))
    record_sessions(room, chosen := favorites["Ben"][:10])
    for item in chosen:
        other.update_veto("host", item=str(item))
    prefixes, titles = tuple(_TITLE_PARTS_BY_GENRE["westerns"][0]), film_model.lookup.titles
    learned_count, plain_count = (
        sum(titles[item].startswith(prefixes) for item in each.get_listed_ids())
        for each in (room, other)
    )
    assert learned_count >= 4
    assert plain_count <= 2


def test_recorded_utilities_ignore_earlier_choices(create_room, film_model, favorites):
    utilities = []
    for items in (favorites["Ann"][9:10], favorites["Ann"][6:10]):
        rate_favorites(room := create_room(film_model), favorites)
        room.update_settings(allows_repeats=True)
        record_sessions(room, items)
        session = room.call_method("export_room", "host")["ledger"]["evenings"][-1]
        utilities.append([member["got"] for member in session["members"]])
    assert utilities[0] == pytest.approx(utilities[1])


def test_influence_names_leader_only_on_enough_evidence(room, poll, favorites):
    rate_favorites(room, favorites)
    record_sessions(room, favorites["Ann"][6:7])
    assert room.call_method("get_influence", "Ben") == NO_CLAIM
    record_sessions(room, favorites["Ann"][7:20])
    room.update_member("host", "Ann", is_away=True)
    assert room.call_method("get_influence", "Ben") == {
        "leader": room.ids["Ann"],
        "summary": "So far, the evenings have followed Ann's taste the most.",
    }
    record_sessions(poll, ["Pizza", "Sushi", "Liver"])
    assert poll.call_method("get_influence", "Ben") == NO_CLAIM


@pytest.fixture
def linked_room(create_database_url, film_model):
    """A room with a database of its own. Ann and Ben are linked to users, and Cy is not."""
    database = Database(url := create_database_url())
    service = RoomService(database, lambda: film_model)
    room = Room(service, service.create_room(requests.RoomCreation()), ("Ann", "Ben", "Cy"))
    room.url, room.database, room.users = url, database, list(film_model.users.ids[:2])
    room.credentials["host"] = room.credentials["host"]._replace(is_operator=True)
    for name, user in zip(("Ann", "Ben"), room.users, strict=True):
        room.update_member("host", name, user=user)
    record_sessions(room, [1, 2, 2])
    yield room
    database.close()


def list_groups(model):
    stored = model.group_choices
    return [
        (
            list(model.users.get_ids(stored.get_members(index))),
            sorted(model.items.get_ids(stored.get_chosen_items(index))),
        )
        for index in range(len(stored.groups) if stored else 0)
    ]


def test_model_mirrors_the_rooms_sessions(linked_room, film_model):
    room, url = linked_room, linked_room.url
    base = film_model.update(groups={1: room.users[:1]}, choices={1: [5]})
    own_groups = list_groups(base)
    assert list_groups(apply_database(base, url)[0]) == own_groups
    model = apply_database(base, url, adds_evenings=True)[0]
    assert list_groups(model) == [*own_groups, (room.users, [1, 2, 2])]
    assert model.fingerprint != base.fingerprint
    assert room.id not in model.group_choices.groups.ids[1]
    with room.service._read_room(room.credentials["host"]) as transaction:
        assert find_group_index(transaction, model) == 1

    document = room.call_method("export_room", "host")
    copy = Room(room.service, room.service.import_room(document, is_operator=True))
    copy.credentials["host"] = copy.credentials["host"]._replace(is_operator=True)
    copy.update_member("host", "Ann", user=room.users[0])
    assert apply_database(model, url)[0].group_choices.choice_count == 4
    copy.call_method("delete_room", "host")

    room.call_method("undo_session", "host", room.get_view()["evenings"][0]["id"])
    LiveModel(model, room.database).delete_user(room.users[1])
    for start in (model, base):
        updated = apply_database(start, url, adds_evenings=True)[0]
        assert list_groups(updated) == [*own_groups, (room.users[:1], [1, 2])]
    room.call_method("delete_room", "host")
    assert list_groups(apply_database(model, url)[0]) == own_groups


def test_commands_read_sessions(linked_room, saved, tmp_path):
    first, second = linked_room.users
    ratings = saved(f"user,item\n{first},1\n{first},3\n{second},2\n{second},4")
    path, database = str(tmp_path / "model.evenhand"), ["--database", linked_room.url]
    fit = ["fit", str(ratings), "--model", "als:factors=2", "-o", path]
    for commands in ([[*fit, *database]], [fit, ["update", path, *database, "--evenings"]]):
        assert not any(map(main, [*commands, ["update", path, *database]]))
        ((members, items),) = list_groups(eh.load(path))
        assert (set(members), items) == ({first, second}, ["1", "2", "2"])
