"""Outliers, near-duplicate ids, padded quotes and oversized archives."""

import gzip
import tracemalloc

import numpy as np
import polars as pl
import pytest
from packing import make_zip

from evenhand.catalog.loading import load_catalog, read_catalog
from evenhand.data.ids import IdMap
from evenhand.data.tables import archives
from evenhand.data.tables.streaming import iter_table_blocks
from evenhand.data.tables.table import Upload, parse_table
from evenhand.readers.groups import has_header, read_groups
from evenhand.readers.ratings import read_interactions
from evenhand.utils.errors import EvenhandError

STARS = [4, 3, 5, 1, 4, 2, 5, 4, 3, 4] * 3
JESTER = np.random.default_rng(0).uniform(-10, 10, 200).round(2).tolist()


def make_ratings(values, column="rating"):
    rows = "".join(f"u{row % 7},i{row},{value}\n" for row, value in enumerate(values))
    return Upload(f"user,item,{column}\n{rows}".encode(), "t")


@pytest.mark.parametrize("column", ["rating", "score"])
@pytest.mark.parametrize(
    ("values", "outliers"),
    [
        *((STARS, outliers) for outliers in ([45], [11], [-45], [-9], [2019], [44, 55, 450])),
        (STARS, [45, -99]),
        ([2 * value for value in STARS], [77]),
        ([0, 1] * 20, [11]),
        (JESTER, [99] * 20),
    ],
)
def test_outlier_error_names_its_line(values, outliers, column):
    source = make_ratings([*values, *outliers], column)
    with pytest.raises(EvenhandError, match=f"line {len(values) + 2}, .*: {outliers[0]} is far"):
        read_interactions(source, kind="ratings" if max(values) == 1 else None)


@pytest.mark.parametrize(
    ("values", "column"),
    [
        (JESTER, "rating"),
        ([*range(60, 101), 0], "rating"),
        ([10, 20, 20, 100], "rating"),
        ([0] * 99 + [100], "rating"),
        ([5] * 99 + [0.5], "rating"),
        ([1] * 99 + [-1], "rating"),
        ([1, 2, 3, 10], "rating"),
        ([3], "rating"),
        ([*STARS, 350_000], "plays"),
        ([1, 1, 2, 1, 3, 1, 7, 2, 1, 1, 4, 900], "value"),
    ],
)
def test_legitimate_scale_is_accepted(values, column):
    assert read_interactions(make_ratings(values, column)).scale.high == max(values)


def test_explicit_kind_and_threshold_allow_an_outlier():
    assert read_interactions(make_ratings([*STARS, 45]), kind="ratings", liked=4).scale.high == 45


def test_ids_that_differ_in_case_get_a_warning():
    data = read_interactions(Upload(b"user,item\nAnn,Up\nann,UP\nBen,a b\nBen,a  b\n"))
    assert (len(data.users), len(data.items)) == (3, 4)
    assert "user ids 'Ann', 'ann' differ only in case" in data.notes[0]
    assert (
        "item ids 'UP', 'Up' differ only in case, spacing or a period, like 1 other"
        in data.notes[1]
    )


@pytest.mark.parametrize("space", ["\xa0", "\u202f", " \u200b"])
def test_no_break_space_equals_a_space(space):
    data = read_interactions(Upload(f"user,item\nA B,x{space}y\nA{space}B,z\nCy,x y\n".encode()))
    assert (data.users.ids, data.items.ids) == (["A B", "Cy"], ["x y", "z"])
    assert data.users.find_index(f"A{space}B") == 0
    source = Upload(f"group,member\nmy team,Cy\nmy{space}team,A{space}B\n".encode())
    labels, groups = read_groups(source, data.users)
    assert (labels.to_list(), groups.members.tolist()) == (["my team"], [1, 0])


def test_stored_ids_with_no_break_spaces_still_match():
    stored = IdMap(pl.Series(["A\xa0B", "A B", "C\xa0D"]))
    queries = ["A\xa0B", "A B", "C\xa0D", "C D", "E\xa0F"]
    assert stored.find_indices(queries).tolist() == [0, 1, 2, 2, -1]
    assert stored.find_series_indices(pl.Series(queries)).tolist() == [0, 1, 2, 2, -1]
    source = Upload("group,member\n1,A\xa0B\n1,A B\n1,C D\n".encode())
    assert read_groups(source, stored)[1].members.tolist() == [0, 1, 2]
    catalog = load_catalog(stored, Upload("id,title\nC\xa0D,Heat\n".encode()))
    assert catalog.rows() == [("A\xa0B", None), ("A B", None), ("C\xa0D", "Heat")]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("padding", [" ", "   ", "\xa0"])
def test_padding_around_quoted_cells_is_ignored(separator, padding):
    rows = [["id", "title", "n"], ["1", f'"a"" {separator} ""b"', '""'], ['"2"', '"c\nd"', '"3"']]
    text = "\n".join(separator.join(padding + cell + padding for cell in row) for row in rows)
    expected = [("1", f'a" {separator} "b', None), ("2", "c\nd", "3")]
    assert parse_table(text.encode(), "t").frame.rows() == expected


@pytest.mark.parametrize(
    "text",
    [
        "id,title,year,imdb\n1,Le\u0301on\xa0II,1994.0,0110413\n",
        "id,title,year,imdb\n1,Léon II,1.994E+03,0110413\n",
        "id,title,year,imdb\n1,Léon II,１９９４,0110413\n",
        "Details,,Values,\nid,title,year,imdb\n1,Léon II,1994,0110413\n",
    ],
)
def test_catalog_variants_give_equal_rows(text):
    expected = [{"id": "1", "title": "Léon II", "year": "1994", "imdb": "0110413"}]
    assert read_catalog(Upload(text.encode())).to_dicts() == expected


def test_oversized_gzip_is_rejected_before_allocation(monkeypatch):
    monkeypatch.setattr(archives, "_MAX_UNMEASURED_BYTES", 2**20)
    data = gzip.compress(bytes(2**20)) * 65
    tracemalloc.start()
    try:
        with pytest.raises(EvenhandError, match="unpacks to more than"):
            archives.unpack_archive(data, "t", limit=2**26)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_second_pass_returns_the_whole_file(monkeypatch):
    monkeypatch.setattr(archives, "_MAX_UNMEASURED_BYTES", 2**20)
    content = b"a,b,c\n1,2,3\n" * 300_000
    for archive in (gzip.compress(content), make_zip({"t.csv": content})):
        assert archives.unpack_archive(archive, "t")[0] == content


def test_streaming_rejects_an_oversized_line(saved):
    with pytest.raises(EvenhandError, match="line longer than"):
        list(iter_table_blocks(saved(gzip.compress(b"a" * 2_000_000)), has_header))
