"""What the readers infer from headers and values: direction, non-score columns and scales."""

import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.data.tables.table import Upload
from evenhand.readers.polls.direction import parse_best
from evenhand.readers.scores.loading import read_scores
from evenhand.utils.errors import EvenhandError

RANKS = [[1, 3, 2], [1, 3, 1]]
BORDA_SCORES = [[2, 0, 1], [1.5, 0, 1.5]]
RANKED_TEXTS = [
    "name,option,rank\na,x,1\na,y,3\na,z,2\nb,x,1\nb,y,3\nb,z,1",
    "name,option,Ranking,comment\na,x,1,\na,y,3,\na,z,2,\nb,x,1,\nb,y,3,\nb,z,1,",
    "name,option,my_rank\na,x,1\na,y,3\na,z,2\nb,x,1\nb,y,3\nb,z,1",
    "name,option,Rank (1 = best),why\na,x,1,\na,y,3,\na,z,2,\nb,x,1,\nb,y,3,\nb,z,1,sun",
    "option (rank),a,b\nx,1,1\ny,3,3\nz,2,1",
    "option,a's rank,b's rank\nx,1,1\ny,3,3\nz,2,1",
    "Trips (1 = best) ranked\n\nmember,x,y,z\na,1,3,2\nb,1,3,1",
    "Timestamp,Name,Rank them [x],Rank them [y],Rank them [z]\n1,a,1,3,2\n2,b,1,3,1",
    "Timestamp,Name,Rank them.x,Rank them.y,Rank them.z\n1,a,1,3,2\n2,b,1,3,1",
]


def read_text(text, **options):
    return read_scores(Upload(text.encode(), "table.csv"), **options)


def make_film_table(label, values):
    rows = zip("ABCD", [5, 4, 1, 3], [5, 3, 2, 2], values.split(), strict=True)
    return "\n".join([f"film,Ann,Ben,{label}", *(",".join(map(str, row)) for row in rows)])


def make_categories(names):
    lines = (f"# CATEGORY NAME {index}: {name}\n" for index, name in enumerate(names.split(",")))
    return f"# DATA TYPE: cat\n# NUMBER CATEGORIES: 3\n{''.join(lines)}1: 1, 2, 3"


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("ranking/tie.csv", "Lisbon"),
        ("ranking/long.csv", "Lisbon"),
        ("ranking/one-is-worst.csv", "Oslo"),
        ("categories/ideas.cat", "Library"),
        ("facts-as-members/released.csv", "A"),
        ("facts-as-members/runtime.csv", "A"),
    ],
)
@pytest.mark.parametrize("rule", ["gfar", "average"])
def test_select_returns_expected_winner(cases, path, expected, rule):
    assert eh.select(cases / "faults" / path, k=1, rule=rule).items == [expected]


@pytest.mark.parametrize("text", RANKED_TEXTS)
def test_rank_one_is_best_unless_overridden(text):
    table = read_text(text)
    assert table.scores.tolist() == BORDA_SCORES
    assert "lowest number counts as the best" in table.notes[-1]
    assert read_text(text, best="high").scores.tolist() == RANKS


def test_rank_column_of_frame_is_converted():
    frame = pl.read_csv(RANKED_TEXTS[0].encode())
    for source in (frame, frame.to_pandas()):
        assert read_scores(source).scores.tolist() == BORDA_SCORES


