import copy
import csv
import io
import re
from itertools import chain
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from evenhand.results.views.comparison import (
    build_comparison,
    layout_comparison,
    render_comparison_csv,
)
from evenhand.results.views.csv import render_csv
from evenhand.results.views.html import render_html
from evenhand.results.views.layout import DEFAULT_WIDTH, render_lines
from evenhand.results.views.text import layout_grid, render_text

UNSAFE_TEXTS = ["=1+1", "[bold]x", "<b>x</b>", "\x1b[2Jx", "a\nb", "\x9b31m", "\u202ex", " @SUM(1)"]


def build_result(names, titles, score=lambda member, item: 1 + (member + 2 * item) % 9 / 2):
    """Build a result in which item i serves only member i."""
    return {
        "rule": "gfar",
        "items": [
            {
                "rank": item + 1,
                "id": item,
                "title": title,
                "serves": names[item : item + 1],
                "seen_by": [],
                "scores": {str(name): score(member, item) for member, name in enumerate(names)},
                "gain": 1 / (item + 2),
            }
            for item, title in enumerate(titles)
        ],
        "members": [
            {
                "id": name,
                "weight": 1 / len(names),
                "satisfaction": 0.5,
                "has_scores": True,
                "first_favourite": member + 1 if member < len(titles) else None,
            }
            for member, name in enumerate(names)
        ],
        "notes": [],
    }


def add_predictions(result, has_utilities=True, kind="ratings"):
    """Predict 2.14 and a dislike for the first member's first item, and 3.76 for other pairs."""
    names = [member["id"] for member in result["members"]]
    p_dislike = 0.1 if kind == "ratings" else None
    for item in result["items"]:
        at_risk = names[:1] if item["rank"] == 1 and p_dislike else []
        item["predictions"] = {
            str(name): {"rating": 2.14 if name in at_risk else 3.76, "p_dislike": p_dislike}
            for name in names
        }
        item |= {"p_all_like": 0.5 / item["rank"], "at_risk": at_risk, "widely_liked": not at_risk}
    rule = "consensus" if has_utilities else "gfar"
    return result | {"rule": rule, "enjoyment": {"kind": kind, "has_utilities": has_utilities}}


@pytest.fixture
def small_result():
    result = build_result(["ann", 7, "cy"], ["First", "Second"])
    result["items"][0] |= {"seen_by": [7], "scores": {"ann": 4.5, "7": None, "cy": None}}
    return result | {"notes": ["One blank."]}


def test_grid_is_complete_without_color(small_result):
    assert render_text(small_result).splitlines() == [
        "2 items for 3 members, by gfar",
        "",
        "#  item             ann     7    cy   gain",
        "1  First            4.5* seen     -  0.500",
        "2  Second           2.0   2.5*  3.0  0.333",
        "",
        "   satisfaction     50%   50%   50%",
        "   first favourite   #1    #2  none",
        "",
        "* a favourite   seen: not scored   - blank   gain: its worth to the rule",
        "Note: One blank.",
    ]


def test_color_does_not_change_text(small_result):
    colored = render_lines(layout_grid(small_result, DEFAULT_WIDTH), use_color=True)
    assert "\x1b[1;32m4.5*" in colored
    assert re.sub(r"\x1b\[[\d;]+m", "", colored) == render_text(small_result)


def test_grid_shows_weights_seen_scores_and_solver_outputs(small_result):
    small_result["members"][0]["weight"] = 0.75
    small_result["items"][1]["seen_by"] = ["ann"]
    text = render_text(small_result | {"value": 2.5, "optimal": True})
    assert "by gfar (value 2.5, optimal true)" in text
    assert re.search(r"weight +0.75 +0.333", text)
    assert "(2.0)" in text


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([5, 3], ["5*", "3"]),
        ([4.518, -0.001], ["4.52*", "0.00"]),
        ([2e-9, 1.5e-9], ["2e-09*", "1.5e-09"]),
        ([1e300, 0.0], ["1e+300*", "0"]),
    ],
)
def test_number_format_preserves_magnitude(scores, expected):
    text = render_text(build_result(["a", "b"], ["x"], lambda member, item: scores[member]))
    assert text.splitlines()[3].split()[2:4] == expected


@given(
    members=st.integers(1, 35),
    items=st.integers(1, 25),
    width=st.integers(40, 160),
    word=st.sampled_from(["", "ann", "千と千尋の神隠し" * 4, "e\u0301" * 30, "Long name " * 9]),
)
def test_grid_shows_every_score_within_width(members, items, width, word):
    names, titles = ([f"{word}{n}" for n in range(count)] for count in (members, items))
    text = render_text(build_result(names, titles, lambda member, item: 4.25), width)
    assert max(map(cell_len, text.splitlines())) <= width
    assert text.count("4.25") == members * items
    assert text.count("4.25*") == min(members, items)
    assert text.count("50%") == members


def test_wide_characters_are_aligned():
    lines = render_text(build_result(["美咲", "Zoë"], ["千と千尋", "Heat"])).splitlines()
    assert len({cell_len(line) for line in lines[2:5]}) == 1


def test_truncated_names_stay_distinct():
    names = [f"A member with a very long name {number}" for number in range(30)]
    lines = render_text(build_result(names, list("abcdefghij")), 80).splitlines()
    assert len({line[:20] for line in lines if "50%" in line}) == 30


