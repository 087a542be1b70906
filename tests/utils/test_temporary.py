import signal
import subprocess
import sys

import pytest

from evenhand.utils.files import write_atomically

# Like safetensors, the writer creates a sibling temporary file of its own.
WRITER = """
import select, signal, sys
from evenhand.utils.files import write_atomically

signal.signal(signal.SIGHUP, getattr(signal, sys.argv[2]))
with write_atomically(sys.argv[1]) as temporary_path:
    temporary_path.with_name(".tmp1234").write_text("histories")
    temporary_path.write_text("new")
    print(flush=True)
    # Python would not handle a signal that arrives just before a blocking read.
    while not select.select([sys.stdin], [], [], 0.02)[0]:
        pass
"""


def start_writer(path, sighup_handler="SIG_DFL"):
    command = [sys.executable, "-c", WRITER, path, sighup_handler]
    writer = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert writer.stdout.readline() == b"\n"
    return writer


def write_text(path, text):
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text)


@pytest.mark.parametrize("next_name", ["model", "other"])
def test_next_write_removes_orphans_of_a_killed_writer(tmp_path, next_name):
    (tmp_path / ".notes.part").write_text("unrelated")
    with start_writer(tmp_path / "model") as writer:
        writer.kill()
    assert list(tmp_path.rglob(".tmp1234"))
    write_text(tmp_path / next_name, "next")
    assert {path.name for path in tmp_path.iterdir()} == {".notes.part", next_name}


def test_files_of_a_live_writer_are_kept(tmp_path):
    with (
        start_writer(tmp_path / "model") as writer,
        write_atomically(tmp_path / "nested") as temporary_path,
    ):
        temporary_path.write_text("nested")
        write_text(tmp_path / "model", "concurrent")
    assert writer.returncode == 0
    contents = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert contents == {"model": "new", "nested": "nested"}


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
def test_termination_signal_removes_temporary_file(tmp_path, signal_number):
    (tmp_path / "model").write_text("old")
    with start_writer(tmp_path / "model") as writer:
        writer.send_signal(signal_number)
        assert writer.wait(30) == -signal_number
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"model": "old"}


def test_ignored_sighup_stays_ignored(tmp_path):
    with start_writer(tmp_path / "model", "SIG_IGN") as writer:
        writer.send_signal(signal.SIGHUP)
    assert (tmp_path / "model").read_text() == "new"


def test_write_restores_signal_handlers_and_keeps_the_file_mode(tmp_path):
    handler = signal.getsignal(signal.SIGTERM)
    (tmp_path / "model").touch(0o600)
    write_text(tmp_path / "model", "new")
    assert signal.getsignal(signal.SIGTERM) is handler
    assert (tmp_path / "model").stat().st_mode & 0o777 == 0o600
    assert list(tmp_path.iterdir()) == [tmp_path / "model"]
