"""Recording and undoing sessions, and the stored format."""

import datetime
import json
import subprocess
import sys
from dataclasses import astuple, is_dataclass
from pathlib import Path

import pytest

import evenhand as eh
from evenhand.ledger import schema, storage

FIXTURE_PATH = Path(__file__).with_name("version-1.json")
SCORES = {"ann": {"x": 5, "y": 3, "z": 1}, "ben": {"x": 0, "y": 1, "z": 4}}
PREAMBLE = f"""
import os, pathlib, sys
import evenhand as eh
file, result = sys.argv[1], eh.select({SCORES}, 1, "average")
"""


@pytest.fixture(scope="module")
def result():
    return eh.select(SCORES, 1, "average")


@pytest.fixture
def ledger_path(tmp_path):
    return tmp_path / "ledger.json"


def get_rows(records):
    return [
        astuple(record) if is_dataclass(record) else tuple(dict(record).values())
        for record in records
    ]


def get_chosen_ids(ledger):
    return [choice.id for session in ledger.evenings for choice in session.chosen]


def test_record_stores_chosen_item_not_listed_item(result):
    empty = eh.Ledger()
    (session,) = empty.record(result, "y", date=datetime.datetime(2026, 3, 6, 20)).evenings
    assert result.items != ["y"]
    assert session.date == "2026-03-06"
    assert get_rows(session.chosen) == [("y", None, {})]
    assert get_rows(session.members) == [("ann", 0.5, 3, 1), ("ben", 0.25, 1, 1)]
    assert not empty.evenings


def test_record_normalizes_n_items_by_top_n(result):
    (session,) = eh.Ledger().record(result, ["x", "z", "x"]).evenings
    assert get_rows(session.members) == [("ann", round(4 / 6, 4), 6, 1), ("ben", 0.8, 4, 1)]


def test_record_uses_unadjusted_weights_and_previously_chosen_items(result):
    ledger = eh.Ledger().record(result, "x")
    ledger = ledger.record(eh.select(SCORES, 1, ledger=ledger), "y")
    assert get_rows(ledger.evenings[1].members) == [("ann", 0.5, 3, 1), ("ben", 0.25, 1, 1)]
    assert ledger.standings == [("ben", 2, 0.25, -0.625), ("ann", 2, 1.5, 0.625)]


@pytest.mark.parametrize(
    ("item", "date", "message"),
    [("w", None, "No item is 'w'"), ([], None, "Say which"), ("x", "6/3/26", "2026-12-31")],
)
def test_record_rejects_invalid_arguments(result, item, date, message):
    with pytest.raises(eh.EvenhandError, match=message):
        eh.Ledger().record(result, item, date=date)


def test_undo_removes_last_or_numbered_session(result):
    first = eh.Ledger().record(result, "x")
    ledger = first.record(result, "y").record(result, "z")
    assert get_chosen_ids(ledger.undo(2)) == ["x", "z"]
    assert ledger.undo().undo() == first
    assert ledger.undo().undo().balances == first.balances
    for number in (0, 4, -1, True, "1", 1.5):
        with pytest.raises(eh.EvenhandError, match="from 1 to 3"):
            ledger.undo(number)
    with pytest.raises(eh.EvenhandError, match="nothing to undo"):
        first.undo().undo()


def test_save_merges_stale_copy(result, ledger_path):
    stale = eh.Ledger().record(result, "x").save(ledger_path)
    stale.undo().record(result, "y").save(ledger_path)
    assert get_chosen_ids(stale.record(result, "z").save(ledger_path)) == ["y", "z"]
    assert (
        get_chosen_ids(eh.Ledger().save(ledger_path))
        == get_chosen_ids(eh.Ledger.load(ledger_path))
        == ["y", "z"]
    )


def test_load_reports_missing_file(ledger_path):
    assert "check the name" in eh.select(SCORES, 1, ledger=eh.Ledger.load(ledger_path)).notes[0]
    assert not list(ledger_path.parent.iterdir())
    with pytest.raises(eh.EvenhandError, match="no ledger"):
        eh.Ledger.load(ledger_path, missing_ok=False)
    with pytest.raises(eh.EvenhandError, match="no directory"):
        eh.Ledger.load(ledger_path / "deeper.json")
    with pytest.raises(eh.EvenhandError, match="not a file"):
        eh.Ledger.load(ledger_path.parent)


def test_load_reads_version_1(ledger_path):
    ledger = eh.Ledger.load(FIXTURE_PATH)
    first, second = ledger.evenings
    assert (first.id, first.date) == ("2aea2f44edda", "2026-03-06")
    assert get_rows(first.chosen) == [("007", "Été à Pell Wharf", {})]
    assert get_rows(first.members) == [("Zoë", 1, 5, 1), (7, 0.25, -2, 1)]
    assert (second.id, second.date) == ("90c1b7a3e052", "2026-03-13")
    assert get_rows(second.chosen) == [(12, None, {}), (31, None, {})]
    assert get_rows(second.members) == [("Zoë", 0.5, 6.5, 0.5), ("Cy", 0.25, 4, 1)]
    assert ledger.balances == {7: -0.375, "Cy": -0.25, "Zoë": 0.625}
    assert eh.Ledger.from_dict(ledger.to_dict()).to_dict() == json.loads(FIXTURE_PATH.read_bytes())
    ledger.save(ledger_path)
    assert json.loads(ledger_path.read_bytes()) == json.loads(FIXTURE_PATH.read_bytes())


def test_save_round_trips_lone_surrogates(ledger_path):
    ledger = eh.Ledger.from_dict(json.loads(edit_fixture(b"Cy", rb"C\udc80")))
    ledger.save(ledger_path)
    assert eh.Ledger.load(ledger_path) == ledger
    assert "C\udc80" in ledger.balances