@pytest.mark.parametrize(
    ("wording", "expected"),
    [
        ("Rank the trips, 1 being the worst", "high"),
        ("Rank (1 = least favourite)", "high"),
        ("Rank, with 4 as your favourite", "high"),
        ("Rank from 1 (worst) to 4 (best)", "high"),
        ("Rank from least to most preferred", "high"),
        ("Rank (higher is better)", "high"),
        ("Rank 1-4 (worst = 1)", "high"),
        ("Rank, worst first", "high"),
        ("Rank (1 - least interesting)", "high"),
        ("Rank, 1 for the one you like least", "high"),
        ("Rank (1=low, 4=high)", "high"),
        ("Rank (1 = poor, 4 = good)", "high"),
        ("Rate (1: most interesting)", "low"),
        ("Rank (4 = worst)", "low"),
        ("Rank from 1 to 4 (best to worst)", "low"),
        ("Rank your top 3 (best first)", "low"),
        ("Rank 1-4: best is 1", "low"),
        ("Score (lower is better)", "low"),
        ("Rate from 0 (worst) to 10", "high"),
        ("From best (1) to worst (4)", "low"),
        ("Our scores, best first", None),
        ("Rank your top 3", None),
        ("Which is the best film?", None),
        ("Top Gun (1986)", None),
        ("Best Picture: 2020", None),
        ("Rate the top films (1-5)", None),
        ("Our favourites (1 to 5)", None),
        ("Rate your favourite films (1-5)", None),
        ("Rate the 3 best films", None),
        ("Season 1: Best episodes", None),
        ("What would you most love to watch first?", None),
    ],
)
def test_parse_best(wording, expected):
    assert parse_best(wording) == expected


def test_rank_header_over_non_rank_values_is_rejected():
    text = "name,option,rank\na,x,9\na,y,7\nb,x,8\nb,y,10"
    with pytest.raises(EvenhandError, match=r"from 7 to 10.*--best low\|high"):
        read_text(text)
    assert read_text(text, best="low").scores.tolist() == [[8, 10], [9, 7]]


@pytest.mark.parametrize(
    "label",
    [
        "rank the worst trips",
        "Rank (1 = meh)",
        "Rangfolge (1 = am schlechtesten)",
        "Rank them giving 3 to the one you like",
        "Rank them. Don't put the worst first",
        "Viajes (1 = el mejor)",
        "Sort by preference",
        "Platzierung",
        "place",
    ],
)
def test_unclear_rank_header_requires_best(label):
    text = RANKED_TEXTS[0].replace("rank", label)
    with pytest.raises(EvenhandError, match="--best"):
        read_text(text)
    assert read_text(text, best="high").scores.tolist() == RANKS


def test_preflib_names_are_normalised():
    table = read_text("# ALTERNATIVE NAME 1: Cafe\u0301\xa0bar\n1: 1")
    assert table.items.ids == ["Caf\xe9 bar"]


def test_rank_in_title_requires_values_without_ties():
    text = "Our rankings\nmember,x,y,z\na,1,3,2\nb,1,3,"
    assert read_text(text + "2").scores.tolist() == [[2, 0, 1]] * 2
    with pytest.raises(EvenhandError, match="'Our rankings' suggests ranks"):
        read_text(text + "3")


def test_unlabelled_rankings_get_warning():
    table = read_text("member,x,y,z\na,1,3,2\nb,2,3,1\nc,1,3,1")
    assert table.scores.tolist() == [[1, 3, 2], [2, 3, 1], [1, 3, 1]]
    assert "--best" in table.notes[0]


@pytest.mark.parametrize(
    "source",
    [
        np.array(RANKS),
        {"a": {0: 1, 1: 3, 2: 2}, "b": {0: 1, 1: 3, 2: 1}},
        Upload(b'{"a": {"0": 1, "1": 3, "2": 2}, "b": {"0": 1, "1": 3, "2": 1}}'),
        Upload(b"member,0,1,2\na,1,3,2\nb,1,3,1"),
    ],
)
def test_best_low_reverses_every_source(source):
    assert list(map(int, eh.select(source, 3, "average", best="low").items)) == [0, 2, 1]
    with pytest.raises(EvenhandError, match="best.*'top'"):
        eh.select(source, best="top")


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("Disapproved,Neutral/Skipped,Approved", [0, 0.5, 1]),
        ("Bad,Good,Neutral", [0, 1, 0.5]),
        ("No,Conflict,Yes", [0, 0.5, 1]),
        ("Yes,No answer,No", [1, 0.5, 0]),
        ("Against,Abstain,For", [0, 0.5, 1]),
        ("Oppose,Neutral,Support", [0, 0.5, 1]),
        ("Score -1,Score 0,Score 1", [0, 0.5, 1]),
        ("-1,0,1", [0, 0.5, 1]),
        ("1 star,2 stars,3 stars", [0, 0.5, 1]),
        ("Gold,Silver,Bronze", [1, 0.5, 0]),
    ],
)
def test_category_names_set_direction(names, expected):
    text = make_categories(names)
    table = read_text(text)
    assert table.scores.tolist() == [expected]
    assert bool(table.notes) == names.startswith("Gold")
    assert read_text(text, best="high").scores.tolist() == [[0, 0.5, 1]]


