"""The export formats of each site, and conversion between rating scales."""

import itertools
import json

import numpy as np
import polars as pl
import pytest
from packing import make_zip

import evenhand as eh
from evenhand.data.scales import infer_scale
from evenhand.guests import Guest, read_export, read_exports
from evenhand.guests.values import convert_values, find_out_of_range

LETTERBOXD_HEADER = "Date,Name,Year,Letterboxd URI,Rating\n"
IMDB_HEADER = "Const,Your Rating,Title,Year,Title Type,Genres\n"
TITLES = ["Casino (1995)", "Sabrina (1954)", "Sabrina (1995)", "Lion King, The (1994)"]
TITLES += ["Fargo (1996)", "Jaws (1975)", "Heat (1995)", "Harbour (2018)"]


def fit_model(titles, ratings=(0.5, 5)):
    rows = [(user, item, float(rating)) for user, rating in enumerate(ratings) for item in titles]
    frame = pl.DataFrame(rows, ["user", "item", "rating"], orient="row")
    return eh.fit(frame, "popular", items=titles)


def match_guest(model, text, name="mine.csv"):
    return model.match(read_export(text.encode(), name)).guest


@pytest.fixture(scope="module")
def model():
    return fit_model({title: title for title in TITLES})


@pytest.fixture
def fault_cases(cases):
    return cases / "faults"


def join_directory(directory):
    return read_exports(sorted(directory.iterdir()))


def join_texts(**texts):
    return read_exports({name: read_export(text.encode(), name) for name, text in texts.items()})


def get_scores(group_scores):
    return dict(
        zip(
            group_scores.lookup.items.ids,
            np.nan_to_num(group_scores.scores).T.tolist(),
            strict=True,
        )
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        (",", ";"),
        ("\n\n", "\n,,,,\n"),
        ("Letterboxd list export v7\n", ""),
        ("zz1,", 'zz1,"Heat, and\n\nJaws"'),
    ],
)
def test_letterboxd_list_skips_its_metadata(model, fault_cases, tmp_path, old, new):
    path = tmp_path / "shelf.csv"
    path.write_text((fault_cases / "letterboxd-list/shelf.csv").read_text().replace(old, new))
    expected = {"Sabrina (1954)", "Fargo (1996)"}
    assert set(model.recommend(guests={"ann": {}}, pool=path).items) == expected
    assert set(model.match(path).guest.ratings) == expected


def test_blank_year_is_an_unreleased_film(model, fault_cases):
    match = model.match(fault_cases / "blank-year-remake/ada.zip")
    assert match.guest.wanted == ["Fargo (1996)"]
    assert match.unmatched[0]["suggestions"][0]["id"] == "Jaws (1975)"
    assert not match_guest(model, IMDB_HEADER + "tt9,,Jaws,,Movie,\n").wanted
    assert match_guest(model, "title,year,rating\nJaws,,4\n").ratings == {"Jaws (1975)": 4}


def test_unreleased_film_joins_only_itself():
    unreleased = LETTERBOXD_HEADER + ",Jaws,,https://boxd.it/a,4\n"
    released = "title,year,rating\nJaws,1975,4\n"
    texts = {"ann": unreleased, "ben": released, "cy": unreleased}
    for order in itertools.permutations(texts):
        scores = get_scores(join_texts(**{name: texts[name] for name in order}))
        assert scores["Jaws"] == [0 if name == "ben" else 4 for name in order]


@pytest.mark.parametrize("step", [1, -1])
def test_homonyms_are_distinguished_by_uri(fault_cases, step):
    group_scores = read_exports(sorted((fault_cases / "same-title-same-year").iterdir())[::step])
    assert sorted(group_scores.scores[::step].T.tolist(), key=str) == [
        pytest.approx([0.5, np.nan], nan_ok=True),
        [3, 3],
        [5, 5],
    ]


def test_homonyms_in_different_exports_are_not_merged():
    text = LETTERBOXD_HEADER + ",Heat,1995,https://boxd.it/a,3\n,Harbour,2018,https://boxd.it/{}\n"
    scores = get_scores(join_texts(ann=text.format("b,5"), ben=text.format("c,1")))
    assert sorted(scores.values()) == [[0, 1], [3, 3], [5, 0]]


