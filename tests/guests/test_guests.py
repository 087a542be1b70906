import json
import zipfile

import pandas as pd
import polars as pl
import pytest
from packing import make_zip

import evenhand as eh
from evenhand.cli import main
from evenhand.data.tables.table import Upload
from evenhand.guests import Guest, read_export, read_exports

FILMS = {
    1: "Toy Story (1995)",
    6: "Heat (1995)",
    7: "Sabrina (1995)",
    47: "Seven (a.k.a. Se7en) (1995)",
    50: "Usual Suspects, The (1995)",
    300: "Quiz Show (1994)",
    858: "Godfather, The (1972)",
    915: "Sabrina (1954)",
    2571: "Matrix, The (1999)",
    2729: "Lolita (1962)",
    51662: "300 (2007)",
}
SECRET = "203.0.113.9"
GOODREADS = f'''Book Id,Title,Author,ISBN,ISBN13,My Rating,Exclusive Shelf,Private Notes
11,"Salt (Tides, #2)",J. R. Vance,"=""""","=""""",5,read,{SECRET}
12,Sel,Mo Oke,"=""0393312763""","=""""",2,read,
13,Embers,Al Reed,"=""""","=""""",0,read,
14,Embers,Di Fox,"=""""","=""""",0,to-read,
'''
BGG = """objectname,objectid,rating,numplays,own,wanttoplay,minplayers,maxplayers,itemtype
Die Siedler,13,8,3,1,0,3,4,standalone
Die Siedler,13,0,3,1,0,3,4,standalone
Duel,20,0,2,1,0,2,2,standalone
Rails,30,0,0,0,1,2,5,standalone
Seafarers,40,9,1,1,0,3,4,expansion
"""


def make_spotify_history(*rows):
    keys = (
        "master_metadata_track_name master_metadata_album_artist_name spotify_track_uri ms_played"
    )
    return json.dumps([dict(zip(keys.split(), row, strict=True), ip_addr=SECRET) for row in rows])


SPOTIFY = make_spotify_history(
    *[("Intro", "Vela", "spotify:track:a1", 90_000)] * 2,
    ("Intro", "Vela", "spotify:track:a2", 90_000),
    ("Intro", "Oro", "spotify:track:b1", 2_000),
    (None, None, None, 900_000),
)


def fit_model(catalog, values=(0.5, 5), column="rating"):
    ids = catalog["id"] if isinstance(catalog, pl.DataFrame) else list(catalog)
    rows = [(user, item, float(value)) for user, value in enumerate(values) for item in ids]
    table = pl.DataFrame(rows, ["user", "item", column], orient="row")
    return eh.fit(table, "popular", items=None if isinstance(catalog, list) else catalog)


def match_guest(model, text, name="mine.csv"):
    return model.match(read_export(text.encode(), name)).guest


@pytest.fixture(scope="module")
def films():
    return fit_model(FILMS)


def test_sample_exports_match_movielens(data, cases):
    model = eh.fit(data / "ml-latest-small", "popular")
    assert model.match(cases / "imdb.csv").guest == Guest({"858": 5, "5618": 4, "1": 1}, [], [])
    match = model.match(cases / "letterboxd.zip")
    assert match.guest == Guest({"2571": 5, "47": 4.5, "4973": 4, "915": 3}, ["50"], ["5618"])
    assert [(row["entry"], row["ambiguous"]) for row in match.unmatched] == [
        ("Lola (1961)", False),
        ("Sabrina", True),
    ]
    assert model.lookup.labels[model.lookup.search_titles("star wras")[0]].startswith("Star Wars")


def test_episode_does_not_match_film_without_links(films, cases):
    assert films.match(cases / "imdb.csv").guest.ratings == {858: 5, 1: 1}


@pytest.mark.parametrize("link", ["tt0114709", "0114709", "114709", "114,709"])
def test_external_id_has_priority_over_title(link):
    links = pl.DataFrame({"movieId": [1, 6], "imdbId": [link, "113277"]})
    ratings = pl.DataFrame({"user": 0, "item": [1, 6], "rating": [1, 5]})
    model = eh.fit(ratings, "popular", items=FILMS, links=links)
    text = "Const,Your Rating,Title,Year\ntt0114709,8,Jouets,1996\ntt0000001,2,Heat,1995\n"
    assert match_guest(model, text).ratings == {1: 4}


def test_match_report_round_trips_to_guest(films, cases):
    export = read_export((cases / "letterboxd.zip").read_bytes(), "upload.zip")
    report = json.loads(json.dumps(films.match(export).to_dict()))
    ratings = {row["id"]: row["rating"] for row in report["matched"]}
    guest = Guest(ratings, seen=[row["id"] for row in report["seen"]], wanted=["Heat"])
    by_value, by_file = (films.recommend(guests={"a": entry}) for entry in (guest, export))
    assert by_value.items == by_file.items
    assert 50 not in by_file.items
    assert films.recommend(guests={"a": guest}, watchlist="anyone").items == [6]


