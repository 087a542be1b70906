"""Faults seen in tools of this kind, through the public API.

Tested elsewhere:
    A guest with no usable ratings; a reloaded model    test_recommender.py
    "On everyone's list" with three members             pipeline/test_filters.py
    All-negative scores; 200 small scores               rules/test_contract.py
"""

import csv
import io

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.cli import main

SCORES = {"ann": {"a": 5, "b": 4, "c": 1}, "ben": {"a": 5, "b": 2, "c": 3}}
RATINGS = pl.DataFrame(
    [
        *[("7", "007", 5), ("7", "1", 4), ("007", "7", 5), ("007", "1", 2)],
        *[("8", "7", 4), ("8", "007", 1), ("8", "2", 5)],
    ],
    schema=["user", "item", "rating"],
    orient="row",
)


@pytest.fixture(scope="module")
def recommender():
    return eh.fit(RATINGS, "als:factors=30")


def test_digit_strings_match_by_text(recommender):
    for member in (7, "7"):
        assert set(recommender.recommend([member], k=9).items) == {"7", "2"}
    assert set(recommender.recommend(["007"], k=9).items) == {"007", "2"}
    assert set(recommender.recommend(k=9, guests={"cy": {7: 5}}).items) == {"007", "1", "2"}


def test_unknown_member_is_named(recommender):
    with pytest.raises(eh.EvenhandError, match="'07'"):
        recommender.recommend(["7", "07"])
    with pytest.raises(eh.EvenhandError, match="'07'"):
        recommender.recommend_many({"home": ["7", "07"]})


def test_gfar_top_n_follows_exclusions():
    scores = np.tile(np.arange(30.0), (3, 1))
    result = eh.select(scores, k=2, rule="gfar:depth=5", exclude=range(20, 30))
    assert result.items == [19, 18]


def test_exclusion_overrides_pool():
    assert eh.select(SCORES, k=3, pool=["a", "b"], exclude=["a"]).items == ["b"]


def test_duplicate_member_is_rejected(recommender):
    with pytest.raises(eh.EvenhandError, match="'7'.*once"):
        recommender.recommend([7, "8", "7"])
    with pytest.raises(eh.EvenhandError, match="once|twice"):
        eh.select_many(np.eye(3), [[0, 1, 0]], k=1)


def test_duplicate_candidates_count_once():
    repeated, plain = (eh.select(SCORES, k=3, pool=pool) for pool in (["c", "b", "c"], ["b", "c"]))
    assert repeated.to_dict() == plain.to_dict()
    assert sorted(repeated.items) == ["b", "c"]


def test_large_k_gives_short_list_and_note(recommender):
    result = recommender.recommend(["7", "007"], k=4, seen="drop")
    assert result.items == ["2"]
    assert any("1 item" in note for note in result.notes)


@pytest.mark.parametrize("rule", ["gfar", "average", "least-misery"])
def test_nan_is_never_selected_first(rule):
    assert eh.select([[np.nan, -2, -1], [np.nan, -2, -1]], k=1, rule=rule).items == [2]


def test_more_factors_than_items_give_finite_scores(recommender):
    items = recommender.recommend(["7", "8"], k=4, seen="allow").to_dict()["items"]
    scores = np.array([list(item["scores"].values()) for item in items], float)
    assert scores.shape == (4, 2)
    assert np.isfinite(scores).all()


def test_thread_count_does_not_change_result(monkeypatch):
    random = np.random.default_rng(0)
    ratings = pl.DataFrame(
        random.integers(1, [600, 80, 6], (9000, 3)), schema=["user", "item", "rating"]
    )
    groups = {index: [index, index + 1, index + 2] for index in range(1, 590)}
    lists = []
    for threads in "13":
        monkeypatch.setenv("EVENHAND_THREADS", threads)
        lists.append(eh.fit(ratings, "als:factors=8", seed=3).recommend_many(groups, k=5))
    assert lists[0].equals(lists[1])


def test_new_member_gains_no_credit():
    ledger = eh.Ledger()
    for item in "bc":
        ledger = ledger.record(eh.select(SCORES, 1, ledger=ledger), item)
    result = eh.select(SCORES | {"cy": {"a": 1, "b": 1, "c": 5}}, 1, ledger=ledger)
    assert result.to_dict()["members"][2]["weight"] == pytest.approx(1 / 3)


def test_explanation_matches_ranking_scores():
    scores = np.random.default_rng(1).random((3, 12))
    items = eh.select(scores, k=12, rule="average").to_dict()["items"]
    displayed = np.array([list(item["scores"].values()) for item in items])
    np.testing.assert_allclose(displayed, scores.T[np.argsort(-scores.mean(axis=0))], atol=1e-6)
    np.testing.assert_allclose([item["gain"] for item in items], displayed.mean(axis=1), atol=1e-6)


def test_cell_index_exceeds_32_bits():
    count = 70_000
    ids = np.arange(count)
    # In 32 bits, user 61,356's item 47,296 would be the same cell as user 0's item 0.
    user, item = divmod(2**32, count)
    pairs = pl.DataFrame({"user": np.append(ids, user), "item": np.append(ids, item)})
    recommender = eh.fit(pairs, "popular")
    assert recommender.recommend([0], k=1).items == [item]
    assert recommender.recommend([user], k=2, pool=[item, user, 0]).items == [0]
    with pytest.raises(eh.EvenhandError, match="70,000 members × 70,000 items"):
        eh.select(pairs.with_columns(score=1))


CONTROL_TEXTS = ["=1+1", "@SUM(A1)", "[bold]x[/bold]", "[/red]", "\x1b[2Jx\x1b]0\x07", "a\u202eb"]


@pytest.fixture
def pick(tmp_path, capsys):
    def run(rows, *options):
        path = tmp_path / "poll.csv"
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
        status = main(["pick", str(path), *options])
        out, err = capsys.readouterr()
        assert (out + err).replace("\n", "").isprintable()
        return status, out, err

    return run


@pytest.mark.parametrize("text", CONTROL_TEXTS)
def test_title_is_escaped_in_lists_notes_and_errors(pick, text):
    displayed = repr(text)[1:-1]
    header = ["Timestamp", "Name", f"Q? [{text}]" if text.isprintable() else text, "Q? [Up]"]
    if not text.isprintable():
        header[-1] = "Up"
    rows = [header, ["", text, "No", "No"], ["", text, "Yes", "No"]]

    status, out, err = pick(rows)
    assert (status, out.count(displayed)) == (0, 2)
    assert f"latest response of '{displayed}'" in err

    _, out, _ = pick(rows, "--format", "csv")
    head, first, _ = csv.reader(io.StringIO(out))
    assert head[3] == first[1] == (f"'{text}" if text[0] in "=@" else displayed)

    status, _, err = pick([*rows, ["", "Ben", "Yes", text]])
    assert status == 2
    assert f"'{displayed}' is not Yes" in err
