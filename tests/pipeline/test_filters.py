import numpy as np
import polars as pl
import pytest
from reference import GAINS, ReferenceProblem, make_fai_gain, make_random_scores

import evenhand as eh
from evenhand.api.selection import read_group_scores
from evenhand.rules import RULES

CATALOG = pl.DataFrame(
    [
        ("a", "Alpha (1985)", "Horror|Comedy", "Crosby, Stills", "95 min", 2, 4),
        ("b", "Beta (1995)", "Comedy", "Crosby, Stills", "130", 1, 2),
        ("c", "Gamma (2005)", "Drama", "Crosby", None, 3, 6),
        ("d", "Delta", None, "Nash", "88", 4, 4),
    ],
    schema=["id", "title", "genres", "artist", "runtime", "minplayers", "maxplayers"],
    orient="row",
)
SCORES = {name: {"a": 4, "b": 3, "c": 2, "d": 1} for name in ("ann", "ben", "cy")}


def select_ids(**options):
    return "".join(eh.select(SCORES, 4, "average", items=CATALOG, **options).items)


@pytest.mark.parametrize(
    ("options", "items"),
    [
        ({"where": "genre=comedy"}, "ab"),
        ({"where": "Genre != Horror"}, "bcd"),
        ({"where": "genre=Drama|Horror"}, "ac"),
        ({"where": "genre!=Western"}, "abcd"),
        ({"where": ["year>=1990", "year<2000"]}, "b"),
        ({"where": "year=1980-1999"}, "ab"),
        ({"where": "year=2005"}, "c"),
        ({"where": "length<=120"}, "ad"),
        ({"where": "players=4"}, "acd"),
        ({"pool": ["d", "Beta (1995)", "d", "nope"]}, "bd"),
        ({"pool": ["a", "b"], "exclude": ["alpha"]}, "b"),
        ({"vetoes": {"ann": "Horror", "ben": ["Gamma"]}}, "bd"),
        ({"vetoes": {"ann": ["length>100", "a"]}}, "cd"),
        ({"caps": {"artist": 1}}, "acd"),
        ({"caps": {"genre": 1, "artist": 2}}, "acd"),
        ({"pins": ["d", "Gamma", "d"]}, "dcab"),
        ({"pins": ["b"], "caps": {"genre": 1}}, "bcd"),
        ({"pins": ["d"], "where": "genre=Comedy"}, "dab"),
    ],
)
def test_filters_select_candidates(options, items):
    assert select_ids(**options) == items


def test_pool_can_be_file(tmp_path):
    (tmp_path / "shelf.csv").write_text("title,year\nGamma,2005\nAlpha,1985\n")
    assert (
        select_ids(pool=tmp_path / "shelf.csv")
        == select_ids(pool=str(tmp_path / "shelf.csv"))
        == "ac"
    )


def test_unknown_values_and_capped_length_emit_notes():
    result = eh.select(SCORES, 3, items=CATALOG, where="length<200", caps={"artist": 1})
    assert "of 1 of the items, which are out" in result.notes[0]
    assert "only 2 items can be chosen within the caps" in result.notes[1]


@pytest.mark.parametrize("veto", ["Horror", "length>100"])
def test_veto_notes_unknown_values(veto):
    (note,) = eh.select(SCORES, 3, items=CATALOG, vetoes={"ann": veto}).notes
    assert "of 1 of the items, which stay" in note


def test_everyone_watchlist_is_intersection():
    source = read_group_scores(SCORES)
    source.watchlists = np.array([[1, 1, 1, 0], [1, 1, 0, 0], [0, 1, 0, 0]], bool)
    assert eh.select(source, 4, watchlist="everyone").items == ["b"]
    assert eh.select(source, 4, watchlist="anyone").items == ["a", "b", "c"]
    source.watchlists[2] = False
    with pytest.raises(eh.EvenhandError, match="none for 'cy'"):
        eh.select(source, watchlist="everyone")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"pool": ["a", "b", "c"], "where": "year<2000", "vetoes": {"cy": "comedy"}},
            "of 4: 1 outside the pool, 1 by 'year<2000', 2 vetoed by 'cy'",
        ),
        ({"where": "genre!=Horor"}, "Did you mean 'horror'"),
        ({"where": "colour=red"}, "no column 'colour'"),
        ({"where": "year>new"}, "not a number"),
        ({"where": "comedy"}, "Cannot parse the condition"),
        ({"vetoes": {"dan": "a"}}, "Unknown member: 'dan'"),
        ({"vetoes": {"ann": "Omega"}}, "veto of 'ann'.*genres are 'comedy', 'drama', 'horror'"),
        ({"vetoes": {"ann": "Horror"}, "pins": ["a"]}, "Alpha .1985.' is both pinned"),
        ({"pins": ["Omega"]}, "Cannot pin"),
        ({"caps": {"artist": 0}}, "integer >= 1"),
        ({"watchlist": "anyone"}, "Nobody has a watchlist"),
    ],
)
def test_invalid_filter_is_named(options, message):
    with pytest.raises(eh.EvenhandError, match=message):
        select_ids(**options)