def test_goodreads_export_matches_by_title_author_and_isbn():
    titles = ["Salt", "Salz", "Embers", "Embers"]
    authors = ["J.R. Vance, Ed Ito", "Mo Oke", "Al Reed", "Di Fox"]
    isbn13 = [None, "9780393312768", None, None]
    books = pl.DataFrame({"id": [*"abcd"], "title": titles, "authors": authors, "isbn13": isbn13})
    assert match_guest(fit_model(books, (1, 10)), GOODREADS) == Guest(
        {"a": 10, "b": 4}, ["c"], ["d"]
    )


def test_boardgamegeek_export_matches_and_filters(tmp_path, films):
    games = fit_model({13: "Catan", 20: "Duel", 30: "Rails"}, (1, 10))
    assert match_guest(games, BGG) == Guest({13: 8}, [20], [30])
    assert not match_guest(films, BGG.replace(",13,", ",858,")).ratings
    (tmp_path / "ann.csv").write_text(BGG)
    group_scores = read_exports([tmp_path / "ann.csv"])
    assert eh.select(group_scores, where="players=2").items == ["Rails"]
    assert eh.select(group_scores, pool=tmp_path / "ann.csv").items == ["Die Siedler"]


@pytest.mark.parametrize(
    ("catalog", "expected"),
    [
        (["spotify:track:a1", "spotify:track:b1"], {"spotify:track:a1": 2}),
        (pl.DataFrame({"id": [*"xy"], "title": "Intro", "artist": ["Oro", "Vela"]}), {"y": 3}),
        ({"x": "Oro", "y": "Vela"}, {"y": 3}),
    ],
)
def test_spotify_export_matches_by_uri_track_or_artist(catalog, expected):
    assert match_guest(fit_model(catalog, (1, 50), "plays"), SPOTIFY).ratings == expected


def test_zip_members_are_concatenated_and_may_be_empty():
    parts = {f"My/Streaming_History_Audio_{n}.json": SPOTIFY for n in (1, 2)}
    assert len(read_export(make_zip(parts | {"My/endsong_3.json": "[]"})).rows) == 6
    header = "Date,Name,Year,Letterboxd URI\n"
    lists = {"x/watchlist.csv": header, "x/watched.csv": header + "2024-01-01,Heat,1995,\n"}
    assert read_export(make_zip(lists), "watchlist.zip").rows.select("seen", "wanted").rows() == [
        (True, False)
    ]


