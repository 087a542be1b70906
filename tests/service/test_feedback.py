"""Feedback through in-process workers that share one database."""

import contextlib
import random
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import polars as pl
import pytest
from room_client import OPERATOR_TOKEN, make_headers
from serving import wait_until
from starlette.testclient import TestClient

import evenhand as eh
from evenhand.cli import main
from evenhand.data.demo import film_ratings
from evenhand.feedback import store
from evenhand.feedback.live_model import LiveModel
from evenhand.feedback.store import Interaction
from evenhand.rooms import Database, DatabaseUnavailableError, tables
from evenhand.service import feedback_sync
from evenhand.service.access import AccessPolicy
from evenhand.service.app import create_app
from evenhand.service.worker import WorkerState

pytestmark = pytest.mark.xdist_group("service")

FILM = film_ratings()["item"][0]
VALID_ROW = {"user": "Zed", "item": FILM, "rating": 5}


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'feedback.sqlite'}"


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, sqlite_url):
    is_sqlite = request.param == "sqlite"
    return sqlite_url if is_sqlite else request.getfixturevalue("create_postgresql_database")()


@pytest.fixture
def open_database():
    with contextlib.ExitStack() as stack:
        yield lambda url: stack.enter_context(contextlib.closing(Database(url)))


@pytest.fixture
def start_worker(model_file, monkeypatch):
    monkeypatch.setattr(WorkerState, "start_threads", lambda self: None)
    policy = AccessPolicy(is_local=False, token=OPERATOR_TOKEN.encode())
    with contextlib.ExitStack() as stack:
        yield lambda url, path=model_file: stack.enter_context(
            TestClient(create_app(path, policy, url), headers=make_headers(OPERATOR_TOKEN))
        )


@pytest.fixture(scope="module")
def plays_model():
    return eh.fit(film_ratings().rename({"rating": "plays"}), "popular")


def post_feedback(client, *interactions, **body):
    response = client.post("/v1/feedback", json={"interactions": interactions, **body})
    assert response.status_code == 200, response.text
    return response


def request_list(client, *members, **body):
    return client.post("/v1/recommend", json={"members": members, "k": 3, **body})


def get_history(model, user):
    row = model.histories.select_rows(model.users.find_indices([user]))
    return dict(zip(model.items.get_ids(row.indices), row.values.tolist(), strict=True))


def read_live_model(base, database):
    (model := LiveModel(base, database)).apply_unread_feedback()
    return model


def test_feedback_counts_on_every_worker_and_after_restart(start_worker, database_url, recommender):
    writer, reader = start_worker(database_url), start_worker(database_url)
    response = request_list(reader, "Ann")
    assert response.headers["x-model-fingerprint"] == recommender.fingerprint
    item, list_id = response.json()["items"][0]["id"], response.headers["x-list-id"]
    rows = [{"user": "Ann", "item": item, "rating": 1}, VALID_ROW]
    post_feedback(writer, rows[0] | {"list_id": list_id})
    assert item not in [entry["id"] for entry in request_list(reader, "Ann").json()["items"]]
    acknowledgement = post_feedback(writer, rows[1])
    expected = recommender.update(pl.DataFrame(rows))
    assert acknowledgement.headers["x-model-fingerprint"] == expected.fingerprint
    for client in (reader, writer, start_worker(database_url)):
        response = request_list(client, "Ann", "Zed", explain=True)
        assert response.json() == expected.recommend(["Ann", "Zed"], 3).to_dict()
        assert response.headers["x-model-fingerprint"] == expected.fingerprint
        assert response.headers["x-list-id"] != list_id
    with writer.app.state.worker._database.begin_transaction(is_write=False) as connection:
        stored_rows = connection.execute(tables.feedback_interactions.select()).all()
    assert {row.list_id for row in stored_rows} == {list_id, None}


def test_new_item_and_linked_user_reach_rooms(start_worker, sqlite_url):
    writer, reader = start_worker(sqlite_url), start_worker(sqlite_url)
    room = reader.post("/v1/rooms", json={}).json()
    path = f"/v1/rooms/{room['id']}"
    headers = make_headers(room["host_token"]) | {"X-Operator-Token": OPERATOR_TOKEN}
    member = reader.post(f"{path}/members", json={"name": "A"}, headers=headers).json()
    reader.patch(f"{path}/members/{member['id']}", json={"user": "Ann"}, headers=headers)

    def get_listed_ids():
        return [item["id"] for item in reader.get(path, headers=headers).json()["list"]["items"]]

    item = get_listed_ids()[0]
    new_item = {"id": "new", "title": "Premiere (2027)", "genre": ["0ish", "1ish"]}
    post_feedback(writer, {"user": "Ann", "item": item, "rating": 1}, items=[new_item])
    assert item not in get_listed_ids()
    post_feedback(writer, items=[{"id": "new", "year": 2027}])
    for client in (reader, start_worker(sqlite_url)):
        first = request_list(client, "Ann", pins=["new"]).json()["items"][0]
        assert (first["id"], first["title"]) == ("new", "Premiere (2027)")
    assert writer.delete("/v1/users/Ann").status_code == 200
    assert get_listed_ids()


