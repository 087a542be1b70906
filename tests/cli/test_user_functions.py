import json
import sys
from pathlib import Path

import polars as pl
import pytest

import evenhand as eh
from evenhand.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
SCORES, RATINGS = str(EXAMPLES / "film-night.csv"), str(EXAMPLES / "ratings.csv")
SOURCE = """\
import numpy as np

def by_id(scores, k, items):
    print("debugging")
    return np.argsort(items)[:k]

def gfar(scores, k):
    return [0]

def failing(scores, k):
    yield np.linalg.inv(np.ones(3))

def exiting(scores, k):
    raise SystemExit(3)

def length(items, relevant):
    return len(items)

length.lower_is_better = True
constant = 3
"""


@pytest.fixture(autouse=True)
def user_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("my_rules.py").write_text(SOURCE)
    yield
    sys.modules.pop("my_rules", None)


@pytest.mark.parametrize("source", ["my_rules.py", "./my_rules.py", "my_rules"])
def test_pick_loads_rule_and_keeps_stdout_clean(source, capsys):
    assert main(["pick", SCORES, "--rule", f"{source}:by_id", "--format", "json"]) == 0
    result = json.loads(capsys.readouterr().out)
    ids = [item["id"] for item in result["items"]]
    assert (result["rule"], ids) == ("by_id", sorted(ids))


def test_compare_keeps_function_with_built_in_name(capsys):
    assert main(["pick", SCORES, "--compare", "gfar,./my_rules.py:gfar", "--format", "json"]) == 0
    assert len(json.loads(capsys.readouterr().out)["results"]) == 2


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("missing.py:f", "Cannot read missing.py"),
        ("my_rules.py", "must have the form FILE.py:FUNCTION"),
        ("my_rules.py:by_di", "Did you mean 'by_id'?"),
        ("my_rules.py:constant", "has no function 'constant'"),
        ("my_rules.py:failing", "my_rules.py, line 11): LinAlgError"),
        ("my_rules:exiting", "my_rules.py, line 14): SystemExit"),
        ("syntax.py:f", "syntax.py, line 2): SyntaxError"),
        ("imports.py:f", "imports.py, line 1): ModuleNotFoundError"),
        ("imports:f", "imports.py, line 1): ModuleNotFoundError"),
        ("absent.module:f", "'absent.module' is not a built-in name"),
        ("gfar:depth", "depth takes one value"),
    ],
)
def test_bad_rule_gives_one_line_error(spec, expected, capsys):
    Path("syntax.py").write_text("\ndef f(:\n")
    Path("imports.py").write_text("import absent_dependency\n")
    assert main(["pick", SCORES, "--rule", spec]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert expected in line


def test_python_spec_string_loads_no_code():
    Path("marker.py").write_text("open('loaded', 'w').close()")
    with pytest.raises(eh.EvenhandError, match="Unknown rule"):
        eh.select(SCORES, rule="marker.py:f")
    with pytest.raises(eh.EvenhandError, match="must be functions"):
        eh.evaluate(RATINGS, metrics=["marker.py:f"])
    assert not Path("loaded").exists()


def test_commands_follow_edited_functions(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)  # Plots are slow.
    eh.fit(RATINGS, "ease").save("model.eh")
    Path("groups.csv").write_text("group,member\n1,ann\n")
    rule, outputs = ["--rule", "my_rules.py:by_id", "-k", "2"], []
    evaluate = [
        "evaluate",
        RATINGS,
        "-o",
        "out",
        "--model=ease",
        "--groups=groups.csv",
        "--liked=1",
    ]
    edited = SOURCE.replace("(items)[:k]", "(items)[::-1]").replace("len(items)", "7")
    for source, expected_value in ((SOURCE, 2), (edited, 7)):
        Path("my_rules.py").write_text(source)
        assert main(["batch", "model.eh", "groups.csv", "-o", "lists.csv", *rule]) == 0
        assert main([*evaluate, *rule, "--metric", "my_rules.py:length"]) == 0
        assert "length" in capsys.readouterr().out
        assert pl.read_csv("out/results.csv")["length"].to_list() == [expected_value]
        assert main(["recommend", "model.eh", "--members", "ann", "--format", "json", *rule]) == 0
        items = [item["id"] for item in json.loads(capsys.readouterr().out)["items"]]
        assert pl.read_csv("lists.csv", infer_schema=False)["item"].to_list() == items
        outputs.append((items, pl.read_parquet("out/group-lists.parquet")["items"].to_list()))
    assert all(before != after for before, after in zip(*outputs, strict=True))
