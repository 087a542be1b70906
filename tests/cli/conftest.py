import functools
import hashlib
import json
import threading
import zipfile
from dataclasses import dataclass, replace
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from evenhand.cli import main
from evenhand.readers import downloads

DAT_FILES = {
    "ratings.dat": "1::1::5::0\n1::2::1::0\n2::2::4::0\n",
    "movies.dat": "1::Dawn (1990)::Drama\n2::Dusk (1991)::Drama\n",
    "README": "Terms",
}
CSV_FILES = {
    "ratings.csv": "userId,movieId,rating,timestamp\n1,1,5,0\n1,2,1,0\n2,2,4,0\n",
    "movies.csv": "movieId,title,genres\n1,Dawn (1990),Drama\n2,Dusk (1991),Drama\n",
    "links.csv": "movieId,imdbId,tmdbId\n1,0000001,1\n2,0000002,2\n",
    "README.txt": "Terms",
}
ARCHIVES = {"ml-1m": DAT_FILES, "ml-latest-small": CSV_FILES, "ml-32m": CSV_FILES}


@dataclass
class CommandResult:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def items(self):
        return [str(item["id"]) for item in self.json["items"]]

    @property
    def error_line(self):
        """The single line of standard error, after asserting the exit status for bad input."""
        assert (self.status, self.out) == (2, "")
        (line,) = self.err.splitlines()
        assert line.startswith("Error: ")
        return line


@pytest.fixture
def run(capsys, monkeypatch):
    """Run the command in this process."""
    monkeypatch.setenv("COLUMNS", "80")

    def run_command(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return CommandResult(status, *capsys.readouterr())

    return run_command


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[2] / "examples"


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A server on loopback with small archives in MovieLens's layouts, replacing the publisher."""
    for name, files in ARCHIVES.items():
        with zipfile.ZipFile(path := tmp_path / f"{name}.zip", "w") as archive:
            for filename, text in files.items():
                archive.writestr(f"{name}/{filename}", text)
        checksum = f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"
        spec = replace(downloads.DATA_SETS[name], checksum=checksum)
        monkeypatch.setitem(downloads.DATA_SETS, name, spec)
    monkeypatch.setenv("EVENHAND_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    handler = functools.partial(QuietHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(downloads, "DEFAULT_BASE_URL", f"{url}/publisher")
        yield url
        server.shutdown()
