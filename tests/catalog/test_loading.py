import csv
import unicodedata

import pandas as pd
import polars as pl
import pytest

from evenhand.catalog.loading import align_catalog, read_catalog
from evenhand.data.ids import IdMap
from evenhand.utils.errors import EvenhandError

FILMS = [
    {"id": "1", "title": "Léon, the (1994)", "genres": "Action|Crime"},
    {"id": "2", "title": "1917", "genres": "War"},
]


@pytest.mark.parametrize(
    "text",
    [
        "1::Léon, the (1994)::Action|Crime\n2::1917::War\n".encode("latin-1"),
        'movieId,title,Genres\n1,"Léon, the (1994)",Action|Crime\n2,1917,War\n2,1917,War\n',
        "genres;Film;film_id\nAction|Crime;Léon, the (1994);1\nWar;1917;2\n",
        "item_id:token\tmovie_title:token_seq\tgenres:token_seq\n"
        "1\tLéon, the (1994)\tAction|Crime\n2\t1917\tWar\n",
    ],
)
def test_read_catalog_accepts_common_layouts(saved, text):
    assert read_catalog(saved(text)).to_dicts() == FILMS


def test_read_catalog_casts_frames_and_mappings_to_strings():
    frame = pl.DataFrame(FILMS).with_columns(
        pl.col("id").cast(int), pl.col("genres").str.split("|")
    )
    assert read_catalog(frame).to_dicts() == FILMS
    years = pd.DataFrame({"id": [1, 2], "Year": [1994, None]})
    assert read_catalog(years).rows() == [("1", "1994"), ("2", None)]
    assert read_catalog({1: "Up", "01": None}).rows() == [("1", "Up"), ("01", None)]


def test_read_catalog_prefers_name_to_artist_as_title(saved):
    catalog = read_catalog(saved("track_id,artist_name,name\n1,Björk,Jóga\n"))
    assert catalog.to_dicts() == [{"id": "1", "title": "Jóga", "artist_name": "Björk"}]


def test_align_catalog_follows_item_order():
    catalog = pl.DataFrame(FILMS)
    assert align_catalog(catalog, IdMap([3, 2]))["title"].to_list() == [None, "1917"]
    with pytest.raises(EvenhandError, match="No id in the catalogue.*'01'"):
        align_catalog(catalog, IdMap(["01"]))


@pytest.mark.parametrize(
    ("text", "message"),
    [("id,title\n1,A\n1,B\n", "line 3: the item '1'"), ("nr,jahr\n1,2\n", "no column of item ids")],
)
def test_read_catalog_rejects_invalid_input(saved, text, message):
    with pytest.raises(EvenhandError, match=message):
        read_catalog(saved(text))


@pytest.mark.parametrize(
    ("file", "encoding", "separator", "header_line_count"),
    [
        ("ml-1m/movies.dat", "latin-1", "::", 0),
        ("ml-100k/u.item", "latin-1", "|", 0),
        ("ml-latest-small/movies.csv", "utf-8", ",", 1),
        ("lastfm-2k/artists.dat", "utf-8", "\t", 1),
    ],
)
def test_read_catalog_preserves_public_dataset_titles(
    data, file, encoding, separator, header_line_count
):
    lines = (data / file).read_text(encoding).rstrip("\n").split("\n")[header_line_count:]
    rows = csv.reader(lines) if separator == "," else (line.split(separator) for line in lines)
    expected = [(row[0], unicodedata.normalize("NFC", row[1].strip())) for row in rows]
    assert read_catalog(data / file).select("id", "title").rows() == expected


def test_read_catalog_converts_genre_flags(saved):
    flags = "|".join("0001110000000000001")
    catalog = read_catalog(saved(f"1|Toy Story (1995)|01-Jan-1995||http://x|{flags}\n", "u.item"))
    assert catalog["genres"].to_list() == ["Animation|Children's|Comedy|Western"]


def test_read_catalog_joins_pandas_list_cells():
    frame = pd.DataFrame({"id": [1, 2, 3], "genres": [["War", "Drama"], ["Crime"], None]})
    expected = ["War|Drama", "Crime", None]
    assert read_catalog(frame)["genres"].to_list() == expected
    assert read_catalog(pl.from_pandas(frame).to_pandas())["genres"].to_list() == expected


@pytest.mark.parametrize(
    "label", ["primaryTitle", "original_title", "Title (EN)", "Titel", "label"]
)
def test_read_catalog_detects_title_column_variants(saved, label):
    catalog = read_catalog(saved(f"id,titleType,{label}\n1,movie,Heat\n"))
    assert catalog["title"].to_list() == ["Heat"]
