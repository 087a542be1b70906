import numpy as np
import pandas as pd
import polars as pl
import pytest

from evenhand.readers.scores.loading import read_scores
from evenhand.utils.errors import EvenhandError

EXPECTED = (["b", "a"], ["y", "x"], [[1, 2.5], [3, None]])
WIDE = pl.DataFrame({"member": ["b", "a"], "y": [1, 3], "x": [2.5, None]})
LONG = pl.DataFrame({"user": ["b", "b", "a"], "item": ["y", "x", "y"], "score": [1.0, 2.5, 3]})


def to_lists(table):
    scores = np.where(np.isnan(table.scores), None, table.scores).tolist()
    return list(table.members.ids), list(table.items.ids), scores


@pytest.mark.parametrize(
    "text",
    [
        "member,y,x\nb,1,2.5\na,3,\n",
        "Film;b;a\ny;1;3\nx;2,5;n/a\n",
        "b,item,a\n1,y,3\n2.5,x,\n",
        ",item,b,a\n0,y,1,3\n1,x,2.5,\n",
        "Timestamp,Name,y,x\n2026-01-01,b,1,2.5\n2026-01-02,a,3,\n",
        "member,item,score\nb,y,1\nb,x,2.5\na,y,3\n",
        "Rating,Why,Film,Name\n1,,y,b\n2.5,fun,x,b\n3,,y,a\n",
        "member,item,joy\nb,y,1\nb,x,2.5\na,y,3\n",
        "member,meal,score\nb,y,1\nb,x,2.5\na,y,3\n",
        "b,y,1\nb,x,2.5\na,y,3\n",
    ],
)
def test_long_and_wide_files_give_equal_scores(saved, text):
    table = read_scores(saved(text))
    assert (to_lists(table), table.notes) == (EXPECTED, ())


@pytest.mark.parametrize(
    "source",
    [
        *(WIDE, WIDE.to_arrow(), WIDE.to_pandas(), LONG, LONG.to_arrow(), LONG.to_pandas()),
        WIDE.to_pandas().set_index("member"),
        WIDE.to_pandas().set_index("member").T.rename_axis("film"),
        LONG.to_pandas().set_index(["user", "item"]),
        {"b": {"y": 1, "x": 2.5}, "a": {"x": None, "y": np.float32(3)}},
        {"b": {"y": 1, "x": 2.5}, "a": {"y": 3}},
    ],
)
def test_frames_and_mappings_give_equal_scores(source):
    assert to_lists(read_scores(source)) == EXPECTED


def test_integer_ids_stay_integers_and_match_their_text():
    assert to_lists(read_scores({1: {7: 1}, "01": {"7": 2}})) == ([1, "01"], [7], [[1], [2]])
    frame = pd.DataFrame([[1, 2]], [5], [8, 9])
    assert to_lists(read_scores(frame, members_in="rows")) == ([5], [8, 9], [[1, 2]])


@pytest.mark.parametrize(
    ("text", "dropped_labels"),
    [
        ("film,b,a,Total\ny,1,3,4\nx,2.5,,2.5\nAverage,1.75,3,\n", ["Total", "Average"]),
        ("film,Year,b,a,Notes\ny,1999,1,3,long\nx,2001,2.5,,\n", ["Year", "Notes"]),
    ],
)
def test_non_score_columns_are_dropped_with_note(saved, text, dropped_labels):
    table = read_scores(saved(text))
    assert to_lists(table) == EXPECTED
    assert all(name in " ".join(table.notes) for name in dropped_labels)


def test_column_keywords_are_valid_ids(saved):
    assert read_scores(saved("film,Guest,Ann\nx,1,2\n")).members.ids == ["Guest", "Ann"]
    table = read_scores(saved("name,Movie,Stars,Total\na,1,2,1\n"))
    assert table.items.ids == ["Movie", "Stars", "Total"]
    assert read_scores(saved("item,1,2\nx,1,2\n")).members.ids == ["1", "2"]


def test_ids_that_differ_only_in_case_emit_note(saved):
    table = read_scores(saved("member,item,score\na,Heat,1\nb,heat,2\n"))
    assert table.items.ids == ["Heat", "heat"]
    assert table.notes[0].startswith("The item ids 'Heat', 'heat' differ only in case")


