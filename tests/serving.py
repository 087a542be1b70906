"""A real `evenhand serve` process."""

import os
import re
import subprocess
import sys
import time

import httpx


def wait_until(condition, timeout_seconds=300):
    """Return the first truthy value of `condition`. The timeout allows for kernel compilation."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s"
        time.sleep(0.05)
    return value


class Server:
    """A server process, with its log, database and temporary files in `directory`."""

    def __init__(self, directory, arguments=(), environment=None):
        self.directory = directory
        self._log_path = directory / "log.txt"
        directories = {"TMPDIR": str(directory), "XDG_DATA_HOME": str(directory / "data")}
        with self._log_path.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "evenhand", "serve", *map(str, arguments), "--port", "0"],
                stdout=log,
                stderr=log,
                env={**os.environ, **directories, **(environment or {})},
            )
        self.url = wait_until(self._find_url)
        self.client = httpx.Client(base_url=self.url, timeout=300, trust_env=False)
        self.client.get("/healthz")  # It waits in the socket's queue until a worker is up.

    def _find_url(self):
        assert self.process.poll() is None, self.log
        match = re.search(r"Serving on (http://\S+)/ ", self.log)
        return match and match[1]

    @property
    def log(self):
        return self._log_path.read_text()

    def wait_until_warm(self):
        wait_until(lambda: self.client.get("/healthz").status_code == 200)
        return self

    def stop(self):
        self.client.close()
        self.process.terminate()
        return self.process.wait(120)
