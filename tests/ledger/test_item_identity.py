"""A ledger identifies a chosen item in sources with other ids and spellings."""

import json

import polars as pl
import pytest

import evenhand as eh

TITLES = {
    6: "Heat (1995)",
    7: "Heat (1986)",
    47: "Seven (a.k.a. Se7en) (1995)",
    300: "Quiz Show (1994)",
    512: "300 (2007)",
    900: "Matrix, The (1999)",
}


def build_model_source(item_ids, catalog=None):
    rows = [(user, item, 5) for user in ("ann", "ben", "cy") for item in item_ids]
    ratings = pl.DataFrame(rows, ["user", "item", "rating"], orient="row")
    model = eh.fit(ratings, "popular", catalog)
    guests = {"ann": {}, "ben": {}}
    return lambda **options: model.recommend(guests=guests, k=50, **options)


def build_table_source(*items):
    scores = {member: dict.fromkeys(items, 3) for member in ("ann", "ben")}
    return lambda **options: eh.select(scores, 50, **options)


def build_export_source(tmp_path, header, *rows):
    (tmp_path / "export.csv").write_text("\n".join([header, *rows]), "utf-8")
    scores = eh.read_exports(dict.fromkeys(["ann", "ben"], tmp_path / "export.csv"))
    return lambda **options: eh.select(scores, 50, **options)


def find_excluded(recorded_source, chosen, next_source):
    document = eh.Ledger().record(recorded_source(), chosen).to_dict()
    ledger = eh.Ledger.from_dict(json.loads(json.dumps(document)))
    return set(next_source().items) - set(next_source(ledger=ledger).items)


@pytest.fixture(scope="module")
def model():
    return build_model_source(TITLES, TITLES)


def test_another_model_excludes_the_title_and_keeps_the_id(model):
    titles = {1: "Heat (1995)", 6: "Fargo (1996)", 7: "The Matrix (1999)", 8: "Heat (1986)"}
    other = build_model_source(titles, titles)
    assert find_excluded(model, [6, 900, 47], other) == {1, 7}


def test_titles_are_matched_between_a_model_and_exports(model, tmp_path):
    rows = ["Heat,1995,5", "Heat,1986,4", "Se7en,1995,4", "300,2007,3", "The Matrix,1999,4"]
    exports = build_export_source(tmp_path, "Name,Year,Rating", *rows)
    assert find_excluded(model, [6, 47, 300], exports) == {"Heat (1995)", "Se7en (1995)"}
    assert find_excluded(exports, ["Se7en (1995)", "300 (2007)"], model) == {47, 512}


def test_imdb_id_identifies_a_translated_title(tmp_path):
    catalog = pl.DataFrame(
        {"id": [1, 2], "title": ["Jaws (1975)", "Alien (1979)"], "imdbId": ["0073195", "0078748"]}
    )
    model = build_model_source([1, 2], catalog)
    header = "Const,Your Rating,Date Rated,Title,Title Type,Year"
    rows = [
        "tt0073195,8,2026-01-01,Lo squalo,Movie,1975",
        "tt0078748,9,2026-01-01,Alien,Movie,1979",
    ]
    exports = build_export_source(tmp_path, header, *rows)
    assert find_excluded(model, 1, exports) == {"Lo squalo (1975)"}
    assert find_excluded(exports, "Lo squalo", model) == {1}


def test_year_column_distinguishes_a_remake_with_the_same_id():
    first, second = (
        build_model_source([1, 2], pl.DataFrame({"id": [1, 2], "title": "Dune", "year": years}))
        for years in ([1984, 2021], [2021, 1984])
    )
    assert find_excluded(first, 1, second) == {2}


@pytest.mark.parametrize(
    ("chosen", "items", "expected"),
    [
        ("Heat", ["heat", "Fargo"], {"heat"}),
        ("Amélie", ["AMELIE", "Fargo"], {"AMELIE"}),
        ("heat", ["Heat (1995)", "Fargo"], {"Heat (1995)"}),
        ("Heat (1995)", ["heat", "Fargo"], {"heat"}),
        ("Heat (1995)", ["Heat (1986)", "Fargo"], set()),
        ("Heat", ["Heat", "heat"], {"Heat"}),
        ("C++", ["C#", "Rust"], set()),
        ("Friday (7pm)", ["Friday (9pm)", "Monday"], set()),
    ],
)
def test_options_are_matched_between_tables(chosen, items, expected):
    recorded = build_table_source(chosen, "Other")
    assert find_excluded(recorded, chosen, build_table_source(*items)) == expected


def test_numeric_title_is_not_confused_with_a_numeric_id(model):
    table = build_table_source("300", "quiz show", "Fargo")
    assert find_excluded(model, 300, table) == {"quiz show"}
    assert find_excluded(table, "300", model) == {512}
    assert find_excluded(table, "300", table) == {"300"}


def test_ambiguous_title_excludes_every_candidate(model):
    assert find_excluded(build_table_source("heat", "Fargo"), "heat", model) == {6, 7}


def test_id_identifies_item_without_catalog(model):
    untitled = build_model_source(TITLES)
    assert find_excluded(model, 512, untitled) == {512}
    assert find_excluded(untitled, 300, model) == {300}


def test_scale_of_a_later_entry_includes_a_choice_from_another_source(model):
    ledger = eh.Ledger().record(model(), 6)
    scores = {"ann": {"heat (1995)": 5, "Fargo": 3, "Alien": 1}}
    ledger = ledger.record(eh.select(scores, ledger=ledger), "Fargo")
    assert ledger.evenings[1].members[0].got == 0.5


@pytest.mark.parametrize("attributes", [[], {"year": 1995}, dict.fromkeys(map(str, range(21)), "")])
def test_invalid_attributes_are_rejected(model, attributes):
    document = eh.Ledger().record(model(), 6).to_dict()
    document["evenings"][0]["chosen"][0]["attributes"] = attributes
    with pytest.raises(eh.EvenhandError, match="damaged: evening 1: .*attribute"):
        eh.Ledger.from_dict(document)
