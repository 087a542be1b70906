"""The room routes, on a server with an operator's token, on both databases."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import segno
from pydantic import TypeAdapter
from room_client import OPERATOR_TOKEN, RoomClient, create_room, make_headers

from evenhand.rooms import views
from evenhand.service import limits

pytestmark = pytest.mark.xdist_group("service")

FILM, OTHER_FILM = "Signal from Kelvara", "Dust over Cinder Mesa"
EXPORT = f"Date,Name,Year,Letterboxd URI,Rating\n2020-01-01,{FILM},1999,u,5\n,Nope,1950,v,2\n"


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def server(request, serve, model_file):
    arguments = []
    if request.param == "postgresql":
        arguments = ["--database", request.getfixturevalue("create_postgresql_database")()]
    server = serve(model_file, *arguments, EVENHAND_TOKEN=OPERATOR_TOKEN)
    yield server
    server.stop()
    assert "A request failed" not in server.log


@pytest.fixture
def client(server):
    return server.client


def list_operations(client):
    paths = client.get("/openapi.json").json()["paths"]
    return [(method, path) for path in paths for method in paths[path] if path.startswith("/v1/")]


def fetch_typed(room, schema, *arguments, **options):
    result = room.fetch_json(*arguments, **options)
    TypeAdapter(schema).validate_python(result, extra="forbid")
    return result


def test_members_rate_vote_and_record_a_session(client):
    host, invitation = create_room(client)
    assert fetch_typed(invitation, views.Invitation, "GET", "/invitation")["role"] == "invite"
    ann, ben = invitation.add_member("Ann"), invitation.add_member("Ben")
    questions = fetch_typed(ann, views.Items, "GET", "/questions?count=3")["items"]
    ann.fetch_json("PUT", "/ratings", {"ratings": {item["id"]: 4 for item in questions}})
    assert len(fetch_typed(ann, views.Tastes, "GET", "/ratings")["ratings"]) == 3
    ben.fetch_json("PUT", "/ratings", {"ratings": {FILM: 5}})
    ben.fetch_json("PATCH", "", {"k": 2})
    ben.fetch_json("PUT", "/vetoes", {"item": OTHER_FILM})
    items = [item["id"] for item in ben.fetch_json("GET")["list"]["items"]]
    for member in (ann, ben):
        member.fetch_json("PUT", "/votes", {"votes": {items[0]: "fine", items[1]: "yes"}})
    view = fetch_typed(host, views.RoomView, "GET")
    assert [member["name"] for member in view["members"]] == ["Ann", "Ben"]
    assert (view["winner"]["id"], view["waiting_for"]) == (items[1], [])

    body = {"item": items[1], "round": view["round"], "date": "2027-01-06"}
    for member in (ann, ben):
        member.fetch_json("POST", "/evenings", body)
    assert ben.send_request("POST", "/evenings", body | {"item": items[0]}).status_code == 409
    [session] = fetch_typed(ann, views.RoomView, "GET")["evenings"]
    ledger = host.fetch_json("GET", "/export")["ledger"]
    other_host, _ = create_room(client)
    other_host.fetch_json("POST", "/ledger", ledger)
    assert len(other_host.fetch_json("GET")["evenings"]) == 1
    ann.fetch_json("DELETE", f"/evenings/{session['id']}")
    assert ann.fetch_json("GET")["evenings"] == []


def test_member_token_searches_and_imports_files(client):
    ann = create_room(client)[1].add_member("Ann")
    assert ann.fetch_json("GET", "/items?q=signal+from+kelv")["items"][0]["id"] == FILM
    summary = fetch_typed(ann, views.ImportSummary, "POST", "/ratings/import", content=EXPORT)
    assert (summary["matched_count"], summary["unmatched_count"]) == (1, 1)
    ann.fetch_json("PUT", "/matches", {"matches": {"Nope (1950)": None}})
    assert ann.fetch_json("GET", "/ratings")["unmatched"] == []
    ann.fetch_json("PUT", "/pool?name=shelf.txt", content=f"{FILM}\n{OTHER_FILM}\n")
    assert ann.fetch_json("GET")["pool"] == {"name": "shelf.txt", "item_count": 2}
    ann.fetch_json("DELETE", "/pool")
    assert ann.fetch_json("GET")["pool"] is None


def test_poll_round_trips_through_export(client):
    host, invitation = create_room(client, mode="poll")
    table, route = "member,Pizza,Sushi\nAnn,1,5\nBen,2,4\n", "/table?preview=true"
    assert invitation.send_request("POST", route, content=table).status_code == 403
    assert host.fetch_json("POST", route, content=table)["members"] == ["Ann", "Ben"]
    assert host.fetch_json("GET")["members"] == []
    host.fetch_json("POST", "/table", content=table)
    host.fetch_json("PUT", "/options", {"add": ["Tacos"]})
    view = fetch_typed(host, views.RoomView, "GET")
    tacos = next(option["id"] for option in view["options"] if option["title"] == "Tacos")
    scores = {member["id"]: {tacos: 9} for member in view["members"]}
    host.fetch_json("PUT", "/scores", {"scores": scores})
    content = host.send_request("GET", "/export").content
    room = client.post("/v1/rooms/import", content=content, headers=make_headers(OPERATOR_TOKEN))
    copy = RoomClient(client, room.json()["id"], room.json()["host_token"])
    assert copy.fetch_json("GET")["winner"]["title"] == "Tacos"


def test_room_tokens_open_no_operator_route_and_no_other_room(client):
    host, invitation = create_room(client)
    other_host, _ = create_room(client)
    other_host.add_member("Cy")
    before = other_host.fetch_json("GET")
    bodies = {
        "tokens": {"role": "host"},
        "members": {"name": "Di"},
        "qr-code": {"text": "http://localhost/"},
        "votes": {"votes": {}},
        "scores": {"scores": {}},
        "matches": {"matches": {}},
        "vetoes": {"item": FILM},
        "evenings": {"item": FILM, "round": 1},
    }
    for method, template in [*list_operations(client), ("get", "/metrics")]:
        path = re.sub(r"\{\w+}", "1", template.replace("{room_id}", other_host.room_id))
        body = bodies.get(template.rpartition("/")[2], {})
        for headers in ({}, make_headers(host.token), make_headers(invitation.token)):
            response = client.request(method, path, json=body, headers=headers)
            assert response.status_code == 401, (method, template, response.text)
    assert other_host.fetch_json("GET") == before
    assert replace(host, token=OPERATOR_TOKEN).send_request("GET").status_code == 401


def test_invitation_and_viewer_have_limited_roles(client):
    host, invitation = create_room(client)
    viewer = replace(host, token=host.fetch_json("POST", "/tokens", {"role": "viewer"})["token"])
    assert viewer.fetch_json("GET")["role"] == "viewer"
    for route in ("", "/events", "/export", "/items"):
        assert invitation.send_request("GET", route).status_code == 403
    assert viewer.send_request("PATCH", "", {"k": 1}).status_code == 403
    host.fetch_json("POST", "/tokens", {"role": "invite", "revoke": True})
    assert invitation.send_request("POST", "/members", {"name": "Ann"}).status_code == 401


def test_linking_a_stored_user_requires_operator_token(client):
    host, _ = create_room(client)
    route = f"/members/{host.add_member('Di').member_id}"
    for token, expected_status in [("", 403), (host.token, 403), (OPERATOR_TOKEN, 200)]:
        response = host.send_request("PATCH", route, {"user": "Ann"}, {"X-Operator-Token": token})
        assert response.status_code == expected_status


def test_host_acts_for_managed_members_only(client):
    host, invitation = create_room(client)
    for creator, name, expected_status in [(host, "Ann", 200), (invitation, "Ben", 403)]:
        route = f"/ratings?member={creator.add_member(name).member_id}"
        assert host.send_request("GET", route).status_code == expected_status


def test_qr_code_encodes_link_and_tokens_stay_out_of_logs(server):
    host, invitation = create_room(server.client)
    link = f"{server.url}/#room={host.room_id}&invite={invitation.token}"
    image = host.fetch_json("POST", "/qr-code", {"text": link})["image"]
    assert image == segno.make_qr(link).svg_data_uri(scale=6, light="white")
    assert server.client.get("/").headers["referrer-policy"] == "no-referrer"
    metrics = server.client.get("/metrics", headers=make_headers(OPERATOR_TOKEN)).text
    assert 'route="/v1/rooms/{room_id}/qr-code"' in metrics
    for secret in (host.room_id, host.token, invitation.token, OPERATOR_TOKEN):
        assert secret not in server.log + metrics


@pytest.mark.parametrize(
    ("method", "route", "content", "expected_status"),
    [
        ("POST", "/members", b'{"name": "\\u0000"}', 422),
        ("POST", "/members", b'{"name": "\\ud800"}', 422),
        ("POST", "/members", b'{"name": ', 422),
        ("PUT", "/options", bytes(limits.MAX_ROOM_BODY_BYTES + 1), 413),
        ("POST", "/ledger", b"\xff{", 422),
        ("POST", "/ledger", b"[" * 500_000, 422),
        ("POST", "/table", b"", 422),
        ("GET", "?member=%00", b"", 422),
        ("PATCH", "/members/unknown", b"{}", 404),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_input_is_rejected(client, method, route, content, expected_status):
    headers = {"Content-Type": "application/json"}
    response = create_room(client)[0].send_request(method, route, None, headers, content=content)
    assert response.status_code == expected_status, response.text
    assert isinstance(response.json()["detail"], str)


def test_rate_limit_applies_to_one_token(client):
    host, invitation = create_room(client)
    responses = (host.send_request("GET", "/export") for _ in range(500))
    rejected = next(response for response in responses if response.status_code != 200)
    assert (rejected.status_code, rejected.headers["retry-after"]) == (429, "1")
    assert invitation.send_request("GET", "/invitation").status_code == 200


def test_concurrent_writes_are_all_kept(client):
    host, invitation = create_room(client)
    names = [f"Member {index}" for index in range(8)]
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(invitation.add_member, names))
    assert sorted(member["name"] for member in host.fetch_json("GET")["members"]) == names


def test_stream_follows_changes_until_its_token_is_revoked(client):
    host, invitation = create_room(client)
    ann = invitation.add_member("Ann")
    with ann.stream_versions() as ann_versions, host.stream_versions() as host_versions:
        assert next(ann_versions) == next(host_versions) == host.fetch_json("GET")["version"]
        version = host.fetch_json("PATCH", "", {"k": 3})["version"]
        assert next(ann_versions) == next(host_versions) == version
        version = host.fetch_json("DELETE", f"/members/{ann.member_id}")["version"]
        assert (list(ann_versions), next(host_versions)) == ([], version)
        host.fetch_json("DELETE")
        assert list(host_versions) == []
