"""Invalid input, limits, access control and overload."""

import asyncio
import io
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from evenhand.rules import RULES
from evenhand.service import limits
from evenhand.service.access import AccessPolicy, parse_hostnames
from evenhand.service.costs import limit_work
from evenhand.service.executors import SLOW_COST_THRESHOLD, THREAD_COST_THRESHOLD, ExecutorPools
from evenhand.service.list_tasks import create_recommend_task
from evenhand.service.schemas import RecommendRequest

pytestmark = pytest.mark.xdist_group("service")

MINIMAL_BODY = {"scores": {"ann": {"a": 1, "b": 2}}}
JSON_HEADERS = {"Content-Type": "application/json"}


def make_scores(member_count, item_count):
    scores = np.random.default_rng(0).random((member_count, item_count)).round(4).tolist()
    return {str(member): dict(enumerate(row)) for member, row in enumerate(scores)}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"k": limits.MAX_LIST_LENGTH + 1}, "k: Input should be less than or equal to 500"),
        ({"k": "3"}, "k: Input should be a valid integer"),
        ({"rules": "gfar"}, "rules: unknown key"),
        ({"rule": "gfra"}, "Did you mean 'gfar'"),
        ({"scores": "/etc/hostname"}, "scores: Input should be an object"),
        ({"pool": "/etc/hostname"}, "pool: Input should be a valid array"),
        ({"exclude": [True]}, "exclude.0: An id must be an integer"),
        ({"exclude": [2**70]}, "exclude.0: An id must be an integer"),
        ({"scores": make_scores(limits.MAX_MEMBER_COUNT + 1, 1)}, "at most 500 items"),
        (
            {"scores": {str(m): {f"{m}-{i}": 1 for i in range(50)} for m in range(500)}},
            "10,000,000",
        ),
        ({"scores": make_scores(9, 99), "rule": "maxmin:work=1e11"}, "at most 10,000,000,000"),
        ({"vetoes": {"ann": ["a"] * 1001}}, "veto count must be at most 1,000"),
        ({"vetoes": {"ann": ["A"] * 501}}, "Name the items by their ids"),
        (
            {"scores": {f"{m:0999}": {f"{m}": 1} for m in range(150)}, "k": 150},
            "Use shorter names",
        ),
        ({"pins": "[" * limits.MAX_BRACKET_COUNT}, "brackets must be at most 1,000,000"),
        (dict.fromkeys(range(10_001)), "10,001 validation errors"),
        ({"ledger": {"format": "evenhand-ledger", "version": 99}}, "newer evenhand"),
        ({"chose": ["a"], "date": "soon"}, "2026-12-31"),
    ],
)
def test_invalid_body_error_names_cause(client, overrides, message):
    response = client.post("/v1/select", json=MINIMAL_BODY | overrides)
    assert (response.status_code, message in response.text) == (422, True), response.text


@pytest.mark.parametrize(
    "content", [b"", b"{", b"[" * 100_000, b"\xff", b'{"scores":{"\\ud800":{"a":1}}}']
)
def test_malformed_json_is_rejected(client, content):
    assert client.post("/v1/select", content=content, headers=JSON_HEADERS).status_code == 422


def test_missing_content_type_is_rejected(client):
    assert client.post("/v1/select", content='{"scores":{"a":{"b":1}}}').status_code == 415


@pytest.mark.parametrize("chunked", [False, True])
def test_oversized_body_is_rejected(client, chunked):
    body = b" " * (limits.MAX_BODY_BYTES + 1)
    response = client.post(
        "/v1/select", content=iter([body]) if chunked else body, headers=JSON_HEADERS
    )
    assert response.status_code == 413


@pytest.mark.parametrize("route", ["/v1/match", "/v1/table"])
def test_oversized_zip_is_rejected(client, route):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("ratings.csv", bytes(limits.MAX_UNPACKED_BYTES + 1))
    assert "128 MiB" in client.post(route, content=file.getvalue()).json()["detail"]


def test_upload_with_oversized_response_is_rejected(client):
    titles = "title\n" + "".join(f"Film {index}\n" for index in range(limits.MAX_ITEM_COUNT + 1))
    assert "at most 100,000, got 100,001" in client.post("/v1/match", content=titles).text
    rows = [["member", *(f"i{item:0998}" for item in range(40))]]
    rows += [[f"m{member}", *"1" * 40] for member in range(500)]
    wide = "\n".join(map(",".join, rows))
    assert "Use shorter names" in client.post("/v1/table", content=wide).text


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "other.example"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Host": "[::1"}, 403),
        ({"Host": "[::1]:80"}, 200),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:5", "Origin": "http://localhost:5"}, 200),
    ],
)
def test_foreign_host_or_origin_is_rejected(client, headers, status):
    assert client.post("/v1/select", json=MINIMAL_BODY, headers=headers).status_code == status