def test_deletion_erases_feedback_and_survives_restart(start_worker, database_url, tmp_path):
    writer, reader = start_worker(database_url), start_worker(database_url)
    user = "a/secret é"
    post_feedback(writer, VALID_ROW, {"user": user, "item": "secret item", "rating": 4})
    assert request_list(reader, user).status_code == 200
    assert writer.delete(f"/v1/users/{user}").json() == {"erased_interactions": 1}
    assert writer.delete("/v1/users/Ann").json() == {"erased_interactions": 0}
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.glob("feedback.sqlite*"))
    response = writer.delete("/v1/users/Anne")
    assert (response.status_code, "Did you mean" in response.text) == (404, False)
    assert [request_list(reader, name).status_code for name in (user, "Ann")] == [422, 422]
    post_feedback(writer, VALID_ROW | {"user": "Ann"})
    clients = (writer, reader, start_worker(database_url))
    assert len({request_list(c, "Zed").headers["x-model-fingerprint"] for c in clients}) == 1
    for client in clients:
        model = client.app.state.worker.recommender
        assert get_history(model, "Ann") == {FILM: 5}
        assert user not in model.users
        assert "secret item" not in model.items


def test_invalid_row_is_named_and_nothing_is_stored(start_worker, sqlite_url, open_database):
    client = start_worker(sqlite_url)
    changes = [{"rating": value} for value in (45, -1, 1e300, None, "5")]
    changes += [{"user": " "}, {"item": "a\0"}, {"user": 1.5}, {"list_id": "x"}, {"time": 1}]
    cases = [
        ({"interactions": [VALID_ROW, VALID_ROW | change]}, f"interactions.1.{next(iter(change))}")
        for change in changes
    ]
    cases += [
        ({"interactions": [VALID_ROW], "items": [{"id": 1}, row]}, "items.1")
        for row in ({"title": "No id"}, {"id": "1"}, {"id": ""}, {"id": 2, "^a$": 1})
    ]
    cases += [({"items": [{"id": 1, "itemId": 2}]}, "'itemId' must be named id")]
    cases += [({}, "no rows"), ({"interactions": [VALID_ROW] * 10_001}, "10000")]
    for body, expected in cases:
        response = client.post("/v1/feedback", json=body)
        assert (response.status_code, expected in response.text) == (422, True), response.text
    headers = make_headers("wrong")
    assert client.post("/v1/feedback", json={}, headers=headers).status_code == 401
    assert client.delete("/v1/users/Ann", headers=headers).status_code == 401
    assert store.read_head(open_database(sqlite_url)).sequence == 0


def test_concurrent_plays_count_once_on_every_worker(plays_model, database_url, open_database):
    workers = [LiveModel(plays_model, open_database(database_url)) for _ in range(3)]

    def add_play(index):
        workers[index % 3].add_feedback([Interaction("Zed", FILM, 1.0)], [])
        workers[random.Random(index).randrange(3)].apply_unread_feedback()

    with ThreadPoolExecutor(6) as executor:
        list(executor.map(add_play, range(30)))
    for worker in workers:
        worker.apply_unread_feedback()
        assert get_history(worker.recommender, "Zed") == {FILM: 30}
        assert not worker.has_unread_feedback()


def test_update_command_and_reload_count_plays_once(
    plays_model, start_worker, sqlite_url, tmp_path
):
    plays_model.save(path := tmp_path / "plays.evenhand")
    (served_path := tmp_path / "served.evenhand").write_bytes(path.read_bytes())
    client, row = start_worker(sqlite_url, served_path), {"user": "Zed", "item": FILM}
    post_feedback(client, row, row)
    assert client.post("/v1/feedback", json={"interactions": [row | {"rating": 0}]}).is_error
    client.delete("/v1/users/Ann")
    since = datetime.now(UTC).isoformat()
    post_feedback(client, row)
    command, refit_path = ["update", str(path), "--database", sqlite_url], tmp_path / "refit"
    assert main([*command, "--since", since, "-o", str(refit_path)]) == 0
    assert (main(command), main(command)) == (0, 0)
    for model, expected_count in ((eh.load(refit_path), 1), (eh.load(path), 3)):
        assert (get_history(model, "Zed"), "Ann" in model.users) == ({FILM: expected_count}, False)
    post_feedback(client, row)
    (worker := client.app.state.worker)._reload_model(path)
    assert get_history(worker.recommender, "Zed") == {FILM: 4}
    for arguments in ([sqlite_url + "x"], ["no URL"], [sqlite_url, "--since", "noon"]):
        assert main([*command[:-1], *arguments]) != 0
    assert not list(tmp_path.glob("*.sqlitex"))


