"""Startup, model reloading, multiple workers and shutdown."""

import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import psutil
import pytest
from serving import wait_until

import evenhand as eh
from evenhand.cli import main
from evenhand.data.demo import film_ratings

pytestmark = pytest.mark.xdist_group("service")

TOKEN = "a-long-enough-secret"
GROUP = {"members": ["Ann", "Dee"]}
EXPLAINED_GROUP = GROUP | {"explain": True}


def get_startup_error(*arguments):
    command = [sys.executable, "-m", "evenhand", "serve", *map(str, arguments)]
    run = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (run.returncode, len(run.stderr.splitlines())) == (2, 1), run.stderr
    return run.stderr


@pytest.mark.parametrize(
    ("arguments", "token", "message"),
    [
        (["--host", "0.0.0.0"], "", "--no-token"),
        (["--allow-host", "films.example"], "", "--no-token"),
        ([], "short", "at least 16"),
        (["--no-token"], TOKEN, "Remove one"),
        (["--workers", "0"], "", "from 1 to"),
    ],
)
def test_unsafe_options_are_rejected(monkeypatch, capsys, arguments, token, message):
    monkeypatch.setenv("EVENHAND_TOKEN", token)
    assert main(["serve", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_invalid_model_or_busy_port_prints_one_line(tmp_path):
    (tmp_path / "bad").write_text("not a model")
    assert f"{tmp_path / 'bad'} is not an evenhand model" in get_startup_error(
        tmp_path / "bad", "--port", 0
    )
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert "in use" in get_startup_error("--port", busy.getsockname()[1])


def test_sigterm_interrupts_warmup(serve, tmp_path):
    server = serve(NUMBA_CACHE_DIR=str(tmp_path))
    assert server.client.get("/healthz").status_code == 503
    assert server.stop() == 0
    assert not list(tmp_path.rglob("branching*")), "compilation continued"
    assert not list(server.directory.glob("*evenhand-*"))


def test_token_is_required_and_shutdown_is_graceful(serve):
    server = serve(EVENHAND_TOKEN=TOKEN).wait_until_warm()
    client, token = server.client, {"Authorization": f"Bearer {TOKEN}"}
    for path in ("/v1/rules", "/metrics"):
        assert client.get(path).status_code == 401
        assert client.get(path, headers={"Authorization": "Bearer wrong"}).status_code == 401
        assert client.get(path, headers=token).status_code == 200
    assert client.get("/").status_code == 200
    assert "has no model" in client.post("/v1/recommend", json=GROUP, headers=token).text

    scores = np.random.default_rng(0).random((40, 300)).tolist()
    slow = {
        "scores": {member: dict(enumerate(row)) for member, row in enumerate(scores)},
        "rule": "maxmin:solver=exact,work=1e9",
    }
    assert client.post("/v1/select", json=slow).status_code == 401
    sent = threading.Event()
    trace = {"trace": lambda event, _: "receive_response_headers" in event and sent.set()}
    with ThreadPoolExecutor() as pool:
        future = pool.submit(client.post, "/v1/select", json=slow, headers=token, extensions=trace)
        sent.wait()
        client.get("/healthz")
        server.process.terminate()
    assert future.result().status_code == 200
    assert server.process.wait(60) == 0
    assert not list(server.directory.glob("*evenhand-*"))


@pytest.mark.usefixtures("server")  # It compiles once what each worker would compile.
def test_workers_reload_valid_model_and_reject_corrupt_one(serve, model_file, tmp_path):
    served, fresh = tmp_path / "served", eh.fit(film_ratings(1), "als:factors=4,sweeps=2")
    shutil.copy(model_file, served)
    fresh.save(tmp_path / "fresh")
    server = serve(served, "--workers", 2)
    old, new = (model.recommend(**GROUP).to_dict() for model in (eh.load(model_file), fresh))

    def fetch_lists():
        """New connections, so that both workers receive requests."""
        with httpx.Client(headers={"Connection": "close"}, timeout=300, trust_env=False) as client:
            responses = [
                client.post(f"{server.url}/v1/recommend", json=EXPLAINED_GROUP) for _ in range(12)
            ]
        assert all(response.json() in (old, new) for response in responses)
        return [response.json() for response in responses]

    # In place, which would crash a process that had mapped the file itself.
    served.write_bytes((tmp_path / "fresh").read_bytes()[:-9])
    wait_until(lambda: new not in fetch_lists() and "Keeping the old model" in server.log)
    assert new not in fetch_lists()
    shutil.copyfile(tmp_path / "fresh", served)
    wait_until(lambda: old not in fetch_lists())
    metrics = server.client.get("/metrics").text
    assert 'evenhand_model_files_total{outcome="refused"} 1' in metrics
    assert 'evenhand_model_files_total{outcome="taken"} 2' in metrics
    assert server.stop() == 0
    assert not list(server.directory.glob("*evenhand-*"))


def list_model_copies(directory):
    return list(directory.glob("*evenhand-*/model.evenhand"))


@pytest.mark.usefixtures("server")
@pytest.mark.parametrize("worker_count", [1, 2])
def test_sighup_removes_the_model_copy(serve, model_file, worker_count):
    previous_handler = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # pytest may run under nohup.
    try:
        server = serve(model_file, "--workers", worker_count)
    finally:
        signal.signal(signal.SIGHUP, previous_handler)
    assert len(list_model_copies(server.directory)) == 1
    assert list_model_copies(server.directory)[0].parent.stat().st_mode & 0o777 == 0o700
    server.process.send_signal(signal.SIGHUP)
    assert server.process.wait(120) == 0
    assert not list(server.directory.glob("*evenhand-*"))


@pytest.mark.usefixtures("server")
def test_startup_removes_only_orphaned_model_copies(serve, model_file, tmp_path):
    running = serve(model_file, TMPDIR=str(tmp_path))
    running_copies = list_model_copies(tmp_path)
    killed = serve(model_file, "--workers", 2, TMPDIR=str(tmp_path))
    workers = psutil.Process(killed.process.pid).children()
    killed.process.kill()
    killed.process.wait()
    wait_until(lambda: all(map(has_exited, workers)))
    assert len(list_model_copies(tmp_path)) == 2
    serve(TMPDIR=str(tmp_path)).stop()
    assert list_model_copies(tmp_path) == running_copies
    assert running.stop() == 0


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
