"""Rooms across processes, restarts and database failures."""

from dataclasses import replace

import pytest
from room_client import create_room

pytestmark = pytest.mark.xdist_group("service")


@pytest.mark.parametrize(("dialect", "worker_count"), [("sqlite", 2), ("postgresql", 1)])
def test_processes_share_rooms_until_shutdown(serve, request, tmp_path, dialect, worker_count):
    environment = {"XDG_DATA_HOME": str(tmp_path)}
    if dialect == "postgresql":
        environment["EVENHAND_DATABASE"] = request.getfixturevalue("create_postgresql_database")()
    writer, reader = serve(**environment), serve("--workers", worker_count, **environment)
    host, _ = create_room(writer.client)
    assert (tmp_path / "evenhand" / "evenhand.sqlite").exists() == (dialect == "sqlite")
    remote_host = replace(host, client=reader.client)
    with remote_host.stream_versions() as versions:
        next(versions)
        version = host.fetch_json("PATCH", "", {"name": "Acknowledged"})["version"]
        writer.process.kill()
        assert next(versions) == version
        assert remote_host.fetch_json("GET")["name"] == "Acknowledged"
        reader.process.terminate()
        assert list(versions) == []  # A truncated response would raise an error.
    assert reader.process.wait(120) == 0
    assert "timeout graceful shutdown exceeded" not in reader.log


def test_unavailable_database_leaves_stateless_routes_working(serve, tmp_path):
    server = serve("--database", f"postgresql://user:a-password@/rooms?host={tmp_path}")
    response = server.client.post("/v1/rooms", json={})
    assert (response.status_code, response.headers["retry-after"]) == (503, "5")
    assert str(tmp_path) not in response.text
    response = server.client.post("/v1/select", json={"scores": {"ann": {"a": 1, "b": 2}}, "k": 1})
    assert response.json()["items"][0]["id"] == "b"
    server.stop()
    assert "Rooms are unavailable" in server.log
    assert "a-password" not in server.log