def test_record_rejects_overlong_item_id():
    item = "x" * (schema.MAX_TEXT_LENGTH + 1)
    result = eh.select({"ann": {item: 5, "y": 1}}, 1, "average")
    with pytest.raises(eh.EvenhandError, match="chosen item 1: 'id': .*at most 1,000 characters"):
        eh.Ledger().record(result, item)


def test_select_without_ledger_does_not_import_pydantic(ledger_path):
    with start_writer("assert 'pydantic' not in sys.modules", ledger_path) as process:
        assert process.wait() == 0


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_load_accepts_windows_encodings(ledger_path, encoding):
    ledger_path.write_text(FIXTURE_PATH.read_text("utf-8"), encoding, newline="\r\n")
    assert eh.Ledger.load(ledger_path) == eh.Ledger.load(FIXTURE_PATH)


def edit_fixture(old, new):
    assert old in FIXTURE_PATH.read_bytes()
    return FIXTURE_PATH.read_bytes().replace(old, new, 1)


INVALID_CONTENTS = {
    "it is empty": b"",
    "line 12 is not JSON": FIXTURE_PATH.read_bytes().partition(b'"got"')[0],
    "not UTF-8": FIXTURE_PATH.read_text("utf-8").encode("cp1252"),
    "too deep": b"[" * 100_000,
    "line 1 is not JSON": b"film,ann\nx,5\n",
    "not an evenhand ledger": b'{"ann": {"x": 5}}',
    "from a newer evenhand": edit_fixture(b'"version": 1', b'"version": 3, "more": 0'),
    "'version': must be a valid integer": edit_fixture(b'"version": 1', b'"version": "1"'),
    "evening 1: member 1: only the keys": edit_fixture(b'"got": 1.0', b'"got": 1.0, "note": ""'),
    "evening 1: member 'Zoë': 'got'": edit_fixture(b'"got": 1.0', b'"got": NaN'),
    "evening 2: member 'Zoë': 'got'": edit_fixture(b'"got": 0.5', b'"got": 1.5'),
    "evening 2: member 'Zoë': 'weight'": edit_fixture(b'"weight": 0.5', b'"weight": -1'),
    "member '7': 'score'": edit_fixture(b"-2.0", b'"-2"'),
    "evening 2: 'date'": edit_fixture(b"2026-03-13", b"13/03/2026"),
    "duplicate member id '7'": edit_fixture('"Zoë"'.encode(), b'"7"'),
    "duplicate evening id '2aea2f44edda'": edit_fixture(b"90c1b7a3e052", b"2aea2f44edda"),
    "'title': must be a valid string": edit_fixture(b"null", b"[]"),
}


@pytest.mark.parametrize("message", INVALID_CONTENTS)
def test_invalid_file_is_reported_and_not_overwritten(result, ledger_path, message):
    ledger_path.write_bytes(INVALID_CONTENTS[message])
    for action in (eh.Ledger.load, eh.Ledger().record(result, "x").save):
        with pytest.raises(eh.EvenhandError, match=f"ledger.json .*{message}"):
            action(ledger_path)
    assert ledger_path.read_bytes() == INVALID_CONTENTS[message]


@pytest.mark.parametrize(("limit", "value"), [("MAX_SESSION_COUNT", 1), ("MAX_ENTRY_COUNT", 4)])
def test_size_limits_apply_to_record_save_and_load(result, ledger_path, monkeypatch, limit, value):
    monkeypatch.setattr(schema, limit, value)
    ledger = eh.Ledger().record(result, "x").save(ledger_path)
    for action in (
        lambda: ledger.record(result, "y"),
        lambda: eh.Ledger().record(result, "y").save(ledger_path),
        lambda: eh.Ledger.load(FIXTURE_PATH),
    ):
        with pytest.raises(eh.EvenhandError, match="Begin a new ledger"):
            action()
    assert eh.Ledger.load(ledger_path) == ledger


def test_save_reports_lock_timeout(ledger_path, monkeypatch):
    monkeypatch.setattr(storage, "LOCK_TIMEOUT_SECONDS", 0)
    with storage.lock_file(ledger_path), pytest.raises(eh.EvenhandError, match="another process"):
        eh.Ledger().save(ledger_path)


def start_writer(code, ledger_path):
    command = [sys.executable, "-c", PREAMBLE + code, ledger_path]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_concurrent_writers_lose_no_session(ledger_path):
    steps = (
        "eh.Ledger.update(file, lambda stored: stored.record(result, 'x'))",
        "eh.Ledger.load(file).record(result, 'y').save(file)",
    )
    loop = "print(flush=True); input()\nfor _ in range(40): "
    with (
        start_writer(loop + steps[0], ledger_path) as first,
        start_writer(loop + steps[1], ledger_path) as second,
    ):
        for writer in (first, second):
            writer.stdout.readline()
        for writer in (first, second):
            print(file=writer.stdin, flush=True)
    assert sorted(get_chosen_ids(eh.Ledger.load(ledger_path))) == ["x"] * 40 + ["y"] * 40


def test_crash_during_write_keeps_file_and_releases_lock(result, ledger_path):
    ledger_path.write_bytes(FIXTURE_PATH.read_bytes())
    code = """
write = pathlib.Path.write_bytes
pathlib.Path.write_bytes = lambda path, data: (write(path, data[:99]), os._exit(9))
eh.Ledger.load(file).record(result, "x").save(file)
"""
    with start_writer(code, ledger_path) as writer:
        assert writer.wait() == 9
    assert ledger_path.read_bytes() == FIXTURE_PATH.read_bytes()
    assert get_chosen_ids(eh.Ledger().record(result, "y").save(ledger_path)) == ["007", 12, 31, "y"]
