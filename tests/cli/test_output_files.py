"""A command replaces only an empty file or its own kind of output."""

from pathlib import Path

import polars as pl
import pytest

import evenhand as eh
from evenhand.batch import write_lists

EVALUATE = "evaluate ratings.csv -o . --models popular --rules average --sizes 2 --folds 1"
COMMANDS = {
    "fit": ("fit ratings.csv --model popular -o out.csv", "out.csv"),
    "groups": ("groups ratings.csv -n 2 -o out.csv", "out.csv"),
    "match": ("match model export.txt -o out.csv", "out.csv"),
    "lists": ("batch model groups.csv -o out.csv --rejects other.csv", "out.csv"),
    "rejects": ("batch model groups.csv -o other.csv --rejects out.csv", "out.csv"),
    "lists-parquet": ("batch model groups.csv -o out[1].parquet", "out[1].parquet"),
    "rejects-parquet": ("batch model groups.csv -o other.csv --rejects out.pq", "out.pq"),
    "results": (EVALUATE, "results.csv"),
    "report": (EVALUATE, "report.html"),
}
FOREIGN_CONTENTS = [
    b'{"format": "evenhand-ledger", "version": 1, "evenings": [], "undone": []}',
    b"user,item,rating\n1,2,5\n",
    b"group,member\nfamily,ann\n",
    b"entry,item,price\n1,tea,3\n",
    b"group,rank,item,comment\n1,1,2,good\n",
    b"<!doctype html><title>Annual report</title>",
    b"PAR1\x00\xff",
]


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [(user, (user + step) % 20, 1 + step % 5) for user in range(9) for step in range(10)]
    pl.DataFrame(rows, ["user", "item", "rating"], orient="row").write_csv("ratings.csv")
    Path("groups.csv").write_text("group,member,weight\na,1,1\na,2,2\n")
    Path("export.txt").write_text("Heat\nFargo\n")
    recommender = eh.fit("ratings.csv", "popular")
    recommender.save("model")
    return recommender


@pytest.mark.parametrize("name", COMMANDS)
def test_unrelated_file_is_not_overwritten(run, name):
    command, output = COMMANDS[name]
    for contents in FOREIGN_CONTENTS:
        Path(output).write_bytes(contents)
        assert f"{output}: it exists and is not" in run(*command.split()).error_line
        assert Path(output).read_bytes() == contents


@pytest.mark.parametrize("name", COMMANDS)
def test_empty_file_and_own_output_are_replaced(run, name):
    command, output = COMMANDS[name]
    Path(output).touch()
    for _ in range(2):
        result = run(*command.split())
        assert result.status == 0, result.err
        assert Path(output).stat().st_size


def test_command_does_not_overwrite_other_output_kinds(run):
    commands = [command.split() for command, output in COMMANDS.values() if output == "out.csv"]
    for writer in commands:
        for path in ("out.csv", "other.csv"):
            Path(path).unlink(missing_ok=True)
        assert run(*writer).status == 0
        Path("other.csv").unlink(missing_ok=True)
        for other in (command for command in commands if command != writer):
            assert "it exists and is not" in run(*other).error_line


@pytest.mark.parametrize("command", ["evaluate", "reproduce gfar"])
def test_output_directory_is_checked_before_the_ratings_are_read(run, command):
    Path("results.csv").write_text("student,grade\nann,9\n")
    assert "it exists and is not" in run(*command.split(), "absent.csv", "-o", ".").error_line


def test_python_writers_do_not_overwrite_unrelated_file(model):
    original = Path("ratings.csv").read_bytes()
    for write in (
        model.save,
        eh.Ledger().save,
        lambda path: write_lists(model, "groups.csv", path),
    ):
        with pytest.raises(eh.EvenhandError, match="ratings.csv.* is not a"):
            write("ratings.csv")
    assert Path("ratings.csv").read_bytes() == original
