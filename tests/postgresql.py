"""A private PostgreSQL server, on a Unix socket in a temporary directory."""

import contextlib
import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest


@contextlib.contextmanager
def run_postgresql():
    """Yield a function that creates an empty database and returns its URL."""
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if initdb is None:
        pytest.skip("install PostgreSQL")
    user = "postgres" if os.geteuid() == 0 else None  # It does not run as root.
    with tempfile.TemporaryDirectory() as directory:
        if user:
            shutil.chown(directory, user)

        def run_program(name, *arguments):
            command = [Path(initdb).resolve().with_name(name), *arguments]
            subprocess.run(command, check=True, cwd=directory, user=user, stdout=subprocess.DEVNULL)

        def create_database():
            name = f"test{next(counter)}"
            run_program("createdb", "-h", directory, "-U", "test", name)
            return f"postgresql://test@/{name}?host={directory}"

        counter = itertools.count()
        run_program("initdb", "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-sync")
        options = f"-h '' -k {directory} -c fsync=off"
        run_program("pg_ctl", "start", "-D", "data", "-l", "log.txt", "-o", options)
        try:
            yield create_database
        finally:
            run_program("pg_ctl", "stop", "-D", "data", "-m", "immediate")
