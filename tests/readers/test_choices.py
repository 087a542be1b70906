"""Reading rosters and choices."""

import gzip

import polars as pl
import pytest

from evenhand import EvenhandError
from evenhand.readers.choices import read_choices, read_rosters

EXPECTED_ROWS = [("7", "12"), ("7", "31"), ("8", "12")]


@pytest.mark.parametrize(
    "content",
    [
        "group,member\n7,12\n7,31\n8,12\n7,12\n",
        "User ID;Household\n12;7\n31;7\n12;8\n",
        "7,12\n7,31\n8,12",
        "7 12,31\n8 12\n",
        "\ufeff7\t12, 31,\r\n\r\n8  12",
        "7 12,31\n8 12\n".encode("utf-16"),
        gzip.compress(b"7 12,31\n8 12\n"),
    ],
)
def test_roster_layouts_give_the_same_rows(saved, content):
    assert read_rosters(saved(content)).rows() == EXPECTED_ROWS


@pytest.mark.parametrize(
    "content",
    [
        "group,item\n7,12\n7,31\n8,12\n",
        "Date;Film;Team\n2026-01-01;12;7\n2026-01-02;31;7\n2026-01-03;12;8\n",
        "7 12\n7 31\n8 12\n",
        "7 12 80\n7 31 100\n8 12 0\n",
    ],
)
def test_choice_layouts_give_the_same_rows(saved, content):
    assert read_choices(saved(content)).rows() == EXPECTED_ROWS


def test_mappings_and_frames_keep_repeated_choices():
    expected = [("home", 1), ("home", 1), ("club", 2)]
    assert read_choices({"home": [1, 1], "duo": [], "club": 2}).rows() == expected
    assert read_choices(pl.DataFrame(expected, ["group", "item"], orient="row")).rows() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("user,item\nann,1\n", "needs columns named group and item"),
        ("group,item\nhome,1\nhome,\n", "line 3, column 'item': the id is blank"),
    ],
)
def test_invalid_choices_name_the_cause(saved, content, message):
    with pytest.raises(EvenhandError, match=message):
        read_choices(saved(content))
