import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.catalog.loading import read_catalog
from evenhand.catalog.lookup import ItemLookup, build_rows
from evenhand.cli import main
from evenhand.data.ids import IdMap
from evenhand.guests import read_export

FILMS = {
    1: "Star Wars: Episode IV - A New Hope (1977)",
    2: "Star Wars: Episode VII - The Force Awakens (2015)",
    3: "Star Wars: The Last Jedi (2017)",
    4: "Avengers: Infinity War - Part I (2018)",
    5: "300 (2007)",
    6: "Three Colors: Blue (Trois couleurs: Bleu) (1993)",
    7: "Fargo (1996)",
    8: "1408 (2007)",
    9: "Cosmos",
    10: "Che: Part One (2008)",
    11: "Che: Part Two (2008)",
    12: "Ice Age 2: The Meltdown (2006)",
    13: "Inception (2010)",
    14: "Solo (1996)",
    15: "Solo: A Star Wars Story (2018)",
    16: "Split (2017)",
    17: "9 (2009)",
    18: "Godfather: Part II, The (1974)",
    19: "12 Angry Men (1957)",
    20: "Ocean's Eleven (2001)",
    21: "Lost World: Jurassic Park, The (1997)",
    22: "Dr. Strangelove or: How I Learned to Stop Worrying and Love the Bomb (1964)",
    23: "Monty Python's Life of Brian (1979)",
    24: "Superman/Batman: Public Enemies (2009)",
    25: "Mulholland Drive (2001)",
    26: "Red Cliff: Part II (2009)",
    27: "Dune (1984)",
    28: "Blue Harbour: The Making of a Hit (1990)",
    **{30 + offset: f"Doctor Who: Special {offset} ({2005 + offset})" for offset in range(6)},
    40: "Hobbit: An Unexpected Journey, The (2012)",
    41: "Hobbit: The Desolation of Smaug, The (2013)",
    42: "Spirit: Stallion of the Cimarron (2002)",
    43: "Spirit, The (2008)",
    44: "E.T. the Extra-Terrestrial (1982)",
    1917: "Armageddon (1998)",
    300: "Quiz Show (1994)",
    1408: "Last of the Mohicans, The (1992)",
}


@pytest.fixture(scope="module")
def model():
    rows = [(user, item, value) for user, value in enumerate((0.5, 5.0)) for item in FILMS]
    return eh.fit(pl.DataFrame(rows, ["user", "item", "rating"], orient="row"), "popular", FILMS)


@pytest.fixture(scope="module")
def model_path(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("titles") / "films.evenhand"
    model.save(path)
    return str(path)


def find_ids(model, references):
    indices = model.lookup.resolve_items(references).indices
    return [model.items.ids[index] if index >= 0 else None for index in indices]


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("Star Wars (1977)", 1),
        ("Star Wars 1977", 1),
        ("Star Wars: The Force Awakens (2015)", 2),
        ("Star Wars: The Force Awakens", 2),
        ("The Force Awakens (2015)", 2),
        ("Star Wars: Episode VIII – The Last Jedi (2017)", 3),
        ("Avengers: Infinity War (2018)", 4),
        ("300 (2006)", 5),
        ("Three Colours: Blue (1993)", 6),
        ("Ice Age: The Meltdown (2006)", 12),
        ("The Godfather 2 (1974)", 18),
        ("The Lost World (1997)", 21),
        ("Dr. Strangelove (1964)", 22),
        ("Life of Brian (1979)", 23),
        ("The Hobbit (2012)", 40),
        ("Spirit (2002)", 42),
    ],
)
def test_shortened_or_respelled_title_matches(model, title, expected):
    assert find_ids(model, [title]) == [expected]


@pytest.mark.parametrize(
    ("title", "expected_likely"),
    [
        ("Cosmos (2019)", [9]),
        ("Che (2008)", [10, 11]),
        ("Inception: The Cobol Job (2010)", [13]),
        ("Solo (2018)", [15]),
        ("Split (2016)", [16]),
        ("Public Enemies (2009)", [24]),
        ("Mulholland Dr. (2001)", [25]),
        ("Red Cliff (2009)", [26]),
        ("Blue Harbour (1990)", [28]),
        ("Doctor Who (2005)", [30]),
        ("E.T. (1982)", [44]),
        ("Star Wars (1990)", []),
        ("Nine (2009)", []),
        ("Dune: Part One (2021)", []),
        ("Dune: Part One", []),
        ("Ice Age 3: The Meltdown (2006)", []),
    ],
)
def test_unconfirmed_title_does_not_match(model, title, expected_likely):
    assert find_ids(model, [title]) == [None]
    likely = model.lookup.find_likely_items(build_rows([title])).get(0, [])
    assert [model.items.ids[index] for index in likely] == expected_likely


def test_full_title_entry_prevents_prefix_match(model):
    assert find_ids(model, ["The Lost World (1997)", FILMS[21]]) == [None, 21]


def test_undated_catalog_matches_dated_title():
    lookup = ItemLookup(IdMap(["Cosmos", "Heat", "Dune (2021)"]), None)
    assert lookup.find_indices(["Cosmos (2019)"]).tolist() == [0]