def test_unknown_filter_keyword_is_rejected():
    with pytest.raises(TypeError, match="veto"):
        select_ids(veto={"ann": "a"})


def generate_constraints(rng, size, k):
    labels = [rng.permutation(4)[: rng.integers(3)].tolist() for _ in range(size)]
    catalog = pl.DataFrame(
        {
            "id": range(size),
            "tags": [
                "|".join(f"t{label}" for label in item_labels) + "|" for item_labels in labels
            ],
        }
    )
    pins, cap = rng.permutation(size)[: rng.integers(min(3, k + 1))].tolist(), rng.integers(1, 3)

    def is_allowed(chosen, item):
        return all(sum(label in labels[j] for j in chosen) < cap for label in labels[item])

    return {"items": catalog, "pins": pins, "caps": {"tags": cap}}, is_allowed


@pytest.mark.parametrize("rule", GAINS)
def test_pins_and_caps_match_reference(rule):
    rng = np.random.default_rng(6)
    for _ in range(30):
        scores, k = make_random_scores(rng, max_items=14), int(rng.integers(1, 7))
        options, is_allowed = generate_constraints(rng, len(scores[0]), k)
        table, pins = ReferenceProblem(scores, k), options["pins"]
        gain = make_fai_gain(table, len(pins)) if rule == "fai" else GAINS[rule](table)
        actual = eh.select(np.array(scores, dtype=float), k, rule, **options).items
        assert actual == table.select_greedily(gain, pins, is_allowed), (scores, k, options)


@pytest.mark.parametrize("rule", [*(rule.name for rule in RULES), lambda scores, k: range(k)])
def test_every_rule_obeys_pins_and_caps(rule):
    rng = np.random.default_rng(7)
    for _ in range(15):
        options, is_allowed = generate_constraints(rng, 12, 5)
        items, pins = eh.select(rng.random((3, 12)), 5, rule, **options).items, options["pins"]
        assert items[: len(pins)] == pins
        assert len(set(items)) == len(items)
        assert all(
            is_allowed(items[:index], items[index]) for index in range(len(pins), len(items))
        )
        assert len(items) == 5 or not any(is_allowed(items, i) for i in set(range(12)) - set(items))


@pytest.mark.parametrize("seen", ["unless-all", "drop"])
def test_batch_applies_pool_conditions_and_caps(seen):
    rng = np.random.default_rng(0)
    ratings = pl.DataFrame({"user": rng.integers(20, size=150), "item": rng.integers(30, size=150)})
    catalog = pl.DataFrame({"id": range(30), "artist": [f"a{item % 5}" for item in range(30)]})
    recommender = eh.fit(ratings, "als:factors=4", items=catalog)
    options = {"pool": range(25), "where": "artist!=a0", "caps": {"artist": 1}, "seen": seen}
    groups = [[0, 1], [2, 3, 4], [5]]
    expected = [
        item for group in groups for item in recommender.recommend(group, 6, **options).items
    ]
    assert recommender.recommend_many(groups, 6, **options)["item"].to_list() == expected


def test_choice_outside_list_is_evaluated():
    scores = {"ann": {"a": 4, "b": 2, "c": 0}, "ben": {"a": 1, "b": 3, "c": 2}}
    outcome = eh.select(scores, 1, weights={"ann": 3}, exclude=["b"]).evaluate_choice("b")
    assert outcome.satisfaction == {"ann": 0.5, "ben": 1}
    assert (outcome.scores, outcome.weights) == ({"ann": 2, "ben": 3}, {"ann": 0.75, "ben": 0.25})
