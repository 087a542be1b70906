import gzip

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.batch import write_lists
from evenhand.cli import main
from evenhand.data.ids import IdMap

pytestmark = pytest.mark.usefixtures("working_directory")


def write_and_read(model, groups, *arguments, **options):
    write_lists(model, groups, "out.parquet", *arguments, **options)
    return pl.read_parquet("out.parquet").rows()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rule": "average", "seen": "drop"},
        {"rule": "greedy-lm", "seen": "allow", "scale": "rank"},
        {"exclude": [1, "Film 2"], "pool": range(30), "where": "genre!=a", "caps": {"genre": 1}},
        {"rule": lambda scores, k, weights: np.argsort(-weights @ scores)[:k]},
    ],
)
def test_write_lists_matches_recommend(model, make_rows, recommend_each, options):
    rows = make_rows(30)
    if options.get("seen") == "drop":  # `recommend` rejects a group that has seen everything.
        rows = rows.filter(pl.int_range(pl.len()).over("group") < 1).drop("weight")
    expected = recommend_each(
        rows, lambda members, weights: model.recommend(members, 5, weights=weights, **options)
    )
    assert write_and_read(model, rows, 5, **options) == expected


ORDERS = {
    "ascending": lambda rows: rows,
    "descending": lambda rows: rows.reverse(),
    "shuffled": lambda rows: rows.sample(fraction=1, shuffle=True, seed=0),
    "by member": lambda rows: rows.sort("member", "group"),
    "one stray row": lambda rows: pl.concat([rows[:1], rows[2:], rows[1:2]]),
}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("name", ["g.csv", "g.parquet"])
def test_write_lists_accepts_any_row_order(model, make_rows, order, name):
    rows = ORDERS[order](make_rows(120)).drop("weight")
    if name == "g.csv":
        rows.write_csv(name)
        rows = rows.cast({"group": pl.String})
    else:
        rows.write_parquet(name, row_group_size=50)
    groups = dict(rows.group_by("group", maintain_order=True).agg("member").rows())
    # fai follows the order of the members.
    assert write_and_read(model, name, 4, "fai") == model.recommend_many(groups, 4, "fai").rows()


CSV_ENCODERS = {
    "semicolons": lambda text: text.replace(",", ";").replace(".", ",").encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "unicode text": lambda text: text.replace(",", "\t").encode("utf-16"),
    "title": lambda text: f"Households\n\n{text}\n\n".encode("utf-8-sig"),
    "empty rows": lambda text: text.replace("0\n", "0\n\n,,\n").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "joined files": lambda text: text.replace("\né9", "\ngroup,member,weight\né9").encode(),
}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("encoding", CSV_ENCODERS)
def test_write_lists_reads_csv_dialects_across_blocks(
    model, make_rows, working_directory, encoding
):
    rows = make_rows(100).with_columns(group=pl.format("é{}", "group"))
    (working_directory / "g.csv").write_bytes(CSV_ENCODERS[encoding](rows.write_csv()))
    assert write_and_read(model, "g.csv", 2) == write_and_read(model, rows, 2)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("template", "expected"),
    [("{}.0", "{}"), ('a\n"{}",\nb', 'a\n"{}",\nb'), ("00{}", "00{}")],
)
def test_labels_keep_text_across_blocks(model, make_rows, template, expected):
    rows = make_rows(100)
    rows.with_columns(group=pl.format(template, "group")).write_csv("g.csv")
    plain = rows.with_columns(group=pl.format(expected, "group"))
    assert write_and_read(model, "g.csv", 1) == write_and_read(model, plain, 1)


@pytest.mark.usefixtures("small_blocks")
def test_label_is_one_group_across_block_types(model):
    rows = pl.DataFrame({"group": [*range(99), 0.5, 0], "member": [1] * 100 + [2]}, strict=False)
    lists = write_and_read(model, rows, 1)
    assert (len(lists), lists[0]) == (100, ("0", 1, model.recommend([1, 2], 1).items[0]))


def test_parquet_directory_is_one_table(model, make_rows, working_directory):
    rows = make_rows(10)
    (working_directory / "groups" / "_temporary").mkdir(parents=True)
    for name, part in {"a": rows[:9], "b": rows[9:], "_temporary/c": rows}.items():
        part.write_parquet(f"groups/{name}.parquet")
    assert (
        write_and_read(model, "groups")
        == write_and_read(model, rows.lazy())
        == write_and_read(model, rows)
    )


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x,zed,1", "'zed', from g.csv, line 402, in the group 'x'.*--rejects"),
        ('x,"1,2",1', "a row of their own"),
        ("x,1,1,1", "g.csv, line 402: 4 cells"),
        ("x,1,-1", "line 402.*negative"),
        (",1,1", "line 402.*blank"),
        ("x,1,0", "Every weight in the group 'x'"),
        ("7,1,1", "'1' is in the group '7' more than once"),
    ],
)
def test_late_invalid_row_fails_before_recommending(model, working_directory, line, message):
    lines = ["group,member,weight", *(f"{index},1,1" for index in range(400)), line, "y,1,1"]
    (working_directory / "g.csv").write_text("\n".join(lines))
    with pytest.raises(eh.EvenhandError, match=message):
        write_lists(
            model,
            "g.csv",
            "out.csv",
            rule=lambda scores, k: pytest.fail("called before validation"),
        )
    assert [path.name for path in working_directory.iterdir()] == ["g.csv"]