def test_yearless_item_is_only_suggested(model, cases):
    match = model.match(cases / "faults" / "yearless-catalogue-title" / "ada.csv")
    assert match.guest.ratings == {}
    assert match.unmatched[0]["suggestions"] == [{"id": 9, "title": "Cosmos"}]


@pytest.mark.parametrize("is_export", [True, False])
@pytest.mark.parametrize(
    ("rating", "seen", "is_listed"),
    [(1, None, False), (5, None, True), (5, "drop", False), (1, "allow", True)],
)
def test_likely_match_is_filtered_like_confirmed_match(model, is_export, rating, seen, is_listed):
    export = read_export(f"title,year,rating\nSplit,2016,{rating}\n".encode())
    guests = {"ann": export if is_export else {"Split (2016)": rating}, "ben": {7: 5}}
    assert (16 in model.recommend(k=99, guests=guests, seen=seen).items) == is_listed


def test_correction_or_rating_overrides_likely_match(model):
    export = read_export(b"title,year,rating\nSplit,2016,1\n")
    for guest in (model.match(export, {"Split (2016)": "-"}), {"Split (2016)": 1, 16: 5}):
        assert 16 in model.recommend(k=99, guests={"ann": guest, "ben": {7: 5}}).items


@pytest.mark.parametrize(
    ("query", "expected"), [("godfather 2", 18), ("twelve angry men", 19), ("oceans 11", 20)]
)
def test_search_normalizes_numerals(model, query, expected):
    assert model.items.get_ids(model.lookup.search_titles(query, 1)) == [expected]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Fargo\n300\n1408\n", [7, 5, 8]),
        ("Fargo\n300\n13\n", [7, 5, None]),
        ("Fargo\n300\nid:13\n", [7, 5, 13]),
        ("Fargo\n1917\n", [7, None]),
        ("Fargo\n12\n13\n", [7, 12, 13]),
        ("No Such Film\n300\n", [None, 5]),
        ("300\n13\n", [300, 13]),
        ("movieId\n300\n", [300]),
        ("title\n300\n", [5]),
        ("id:300\ntitle:1408\nFargo\n", [300, 8, 7]),
    ],
)
def test_other_rows_decide_whether_a_number_is_a_title(model, tmp_path, text, expected):
    (path := tmp_path / "items.txt").write_text(text)
    assert find_ids(model, path) == expected
    assert set(model.match(path).guest.ratings) == set(expected) - {None}


def test_unmatched_number_among_titles_suggests_item_with_that_id(model, tmp_path):
    (path := tmp_path / "items.txt").write_text("Fargo\n1917\n")
    [error] = model.lookup.resolve_items(path).errors
    assert "'Armageddon (1998)' (id '1917'), write id:1917" in error
    assert model.match(path).unmatched[0]["suggestions"][0]["id"] == 1917


def test_file_of_ambiguous_numbers_is_an_error(model, tmp_path):
    (path := tmp_path / "items.txt").write_text("300\n1408\n")
    with pytest.raises(eh.EvenhandError, match=r"300 \(2007\).*Quiz Show.*title:300 or id:300"):
        model.match(path)


@pytest.mark.parametrize(
    ("references", "expected"),
    [
        ([300], [300]),
        (["300"], [300]),
        ([300, "Fargo"], [300, 7]),
        (["300", "13", "Fargo"], [300, 13, 7]),
        (["300", "Fargo"], [5, 7]),
    ],
)
def test_api_ids_are_not_matched_as_titles(model, references, expected):
    assert find_ids(model, references) == expected


@pytest.mark.parametrize("option", ["--pin=", "--exclude=", "--veto=1=", "--chose="])
def test_ambiguous_option_is_an_error(model_path, tmp_path, capsys, option):
    arguments = ["recommend", model_path, "--members", "1", "--seen", "allow"]
    arguments += ["--ledger", str(tmp_path / "ledger.json")]
    assert main([*arguments, option + "300"]) != 0
    assert "title:300 or id:300" in " ".join(capsys.readouterr().err.split())
    for reference in ("id:300", "title:300", "300 (2007)"):
        assert main([*arguments, option + reference]) == 0


def test_number_in_a_correction_is_an_id_if_it_was_suggested(model, tmp_path):
    export = read_export(b"title,year,rating\nQuiz Shaw,1994,5\nSparta,2006,4\nSnow,1996,3\n")
    path = tmp_path / "corrections.csv"
    path.write_text("entry,item\nQuiz Shaw (1994),300\nSnow (1996),Fargo\n")
    assert model.match(export, path).guest.ratings == {300: 5, 7: 3}
    path.write_text("entry,item\nSparta (2006),300\n")
    with pytest.raises(eh.EvenhandError, match="title:300 or id:300"):
        model.match(export, path)


def test_sample_exports_match_all_catalog_films(data, cases):
    catalog = read_catalog(data / "ml-latest-small" / "movies.csv")
    lookup = ItemLookup(IdMap(catalog["id"]), catalog)
    rows = pl.concat(read_export(path).rows for path in (cases / "faults" / "friends").iterdir())
    unmatched = rows[np.flatnonzero(lookup.match_rows(rows).indices < 0)]
    assert set(unmatched["title"]) == {"Crazy Rich Asians", "Dune", "Hereditary", "Parasite"}
