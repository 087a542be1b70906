"""An HTTP client for one token of a room."""

import contextlib
import json
from dataclasses import dataclass, replace

import httpx

OPERATOR_TOKEN = "the-operator's-test-token"


def make_headers(token):
    return {"Authorization": f"Bearer {token}"}


@dataclass(frozen=True)
class RoomClient:
    client: httpx.Client
    room_id: str
    token: str
    member_id: str | None = None

    def send_request(self, method, route="", body=None, headers=None, **options):
        headers = make_headers(self.token) | (headers or {})
        path = f"/v1/rooms/{self.room_id}{route}"
        return self.client.request(method, path, json=body, headers=headers, **options)

    def fetch_json(self, method, route="", body=None, **options):
        response = self.send_request(method, route, body, **options)
        assert response.status_code == 200, response.text
        return response.json()

    def add_member(self, name):
        member = self.fetch_json("POST", "/members", {"name": name})
        return replace(self, token=member["token"], member_id=member["id"])

    @contextlib.contextmanager
    def stream_versions(self):
        path = f"/v1/rooms/{self.room_id}/events"
        with self.client.stream("GET", path, headers=make_headers(self.token)) as response:
            assert response.status_code == 200, response.read()
            assert response.headers["content-type"].startswith("text/event-stream")
            lines = response.iter_lines()
            yield (json.loads(line[5:])["version"] for line in lines if line.startswith("data:"))


def create_room(client, **body):
    """Return the clients of a new room's host and invitation."""
    response = client.post("/v1/rooms", json=body, headers=make_headers(OPERATOR_TOKEN))
    assert response.status_code == 200, response.text
    room = response.json()
    return [RoomClient(client, room["id"], room[key]) for key in ("host_token", "invite_token")]
