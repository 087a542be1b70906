import gzip
import io
import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from packing import make_zip
from scipy.stats import rankdata

import evenhand as eh
from evenhand.data.tables.table import Upload
from evenhand.readers.polls.ballots import compute_borda_scores
from evenhand.readers.scores.loading import read_scores
from evenhand.utils.errors import EvenhandError

MICROSOFT_HEADER = "ID,Start time,Completion time,Email,Name"
TIMESTAMPS = "3/14/26 9:00:00,3/14/26 9:01:00"
PREFLIB_HEADER = "# NUMBER ALTERNATIVES: 3\n" + "".join(
    f"# ALTERNATIVE NAME {index}: {name}\n" for index, name in enumerate("xyz", 1)
)


def read_poll(content, name="poll.csv", **options):
    data = content.encode() if isinstance(content, str) else content
    return read_scores(Upload(data, name, **options))


def get_scores(table):
    """Return {member: {item: score}}, without missing scores."""
    return {
        member: {
            item: score
            for item, score in zip(table.items.ids, row, strict=True)
            if not np.isnan(score)
        }
        for member, row in zip(table.members.ids, table.scores.tolist(), strict=True)
    }


def make_form(header, *rows):
    lines = (f"2026/03/01 10:{index:02}:00 AM GMT+1,{row}" for index, row in enumerate(rows))
    return "\n".join([f"Timestamp,{header}", *lines])


def make_workbook(rows):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "m/d/yy h:mm:ss"}) as book:
        sheet = book.add_worksheet()
        for index, row in enumerate(rows):
            sheet.write_row(index, 0, row)
    return buffer.getvalue()


def test_form_fixture_selects_expected_item(cases):
    result = eh.select(cases / "form.csv", k=1, rule="least-misery")
    assert (result.items, result.members) == (["Tacos"], ["A", "B", "C"])
    assert "latest response of 'C'" in result.notes[0]


def test_form_is_equal_in_every_container(cases):
    path = cases / "form.csv"
    data, expected = path.read_bytes(), get_scores(read_scores(path))
    assert expected["C"] == {"Pizza": 0, "Sushi": 1, "Tacos": 1}
    rows = [line.split(",") for line in path.read_text().splitlines()]
    pasted = "\r\n".join(map("\t".join, rows))
    buffer = make_zip({"Dinner.csv": data})
    for content in (buffer, gzip.compress(data), make_workbook(rows), pasted.encode("utf-16")):
        assert get_scores(read_poll(content)) == expected
    for frame in (pl.read_csv(path), pd.read_csv(path)):
        assert get_scores(read_scores(frame)) == expected


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ("5,3,1", [5, 3, 1]),
        ("YES,maybe,No", [1, 0.5, 0]),
        ("Ja,Vielleicht,Nein", [1, 0.5, 0]),
        ("Yes,0.5,0", [1, 0.5, 0]),
        ("5 - love it,3,1 (never)", [5, 3, 1]),
        ("Love it (5),4 stars,★★", [5, 4, 2]),
        ("1 - love it,2 - ok,5 - hate it", [5, 4, 1]),
        ("1 (best),2,3", [2, 1, 0]),
        ("Strongly agree,Neither agree nor disagree,Disagree", [5, 3, 2]),
        ("Very likely,Somewhat likely,Very unlikely", [5, 4, 1]),
        ("Excellent,Very good,Poor", [5.5, 5, 2]),
        ("2nd choice,1st choice,3rd choice", [1, 2, 0]),
        ("First,,", [2, 0.5, 0.5]),
        ("1st,Last choice,1st", [1.5, 0, 1.5]),
        ("4,Haven't seen it,N/A", [4]),
    ],
)
def test_labels_parse_to_scores(answers, expected):
    table = read_poll(make_form("Name,Q [x],Q [y],Q [z]", f"a,{answers}"))
    assert list(get_scores(table)["a"].values()) == expected


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Rank these", [2, 0, 1]),
        ("Films (1 = best)", [2, 0, 1]),
        ("Rank these (3 = best)", [1, 3, 2]),
        ("Rate these", [1, 3, 2]),
    ],
)
def test_question_wording_sets_direction(question, expected):
    header = ",".join(f"{question} [{item}]" for item in "xyz")
    assert read_poll(make_form(header, "1,3,2")).scores.tolist() == [expected]


@pytest.mark.parametrize(
    "header", ["Rank [1st choice],Rank [2nd choice]", "First choice,Your second choice?"]
)
def test_rank_columns_parse_to_borda_scores(header):
    table = read_poll(make_form(f"Name,{header}", "a,x,y", "b,z,"))
    assert get_scores(table) == {"a": {"x": 2, "y": 1, "z": 0}, "b": {"x": 0.5, "y": 0.5, "z": 2}}


