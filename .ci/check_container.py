"""Run the steps of the Dockerfile and compose.yaml without a container engine.

Usage: check_container.py PYTHON, the interpreter that stands in for the base image's.

The image's paths map to a temporary directory, its addresses to loopback, and its user to the
current one. A local PostgreSQL stands in for the `database` service.
"""

import contextlib
import json
import os
import re
import secrets
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import yaml

CHECKOUT = Path(__file__).resolve().parent.parent
START_TIMEOUT_SECONDS = 180


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def read_instructions():
    text = (CHECKOUT / "Dockerfile").read_text().replace("\\\n", " ")
    return re.findall(r"^([A-Z]+) +(.+)$", text, re.MULTILINE)


def read_services(variables):
    """Interpolate ${NAME:-default} and ${NAME:?message}, and return the services."""

    def interpolate(match):
        name, operator, default = match.groups()
        is_secret = name.endswith(("TOKEN", "PASSWORD"))
        assert (operator == "?") == is_secret, f"only secrets have no default: {name}"
        return variables[name] if is_secret else variables.get(name, default)

    text = (CHECKOUT / "compose.yaml").read_text()
    return yaml.safe_load(re.sub(r"\$\{(\w+):([-?])(.*?)\}", interpolate, text))["services"]


class Image:
    """Executes the Dockerfile's instructions, with the file system at `root`."""

    def __init__(self, root, python):
        self.root, self.python, self.port = root, python, find_free_port()
        self.settings, self.stage_roots, self.stage_name = {}, {}, None
        self.environment = {}

    def map_text(self, text):
        text = re.sub(r"\b8000\b", str(self.port), text).replace("0.0.0.0", "127.0.0.1")
        text = text.replace("-o 10001", f"-o {os.getuid()}")
        return re.sub(r"(?<![\w/.])/(?=(opt|data)\b)", f"{self.root}/", text)

    def start_stage(self, argument):
        base, _, name = argument.partition(" AS ")
        script = "import sys; print('python:%d.%d-slim' % sys.version_info[:2], sys.executable)"
        expected_base, executable = subprocess.check_output(
            [self.python, "-c", script], text=True, cwd="/"
        ).split()
        assert base == expected_base, f"the base image is {base}, but PYTHON is {expected_base}"
        if self.stage_name:
            self.stage_roots[self.stage_name] = self.root.rename(self.root.parent / self.stage_name)
        self.stage_name = name
        (self.root / "bin").mkdir(parents=True)
        (self.root / "bin/python").symlink_to(executable)
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("EVENHAND_", "NUMBA_", "PYTHON", "XDG_", "PG"))
        } | {"PATH": f"{self.root}/bin:{os.defpath}"}

    def copy_files(self, argument):
        *sources, destination = argument.split()
        if sources[0].startswith("--from="):
            context = self.stage_roots[sources.pop(0).removeprefix("--from=")]
        else:
            context, patterns = CHECKOUT, (CHECKOUT / ".dockerignore").read_text().splitlines()
            assert all(f"!{Path(source).parts[0]}" in patterns for source in sources), sources
        target = self.root / destination.lstrip("/")
        for source in (context / source.lstrip("/") for source in sources):
            if source.is_dir():
                shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
            else:
                assert destination.endswith("/"), destination
                target.mkdir(parents=True, exist_ok=True)
                shutil.copy(source, target)

    def build(self):
        for instruction, argument in read_instructions():
            print(instruction, " ".join(argument.split())[:90], flush=True)
            match instruction:
                case "FROM":
                    self.start_stage(argument)
                case "COPY":
                    self.copy_files(argument)
                case "RUN":
                    command = ["sh", "-c", self.map_text(argument)]
                    subprocess.run(command, env=self.environment, cwd=self.root, check=True)
                case "ENV":
                    text = self.map_text(argument).replace("$PATH", self.environment["PATH"])
                    self.environment |= dict(pair.split("=", 1) for pair in shlex.split(text))
                case (
                    "USER" | "WORKDIR" | "VOLUME" | "EXPOSE" | "ENTRYPOINT" | "CMD" | "HEALTHCHECK"
                ):
                    self.settings[instruction] = self.map_text(argument)
                case _:
                    raise NotImplementedError(instruction)
        assert int(self.settings["USER"]) > 0, "the image runs as root"

    def start_process(self, arguments, environment, **options):
        return subprocess.Popen(
            [*json.loads(self.settings["ENTRYPOINT"]), *map(self.map_text, arguments)],
            env=self.environment | environment,
            cwd=self.settings["WORKDIR"],
            **options,
        )

    def is_healthy(self):
        command = json.loads(self.settings["HEALTHCHECK"].partition(" CMD ")[2])
        return subprocess.run(command, env=self.environment, capture_output=True).returncode == 0


def wait_until(condition, process):
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    while not condition():
        assert process.poll() is None, f"{process.args} exited with status {process.returncode}"
        assert time.monotonic() < deadline, f"{process.args} timed out"
        time.sleep(0.5)


@contextlib.contextmanager
def stop_on_exit(process):
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


