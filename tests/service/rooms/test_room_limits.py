"""Rate limits, and event streams under the connection timeouts and limits."""

import asyncio
import contextlib
import socket
import threading
from dataclasses import replace
from types import SimpleNamespace

import httpx
import pytest
import uvicorn
from room_client import create_room, make_headers
from serving import wait_until
from starlette.exceptions import HTTPException

from evenhand.service import connections, limits
from evenhand.service.access import AccessPolicy
from evenhand.service.app import create_app
from evenhand.service.rooms import events, rate_limits
from evenhand.service.worker import WorkerState

pytestmark = pytest.mark.xdist_group("service")


@pytest.fixture
def client(monkeypatch, tmp_path):
    """A client of an in-process server, whose limits a test can patch."""
    monkeypatch.setattr(WorkerState, "start_threads", lambda self: None)
    monkeypatch.setattr(connections, "_CHECK_INTERVAL_SECONDS", 0.02)
    monkeypatch.setattr(limits, "FAILURE_RATE", limits.Rate(1e-6, 3))
    monkeypatch.setattr(limits, "CREATION_RATE", limits.Rate(1e-6, 2))
    app = create_app(None, AccessPolicy(is_local=True), f"sqlite:///{tmp_path}/rooms.db")
    server = uvicorn.Server(uvicorn.Config(app, http=connections.TimeoutProtocol, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=lambda: asyncio.run(server.serve([listener])))
        thread.start()
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
            yield client
        server.should_exit = True
        thread.join()


def test_bucket_allows_a_burst_and_then_refills(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 100)
    monkeypatch.setattr(rate_limits, "time", clock)
    limiter = rate_limits.RateLimiter(limits.Rate(per_second=2, burst=4), "requests")
    for now, capacity in [(100, 4), (101, 2), (1_000, 4)]:
        clock.monotonic = lambda now=now: now
        limiter.acquire_capacity("key", capacity)
        with pytest.raises(HTTPException, match="429"):
            limiter.acquire_capacity("key")


def test_invalid_tokens_and_new_rooms_are_limited_by_address(client):
    host, _ = create_room(client)
    host.fetch_json("GET")
    statuses = [replace(host, token=f"t{i}").send_request("GET").status_code for i in range(4)]
    assert statuses == [401, 401, 401, 429]
    assert host.send_request("GET").status_code == 200
    assert [client.post("/v1/rooms", json={}).status_code for _ in range(2)] == [200, 429]


def test_idle_stream_outlasts_connection_timeouts(client, monkeypatch):
    host, _ = create_room(client)
    monkeypatch.setattr(limits, "HEARTBEAT_SECONDS", 0.4)
    path = f"/v1/rooms/{host.room_id}/events"
    with client.stream("GET", path, headers=make_headers(host.token)) as response:
        monkeypatch.setattr(limits, "READ_TIMEOUT_SECONDS", 0.1)
        monkeypatch.setattr(limits, "TRANSFER_TIMEOUT_SECONDS", 0.1)
        lines = filter(None, response.iter_lines())
        assert next(lines).startswith("data:")
        assert [next(lines), next(lines)] == [": keep-alive"] * 2


@pytest.mark.parametrize(
    ("limit", "expected_status"), [("token", 429), ("room", 429), ("all", 503)]
)
def test_stream_limits_leave_requests_working(client, monkeypatch, limit, expected_status):
    if limit == "all":
        for module in (connections, events):
            monkeypatch.setattr(module, "reserve_file_descriptors", lambda: 4)
    else:
        monkeypatch.setattr(limits, f"MAX_STREAMS_PER_{limit.upper()}", 3)
    host, _ = create_room(client)

    def get_stream_status():
        path = f"/v1/rooms/{host.room_id}/events"
        with client.stream("GET", path, headers=make_headers(host.token)) as response:
            return response.status_code

    with contextlib.ExitStack() as stack:
        streams = [stack.enter_context(host.stream_versions()) for _ in range(3)]
        assert get_stream_status() == expected_status
        version = host.fetch_json("PATCH", "", {"k": 2})["version"]
        assert all(version in versions for versions in streams)
    wait_until(lambda: get_stream_status() == 200, 30)