@pytest.mark.parametrize(
    ("later", "earlier"),
    [
        ("2026/03/01 1:00:00 PM GMT+1", "2026/03/01 11:00:00 AM GMT+1"),
        ("2026/10/25 2:10:00 AM GMT+1", "2026/10/25 2:50:00 AM GMT+2"),
        ("2026/03/01 1:00:00 p.m. GMT+5:30", "2026/03/01 9:00:00 a.m. GMT+5:30"),
        ("2026/03/01 1:00:00\u202fPM EST", "2026/03/01 12:00:00\u202fPM EST"),
        ("2026/03/01 1:00:00 PM GMT-10", "2026/03/01 9:00:00 AM GMT-10"),
        ("3/1/2026 10:00:00", "3/1/2026 9:00:00"),
        ("01.04.2026 09:00:00", "31.03.2026 09:00:00"),
        ("46082.6", "46082.5"),
    ],
)
def test_latest_response_wins_in_any_row_order(later, earlier):
    for rows in itertools.permutations([f"{later},Ann,5,1", f"{earlier}, ann ,1,5"]):
        table = read_poll("\n".join(["Timestamp,Name,Q [x],Q [y]", *rows]))
        assert get_scores(table) == {"Ann": {"x": 5, "y": 1}}


def test_row_order_resolves_unusable_timestamps():
    for first, second in [("noon", "dusk"), ("1/2/2026 9:00", "2/1/2026 9:00"), ("", "")]:
        table = read_poll(f"Timestamp,Name,Q [x],Q [y]\n{first},a,1,1\n{second},a,2,")
        assert get_scores(table) == {"a": {"x": 2}}


@pytest.mark.parametrize(
    ("header", "respondents", "members"),
    [
        ("Email Address,Your name", ["a@x.org,Sam", "b@x.org,Sam"], ["Sam", "Sam (2)"]),
        ("Username,What's your name?", ["a@x.org,Ann", "A@x.org,Annie"], ["Annie"]),
        ("Email,Name", ["a@x.org,", "b@x.org,Ben", ","], ["a@x.org", "Ben", "Response 3"]),
        ("First name,Last name", ["Sam,Ash", "Sam,Oak"], ["Sam Ash", "Sam Oak"]),
        ("Name a snack,Why?", ["nuts,fun", "nuts,fun"], ["Response 1", "Response 2"]),
    ],
)
def test_respondents_are_identified_by_email_or_name(header, respondents, members):
    table = read_poll(
        make_form(f"{header},Q [x],Q [y]", *(f"{person},1,2" for person in respondents))
    )
    assert (table.members.ids, table.items.ids) == (members, ["x", "y"])


def test_ids_are_unicode_normalized():
    rows = [["member", "item", "score"], ["Zoë", "x", "1"], ["Zoe\u0308", "y", "2"]]
    for content in ("\n".join(map(",".join, rows)), make_workbook(rows)):
        assert get_scores(read_poll(content)) == {"Zoë": {"x": 1, "y": 2}}


def test_respondent_without_scores_is_dropped():
    table = read_poll(make_form("Name,Q [x],Q [y]", "a,1,2", "b,,") + "\nTotal,,1,2")
    assert table.members.ids == ["a"]
    assert "'b', who scored nothing" in table.notes[-1]


def test_cover_sheet_is_skipped():
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        book.add_worksheet("About").write_column(0, 0, ["Our poll", "March"])
        sheet = book.add_worksheet("Votes")
        sheet.write_row(0, 0, ["name", "x", "y"])
        sheet.write_row(1, 0, ["a", 1, 2])
    assert get_scores(read_poll(buffer.getvalue())) == {"a": {"x": 1, "y": 2}}


def test_dropped_questions_are_reported_without_answers():
    table = read_poll(make_form("Age,Name,Q [[REC]],Q [Up [3D]],Why?", "30,a,1,2,secret"))
    assert get_scores(table) == {"a": {"[REC]": 1, "Up [3D]": 2}}
    assert table.notes == ("Left out 'Age', 'Why?', as not being scores.",)


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        ("A [w],A [x],B [y],B [z]", "1,2,3,4", {"w": 1, "x": 2, "y": 3, "z": 4}),
        ("A [w],A [x],B [y],B [z]", "1,5,Yes,Maybe", {"w": 0, "x": 1, "y": 1, "z": 0.5}),
        ("A [x],A [y],B [x],B [y]", "1,2,3,4", {"A [x]": 1, "A [y]": 2, "B [x]": 3, "B [y]": 4}),
        ("Dune [1984],Dune [2021],Up", "1,2,3", {"Dune [1984]": 1, "Dune [2021]": 2, "Up": 3}),
        ("How hungry are you?,x,y,Any comments?", "3,Yes,No,No", {"x": 1, "y": 0}),
    ],
)
def test_multiple_questions_are_merged(header, row, expected):
    assert get_scores(read_poll(make_form(f"Name,{header}", f"a,{row}"))) == {"a": expected}