@pytest.mark.parametrize("rule", ["average", "gfar", "borda", "least-misery"])
def test_merged_ballots_match_unmerged_ballots(rule):
    def select_scaled(factor):
        lines = f"{3 * factor}: 1,2,3\n{5 * factor}: 3,2,1\n0: 2,1,3\n{4 * factor}: 1,2,3"
        return eh.select(Upload(lines.encode(), "votes.soc"), 3, rule)

    merged = select_scaled(1_000_000)
    assert (merged.items, merged.members) == (select_scaled(1).items, [1, 2])


@pytest.mark.parametrize(
    ("label", "values"),
    [
        ("Erschienen", "1980 1999 2020 2001"),
        ("Mins", "90 100 200 95"),
        ("IMDb", "6.1 7.0 9.3 4.8"),
        ("Total score", "10 7 3 5"),
        ("Kritik", "6.0 7.5 9.3 7"),
        ("Total score", "2 8 10 1"),
        ("#", "1 2 3 4"),
        ("Mins", "nan 200 nan 95"),
        ("Rank", "1 2 4 3"),
    ],
)
def test_non_score_column_is_dropped_unless_kept(label, values):
    text = make_film_table(label, values)
    table = read_text(text)
    assert table.members.ids == ["Ann", "Ben"]
    assert label in table.notes[0]
    assert read_text(text, keep=[label]).members.ids == ["Ann", "Ben", label]


@pytest.mark.parametrize(
    ("label", "values"),
    [
        *(("X", values) for values in ("74 88 95 61", "8 12 25 9", "90 95 100 85")),
        ("Cy", "9.2 7.8 3.4 5"),
        ("Gesamt", "10 7 3 5"),
        ("Schnitt", "5 3.5 1.5 2.5"),
        ("Cost pp", "15 25 60 20"),
        ("Walk (min)", "5 20 50 10"),
        ("Letterboxd avg", "2.5 3.5 4.5 3"),
        ("TMDB", "3.9 4.2 3.1 4.4"),
    ],
)
def test_ambiguous_column_requires_ignore_or_keep(label, values):
    text = make_film_table(label, values)
    with pytest.raises(EvenhandError, match=re.escape(f"--ignore '{label}' (ignore=) or --keep")):
        read_text(text)
    assert read_text(text, ignore=[label]).members.ids == ["Ann", "Ben"]
    assert read_text(text, keep=[label]).members.ids == ["Ann", "Ben", label]
    with pytest.raises(EvenhandError, match="none called 'Bem'"):
        read_text(text, ignore=["Bem"])


@pytest.mark.parametrize(
    "text",
    [
        "member,x,y,z\na,5,4,1\nb,4,4,2\nReleased,1980,1999,2020",
        "member,x,y,z,Born\na,5,4,1,1980\nb,4,4,2,1999",
        "Timestamp,Name,x,y,z,Budget\n1,a,5,4,1,200\n2,b,4,4,2,150",
    ],
)
def test_attributes_are_dropped_when_members_are_rows(text):
    assert read_text(text).scores.tolist() == [[5, 4, 1], [4, 4, 2]]


