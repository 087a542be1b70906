import numpy as np
import polars as pl
import pytest

from evenhand.catalog.loading import read_catalog
from evenhand.catalog.lookup import ItemLookup
from evenhand.data.ids import IdMap

TITLES = [
    "Matrix, The (1999)",
    "Seven (a.k.a. Se7en) (1995)",
    "Amelie (Fabuleux destin d'Amélie Poulain, Le) (2001)",
    "Sabrina (1995)",
    "Sabrina (1954)",
    "Lolita (1962)",
    "Godfather: Part II, The (1974)",
    "Heat (1995)",
    "Heat, The (2013)",
    "Ex Machina (2015)",
    "Moonlight",
    "(500) Days of Summer (2009)",
    "Star Wars: Episode V - The Empire Strikes Back (1980)",
    "Fast & Furious (2009)",
    "千と千尋の神隠し (2001)",
    "$ (1971)",
    "2012 (2009)",
]
LOOKUP = ItemLookup(IdMap(range(len(TITLES))), pl.DataFrame({"title": TITLES}))


@pytest.mark.parametrize(
    ("reference", "expected_index"),
    [
        *((title, index) for index, title in enumerate(TITLES)),
        ("the matrix", 0),
        ("Matrix 1999", 0),
        ("Godfather:\xa0Part\xa0II,\xa0The", 6),
        ("Se7en (1995)", 1),
        ("AMÉLIE", 2),
        ("Le Fabuleux Destin d’Amélie Poulain", 2),
        ("Sabrina", -1),
        ("Lola (1962)", -1),
        ("The Godfather Part 2", 6),
        ("Heat", 7),
        ("The Heat", 8),
        ("Heat (1996)", -1),
        ("Ex Machina (2014)", 9),
        ("Ex Machina (2013)", -1),
        ("Moonlight (2016)", -1),
        ("500 Days of Summer", 11),
        ("The Empire Strikes Back (1980)", 12),
        ("Fast and Furious", 13),
        (3, 3),
        (2012, -1),
        ("", -1),
        ("\ud800", -1),
    ],
)
def test_resolve_items_returns_only_confirmed_matches(reference, expected_index):
    result = LOOKUP.resolve_items([reference])
    assert result.indices.tolist() == LOOKUP.find_indices([reference]).tolist() == [expected_index]
    assert len(result.errors) == (expected_index < 0)


def test_resolve_items_errors_include_suggestions():
    ambiguous, misspelled = LOOKUP.resolve_items(["Sabrina", "The Matirx"]).errors
    assert "could be 'Sabrina (1995)' (id '3') or 'Sabrina (1954)'" in ambiguous
    assert "Did you mean 'Matrix, The (1999)'" in misspelled


def test_suggestion_differs_in_title_or_year_but_not_both():
    errors = LOOKUP.resolve_items(["Lola (1961)", "Lolita (1997)", "Lola (1981)"]).errors
    assert ["Did you mean 'Lolita (1962)'" in error for error in errors] == [True, True, False]


def test_title_matching_agrees_with_id_join(data):
    """ml-1m has the same ids, with titles and years as they were written fifteen years before."""
    latest = read_catalog(data / "ml-latest-small" / "movies.csv")
    older = read_catalog(data / "ml-1m" / "movies.dat")
    items = IdMap(latest["id"])
    by_id = items.find_series_indices(older["id"])
    by_title = ItemLookup(items, latest).find_indices(older["title"])
    is_joined = by_id >= 0
    assert np.mean(by_title[is_joined] == by_id[is_joined]) >= 0.97
    assert not (is_joined & (by_title >= 0) & (by_title != by_id)).any()


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("matr", [0]),
        ("the godfahter", [6]),
        ("sabrina 1954", [4]),
        ("heat", [7]),
        (" ", [10]),  # all match, so the tie-breakers decide
        ("zzz", []),
    ],
)
def test_search_titles_ranks_best_match_first(query, expected):
    assert LOOKUP.search_titles(query, 1).tolist() == expected


def test_lookup_without_catalog_uses_ids_as_titles():
    lookup = ItemLookup(IdMap(["Matrix, The (1999)", "10", "007"]), None)
    assert lookup.resolve_items(["The Matrix", "1.0", 7]).indices.tolist() == [0, -1, -1]
    assert np.array_equal(lookup.get_years(), [1999, np.nan, np.nan], equal_nan=True)


@pytest.mark.parametrize(
    "text",
    ["Matrix, The\nHeat (1995)\n", "0\n7\n", "title\nMatrix\nHeat\n", "Matrix;1999\nHeat;1995\n"],
)
def test_resolve_items_reads_pool_file(tmp_path, text):
    (tmp_path / "pool.txt").write_text(text)
    assert LOOKUP.resolve_items(tmp_path / "pool.txt").indices.tolist() == [0, 7]