def test_microsoft_ranking_parses_from_workbook():
    day = pd.Timestamp("2026-03-01 10:00").to_pydatetime()
    rows = [
        [*MICROSOFT_HEADER.split(","), "Last modified time", "Name2", "Films", "Snacks", "Age"],
        [1, day, day.replace(hour=12), "anonymous", None, None, "Ann", "B;A;C;", "nuts;", 30],
        [2, day, day, "anonymous", None, None, "Ann", "A;B;C;", "figs;nuts;", 30],
        [3, day, day, "anonymous", None, None, None, "C;A;B;", "figs;", 40],
    ]
    assert get_scores(read_poll(make_workbook(rows))) == {
        "Ann": {"B": 2, "A": 1, "C": 0},
        "Response 3": {"B": 0, "A": 1, "C": 2},
    }


@pytest.mark.parametrize(
    ("header", "rows", "expected"),
    [
        ("Films", ["x;y;z;", "z;"], [[2, 1, 0], [0.5, 0.5, 2]]),
        ("Rank them", ["x;y;z", "z;x"], [[2, 1, 0], [1, 0, 2]]),
        ("Select all that suit", ["x;y;z;", "z;"], [[1, 1, 1], [0, 0, 1]]),
        ("x,y,z,Why?", ["Agree,Neutral,Disagree,a; b"], [[4, 3, 2]]),
        ("Keen?.x,Keen?.y,Keen?.z", ["Yes,Maybe,No"], [[1, 0.5, 0]]),
        ("Rate these.x,Rate these.y,Rate these.z", ["1,2,3"], [[1, 2, 3]]),
    ],
)
@pytest.mark.parametrize(
    "start", [MICROSOFT_HEADER, "ID,Startzeit,Fertigstellungszeit,E-Mail,Name"]
)
def test_microsoft_question_types_parse_to_scores(start, header, rows, expected):
    lines = (f"{index},{TIMESTAMPS},anonymous,,{row}" for index, row in enumerate(rows, 1))
    table = read_poll("\n".join([f"{start},{header}", *lines]))
    assert (table.items.ids, table.scores.tolist()) == (["x", "y", "z"], expected)


@pytest.mark.parametrize(
    "text",
    [
        "name,x,y\na,Yes,Maybe\nb,no,",
        "item,a,b\nx,Yes,No\ny,Maybe,",
        "member,item,vote\na,x,Yes\na,y,Maybe\nb,x,No",
        "```csv\nname,x,y\na,Yes.,Ｍａｙｂｅ\nb,no,\n```\n",
        "About,Votes,\nname,x,y\na,Yes,Maybe\nb,no,",
        "a,x,Yes\na,y,Maybe\nb,x,No",
        '{"a": {"x": 1, "y": 0.5}, "b": {"x": 0, "y": null}}',
        '\ufeff{\n "a": {"x": "Yes", "y": "0.5"},\n "b": {"x": false}}',
    ],
)
def test_votes_parse_in_tables_and_json(text):
    assert get_scores(read_poll(text)) == {"a": {"x": 1, "y": 0.5}, "b": {"x": 0}}


@pytest.mark.parametrize(
    ("data_type", "lines", "expected"),
    [
        ("soc", "2: 2,1,3\n1: 3, 2, 1", [[1, 2, 0], [1, 2, 0], [0, 1, 2]]),
        ("soi", "1: 3\n0: 1,2", [[0.5, 0.5, 2]]),
        ("toc", "1: {1, 3},2", [[1.5, 0, 1.5]]),
        ("toi", "1: {1,2}", [[1.5, 1.5, 0]]),
        ("cat", "# NUMBER CATEGORIES: 3\n1: 2,{1,3},{}\n1: {},{},1", [[0.5, 1, 0.5], [0, 0, 0]]),
        ("cat", "# CATEGORY NAME 1: Yes\n# CATEGORY NAME 2: Maybe\n1: 3,1", [[0.5, 0, 1]]),
    ],
)
def test_preflib_data_types_parse_to_scores(data_type, lines, expected):
    for table in (
        read_poll(PREFLIB_HEADER + lines, f"p.{data_type}"),
        read_poll(f"# DATA TYPE: {data_type}\n{PREFLIB_HEADER}{lines}"),
    ):
        assert (table.items.ids, table.scores.tolist()) == (["x", "y", "z"], expected)
        assert table.members.ids == list(range(1, len(expected) + 1))