@pytest.mark.parametrize("text", UNSAFE_TEXTS)
def test_user_text_is_escaped(text):
    result = build_result([text], [text]) | {"notes": [text]}
    result["items"][0]["id"] = text
    predicted = add_predictions(copy.deepcopy(result), has_utilities=False)
    assert render_text(predicted).replace("\n", "").isprintable()
    assert not ElementTree.fromstring(render_html(predicted)).findall(".//b")
    for document in render_csv(predicted), render_comparison_csv(build_comparison([predicted])):
        cells = chain.from_iterable(csv.reader(io.StringIO(document)))
        assert not any(cell.lstrip().startswith(("=", "@")) for cell in cells)
    for view in (render_text, render_csv, render_html):
        assert view(result).replace("\n", "").isprintable()
    header, row = csv.reader(io.StringIO(render_csv(result)))
    assert not any(cell.lstrip().startswith(("=", "@")) for cell in header + row)
    page = ElementTree.fromstring(render_html(result))
    assert not page.findall(".//b")
    if text.isprintable():
        assert page.find(".//tbody/tr/th").text == text
        assert render_text(result).count(text) == 3


def test_csv_keeps_numbers_as_numbers(small_result):
    small_result["items"][1] |= {
        "id": -5,
        "title": None,
        "scores": {"ann": -1.25, "7": 0.0, "cy": 1e-9},
    }
    assert (
        render_csv(small_result)
        == "rank,item,title,ann,7,cy\n1,0,First,4.5,,\n2,-5,,-1.25,0.0,1e-09\n"
    )


def test_csv_columns_are_distinct():
    text = render_csv(build_result(["title", "title_"], ["x"]))
    assert text.startswith("rank,item,title,title_,title__\n")


def test_html_contains_grid(small_result):
    rows = ElementTree.fromstring(render_html(small_result)).iter("tr")
    assert [[cell.text for cell in row] for row in rows] == [
        ["#", "item", "ann", "7", "cy", "gain"],
        ["1", "First", "4.5*", "seen", "-", "0.500"],
        ["2", "Second", "2.0", "2.5*", "3.0", "0.333"],
        [None, "satisfaction", "50%", "50%", "50%"],
        [None, "first favourite", "#1", "#2", "none"],
    ]


def test_predictions_replace_utilities(small_result):
    result = add_predictions(small_result)
    assert render_text(result).splitlines() == [
        "2 items for 3 members, by consensus",
        "",
        "#  predicted rating  ann      7   cy   all like",
        "1  First             2.1! (3.8)  3.8        50%",
        "2  Second            3.8    3.8  3.8        25%",
        "",
        "#  because",
        "2  widely liked",
        "",
        "! at risk of disliking it   (n) seen",
        "all like: the predicted chance that every member likes it.",
        "Note: One blank.",
    ]
    assert render_csv(result).splitlines() == [
        "rank,item,title,ann,7,cy,p_all_like,at_risk",
        "1,0,First,2.14,3.76,3.76,0.5,ann",
        "2,1,Second,3.76,3.76,3.76,0.25,",
    ]
    rows = list(ElementTree.fromstring(render_html(result)).iter("tr"))
    assert [cell.text for cell in rows[1]] == ["1", "First", "2.1!", "(3.8)", "3.8", "50%"]


def test_predictions_follow_scores_of_other_rules(small_result):
    score_lines = render_text(small_result).splitlines()[:9]
    result = add_predictions(small_result, has_utilities=False)
    lines = render_text(result).splitlines()
    assert lines[:9] == score_lines
    assert lines[10].split() == ["1", "First", "2.1!", "(3.8)", "3.8", "50%"]
    assert len(ElementTree.fromstring(render_html(result)).findall("table")) == 2
    assert render_csv(result).splitlines()[:2] == [
        "rank,item,title,ann,7,cy,ann_rating,7_rating,cy_rating,p_all_like,at_risk",
        "1,0,First,4.5,,,2.14,3.76,3.76,0.5,ann",
    ]


def test_predicted_plays_are_labeled(small_result):
    result = add_predictions(small_result, kind="plays")
    text = " ".join(render_text(result).split())
    assert "does not predict dislikes" in text
    assert "at risk" not in render_lines(layout_comparison(build_comparison([result]), 80))
    assert "# predicted plays" in text
    assert "plays it more than their typical item" in text
    assert "rating" not in text


def test_reason_replaces_widely_liked(small_result):
    result = add_predictions(small_result)
    result["items"][1]["because"] = {"ann": [{"id": 9, "title": "Heat"}]}
    assert "2  ann liked Heat\n" in render_text(result)
    assert "widely liked" not in render_text(result)


@given(st.integers(1, 35), st.integers(1, 25), st.integers(40, 160), st.booleans())
def test_grid_shows_every_prediction_within_width(members, items, width, has_utilities):
    names, titles = ([f"A long name {n}" for n in range(count)] for count in (members, items))
    text = render_text(add_predictions(build_result(names, titles), has_utilities), width)
    assert max(map(cell_len, text.splitlines())) <= width
    assert (text.count("2.1!"), text.count("3.8")) == (1, members * items - 1)


def test_comparison_summarizes_predictions():
    comparison = build_comparison(
        [
            add_predictions(build_result(["ann", "ben"], ["x", "y", "z"])),
            add_predictions(build_result(["ann", "ben"], ["x"]), has_utilities=False),
        ]
    )
    assert (
        "predicted rating  consensus     gfar\n"
        "ann                     3.2      2.1\n"
        "ben                     3.8      3.8\n"
        "(all like)              31%      50%\n"
        "(at risk)            1 of 3   1 of 1\n"
    ) in render_lines(layout_comparison(comparison, 80))
    rows = set(render_comparison_csv(comparison).splitlines())
    assert rows >= {"p_all_like,1,0.5,0.5", "p_all_like,2,0.25,", "at_risk,1,ann,ann"}
