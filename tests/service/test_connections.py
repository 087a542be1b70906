"""Idle and slow clients time out, and other clients are served meanwhile."""

import asyncio
import contextlib
import socket

import httpx
import pytest
import uvicorn
from starlette.responses import Response

from evenhand.service import connections, limits
from evenhand.service.access import AccessPolicy
from evenhand.service.middleware import RequestMiddleware

pytestmark = pytest.mark.xdist_group("service")

GET = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"
POST = b"POST /v1/select HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100000\r\n\r\n"
TIMEOUT_SECONDS = 0.3


async def handle_request(scope, receive, send):
    while (await receive()).get("more_body"):
        pass
    if scope["path"] == "/slow":
        await asyncio.sleep(4 * TIMEOUT_SECONDS)
    await Response(bytes(2**25 if scope["path"] == "/large" else 0))(scope, receive, send)


@pytest.fixture
def run_client(monkeypatch):
    """Runs `client(reader, writer, server)` against an in-process server with short timeouts."""
    monkeypatch.setattr(connections, "_CHECK_INTERVAL_SECONDS", 0.02)
    monkeypatch.setattr(limits, "READ_TIMEOUT_SECONDS", TIMEOUT_SECONDS)
    monkeypatch.setattr(limits, "TRANSFER_TIMEOUT_SECONDS", 2 * TIMEOUT_SECONDS)

    async def run_server(client):
        app = RequestMiddleware(handle_request, AccessPolicy(is_local=True))
        server = uvicorn.Server(
            uvicorn.Config(app, http=connections.TimeoutProtocol, lifespan="off", log_config=None)
        )
        with socket.create_server(("127.0.0.1", 0)) as listener:
            reader, writer = await asyncio.open_connection(*listener.getsockname())
            serving = asyncio.create_task(server.serve([listener]))
            try:
                return await asyncio.wait_for(client(reader, writer, server), 30)
            finally:
                writer.close()
                server.should_exit = True
                await serving

    return lambda client: asyncio.run(run_server(client))


@pytest.mark.parametrize(
    ("prefix", "repeated_chunk"),
    [
        (b"", b""),
        (b"", b"\r\n"),
        (b"GET / HTTP/1.1\r\nX: ", b"x"),
        (POST, b""),
        (POST, b" "),
        (POST.replace(b"Content-Length: 100000", b"Transfer-Encoding: chunked"), b"1\r\n \r\n"),
        (POST.replace(b"localhost", b"rejected.example"), b" "),
        (GET + POST, b""),
    ],
)
def test_incomplete_request_times_out(run_client, prefix, repeated_chunk):
    async def send_slowly(reader, writer, server):
        writer.write(prefix)
        reading = asyncio.create_task(reader.readuntil(b"408 Request Timeout"))
        while not (await asyncio.wait([reading], timeout=0.05))[0]:
            writer.write(repeated_chunk)
        return reading.result()

    assert run_client(send_slowly).endswith(b"408 Request Timeout")


def test_slow_response_does_not_time_out(run_client):
    async def read_status_line(reader, writer, server):
        writer.write(GET.replace(b"/ ", b"/slow "))
        return await reader.readline()

    assert run_client(read_status_line) == b"HTTP/1.1 200 OK\r\n"


def test_stalled_reader_is_disconnected(run_client):
    async def stop_reading(reader, writer, server):
        writer.write(GET.replace(b"/ ", b"/large ") * 2)
        await reader.readline()
        while server.server_state.connections:
            await asyncio.sleep(0.02)
        return len(await reader.read())

    assert run_client(stop_reading) < 2**25


@pytest.mark.parametrize("prefix", [b"", POST])
def test_other_clients_are_served_above_the_connection_limit(server, prefix):
    url = httpx.URL(server.url)
    with contextlib.ExitStack() as stack:
        idle_sockets = []
        for _ in range(connections.reserve_file_descriptors() + 2):
            idle_sockets.append(stack.enter_context(socket.create_connection((url.host, url.port))))
            idle_sockets[-1].sendall(prefix)
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
            assert client.get("/healthz").status_code == 200
            assert client.post("/v1/select", json={"scores": {"a": {"b": 1}}}).status_code == 200
        idle_sockets[0].settimeout(60)
        assert idle_sockets[0].recv(12) == b"HTTP/1.1 408"
    assert "Traceback" not in server.log