@pytest.mark.parametrize(
    "rows",
    [
        [[9, 8, 9], [4, 5, 4], [5, 3, 5]],  # The first item is the sum of the others by chance.
        [[320, 150, 210], [40, 12, 80], [5, 60, 33], [9, 2, 14]],
        [[320, 15, 21], [40, 12, 80], [5, 60, 33]],
        [[8, 9, 8.7], [7, 6, 7.2], [5, 4, 6.1]],
        [[5, 4, 8.5], [4, 5, 9], [1, 2, 7.5]],
    ],
)
def test_plausible_scores_keep_every_row_and_column(rows):
    lines = (",".join(map(str, [item, *row])) for item, row in zip("ABCD", rows, strict=False))
    assert read_text("\n".join(["option,Ann,Ben,Cy", *lines])).scores.T.tolist() == rows


def test_long_unlabelled_total_is_dropped():
    lines = (f"i{index},{index % 5 + 1},4,{index % 5 + 5}" for index in range(6))
    assert read_text("\n".join(["film,Ann,Ben,Gesamt", *lines])).members.ids == ["Ann", "Ben"]


@pytest.mark.parametrize("scale_maximum", [1, 5, 10, 100])
def test_random_ratings_on_one_scale_keep_every_member(scale_maximum):
    rng = np.random.default_rng(scale_maximum)
    for _ in range(40):
        scores = rng.integers(scale_maximum > 1, scale_maximum + 1, (rng.integers(2, 7), 5))
        frame = pl.DataFrame(
            {"film": list("ABCDE")} | {f"m{index}": row for index, row in enumerate(scores)}
        )
        assert read_scores(frame).scores.tolist() == scores.tolist()


@pytest.mark.parametrize("decimals", [1, 2, 9])
def test_fractional_predictions_keep_every_member(decimals):
    rng = np.random.default_rng(decimals)
    for _ in range(40):
        scores = rng.normal(3.5, 1, (rng.integers(2, 7), 5)).round(decimals)
        frame = pl.DataFrame(
            {"film": list("ABCDE")} | {f"m{index}": row for index, row in enumerate(scores)}
        )
        assert read_scores(frame).scores.tolist() == scores.tolist()


@pytest.mark.parametrize(("values", "scale"), [("1 10 4 2", "10"), ("20 100 45 70", "100")])
def test_mixed_scales_warn_unless_rescaled(values, scale):
    source = Upload(make_film_table("Cy", values).encode())
    (note,) = eh.select(source, k=1, rule="average").notes
    assert f"out of {scale} for 'Cy'; out of 5 for 'Ann', 'Ben'" in note
    assert "--scale minmax" in note
    assert eh.select(source, k=1, rule="average", scale="minmax").notes == []


def test_name_column_states_direction():
    text = "Name,Ann,Ben,Cy\nPizza,5,4,4\nSushi,3,3,5"
    (note,) = read_text(text).notes
    assert "members ('Pizza', 'Sushi')" in note
    assert "--members-in columns" in note
    table = read_text(text, members_in="columns")
    assert (table.members.ids, table.notes) == (["Ann", "Ben", "Cy"], ())


@pytest.mark.parametrize(
    ("cells", "expected"),
    [("80%,5 %", [80, 5]), ("8/10,3/5", [8, 6]), ("✓,✗", [1, 0]), ("2nd,1st", [0, 1])],
)
def test_fractions_check_marks_and_ordinals_are_scores(cells, expected):
    assert read_text(f"member,x,y\na,{cells}").scores.tolist() == [expected]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces RLIMIT_AS.")
def test_sparse_table_is_rejected_before_allocation(saved):
    path = saved(
        "member,item,score\n" + "".join(f"m{index % 9000},i{index},1\n" for index in range(20_000))
    )
    program = (
        "import resource, sys; from evenhand.cli import main; "
        "resource.setrlimit(resource.RLIMIT_AS, (6 << 30, 6 << 30)); sys.exit(main(sys.argv[1:]))"
    )
    process = subprocess.run([sys.executable, "-c", program, "pick", path], capture_output=True)
    assert process.returncode == 2
    assert "9,000 members × 20,000 items needs about" in process.stderr.decode()