def test_homonyms_match_no_item_of_a_model(model, fault_cases):
    assert not model.match(fault_cases / "same-title-same-year/ada.csv").guest.ratings
    rows = "tt1,10,Harbour,2018,Movie,\ntt2,1,Harbour,2018,Short,\n"
    assert not match_guest(model, IMDB_HEADER + rows).ratings


def test_diary_uris_do_not_split_a_film(model):
    text = "Name,Year,Letterboxd URI,Rating,Watched Date\n"
    text += "Heat,1995,https://boxd.it/a,5,2025-02-01\nHeat,1995,https://boxd.it/b,3,2024-02-01\n"
    assert match_guest(model, text).ratings == {"Heat (1995)": 5}


@pytest.mark.parametrize("genre", ["comedy", "Commedia", "komödie"])
def test_veto_applies_across_languages(fault_cases, genre):
    result = eh.select(join_directory(fault_cases / "localised-genre-veto"), vetoes={"bo": genre})
    assert sorted(result.items) == ["Grey Harbour (2004)", "Il lungo inverno (2002)"]


@pytest.mark.parametrize(
    ("title_type", "genres"),
    [
        ("Film", "Drame, Horreur"),
        ("Film", "Komödie, Horror"),
        ("Película", "Ciencia ficción, Terror"),
        ("Filme", "Ação, Terror"),
        ("Film", "Giallo, Orrore"),
        ("फ़िल्म", "कॉमेडी, हॉरर"),
    ],
)
def test_imdb_labels_are_translated(title_type, genres):
    group_scores = join_texts(ann=f'{IMDB_HEADER}tt1,8,Heat,1995,{title_type},"{genres}"\n')
    assert eh.select(group_scores, where=["genre=horror", "type=movie"]).items == ["Heat (1995)"]
    assert not any("language" in note for note in group_scores.notes)


def test_unknown_language_gets_warning():
    group_scores = join_texts(ann=IMDB_HEADER + "tt1,8,Heat,1995,Film,Komedie\n")
    assert any(
        note.startswith("ann has genres") and "Komedie" in note for note in group_scores.notes
    )


def test_type_condition_excludes_series(fault_cases):
    group_scores = join_directory(fault_cases / "imdb-series-in-film-list")
    assert eh.select(group_scores, where="type=movie").items == ["Grey Harbour (2004)"]
    assert eh.select(group_scores, where="type=tv series").items == ["Nine Seasons (2001)"]


def test_catalog_overrides_default_type():
    group_scores = join_texts(ann=LETTERBOXD_HEADER + ",Heat,1995,,4\n,Cosmos,1980,,5\n")
    catalog = pl.DataFrame({"title": ["Cosmos (1980)"], "type": ["series"]})
    assert eh.select(group_scores, items=catalog, where="type=movie").items == ["Heat (1995)"]


def test_zero_attribute_is_missing(fault_cases):
    group_scores = join_directory(fault_cases / "bgg-zero-is-unknown")
    assert eh.select(group_scores, where="length<=20").items == ["Quick Dice (2015)"]
    catalog = pl.DataFrame({"id": ["a", "b"], "minplayers": [0, 1], "maxplayers": [4, 4]})
    assert eh.select({"ann": {"a": 2, "b": 1}}, items=catalog, where="players=1").items == ["b"]


def test_bgg_wishlist_priority_and_negative_year(fault_cases):
    group_scores = join_directory(fault_cases / "bgg-wishlist")
    assert eh.select(group_scores, watchlist="anyone", where="year<0").items == [
        "River Stones (-2200)"
    ]
    assert len(group_scores.lookup.items) == 1


def test_negated_goodreads_shelf_is_not_watchlisted():
    text = "Book Id,Title,My Rating,Exclusive Shelf\n1,Salt,0,not-to-read\n2,Embers,0,to-read\n"
    assert read_export(text.encode()).rows["wanted"].to_list() == [False, True]


@pytest.mark.parametrize("medium", ["audiobook", "podcast"])
def test_spotify_zip_skips_other_media(medium):
    parts = {
        "My/StreamingHistory_music_0.json": {"trackName": "Intro", "artistName": "Vela"},
        f"My/StreamingHistory_{medium}_0.json": {f"{medium}Name": "Salt"},
    }
    data = make_zip({name: json.dumps([row | {"msPlayed": 90_000}]) for name, row in parts.items()})
    assert read_export(data).rows["title"].to_list() == ["Intro"]