def test_fixture_files_parse_to_expected_scores(cases):
    spreadsheet, paper = read_scores(cases / "spreadsheet.csv"), read_scores(cases / "table1.csv")
    assert spreadsheet.members.ids == ["Zoë", "José", "Søren"]
    assert spreadsheet.items.ids == ["Amélie", "Léon", "Heat", "1917", "Up"]
    assert spreadsheet.scores.tolist() == paper.scores.tolist()
    assert paper.scores[2].tolist() == [2.5, 2.5, 3, 5, 1]
    assert to_lists(read_scores(cases / "ids.csv")) == (["007", "7"], ["01", "1"], [[5, 1], [4, 2]])


def test_ambiguous_axis_requires_members_in(cases):
    path = cases / "no-direction.csv"
    with pytest.raises(EvenhandError, match=r"--members-in rows\|columns \(members_in=\)"):
        read_scores(path)
    assert read_scores(path, members_in="rows").members.ids == ["r", "s"]
    assert read_scores(path, members_in="columns").members.ids == ["p", "q"]
    with pytest.raises(EvenhandError, match="members_in.*'down'"):
        read_scores(path, members_in="down")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("member,x,y\na,1,2\nb,1,inf\n", "line 3, column 'y': 'inf' is infinite"),
        ("member,x,y\na,good,2\n", "line 2, column 'x': 'good' is not a number"),
        ("member,x\na,1\na,2\n", "line 3: the member 'a' is given more than once"),
        ("item,a,a\nx,1,2\n", "column 3 repeats the member 'a'"),
        ("item,,a\nx,1,2\n", "column 2 has no name"),
        ("member,item,score\na,x,1\nb,x,1\na,x,2\n", "line 4.*'a'.*'x' before, on line 2"),
        ("member,score\na,1\n", "no column of items"),
        ("member,item\na,x\n", "no column of scores"),
        ("member\na\n", "no column of scores"),
        ("member,x\na,\n", "holds no scores"),
        ({}, "group is empty"),
        ({"a": {}}, "holds no scores"),
        ({"a": [1]}, "'a' are a list"),
        ({"a": {"x": "5"}}, "'a' for 'x' is '5', which is not a number"),
        ({"a": {"x": float("inf")}}, "'a' for 'x' is infinite"),
        ({"a": {"x": 10**400}}, "'a' for 'x' is infinite"),
        ({7: {"x": 1}, "7": {"x": 1}}, "member '7' is given more than once"),
        ({"a": {7: 1, "7": 2}}, "item '7' is given more than once"),
        ({index: {index: 1} for index in range(16_000)}, "above the limit"),
    ],
)
def test_invalid_scores_raise_error(saved, source, message):
    with pytest.raises(EvenhandError, match=message):
        read_scores(saved(source) if isinstance(source, str) else source)


def test_first_column_of_scores_is_not_read_as_ids(saved):
    with pytest.raises(EvenhandError, match="column 'ann' looks like scores"):
        read_scores(pl.DataFrame({"ann": [1, 2], "ben": [3, 4]}), members_in="columns")
    table = read_scores(saved("Jahr,ann\n1917,1\n1984,5\n"), members_in="columns")
    assert table.items.ids == ["1917", "1984"]


def test_unnamed_pandas_index_requires_members_in():
    frame = WIDE.to_pandas().set_index("member").rename_axis(None)
    with pytest.raises(EvenhandError, match="members_in"):
        read_scores(frame)
    assert list(read_scores(frame.T, members_in="columns").members.ids) == list(frame.index)


@pytest.mark.parametrize("missing_role", ["member", "item", "score"])
def test_long_table_reports_missing_column(missing_role):
    table = pl.DataFrame({"member": ["a", "b"], "item": ["x", "y"], "score": [1, 2]})
    with pytest.raises(EvenhandError, match=f"no column of {missing_role}s"):
        read_scores(table.drop(missing_role))


@pytest.mark.parametrize("last_row", ["Total,,6.5", "Total,0,6.5"])
def test_long_table_drops_totals_row(saved, last_row):
    table = read_scores(saved(f"member,item,score\nb,y,1\nb,x,2.5\na,y,3\n{last_row}\n"))
    assert to_lists(table) == EXPECTED
    assert table.notes == ("Left out the row 'Total', which sums up the rest.",)
