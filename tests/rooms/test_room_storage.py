import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from evenhand.rooms import (
    AuthenticationError,
    ConflictError,
    Database,
    DatabaseUnavailableError,
    RoomService,
    requests,
    tables,
)

WRITER = """
import itertools, sys
from evenhand.rooms import Credentials, Database, RoomService, requests
service = RoomService(Database(sys.argv[1]), lambda: None)
for number in itertools.count():
    body = requests.OptionsUpdate(add=[f"{number}a", f"{number}b"])
    service.update_options(Credentials(*sys.argv[2:]), body)
    print(number, flush=True)
"""


def dump_database(database):
    with database.begin_transaction(is_write=False) as connection:
        return str([connection.execute(t.select()).all() for t in tables.metadata.sorted_tables])


def test_migrations_match_tables_and_reject_a_newer_schema(create_database_url):
    url = create_database_url()
    databases = [Database(url) for _ in range(3)]
    with ThreadPoolExecutor() as executor:
        list(executor.map(Database.migrate_schema, databases))
    with databases[0].begin_transaction(is_write=True) as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(DatabaseUnavailableError, match="newer evenhand"):
        Database(url).migrate_schema()
    for database in databases:
        database.close()


def test_concurrent_writes_of_two_workers_are_all_kept(poll, database_url):
    other_database = Database(database_url)
    services = [poll.service, RoomService(other_database, lambda: None)]
    version = poll.get_view()["version"]

    def write_option(number):
        service, credentials = services[number % 2], poll.credentials["Ann"]
        service.update_options(credentials, requests.OptionsUpdate(add=[str(number)]))
        return service.update_votes(credentials, requests.VotesUpdate(votes={number: "yes"}))

    def add_member(number):
        body = requests.MemberCreation(name="Cy")
        try:
            return bool(services[number % 2].add_member(poll.credentials["invite"], body))
        except ConflictError:
            return False

    def record_session(number):
        body = requests.SessionCreation(item="Pizza", round=1)
        services[number % 2].record_session(poll.credentials["Ben"], body)

    with ThreadPoolExecutor(8) as executor:
        versions = {result["version"] for result in executor.map(write_option, range(24))}
        assert (len(versions), max(versions)) == (24, version + 48)
        votes = [option["my_vote"] for option in poll.get_view("Ann")["options"]]
        assert votes.count("yes") == 24
        assert sum(executor.map(add_member, range(8))) == 1
        list(executor.map(record_session, range(8)))
    assert len(poll.get_view()["evenings"]) == 1
    other_database.close()


def test_acknowledged_writes_survive_sigkill(create_room, database_url):
    room = create_room(names=())
    command = [sys.executable, "-c", WRITER, database_url, *room.credentials["host"][:2]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        acknowledged = [process.stdout.readline() for _ in range(10)]
        process.kill()
        acknowledged += process.stdout.readlines()
    room.service = RoomService(reopened := Database(database_url), lambda: None)
    titles = [option["title"] for option in room.get_view()["options"]]
    reopened.close()
    assert {f"{int(number)}b" for number in acknowledged} <= set(titles)
    assert len(titles) % 2 == 0


def test_tokens_are_hashed_and_deletion_leaves_no_row(poll, database):
    poll.update_votes("Ann", {"Pizza": "yes"})
    poll.record_session("Pizza")
    dump = dump_database(database)
    assert poll.id in dump
    assert not any(credentials.token in dump for credentials in poll.credentials.values())
    changes = []
    service = RoomService(database, lambda: None, lambda *change: changes.append(change))
    service.delete_room(poll.credentials["host"])
    assert changes == [(poll.id, -1)]
    assert poll.id not in dump_database(database)


def test_expired_room_is_closed_and_deleted(poll, database):
    assert poll.service.reopen_room(poll.id)["id"] == poll.id
    with database.begin_transaction(is_write=True) as connection:
        connection.execute(tables.rooms.update().filter_by(id=poll.id).values(expires_at=1))
    with pytest.raises(AuthenticationError, match="expired"):
        poll.update_votes("Ann", {"Pizza": "yes"})
    assert poll.service.get_versions([poll.id]) == {}
    assert poll.service.reopen_room(poll.id) is None
    assert poll.service.delete_expired_rooms() == 1


def test_unavailable_database_is_retried(tmp_path):
    for url in ("nonsense", "sqlite://", "mysql:///rooms"):
        with pytest.raises(DatabaseUnavailableError):
            Database(url).migrate_schema()
    (path := tmp_path / "rooms.sqlite").write_text("This is not a database. " * 10)
    service = RoomService(database := Database(f"sqlite:///{path}"), lambda: None)
    with pytest.raises(DatabaseUnavailableError, match="not a database"):
        service.create_room(requests.RoomCreation())
    path.unlink()
    room_id = service.create_room(requests.RoomCreation())["id"]
    assert service.get_versions([room_id]) == {room_id: 1}
    assert path.stat().st_mode & 0o077 == 0
    database.close()