@contextlib.contextmanager
def run_database(service):
    """Start PostgreSQL as the official image does from `service`, and yield its port."""
    settings, port = service["environment"], find_free_port()
    binaries = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent
    user = "postgres" if os.getuid() == 0 else None  # PostgreSQL refuses to run as root.
    with tempfile.TemporaryDirectory() as directory:
        shutil.chown(directory, user or os.getuid())
        Path(directory, "password").write_text(settings["POSTGRES_PASSWORD"])
        shutil.chown(Path(directory, "password"), user or os.getuid())
        environment = {
            "PATH": f"{binaries}:{os.defpath}",
            "PGPORT": str(port),
            "PGHOST": "127.0.0.1",
        }
        environment |= {"PGUSER": settings["POSTGRES_USER"], "PGDATA": f"{directory}/cluster"}
        environment |= {"PGPASSWORD": settings["POSTGRES_PASSWORD"]}
        options = {"user": user, "cwd": directory, "env": environment}
        options |= {"stdout": subprocess.DEVNULL}
        command = ["initdb", "--no-sync", "--auth=scram-sha-256", "--pwfile=password", "-EUTF8"]
        subprocess.run([*command, "-U", settings["POSTGRES_USER"]], check=True, **options)
        command = ["postgres", "-h", "127.0.0.1", "-k", directory, "--log_min_messages=panic"]
        with stop_on_exit(subprocess.Popen(command, **options)) as process:
            probe = service["healthcheck"]["test"][1:]
            wait_until(lambda: subprocess.run(probe, **options).returncode == 0, process)
            subprocess.run(["createdb", settings["POSTGRES_DB"]], check=True, **options)
            yield port


def send_request(client, method, path, token, body=None):
    response = client.request(method, path, headers={"Authorization": f"Bearer {token}"}, json=body)
    assert response.status_code == 200, f"{method} {path}: {response.text}"
    return response.json()


def check_room(client, operator_token):
    """Use a room, and return its path and a member's token."""
    assert client.post("/v1/rooms", json={}).status_code == 401
    assert "<html" in client.get("/").text
    room = send_request(client, "POST", "/v1/rooms", operator_token, {})
    path = f"/v1/rooms/{room['id']}"
    member = send_request(client, "POST", f"{path}/members", room["invite_token"], {"name": "Zoë"})
    for _ in range(2):
        items = send_request(client, "GET", f"{path}/questions", member["token"])["items"]
        body = {"ratings": {items[0]["id"]: 5, items[1]["id"]: 1}}
        send_request(client, "PUT", f"{path}/ratings", member["token"], body)
    shortlist = send_request(client, "GET", path, member["token"])["list"]
    assert (shortlist["rule"], bool(shortlist["items"])) == ("consensus", True), shortlist
    return path, member["token"]


@contextlib.contextmanager
def run_server(image, arguments, environment):
    """Yield a client once the health check passes. Afterwards, assert that nothing was compiled."""
    assert not image.is_healthy()
    environment = environment | {"NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1"}
    base_url = f"http://127.0.0.1:{image.port}"
    with tempfile.TemporaryFile("w+") as log:
        with (
            stop_on_exit(image.start_process(arguments, environment, stdout=log)) as process,
            httpx.Client(base_url=base_url, timeout=60, trust_env=False) as client,
        ):
            wait_until(image.is_healthy, process)
            yield client
        assert process.returncode == 0, f"SIGTERM gave the status {process.returncode}"
        log.seek(0)
        cache_log = log.read()
    assert "data loaded from" in cache_log, "the kernel cache was not read"
    compiled_kernels = re.findall(r"data saved to .*/(.+)", cache_log)
    assert not compiled_kernels, f"missing from the kernel cache: {compiled_kernels}"


def check_services(image, scratch):
    operator_token, model_file = secrets.token_hex(), "/data/films.evenhand"
    variables = {"EVENHAND_TOKEN": operator_token, "EVENHAND_MODEL": model_file}
    services = read_services(variables | {"POSTGRES_PASSWORD": f"p@ss/{secrets.token_hex()}"})
    assert "ports" not in services["database"], "the database must not be published"
    environment = {"TMPDIR": str(scratch), "EVENHAND_TOKEN": operator_token}

    script = "from evenhand.data.demo import film_ratings as f; f().write_csv('ratings.csv')"
    options = {"env": image.environment, "cwd": image.settings["WORKDIR"]}
    subprocess.run(["python", "-c", script], check=True, **options)
    assert image.start_process(["fit", "ratings.csv", "-o", model_file], environment).wait() == 0

    with run_server(image, json.loads(image.settings["CMD"]), environment) as client:
        send_request(client, "POST", "/v1/rooms", operator_token, {})
    (sqlite_file,) = Path(image.settings["VOLUME"]).rglob("*.sqlite")
    shutil.rmtree(sqlite_file.parent)

    with run_database(services["database"]) as port:
        environment = {"TMPDIR": str(scratch)} | {
            name: value.replace("@database/", f"@127.0.0.1:{port}/")
            for name, value in services["evenhand"]["environment"].items()
        }
        assert "@127.0.0.1:" in environment["EVENHAND_DATABASE"], "expected the host `database`"
        arguments = shlex.split(services["evenhand"]["command"])
        with run_server(image, arguments, environment) as client:
            path, token = check_room(client, operator_token)
        with run_server(image, arguments, environment) as client:
            assert send_request(client, "GET", path, token)["members"][0]["name"] == "Zoë"
    assert not sqlite_file.exists(), "the compose service must use PostgreSQL"


def check_container(python):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Terminated."))  # Stops the child processes.
    with tempfile.TemporaryDirectory() as directory:
        image = Image(Path(directory, "root"), python)
        image.build()
        check_services(image, Path(directory))
    print("The image's steps and the compose services work.")


if __name__ == "__main__":
    check_container(*sys.argv[1:])
