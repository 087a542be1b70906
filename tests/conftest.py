import os
from pathlib import Path

import pytest
from hypothesis import settings
from postgresql import run_postgresql
from serving import Server

# Test inputs are small, so kernels would be interpreted. Subprocesses inherit the variable.
os.environ["EVENHAND_JIT"] = "always"

# The first example of a property test waits for its kernels to compile.
settings.register_profile("quick", deadline=None, max_examples=60, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def isolate_user_data(tmp_path_factory):
    """Keeps every test, and each process that it starts, away from the user's own rooms."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("user_data")))
        patch.delenv("EVENHAND_DATABASE", raising=False)
        yield


@pytest.fixture(scope="session")
def cases():
    return Path(__file__).parent / "cases"


@pytest.fixture(scope="session")
def data():
    """The directory of public data sets: ml-1m, ml-100k, ml-latest-small and lastfm-2k."""
    directory = os.environ.get("EVENHAND_DATA")
    if not directory or not Path(directory).is_dir():
        pytest.skip("set EVENHAND_DATA to a directory that holds the public data sets")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def serve(tmp_path_factory):
    """Starts `evenhand serve` with some arguments, on a free loopback port."""
    servers = []

    def start(*arguments, **environment):
        servers.append(Server(tmp_path_factory.mktemp("server"), arguments, environment))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture(scope="session")
def create_postgresql_database():
    """Creates an empty database on a private server, and returns its URL."""
    with run_postgresql() as create_database:
        yield create_database


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file, and give its path."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("EVENHAND_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"A test may not skip in CI: {report.longrepr}"
    return report