@pytest.mark.parametrize("parts", [["ratings.csv", "watched.csv"], ["mine.csv"]])
def test_oversized_zip_is_rejected_before_extraction(parts, monkeypatch):
    data = make_zip(dict.fromkeys(parts, "x" * (1_200_000 // len(parts))))
    monkeypatch.delattr(zipfile.ZipFile, "open")
    with pytest.raises(eh.EvenhandError, match="limit of 1 MiB"):
        read_export(data, "big.zip", limit=2**20)
    with pytest.raises(eh.EvenhandError, match="big.zip.*limit of 1 MiB"):
        read_export(Upload(data, "big.zip", 2**20))


def test_imdb_zip_combines_ratings_and_watchlist(films):
    files = {"ratings.csv": "tt1,8,Heat", "watchlist.csv": "tt2,,Lolita"}
    data = make_zip({name: f"Const,Your Rating,Title\n{row}" for name, row in files.items()})
    assert films.match(Upload(data)).guest == Guest({6: 4}, [], [2729])


@pytest.mark.parametrize("text", [GOODREADS, SPOTIFY])
def test_read_export_drops_private_fields(text):
    assert SECRET not in read_export(text.encode()).rows.write_csv()


@pytest.mark.parametrize(
    "text",
    [
        SPOTIFY[:-30],
        f"// mine\n{SPOTIFY}",
        f"```json\n{json.dumps(json.loads(SPOTIFY), indent=2)}\n```",
        json.dumps(json.loads(SPOTIFY), indent=2)[40:],
        json.dumps({"username": "ann", "address": SECRET}, indent=2),
        f"a,b,c\n{SECRET},y,z\n",
        f"{SECRET},1,2,3\n",
        GOODREADS + f"1,{SECRET}\n",
    ],
)
def test_read_export_errors_omit_private_fields(text):
    with pytest.raises(eh.EvenhandError) as error:
        read_export(text.encode())
    assert SECRET not in str(error.value)


@pytest.mark.parametrize("text", [GOODREADS, SPOTIFY])
def test_select_rejects_export_as_score_table(text):
    with pytest.raises(eh.EvenhandError, match="one person's export"):
        eh.select(Upload(text.encode()), members_in="rows")


@pytest.mark.parametrize(
    ("text", "ratings"),
    [
        ("item,rating\n1.0,5\n6.0,2\n", {1: 5, 6: 2}),
        ("1,5\n6,2\n", {1: 5, 6: 2}),
        ("item;rating\n1;4,5\n6;2\n", {1: 4.5, 6: 2}),
        ("item,rating\n1,5\n1,2\n", {1: 2}),
        ("item,rating,date\n1,5,2024-02-01\nToy Story,2,2023-01-01\n", {1: 5}),
        ("user,item,rating\nann,1,5\nann,6,\n", {1: 5}),
        ("title,year,rating\nSabrina,1954,3\n300,2007,4\n", {915: 3, 51662: 4}),
        ("Sabrina,1954,3\n", {915: 3}),
        ("[REC]\nMatrix, The\n", {2571: 5}),
        ("item\n1\n300\n", {1: 5, 300: 5}),
        ("Matrix, The\n\nHeat 1995\n300\n", {2571: 5, 6: 5, 51662: 5}),
    ],
)
def test_plain_file_matches_ids_and_titles(films, text, ratings):
    assert match_guest(films, text).ratings == ratings


def test_plays_are_summed_and_exclude_low_ratings(cases):
    model = fit_model(FILMS, (1, 50), "plays")
    assert match_guest(model, 'item,plays\n1,"1,250"\n1,2\n6,0\n') == Guest({1: 1252}, [], [])
    assert model.match(cases / "imdb.csv").guest == Guest({858: 1}, [1], [])


@pytest.mark.parametrize("values", [(1, 5), (1, 10), (0, 1), (-10, 10), (0, 100), (1, 7)])
def test_scale_conversion_preserves_likes(values):
    model = fit_model(FILMS, values)
    ratings = match_guest(model, "Const,Your Rating,Title\ntt1,8,Heat\ntt2,6,Lolita\n").ratings
    assert model.scale.high >= ratings[6] >= model.scale.liked > ratings[2729] >= model.scale.low


@pytest.mark.parametrize(
    ("guest", "message"),
    [
        (b"user,item,rating\nann,1,5\nben,1,4\n", "names 2 people"),
        (b"item,rating\n1,7\n", "not on the model's scale"),
        (b"item,rating,date\n1,5,soon\n1,4,later\n", "dates are unclear"),
        (b"Date,Name,Year,Letterboxd URI\n,Heat,1995,\n", "watched.csv or watchlist.csv"),
        (b"Date,Name,Year,Letterboxd URI,Rating\n,Heat,1995,,9\n", "Letterboxd's scale"),
        (b"Date,Name,Year,Letterboxd URI,Rating\n,,1995,,4\n", "names no item"),
        (b"[]", "empty list"),
        ({1: 5, "1": 1}, "more than once"),
        ({1: 6}, "not on the model's scale"),
        (Guest([1]), "as {item: rating}"),
    ],
)
def test_recommend_rejects_invalid_guest(films, guest, message):
    with pytest.raises(eh.EvenhandError, match=message):
        films.recommend(guests={"cy": guest})


def test_recommend_accepts_pandas_series_as_guest(films):
    assert len(films.recommend(k=99, guests={"cy": pd.Series({1: 5, 6: 2})}).items) == 9


@pytest.mark.parametrize("entry", ["Amélie Twice", "Ame\u0301lie\xa0Twice"])
def test_correction_ignores_unicode_normalization(films, entry):
    export = read_export("title,rating\nAmélie Twice,3\nHeat,4\n".encode())
    assert films.match(export, {entry: 47, "Heat": "-"}).guest.ratings == {47: 3}


@pytest.fixture
def exports(cases):
    cy = read_export(b"title,year,rating\nThe Godfather,1972,9\nMatrix,1999,7\nSpirited Away,,10\n")
    return {"ann": cases / "letterboxd.zip", "ben": cases / "imdb.csv", "cy": cy}


def test_read_exports_is_order_independent(exports):
    for ordered_exports in (exports, dict(reversed(exports.items()))):
        items = eh.select(read_exports(ordered_exports), 99, seen="allow").to_dict()["items"]
        scores = {item["id"]: item["scores"] for item in items}
        assert scores["Il padrino (1972)"] == {"ann": None, "ben": 5, "cy": 4.5}
        assert [5, None, 3.5] in ([entry[name] for name in exports] for entry in scores.values())
        assert len(scores) == 10


def test_merged_exports_support_seen_watchlist_and_catalog(exports):
    group_scores = read_exports({name: exports[name] for name in ("ann", "ben")})
    assert eh.select(group_scores, seen="drop").items == ["Spirited Away (2001)"]
    assert eh.select(group_scores, watchlist="anyone").items == ["Spirited Away (2001)"]
    catalog = pl.DataFrame({"title": ["Godfather, The", "Se7en"], "genres": ["Crime", "Thriller"]})
    assert eh.select(group_scores, items=catalog, where="genre=crime").items == [
        "Il padrino (1972)"
    ]
    assert eh.select(group_scores, 1, pins=["The Godfather"]).items == ["Il padrino (1972)"]


def test_pick_names_members_by_their_files(cases, capsys):
    assert main(["pick", f"ann={cases}/letterboxd.zip", f"{cases}/imdb.csv", "--format=json"]) == 0
    assert [entry["id"] for entry in json.loads(capsys.readouterr().out)["members"]] == [
        "ann",
        "imdb",
    ]
    assert main(["pick", f"{cases}/imdb.csv", "-k", "1"]) == 0
    assert "Il padrino" in capsys.readouterr().out