@pytest.mark.usefixtures("small_blocks")
def test_rejects_contain_complete_groups(model, make_rows):
    rows = make_rows(50)
    unknown_rows = pl.DataFrame({"group": [3, 99], "member": [777, 888], "weight": [1.0, 2.0]})
    summary = write_lists(model, pl.concat([rows, unknown_rows]), "o.pq", rejects="no.csv")
    assert (summary.groups, summary.rejected) == (49, 2)
    assert pl.read_parquet("o.pq").rows() == write_and_read(
        model, rows.filter(pl.col("group") != 3)
    )
    assert pl.read_csv("no.csv").rows() == [
        *((*row, True) for row in rows.filter(group=3).rows()),
        *((*row, False) for row in unknown_rows.rows()),
    ]
    write_lists(model, rows, "o.pq", rejects="no.csv")
    assert pl.read_csv("no.csv").is_empty()
    with pytest.raises(eh.EvenhandError, match="Every group has a member"):
        write_lists(model, unknown_rows, "o.pq", rejects="no.csv")
    assert pl.read_parquet("o.pq").rows() == write_and_read(model, rows)


@pytest.mark.parametrize("name", ["Wieght", "member_weight", "weigt"])
def test_misspelled_weight_column_is_rejected(model, make_rows, name):
    with pytest.raises(eh.EvenhandError, match=f"'{name}' .* meant as the weights"):
        write_and_read(model, make_rows(3).rename({"weight": name}))


def test_csv_output_escapes_formulas(ratings, working_directory):
    model = eh.fit(ratings.with_columns(item=pl.format("@{}", "item")), "als:factors=4")
    rows = pl.DataFrame({"group": ["=1+1", "-5", "a,b", "+x"], "member": ["1", "1", "1", "=y"]})
    write_lists(model, rows, "out.csv", 1, rejects="no.csv")
    (item,) = model.recommend([1], 1).items
    lines = [f"{label},1,'{item}" for label in ("'=1+1", "-5", '"a,b"')]
    assert (working_directory / "out.csv").read_text().splitlines() == ["group,rank,item", *lines]
    assert (working_directory / "no.csv").read_text() == "group,member,known\n'+x,'=y,false\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("g.csv -o g.csv", "also an input"),
        ("g.csv -o out.xlsx", ".csv or .parquet"),
        ("g.csv -o no/out.csv", "Cannot write"),
        ("g.csv -o out.csv --rejects out.csv", "two files"),
        ("g.csv -o out.csv -k 0", "k must be"),
        ("g.csv -o out.csv --rule fai", "Weights have no meaning"),
        ("missing.csv -o out.csv", "Cannot read missing.csv"),
        ("cut.parquet -o out.csv", "Cannot read cut.parquet"),
        ("cut.gz -o out.csv", "truncated"),
        ("empty.csv -o out.csv", "is empty"),
        ("empty.parquet -o out.csv", "no rows"),
    ],
)
def test_batch_command_reports_invalid_input(
    model, make_rows, working_directory, capsys, arguments, message
):
    model.save("m")
    rows = make_rows(9)
    rows.write_csv("g.csv")
    rows.clear().write_parquet("empty.parquet")
    (working_directory / "cut.parquet").write_bytes(b"PAR1 and no more")
    (working_directory / "cut.gz").write_bytes(gzip.compress(rows.write_csv().encode())[:-20])
    (working_directory / "empty.csv").touch()
    before = set(working_directory.iterdir())
    assert main(["batch", "m", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
    assert set(working_directory.iterdir()) == before


def test_batch_command_forwards_options(model, make_rows, working_directory, capsys):
    model.save("m")
    (rows := make_rows(9)).write_csv("g.csv")
    arguments = "-k 6 --rule average --seen allow --scale minmax --exclude 1,2 --where genre!=a"
    assert main(f"batch m g.csv -o out.csv {arguments} --cap genre=1".split()) == 0
    options = {"seen": "allow", "scale": "minmax", "exclude": [1, 2], "where": "genre!=a"}
    expected = write_and_read(model, rows, 6, "average", caps={"genre": 1}, **options)
    assert pl.read_csv("out.csv").rows() == expected
    assert "9 lists are short" in capsys.readouterr().err


@pytest.mark.parametrize(
    "known", [[], [3, 0, 7], [-4, 7, 2**62], ["7", "007", "x", "+3", "0"], ["x"], range(5)]
)
def test_find_series_indices_matches_find_index(known):
    id_map = IdMap(known)
    for ids in ([7, 3, 0, -1, -4, 8, 2**62, -(2**63)], ["7", "007", "x", "3", "", None], [3, None]):
        assert id_map.find_series_indices(pl.Series(ids)).tolist() == list(
            map(id_map.find_index, ids)
        )
