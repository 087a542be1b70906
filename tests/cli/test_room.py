import io
import os
import re
import socket
import stat
import subprocess
import sys
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import httpx
import psutil
import pytest
import segno
from serving import wait_until

import evenhand as eh
from evenhand.cli import film_model
from evenhand.cli.addresses import list_local_addresses
from evenhand.cli.room import _list_base_urls
from evenhand.readers import downloads
from evenhand.rooms import Credentials, Database, RoomService
from evenhand.service import server

LOOPBACK_OPTIONS = ("--host", "127.0.0.1", "--port", "0")


def parse_links(text):
    """Return the fragment parameters of the host's link and the invitation, merged."""
    links = re.findall(r"^http://\S+$", text, re.MULTILINE)
    return {name: value for link in links for name, value in parse_qsl(urlsplit(link).fragment)}


@pytest.fixture(autouse=True)
def data_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    for name in ("EVENHAND_TOKEN", "EVENHAND_DATABASE"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "data/evenhand"


@pytest.fixture
def server_calls(monkeypatch):
    """Replaces the blocking server, and records its arguments."""
    calls = []

    def run_server(model_file, host, port, policy, worker_count, on_start, database_url):
        calls.append(SimpleNamespace(model_file=model_file, policy=policy, url=database_url))
        on_start(f"http://{host}:8000/")

    monkeypatch.setattr(server, "run_server", run_server)
    return calls


@pytest.fixture
def run_room(run, mirror, server_calls):
    def run_command(*arguments):
        return run("room", *arguments, *LOOPBACK_OPTIONS, "--mirror", mirror)

    return run_command


@pytest.fixture
def set_interfaces(monkeypatch):
    def set_addresses(addresses, inactive_names=()):
        entries = {
            name: [SimpleNamespace(family=socket.AF_INET, address=address)]
            for name, address in addresses.items()
        }
        stats = {name: SimpleNamespace(isup=name not in inactive_names) for name in addresses}
        monkeypatch.setattr(psutil, "net_if_addrs", lambda: entries)
        monkeypatch.setattr(psutil, "net_if_stats", lambda: stats)

    return set_addresses


def test_first_run_fits_small_model_and_second_reuses_it(run_room, server_calls, tmp_path):
    first = run_room()
    assert first.status == 0, first.err
    for expected in ("ml-32m", "GB of memory", "Fetching ml-latest-small: 100%", "Training: 100%"):
        assert expected in first.err
    assert eh.load(server_calls[0].model_file).recommend([2]).titles == ["Dawn (1990)"]
    (tmp_path / "ml-latest-small.zip").unlink()
    second = run_room()
    assert second.err.startswith("Reopened the room.")
    assert parse_links(second.out)["room"] == parse_links(first.out)["room"]


def test_switch_to_ml_32m_keeps_room_and_becomes_default(run_room, server_calls):
    results = [run_room(), run_room("--data-set", "ml-32m"), run_room()]
    assert len({parse_links(result.out)["room"] for result in results}) == 1
    assert [call.model_file.stem for call in server_calls] == ["ml-latest-small", *["ml-32m"] * 2]


@pytest.mark.parametrize(
    ("answer", "expected"), [("y\n", "ml-32m"), ("\n", "ml-latest-small"), ("", "ml-latest-small")]
)
def test_prompt_selects_data_set(run_room, server_calls, monkeypatch, answer, expected):
    monkeypatch.setattr(film_model, "_is_interactive", lambda: True)
    monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
    assert "Use ml-32m" in run_room().err
    assert server_calls[0].model_file.stem == expected


def test_failed_download_starts_no_server(run_room, server_calls, tmp_path):
    (tmp_path / "ml-latest-small.zip").write_bytes(b"truncated")
    result = run_room()
    assert (result.status, server_calls) == (2, [])
    assert "checksum" in result.err


def test_each_name_model_and_database_has_its_own_room(run_room, tmp_path, examples):
    eh.fit(examples / "ratings.csv", model="popular").save("own.evenhand")
    variants = [
        ["own.evenhand"],
        ["--no-model"],
        ["--no-model", "--name", "Lunch"],
        ["--no-model", "--database", f"sqlite:///{tmp_path}/other.db"],
    ]
    first, second = (
        [parse_links(run_room(*arguments).out)["room"] for arguments in variants] for _ in range(2)
    )
    assert first == second
    assert len(set(first)) == len(variants)
    assert not downloads.get_cache_directory().exists()


def test_deleted_room_is_replaced(run_room):
    links = parse_links(run_room("--no-model").out)
    RoomService(database := Database(), lambda: None).delete_room(
        Credentials(links["room"], links["host"])
    )
    database.close()
    result = run_room("--no-model")
    assert "Created a new room" in result.err
    assert parse_links(result.out)["room"] != links["room"]


def test_tokens_are_private(run_room, server_calls, data_directory):
    results = [run_room("--no-model"), run_room("--no-model")]
    token_path = data_directory / "operator-token"
    token = token_path.read_text().strip()
    assert [call.policy.token for call in server_calls] == [token.encode()] * 2
    assert stat.S_IMODE(token_path.stat().st_mode) == 0o600
    stored = b"".join(path.read_bytes() for path in data_directory.rglob("*") if path.is_file())
    for result in results:
        assert token not in result.out + result.err
        links = parse_links(result.out)
        assert links["host"].encode() not in stored
        assert links["invite"].encode() not in stored


def test_configured_token_is_used_and_not_stored(
    run_room, server_calls, data_directory, monkeypatch
):
    monkeypatch.setenv("EVENHAND_TOKEN", "t" * 20)
    assert run_room("--no-model").status == 0
    assert server_calls[0].policy.token == b"t" * 20
    assert not (data_directory / "operator-token").exists()


@pytest.mark.parametrize("pattern", ["operator-token", "opened-rooms/*.json"])
def test_corrupt_state_file_is_reported(run_room, data_directory, pattern):
    run_room("--no-model")
    (path,) = data_directory.glob(pattern)
    path.write_bytes(b"\xff{")
    assert str(path) in run_room("--no-model").error_line


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--no-model", "--data-set", "ml-32m"], "only one of"),
        (["--data-set", "ml-1m"], "ml-latest-small"),
        (["--name", "x" * 5000], "--name"),
        (["--database", "not a url"], "database"),
    ],
)
def test_invalid_argument_fails_before_download(run_room, arguments, expected):
    assert expected in run_room(*arguments).error_line
    assert not downloads.get_cache_directory().exists()