def test_preflib_warns_of_duplicate_names_and_voter_count():
    table = read_poll("# NUMBER VOTERS: 9\n" + PREFLIB_HEADER.replace("z", "x") + "1: 1,2,3")
    assert table.items.ids == ["x", "y", "x (2)"]
    assert "'x (2)'" in table.notes[0]
    assert "'9' voters, but holds 1" in table.notes[1]


def test_borda_agrees_with_average_ranks():
    ranks = np.random.default_rng(0).choice([1, 2, 3, 7, np.inf, np.nan], (500, 5))
    ranks[0] = np.nan
    expected = 5 - rankdata(np.nan_to_num(ranks, nan=99, posinf=98), axis=1)
    expected[np.isnan(ranks).all(axis=1)] = np.nan
    np.testing.assert_array_equal(compute_borda_scores(ranks), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            make_form("Q [x],Q [y]", "Yes,No", "Yes,Nah"),
            r"line 3, column 'Q \[y\]': 'Nah' is not Yes",
        ),
        (make_form("Q [x],Q [y]", "Blue,Red"), "'Blue' is not a recognized answer"),
        (make_form("Q [x],Q [y]", "5,4", "Yes,3"), "'Yes' is not a number"),
        (make_form("Q [x],Q [y]", "5 - a,1e999"), "'1e999' is not a number"),
        (make_form("x,y,z", "Yes,Nah,No"), "column 'y': 'Nah'"),
        (make_form("Q [x],Q [y]", ","), "holds no scores"),
        (make_form("Q [x],Q [x]", "1,2"), "repeats the item 'x'"),
        (make_form("Name,Why?", "a,fun"), "no question that scores items, among 'Why"),
        (make_form("Seen [x],Seen [y],Rate [x],Rate [y]", "Yes,No,3,4"), "'x' in different ways"),
        (f"{MICROSOFT_HEADER},Rank\n1,{TIMESTAMPS},,,x;y;x;", "line 2: 'x' has two ranks"),
        ("name,x,y\na,Yes,Nah", "'Nah' is not Yes, Maybe or No"),
        (PREFLIB_HEADER + "99999999999999: 1,2,3", "line 5: the count .* above the limit"),
        (PREFLIB_HEADER + "900000: 1\n900000: 2", "1,800,000 voters"),
        ("# NUMBER ALTERNATIVES: 999999999\n1: 1", "must be an integer <= 200,000"),
        ("# NUMBER ALTERNATIVES: 100000\n100000: 1", "above the limit"),
        (PREFLIB_HEADER + "1: 1,4", "line 5: the alternative 4 is not declared"),
        (PREFLIB_HEADER + "1: 1,{1,2}", "1 occurs twice"),
        (PREFLIB_HEADER + "1: 1,{2", "not a count and an order"),
        (PREFLIB_HEADER + "-1: 1", "not a count and an order"),
        (PREFLIB_HEADER, "holds no votes"),
        ("# DATA TYPE: wmd\n1,2,3", "'wmd' data"),
        ('{"a": {"x": 1}, "a": {"x": 2}}', "poll.csv: 'a' is given more than once"),
        ('{"a": {"x": 1}', "as JSON"),
        ('{"a": {"\\ud800": 1}}', "as JSON"),
        ('{"a": {"x": "fine"}}', "'a' for 'x' is 'fine'"),
        ('{"a": {"x": ' + "[" * 5000, "nests more than"),
    ],
    ids=lambda text: text[-30:],
)
def test_invalid_poll_raises_error(text, message):
    with pytest.raises(EvenhandError, match=message):
        read_poll(text)


def make_parquet(frame):
    frame.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize(
    "make_content",
    [
        lambda: "name,x\n" + "a,1\n" * 9000,
        lambda: make_zip({"Dinner.csv": "name,x\n" + "a,1\n" * 9000}),
        lambda: "member,item,score\n" + "".join(f"m{index},i{index},1\n" for index in range(100)),
        lambda: "".join(f'{{"k{index}": 1}}\n' for index in range(100)),
        lambda: "{" + ",".join(f'"{index}": {{"{index}": 1}}' for index in range(100)) + "}",
        lambda: make_parquet(pl.DataFrame({"name": ["a"] * 9000, "x": 1})),
        lambda: make_workbook([["name"], *[[]] * 99, [None] * 99 + [1]]),
        lambda: PREFLIB_HEADER + "9000: 1",
        lambda: (
            f"{MICROSOFT_HEADER},Rank\n" + "".join(f"1,,,,,i{index};\n" for index in range(100))
        ),
    ],
)
def test_upload_limit_bounds_bytes_and_cells(make_content):
    with pytest.raises(EvenhandError, match=r"limit of|more than 3,750 cells"):
        read_poll(make_content(), limit=30_000)


def test_upload_name_is_never_opened(cases):
    upload = Upload(b"name,x,y\na,1,2", str(cases / "form.csv"))
    assert eh.select(upload, k=1).items == ["y"]