def test_different_inferred_scales_get_warning(fault_cases):
    notes = read_exports([fault_cases / "scales/ann.csv", fault_cases / "scales/ben.csv"]).notes
    (warning,) = (note for note in notes if "'ben'" in note)
    for expected in ("out of 10, not out of 5", "6, for 'Up (2009)'", "rating/5"):
        assert expected in warning
    assert not any(
        "read as" in note for note in read_exports([fault_cases / "scales/ann.csv"]).notes
    )


@pytest.mark.parametrize("label", ["rating/10", "Score (1-10)", "Rating (out of 10)", "stars / 10"])
def test_header_states_the_scale(model, label):
    text = f"title,{label}\nHeat,4\nJaws,5\n"
    assert match_guest(model, text).ratings == {"Heat (1995)": 2, "Jaws (1975)": 2.5}
    group_scores = join_texts(ann=text, ben=LETTERBOXD_HEADER + ",Heat,1995,,3\n")
    assert get_scores(group_scores)["Heat (1995)"] == [2, 3]
    assert not any("read as" in note for note in group_scores.notes)
    with pytest.raises(eh.EvenhandError, match="line 3.*header's scale"):
        read_export(text.replace(",5", ",11").encode())


def test_guest_on_a_smaller_scale_gets_a_warning():
    ten_point_model = fit_model({1: "Heat (1995)"}, (1, 10))
    notes = ten_point_model.match(read_export(b"title,rating\nHeat,5\n")).notes
    assert any("out of 10, not out of 5" in note for note in notes)


def test_ratings_under_an_unknown_label_are_not_likes(model, tmp_path):
    path = tmp_path / "ann.csv"
    path.write_text("title,Bewertung\nHeat,1\nJaws,5\n")
    with pytest.raises(eh.EvenhandError, match="'Bewertung' may hold ratings"):
        model.match(path)
    assert len(model.recommend(guests={"ben": Guest()}, pool=path).items) == 2


def test_totals_row_does_not_affect_scale():
    group_scores = join_texts(ann="title,rating\nHeat,5\nJaws,4\nTotal,9\n")
    assert get_scores(group_scores) == {"Heat": [5], "Jaws": [4]}


def test_attributes_accept_locale_separators():
    text = (
        "objectname;objectid;rating;avgweight;playingtime\nGo;1;8;3,912;1.200\nDuel;2;7;2,25;30\n"
    )
    result = eh.select(join_texts(ann=text), where=["length>600", "weight<4"])
    assert result.items == ["Go"]


@pytest.mark.parametrize("name", ["unwatched.txt", "ann_not_seen.txt"])
def test_list_named_unwatched_is_watchlist(model, name):
    assert match_guest(model, "Heat\n", name) == Guest({}, [], ["Heat (1995)"])


def test_joined_exports_mark_dislikes():
    group_scores = join_texts(
        ann=IMDB_HEADER + "tt1,4,Heat,1995,,\ntt2,5,Jaws,1975,,\ntt3,9,Fargo,1996,,\n",
        ben=LETTERBOXD_HEADER + ",Jaws,1975,,2.5\n,Fargo,1996,,2\n",
        cy="title,plays\nJaws,1\nHeat,90\n",
    )
    assert group_scores.disliked.to_mask().tolist() == [
        [True, False, False],
        [False, False, True],
        [False] * 3,
    ]
    assert eh.select(group_scores).items == ["Jaws (1975)"]


RANGES = [(0.5, 5), (1, 5), (3, 5), (1, 10), (0, 10), (0, 1), (-10, 10), (0, 100), (1, 7), (15, 20)]


@pytest.mark.parametrize(("source_range", "target_range"), [*itertools.product(RANGES, RANGES)])
def test_conversion_preserves_likes_and_dislikes(source_range, target_range):
    source, target = (
        infer_scale(np.array(bounds, float), "ratings") for bounds in (source_range, target_range)
    )
    values = np.linspace(*source_range, 73)
    result = convert_values(values, source, target).astype(np.float32)  # as a model stores them
    assert (target.find_likes(result) == source.find_likes(values)).all()
    assert (target.find_dislikes(result) == source.find_dislikes(values)).all()
    assert (np.diff(result) >= 0).all()
    assert not find_out_of_range(result, target).any()
