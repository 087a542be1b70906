import numpy as np
import pytest
from reference import GAINS, ReferenceProblem, make_random_scores
from scipy.stats import rankdata

import evenhand as eh
from evenhand.rules import RULES
from evenhand.utils.ranking import get_lane_count, rank_top_values, sort_columns


@pytest.mark.parametrize("rule", GAINS)
def test_rule_matches_reference(rule):
    rng = np.random.default_rng(1)
    for trial in range(150):
        scores = make_random_scores(rng, max_items=120 if trial % 25 == 0 else 10)
        k = int(rng.integers(1, 8))
        weights = None
        if RULES.get(rule).weighted and trial % 2:
            weights = [int(rng.integers(1, 4)), *rng.integers(0, 4, len(scores) - 1).tolist()]
        table = ReferenceProblem(scores, k, weights)
        actual = eh.select(np.array(scores, dtype=float), k, rule, weights).items
        assert actual == table.select_greedily(GAINS[rule](table)), (scores, k, weights)


@pytest.mark.parametrize("size", [1, 5, 128, 129, 257, 300, 1000, 5000])
@pytest.mark.parametrize("levels", [1, 4, 300, 10**9])
def test_rank_top_values_matches_full_sort(size, levels):
    rng = np.random.default_rng(size)
    for depth in (1, 3, 20, 100, size):
        for missing_rate in (0, 0.5, 0.995):
            values = rng.integers(levels, size=size) - levels / 2
            values[rng.random(size) < missing_rate] = np.nan
            if depth == 3:
                values[1::128] += levels  # All top values are in one SIMD lane.
            order, ranked = np.empty(size + 1, np.int32), np.empty(size + 1)
            count = rank_top_values(
                values, depth, order, ranked, np.empty(get_lane_count(depth, size))
            )
            expected = [i for i in np.argsort(-values, kind="stable") if values[i] == values[i]]
            last = values[expected[:depth][-1]] if expected else 0
            assert order[:count].tolist() == [i for i in expected if values[i] >= last]


@pytest.mark.parametrize(
    ("rule", "items"),
    [
        ("average", "i1 i2 i3"),
        ("least-misery", "i3 i1 i2"),
        ("fai", "i1 i2 i4"),
        ("gfar", "i1 i4 i2"),
        ("greedy-lm", "i1 i4 i2"),
        ("spgreedy:likes=3", "i1 i2 i3"),
    ],
)
def test_rule_reproduces_gfar_paper_example(cases, rule, items):
    assert eh.select(cases / "table1.csv", 3, rule).items == items.split()


def test_xpo_reproduces_gfar_paper_example(cases):
    assert set(eh.select(cases / "table1.csv", 3, "xpo").items) == {"i1", "i3", "i4"}


def test_sort_columns_matches_numpy():
    for rows in range(1, 40):
        table = np.random.default_rng(rows).integers(0, 9, (rows, 50)).astype(float)
        expected = -np.sort(-table, axis=0)
        sort_columns(table)
        assert (table == expected).all()


@pytest.mark.parametrize("size", [4096, 4097])
def test_borda_distinguishes_close_scores_despite_outlier(size):
    scores = np.random.default_rng(0).normal(size=(3, size)).round(3)
    scores[0, 5] = 1e9
    totals = (rankdata(scores, axis=1) - 1).sum(axis=0)
    result = eh.select(scores, 50, "borda").to_dict()["items"]
    assert [item["gain"] for item in result] == pytest.approx(np.sort(totals)[:-51:-1])
    assert [totals[item["id"]] for item in result] == np.sort(totals)[:-51:-1].tolist()


def test_gfar_reports_gains_of_equation_5(cases):
    result = eh.select(cases / "table1.csv", 3).to_dict()
    assert [item["gain"] for item in result["items"]] == pytest.approx([4 / 3, 2 / 3, 2 / 9])
    assert result["f"] == result["fair"] == pytest.approx(2 * (1 - 1 / 3 * 2 / 3) + 2 / 3)


def test_fai_seed_shuffles_turn_order():
    first_items = {eh.select(np.eye(4), 1, f"fai:seed={seed}").items[0] for seed in range(30)}
    assert first_items == {0, 1, 2, 3}
    assert sorted(eh.select(np.eye(4), 4, "fai:seed=1").items) == [0, 1, 2, 3]