def test_allowed_host_is_accepted_behind_proxy():
    policy = AccessPolicy(True, parse_hostnames(["https://Films.example:8443/"]))
    origin = {b"origin": b"https://films.example"}
    for host in (b"films.example", b"127.0.0.1:8000"):
        policy.check_request("POST", "/v1/select", origin | {b"host": host})
    with pytest.raises(HTTPException):
        policy.check_request("GET", "/", {b"host": b"other.example"})


@pytest.mark.parametrize("is_local", [False, True])
@pytest.mark.parametrize("host", [b"10.1.2.3:8000", b"[fd00::7]:8000", b"films.default.svc"])
def test_probes_and_authenticated_scrapes_accept_any_host(is_local, host):
    policy = AccessPolicy(is_local, parse_hostnames(["films.example"]), b"secret")
    anonymous = {b"host": host}
    authenticated = anonymous | {b"authorization": b"Bearer secret"}
    policy.check_request("GET", "/healthz", anonymous)
    policy.check_request("GET", "/metrics", authenticated)
    with pytest.raises(HTTPException, match="401"):
        policy.check_request("GET", "/metrics", anonymous)
    with pytest.raises(HTTPException, match="403"):
        policy.check_request("GET", "/v1/rules", authenticated)
    with pytest.raises(HTTPException, match="403"):
        AccessPolicy(is_local, policy.allowed_hosts).check_request("GET", "/metrics", anonymous)


def test_limit_work_bounds_only_exact_solver():
    assert limit_work(RULES.get("maxmin:solver=exact"), 99).work == 99
    assert limit_work(RULES.get("maxmin"), 99) == RULES.get("maxmin")


def test_slow_request_does_not_block_others(client):
    slow = {"scores": make_scores(40, 300), "rule": "maxmin:solver=exact,work=1e9"}
    with ThreadPoolExecutor() as pool:
        future = pool.submit(client.post, "/v1/select", json=slow)
        success_count = 0
        while not future.done():
            success_count += client.post(
                "/v1/select", json=MINIMAL_BODY | {"rule": "maxmin"}
            ).is_success
    assert future.result().json()["optimal"] is False
    assert success_count > 10


@pytest.mark.parametrize(
    ("overrides", "pool_index"),
    [
        ({}, 0),
        ({"members": list(map(str, range(100))), "k": 1}, 1),
        ({"vetoes": {"0": ["Signal from Kelvara"] * 50}}, 1),
        ({"vetoes": {"0": ["Signal from Kelvara (1999)"] * 50}}, 2),
        ({"guests": {f"g{guest}": {"A title": 5} for guest in range(50)}}, 2),
    ],
)
def test_task_cost_includes_members_and_searches(recommender, overrides, pool_index):
    task = create_recommend_task(
        RecommendRequest(**{"members": [0, 1, 2, 3]} | overrides), recommender
    )
    assert (task.cost >= THREAD_COST_THRESHOLD) + (task.cost >= SLOW_COST_THRESHOLD) == pool_index


def test_task_is_skipped_after_client_disconnect():
    async def is_disconnected():
        return True

    with pytest.raises(ClientDisconnect):
        asyncio.run(ExecutorPools().run_task(limits.MAX_COST, pytest.fail, is_disconnected))


@pytest.mark.parametrize(
    ("limit", "value", "accepted_count"),
    [("MAX_QUEUE_LENGTH", 3, 4), ("QUEUE_TIMEOUT_SECONDS", 0.01, 1)],
)
def test_overloaded_pool_rejects_tasks_and_recovers(monkeypatch, limit, value, accepted_count):
    monkeypatch.setattr(limits, limit, value)
    monkeypatch.setenv("EVENHAND_THREADS", "1")
    release = threading.Event()

    async def overload_pool():
        pools = ExecutorPools()
        slow = [
            asyncio.create_task(pools.run_task(limits.MAX_COST, release.wait)) for _ in range(9)
        ]
        while sum(task.done() for task in slow) < len(slow) - accepted_count:
            await asyncio.sleep(0.01)
        assert await pools.run_task(THREAD_COST_THRESHOLD, lambda: "fast") == "fast"
        release.set()
        outcomes = await asyncio.gather(*slow, return_exceptions=True)
        assert [getattr(outcome, "status_code", 200) for outcome in outcomes].count(
            503
        ) == 9 - accepted_count
        assert await pools.run_task(limits.MAX_COST, lambda: "again") == "again"

    try:
        asyncio.run(overload_pool())
    finally:
        release.set()