def test_feedback_applies_to_refit_but_not_to_other_data(
    recommender, plays_model, sqlite_url, open_database, caplog
):
    database, ratings = open_database(sqlite_url), film_ratings()
    model = LiveModel(recommender, database)
    model.add_feedback([Interaction("Zed", FILM, 5.0)], [])
    model.delete_user("Ann")
    refit = read_live_model(eh.fit(ratings[::2], "popular"), database).recommender
    assert ("Zed" in refit.users, "Ann" in refit.users) == (True, False)
    other_ids = eh.fit(ratings.with_columns(pl.col("item") + "!"), "popular")
    other_titles = eh.fit(
        ratings, "popular", items={item: f"Book {item}" for item in refit.items.ids}
    )
    for base in (plays_model, other_ids, other_titles):
        assert read_live_model(base, database).fingerprint == base.fingerprint
    assert caplog.text.count("Skipped 2 feedback rows that a model of other data") == 3
    other_scale = eh.fit(ratings.with_columns(pl.col("rating") * 20), "popular")
    assert "Zed" not in read_live_model(other_scale, database).recommender.users
    assert "1 feedback row outside the model's scale" in caplog.text
    assert LiveModel(other_scale, database).delete_user("Zed") == 1


def test_outage_keeps_lists_and_deletions(start_worker, sqlite_url, model_file, monkeypatch):
    writer, reader = start_worker(sqlite_url), start_worker(sqlite_url)
    monkeypatch.setattr(feedback_sync, "RETRY_INTERVAL_SECONDS", 0.01)
    writer.delete("/v1/users/Ann")

    def fail_migration(self):
        raise DatabaseUnavailableError("The database is unavailable.")

    with monkeypatch.context() as patch:
        patch.setattr(Database, "migrate_schema", fail_migration)
        assert request_list(writer, "Dee").status_code == 200
        # `reader` has not read the deletions, so it serves only guests.
        assert request_list(reader, "Ann").status_code == 503
        body = {"members": ["Ann"], "items": [FILM]}
        assert reader.post("/v1/predict", json=body).status_code == 503
        assert request_list(reader, guests={"Cy": {FILM: 5}}).status_code == 200
        assert request_list(start_worker(f"{sqlite_url}.unused"), "Dee").status_code == 200
        assert writer.post("/v1/feedback", json={"interactions": [VALID_ROW]}).status_code == 503
        with pytest.raises(DatabaseUnavailableError):
            writer.app.state.worker._reload_model(model_file)
        assert request_list(writer, "Ann").status_code == 422
    wait_until(lambda: request_list(reader, "Ann").status_code == 422, 30)


def test_requests_share_one_query_during_a_lease(start_worker, sqlite_url, monkeypatch):
    query_times = []
    monkeypatch.setattr(feedback_sync, "LEASE_SECONDS", 1_000)
    monkeypatch.setattr(LiveModel, "has_unread_feedback", lambda _: query_times.append(time.time()))
    client = start_worker(sqlite_url)
    assert [request_list(client, "Ann").status_code for _ in range(3)] == [200] * 3
    assert len(query_times) == 1


def test_request_id_is_echoed_only_if_printable(start_worker, sqlite_url):
    client = start_worker(sqlite_url)
    for value, expected in ((b"a-1", "a-1"), (b"a" * 201, None), (b"\xe9", None), (b"a\tb", None)):
        for path in ("/v1/rules", "/unknown"):
            response = client.get(path, headers={b"X-Request-ID": value})
            assert response.headers.get("x-request-id") == expected


def test_playlist_options_match_library(start_worker, sqlite_url, recommender):
    client, items = start_worker(sqlite_url), recommender.items.ids
    played = [items[0], {"item": items[1], "present": ["Ann", "Bo"], "skipped_by": ["Ann"]}]
    options = {"played": played, "spacing": {"genre": 1}, "variety": 0.5, "seed": 3}
    options |= {"unknown": "guest"}
    expected = recommender.recommend(["Ann", "Zed"], 3, **options).to_dict()
    assert request_list(client, "Ann", "Zed", explain=True, **options).json() == expected
    redacted = request_list(client, "Ann", "Zed", **options).json()["items"][0]
    assert redacted["scores"] == expected["items"][0]["scores"] | {"Ann": None}
    assert '"unknown": "guest"' in request_list(client, "Zed").json()["detail"]
    invalid_options = [{"played": value} for value in ("a.csv", [{}], [1.5], [1] * 2_001)]
    invalid_options += [{"variety": 2}, {"variety": 1, "seed": -1}, {"spacing": {"genre": 0}}]
    for invalid in invalid_options:
        assert request_list(client, "Ann", **invalid).status_code == 422
