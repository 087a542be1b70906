import json

import pytest

import evenhand as eh

ADRIFT, SIGNAL, SUNDOWN = "Adrift near Vantor Deep", "Signal from Kelvara", "Sundown at Cinder Mesa"


@pytest.fixture
def ledger_path(tmp_path):
    return tmp_path / "our ledger.json"


@pytest.fixture
def pick(run, examples, ledger_path):
    return lambda *arguments: run(
        "pick", examples / "film-night.csv", "--ledger", ledger_path, *arguments
    )


def test_pick_compensates_member_with_deficit(pick, run, ledger_path):
    assert pick("--format", "json").items[0] == ADRIFT
    assert "Recorded evening 1" in pick("--chose", ADRIFT.lower()).err
    assert "Furthest behind now: 'Dee', by 1.15." in pick("--chose", SIGNAL).err
    third = pick("--format", "json")
    assert (third.json["rule"], third.items[0]) == ("catch-up", SUNDOWN)
    assert not {ADRIFT, SIGNAL} & set(third.items)
    assert "leans toward 'Dee'" in third.err
    assert "Dee 2 0.25 1.15 behind" in " ".join(run("ledger", "show", ledger_path).out.split())


def test_ledger_file_changes_only_with_chose(pick, run, ledger_path):
    assert pick().status == 0
    assert not list(ledger_path.parent.iterdir())
    pick("--chose", ADRIFT)
    before = ledger_path.read_bytes()
    assert (
        pick().status == pick("--compare").status == run("ledger", "show", ledger_path).status == 0
    )
    assert f"--chose '{SUNDOWN}'" in pick("--chose", SIGNAL, "--chose", "Llama").error_line
    assert "does not support a ledger" in pick("--chose", SIGNAL, "--rule", "maxmin").error_line
    assert "from 1 to 1, got '2'" in run("ledger", "undo", ledger_path, "--evening", 2).error_line
    assert "only with undo" in run("ledger", "show", ledger_path, "--evening", 1).error_line
    assert ledger_path.read_bytes() == before


def test_undo_restores_list(pick, run, ledger_path):
    pick("--chose", ADRIFT)
    before = pick("--format", "json").json
    assert "Did you record it twice?" in pick("--chose", ADRIFT).err
    assert f"Took back evening 2: '{ADRIFT}'" in run("ledger", "undo", ledger_path).out
    assert pick("--format", "json").json == before
    pick("--chose", SIGNAL)
    left = run("ledger", "undo", ledger_path, "--evening", 1, "--format", "json").json
    assert [session["chosen"][0]["id"] for session in left["evenings"]] == [SIGNAL]
    run("ledger", "undo", ledger_path)
    assert "no evenings" in run("ledger", "show", ledger_path).out


def test_chose_and_show_require_ledger(run, examples, ledger_path):
    assert "--ledger" in run("pick", examples / "film-night.csv", "--chose", ADRIFT).error_line
    for action in ("show", "undo"):
        assert "There is no ledger" in run("ledger", action, ledger_path).error_line
    assert not list(ledger_path.parent.iterdir())


@pytest.mark.parametrize("text", ["film,Ann\nx,5\n", '{"format": "evenhand-ledger", "version": 2}'])
def test_invalid_ledger_is_not_modified(pick, run, ledger_path, text):
    ledger_path.write_text(text)
    for completed in (pick("--chose", ADRIFT), run("ledger", "undo", ledger_path)):
        assert str(ledger_path) in completed.error_line
    assert ledger_path.read_text() == text


def test_recommend_records_titles_and_guests(run, examples, ledger_path, tmp_path):
    model = tmp_path / "films.evenhand"
    recommender = eh.fit(examples / "ratings.csv", model="popular", items=examples / "films.csv")
    recommender.save(model)
    member, guest = recommender.users.ids[0], f"Zoë={examples / 'guest.csv'}"
    arguments = "recommend", model, "--members", member, "--guest", guest, "--ledger", ledger_path
    first = run(*arguments, "--format", "json").json["items"][0]
    run(*arguments, "--chose", first["title"])
    (session,) = eh.Ledger.load(ledger_path).evenings
    assert [(entry.id, entry.title) for entry in session.chosen] == [(first["id"], first["title"])]
    assert [member.id for member in session.members] == [member, "Zoë"]
    assert str(first["id"]) not in run(*arguments, "--format", "json").items


def test_titles_and_names_are_escaped(run, ledger_path, tmp_path):
    title, name = "[bold]=1+1\x1b[2J\u202e", "\x1b]0;x\x07[red]\x9b"
    table = tmp_path / "scores.json"
    table.write_text(json.dumps({name: {title: 1, "b": 5}, "ann": {title: 5, "b": 1}}))
    arguments = "pick", table, "--ledger", ledger_path
    runs = [
        run(*arguments, "--chose", "nothing"),
        run(*arguments, "--chose", title),
        run(*arguments),
        shown := run("ledger", "show", ledger_path),
        stored := run("ledger", "show", ledger_path, "--format", "json"),
        run("ledger", "undo", ledger_path),
    ]
    assert [entry.status for entry in runs] == [2, 0, 0, 0, 0, 0]
    assert not set("".join(entry.out + entry.err for entry in runs)) & set("\x1b\x07\x9b\u202e")
    assert r"[bold]=1+1\x1b[2J\u202e" in shown.out
    assert r"\x1b]0;x\x07[red]\x9b" in shown.out
    assert stored.json["evenings"][0]["chosen"][0]["id"] == title
    assert stored.json["members"][0]["id"] == name


def test_exports_exclude_chosen_items_by_default(run, examples, ledger_path):
    arguments = (
        "pick",
        examples / "ida.zip",
        examples / "jon.csv",
        "--ledger",
        ledger_path,
        "--format",
        "json",
    )
    first = run(*arguments).items[0]
    run(*arguments, "--chose", first)
    assert first not in run(*arguments).items
    assert first in run(*arguments, "--seen", "allow").items


def test_comparison_omits_weights_that_differ_by_rule(pick):
    pick("--chose", ADRIFT)
    assert "weight" not in pick("--compare", "catch-up,average").out


def test_blank_does_not_lower_a_members_floor(run, cases, tmp_path):
    scores, path = cases / "faults/blank-cell/scores.csv", tmp_path / "ledger.json"
    assert run("pick", scores, "--ledger", path, "--chose", "Tacos").status == 0
    ledger = eh.Ledger.load(path)
    assert [(member.got, member.score) for member in ledger.evenings[0].members] == [(0, 3), (0, 3)]
    assert ledger.balances == {"Ann": 0, "Cy": 0}


def test_chosen_blank_counts_as_the_members_lowest_score(run, cases, tmp_path):
    scores, path = cases / "faults/blank-cell/scores.csv", tmp_path / "ledger.json"
    assert run("pick", scores, "--ledger", path, "--chose", "Ramen").status == 0
    assert [member.got for member in eh.Ledger.load(path).evenings[0].members] == [0.5, 0]