def test_port_in_use_fails_before_download(run, mirror):
    result = run("room", "--host", "127.0.0.1", "--port", urlsplit(mirror).port, "--mirror", mirror)
    assert "Cannot listen" in result.error_line
    assert not downloads.get_cache_directory().exists()


def test_qr_code_encodes_invitation(run_room):
    lines = run_room("--no-model").out.splitlines()
    (invitation,) = (line for line in lines if "&invite=" in line)
    rows = [
        [character not in light_characters for character in line]
        for line in lines[lines.index(invitation) + 2 :]
        for light_characters in ("█▀", "█▄")
    ]
    expected = [list(map(bool, row)) for row in segno.make_qr(invitation).matrix_iter()]
    assert rows[: len(expected)] == expected


def test_addresses_are_ranked_for_phones(set_interfaces):
    addresses = {"lo": "127.0.0.1", "docker0": "172.17.0.1", "vboxnet0": "192.168.56.1"}
    addresses |= {"eth0": "192.168.0.9", "eth1": "169.254.3.4", "wlan0": "10.0.0.7"}
    set_interfaces(addresses, inactive_names=["eth0"])
    assert list_local_addresses() == ["10.0.0.7", "192.168.56.1", "172.17.0.1"]


@pytest.mark.parametrize(
    ("addresses", "expected"), [({"en0": "192.168.1.5"}, "192.168.1.5"), ({}, "127.0.0.1")]
)
def test_wildcard_address_is_resolved(set_interfaces, addresses, expected):
    set_interfaces(addresses)
    assert _list_base_urls("http://0.0.0.0:81/") == [f"http://{expected}:81/"]


def test_links_open_room_but_not_operator_routes(tmp_path, data_directory):
    log_path = tmp_path / "log.txt"
    command = [sys.executable, "-m", "evenhand", "room", "--no-model", *LOOPBACK_OPTIONS]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252", "TMPDIR": str(tmp_path)}
    with log_path.open("wb") as log:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment
        )
    try:
        wait_until(lambda: process.poll() is not None or b"Serving on" in log_path.read_bytes())
        output = log_path.read_text("utf-8")
        assert "█" in output
        links, base_url = parse_links(output), re.search(r"Serving on (\S+)/", output)[1]

        def send_request(method, path, token, body=None):
            headers = {"Authorization": f"Bearer {token}"}
            return httpx.request(
                method, base_url + path, headers=headers, json=body, timeout=300, trust_env=False
            )

        path = f"/v1/rooms/{links['room']}"
        assert send_request("POST", f"{path}/members", links["invite"], {"name": "Ann"}).is_success
        view = send_request("GET", path, links["host"]).json()
        assert (view["mode"], view["members"][0]["name"]) == ("poll", "Ann")
        for token in (links["host"], links["invite"], "none"):
            assert send_request("GET", "/metrics", token).status_code == 401
            assert send_request("POST", "/v1/select", token, {}).status_code == 401
            assert send_request("POST", "/v1/rooms", token, {}).status_code == 401
        operator_token = (data_directory / "operator-token").read_text().strip()
        assert send_request("GET", "/metrics", operator_token).is_success
    finally:
        process.terminate()
        process.wait(120)
    assert process.returncode == 0
