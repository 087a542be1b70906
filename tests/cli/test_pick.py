import pytest

import evenhand as eh


@pytest.mark.parametrize(
    ("file", "flags", "items"),
    [
        ("table1.csv", ["-k", 3], ["i1", "i4", "i2"]),
        ("table1.csv", ["-k", 1, "--rule", "least-misery"], ["i3"]),
        ("table1.csv", ["-k", 1, "--weight", "u1=0", "--weight", "u2=0"], ["i4"]),
        ("table1.csv", ["--exclude", 'i1, "i2"', "--exclude", "i3,i5"], ["i4"]),
        ("spreadsheet.csv", ["-k", 3], ["Amélie", "1917", "Léon"]),
        ("blanks.csv", ["-k", 1], ["y"]),
        ("negative.csv", ["-k", 1], ["fine"]),
        ("ids.csv", ["-k", 5], ["01", "1"]),
        ("form.csv", ["-k", 1, "--rule", "least-misery"], ["Tacos"]),
    ],
)
def test_pick_returns_expected_items(run, cases, file, flags, items):
    assert run("pick", cases / file, *flags, "--format", "json").items == items


@pytest.mark.parametrize(
    ("file", "members", "note"),
    [
        ("spreadsheet.csv", ["Zoë", "José", "Søren"], ""),
        ("ids.csv", ["007", "7"], "short"),
        ("form.csv", ["A", "B", "C"], "latest response of 'C'"),
    ],
)
def test_pick_returns_expected_members_and_notes(run, cases, file, members, note):
    result = run("pick", cases / file, "-k", 5, "--format", "json").json
    assert result == eh.select(cases / file, 5).to_dict()
    assert [member["id"] for member in result["members"]] == members
    assert note in " ".join(result["notes"])


def test_json_output_matches_library(run, cases):
    flags = ["-k", 2, "--scale", "rank", "--blanks", "mean", "--format", "json"]
    expected = eh.select(cases / "blanks.csv", k=2, scale="rank", blanks="mean").to_dict()
    assert run("pick", cases / "blanks.csv", *flags).json == expected


@pytest.mark.parametrize("output_format", ["table", "csv"])
def test_notes_go_to_standard_error(run, cases, output_format):
    completed = run("pick", cases / "blanks.csv", "-k", 1, "--format", output_format)
    assert completed.status == 0
    assert "blank" in completed.err
    assert "Note" not in completed.out


def test_ambiguous_orientation_requires_members_in(run, cases):
    table = cases / "no-direction.csv"
    assert "--members-in" in run("pick", table).error_line
    by_rows = run("pick", table, "--members-in", "rows", "--format", "json")
    by_columns = run("pick", table, "--members-in", "columns", "--format", "json")
    assert {member["id"] for member in by_rows.json["members"]} == set(by_columns.items)


@pytest.mark.parametrize("name", ["none", "null", "a=b", "[1]", '{"a": 1}', "True"])
def test_member_name_is_not_parsed_as_literal(run, tmp_path, name):
    table = tmp_path / "scores.tsv"
    table.write_text(f"item\t{name}\tb\nx\t5\t1\ny\t1\t4\n{name}\t9\t9\n")
    flags = ["--weight", f"{name}=0", "--exclude", name, "--format", "json"]
    assert run("pick", table, *flags).items == ["y", "x"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-k", 0], "k"),
        (["-k", -1], "-1"),
        (["-k", "many"], "many"),
        (["-k", 2.5], "expected an integer"),
        (["--rule", "gfra"], "Did you mean 'gfar'"),
        (["--rule", "gfar:dept=3"], "depth"),
        (["--weight", "u1"], "NAME=W"),
        (["--weight", "u1=heavy"], "heavy"),
        (["--weight", "u1=-1"], "u1"),
        (["--weight", "u1=nan"], "u1"),
        (["--weight", "u9=1"], "u9"),
        (["--weight", "u1=1", "--weight", "u1=2"], "twice"),
        (["--exclude", '"i1'], "--exclude"),
        (["--format", "xml"], "json"),
        (["--colour"], "--colour"),
    ],
)
def test_pick_rejects_invalid_flags(run, cases, flags, cause):
    assert cause in run("pick", cases / "table1.csv", *flags).error_line


@pytest.mark.parametrize("content", ["", "item,a\n", "item,a\nx,inf\n", "item,a\nx,1,2\ny,1\n"])
def test_pick_rejects_invalid_files(run, tmp_path, content):
    (tmp_path / "bad.csv").write_text(content)
    assert "bad.csv" in run("pick", tmp_path / "bad.csv").error_line


@pytest.mark.parametrize("arguments", [["pick", "[b]\x1b[2J.csv"], ["pick", "x", "--[b]\x1b[2J"]])
def test_error_escapes_control_characters(run, arguments):
    assert "[b]\\x1b[2J" in run(*arguments).error_line
