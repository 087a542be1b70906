"""The service under load on loopback, against an empty FastAPI route. It needs `wrk`."""

import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
import psutil
from fastapi import FastAPI
from timing import EVENHAND, Measurement, get_data_directory, print_measurements

import evenhand as eh
from evenhand.api.recommender import load_private_copy
from evenhand.service.warmup import warm_up_model, warm_up_rules

# Each line of the plan is a method, a path and a body. wrk sends them in turn.
WRK_SCRIPT = """
local prepared, index, headers = {}, 0, {["Content-Type"] = "application/json"}
function init(args)
  for line in io.lines(args[1]) do
    local method, path, body = line:match("(%S+) (%S+) (.*)")
    prepared[#prepared + 1] = wrk.format(method, path, headers, body)
  end
end
function request() index = index % #prepared + 1; return prepared[index] end
"""

empty_app = FastAPI()


@empty_app.get("/healthz")
async def get_health():
    return {}


@contextlib.contextmanager
def run_server(*command, **environment):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    data_directory = tempfile.TemporaryDirectory()  # The user's own rooms stay untouched.
    server = psutil.Popen(
        [*map(str, command), "--port", str(port)],
        stderr=subprocess.DEVNULL,
        env=os.environ
        | {"XDG_DATA_HOME": data_directory.name, "EVENHAND_DATABASE": ""}
        | environment,
    )
    try:
        while server.poll() is None:
            with contextlib.suppress(httpx.HTTPError):
                httpx.get(f"{url}/healthz", trust_env=False).raise_for_status()
                break
            time.sleep(0.1)
        yield url, server
    finally:
        server.terminate()
        server.wait()
        data_directory.cleanup()


def run_load_test(url, plan, directory, seconds=1):
    """Run `wrk`, and return the response count, the requests per second and the failure count."""
    (directory / "send.lua").write_text(WRK_SCRIPT)
    lines = (f"POST {path} {json.dumps(body)}" if body else f"GET {path} " for path, body in plan)
    (directory / "plan").write_text("\n".join(lines))
    options = f"-t1 -c32 -d{seconds}s --timeout 20s -s send.lua {url} -- plan"
    report = subprocess.check_output(["wrk", *options.split()], cwd=directory, text=True)
    failures = re.findall(r"(?:responses:|connect|read|write|timeout) (\d+)", report)
    count, rate = re.search(r"(\d+) requests in.*Requests/sec: *(\S+)", report, re.S).groups()
    return int(count), float(rate), sum(map(int, failures))


def sample_member_ids(rng, count=5000):
    return [(rng.choice(6040, 4, replace=False) + 1).tolist() for _ in range(count)]


def generate_scores(rng, members, items):
    return {
        f"m{member}": {f"i{item}": int(rng.integers(1, 6)) for item in range(items)}
        for member in range(members)
    }


def generate_mixed_requests(rng):
    rules = ("gfar", "average", "ep-fuzzda", "greedy-lm", "borda")
    for index, members in enumerate(sample_member_ids(rng, 500)):
        guests = {"cy": {str(item): 5 for item in rng.integers(1, 500, 8)}}
        yield "/v1/recommend", {"members": members, "rule": rules[index % len(rules)]}
        yield "/v1/recommend", {"members": members, "guests": guests, "vetoes": {"cy": [1, 2]}}
        yield "/v1/recommend", {"members": members, "k": 20, "chose": [1]}
        yield "/v1/select", {"scores": generate_scores(rng, 4, 20), "k": 3}
        yield "/v1/select", {"scores": generate_scores(rng, 4, 20), "k": 3, "rule": "maxmin"}
        yield f"/v1/items?q={('star', 'godf', 'matrx')[index % 3]}", None
        yield "/healthz", None


def run_soak_test(models, directory, rng):
    served_path = Path(shutil.copy(models["als"], directory / "served.evenhand"))
    plan, sent_count, failure_count, memory, swap_process = (
        list(generate_mixed_requests(rng)),
        0,
        0,
        [],
        None,
    )
    with run_server(EVENHAND, "serve", served_path) as (url, server):
        while sent_count < 100_000:
            if sent_count > 30_000 and swap_process is None:
                swap_process = subprocess.Popen(
                    ["sh", "-c", 'sleep 1; cp "$0" "$1"', models["new"], served_path]
                )
            count, rate, failures = run_load_test(url, plan, directory, 5)
            sent_count, failure_count = sent_count + count, failure_count + failures
            memory.append(server.memory_info().rss // 10**6)
        swap_process.wait()
        load_count = re.search(r'outcome="taken"} (\d+)', httpx.get(f"{url}/metrics").text)[1]
    note = (
        f"{sent_count:,} requests, {failure_count} failed, {int(load_count) - 1} swap; "
        f"RSS samples in MB: {memory}"
    )
    return Measurement("HTTP, mixed requests on 32 connections", 1 / rate, note=note)


def measure_first_start(model, directory):
    """Time `serve` until it is ready, with an empty kernel cache."""
    start = time.perf_counter()
    with run_server(EVENHAND, "serve", model, NUMBA_CACHE_DIR=str(directory / "kernels")):
        seconds = time.perf_counter() - start
    return Measurement("The first `serve` after installing, until ready, auto", seconds)


def run_benchmarks():
    rng, source = np.random.default_rng(11), get_data_directory() / "ml-1m"
    recommend_plan = [
        ("/v1/recommend", {"members": group, "k": 10}) for group in sample_member_ids(rng)
    ]
    small_select_plan = [
        ("/v1/select", {"scores": generate_scores(rng, 4, 20), "k": 3}) for _ in range(100)
    ]
    large_select_plan = [
        ("/v1/select", {"scores": generate_scores(rng, 8, 3706), "k": 20}) for _ in range(4)
    ]
    uvicorn = (
        sys.executable,
        "-m",
        "uvicorn",
        "service:empty_app",
        "--app-dir",
        Path(__file__).parent,
    )
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        models = {model: directory / model for model in ("als", "new", "auto")}
        for path, spec in zip(models.values(), ("als", "als:factors=32", None), strict=True):
            eh.fit(source / "ratings.dat", spec, source / "movies.dat").save(path)
        yield measure_first_start(models["auto"], directory)
        # Fills the cache, so that no background compilation competes with the load tests.
        warm_up_model(load_private_copy(models["auto"]))
        warm_up_model(load_private_copy(models["als"]))
        warm_up_rules()
        with run_server(*uvicorn, "--no-access-log") as (baseline_url, _):
            for workload, model, plan in (
                ("HTTP recommend, 4 members, k = 10, als", "als", recommend_plan),
                ("HTTP recommend, 4 members, k = 10, auto", "auto", recommend_plan),
                ("HTTP select, 4 × 20", "als", small_select_plan),
                ("HTTP select, 8 × 3,706", "als", large_select_plan),
            ):
                with run_server(EVENHAND, "serve", models[model]) as (url, _):
                    trials = [
                        (
                            run_load_test(url, plan, directory),
                            run_load_test(baseline_url, [("/healthz", None)], directory),
                        )
                        for _ in range(3)
                    ]
                (_, evenhand_rate, failure_count), (_, baseline_rate, _) = np.median(trials, axis=0)
                rates = f"{evenhand_rate:,.0f} and {baseline_rate:,.0f} a second"
                note = f"{rates}, {failure_count:.0f} failed"
                yield Measurement(
                    workload, 1 / evenhand_rate, 1 / baseline_rate, "empty route", note
                )
        yield run_soak_test(models, directory, rng)


if __name__ == "__main__":
    print_measurements(run_benchmarks())
