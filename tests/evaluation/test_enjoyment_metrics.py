import dataclasses

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.cli import main
from evenhand.data.groups import make_weighted_groups
from evenhand.data.splits import split_interactions
from evenhand.evaluation.co_rated import generate_co_rated_groups, split_co_rated, split_members
from evenhand.evaluation.enjoyment import compute_prediction_sums, compute_rating_metrics
from evenhand.evaluation.experiment import Design, run
from evenhand.evaluation.fold_evaluator import FoldEvaluator
from evenhand.evaluation.metrics import METRICS
from evenhand.evaluation.reproduction.designs import build_paper_design
from evenhand.rules import RULES

FAST_MODEL = "auto:blend=ease"
USER_COUNT, ITEM_COUNT = 120, 60


@pytest.fixture(scope="module")
def ratings():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(USER_COUNT, 2)) @ rng.normal(size=(2, ITEM_COUNT))
    scores += rng.normal(3.3, 0.8, ITEM_COUNT)
    users, items = np.nonzero(rng.random(scores.shape) < 0.55)
    values = scores[users, items].round().clip(1, 5)
    return pl.DataFrame({"user": users, "item": items, "rating": values})


@pytest.fixture(scope="module")
def data(ratings):
    return eh.read_interactions(ratings)


@pytest.fixture(scope="module")
def co_rated(data):
    members, _ = generate_co_rated_groups(data.matrix, 3, 20, 0)
    groups = make_weighted_groups(members.ravel(), np.full(20, 3))
    split, pools = split_co_rated(data, groups, np.random.default_rng(0))
    return groups, split, pools, eh.fit(dataclasses.replace(data, matrix=split.train), FAST_MODEL)


def test_co_rated_pools_are_held_out_from_every_member(data, co_rated):
    groups, split, pools, _ = co_rated
    assert len(set(groups.members)) == 60
    assert (split.train.to_mask() ^ split.test.to_mask() == data.matrix.to_mask()).all()
    for members, pool in zip(split_members(groups), pools, strict=True):
        assert 6 <= len(pool) <= 10
        assert all(split.test.get_row_dict(user).keys() == set(pool) for user in members)


@pytest.mark.parametrize("rule", ["consensus", "catch-up", "cover", "average"])
def test_lists_equal_those_of_recommend(co_rated, rule):
    groups, split, pools, recommender = co_rated
    rng, members = np.random.default_rng(0), [row.tolist() for row in split_members(groups)]
    evaluator = FoldEvaluator(recommender, split.test, Design(split="co-rated"), rng)
    assert evaluator.recommend_lists(groups, RULES.get(rule), pools).tolist() == [
        list(recommender.recommend(group, 1, rule, pool=pool.tolist()).items)
        for group, pool in zip(members, pools, strict=True)
    ]
    for k in 1, 3:
        evaluator = FoldEvaluator(recommender, split.test, Design(k=k, seen="drop"), rng)
        expected = recommender.recommend_many(members, k, rule, seen="drop")["item"].to_list()
        assert evaluator.recommend_lists(groups, RULES.get(rule)).ravel().tolist() == expected


@pytest.mark.parametrize("k", [1, 4])
def test_rating_metrics_match_reference(data, k):
    rng = np.random.default_rng(k)
    groups = make_weighted_groups(rng.permutation(USER_COUNT), np.tile([1, 2], 40))
    lists = rng.integers(-1, ITEM_COUNT, (80, k))
    metrics = compute_rating_metrics(data.matrix, data.scale, groups, lists)
    for index, members in enumerate(split_members(groups)):
        rows = [data.matrix.get_row_dict(user) for user in members]
        values = np.array([row[item] for row in rows for item in lists[index] if item in row])
        expected = {
            "dislike_share": (values <= 2).mean() if len(values) else np.nan,
            "someone_disliked": float((values <= 2).any()),
            "all_liked": float((values >= 4).sum() == k * len(members)),
        }
        actual = {name: column[index] for name, column in metrics.items()}
        assert actual == pytest.approx(expected, nan_ok=True)


def test_prediction_sums_match_predict(data, co_rated):
    recommender = co_rated[-1]
    test = split_interactions(data.matrix, 0.2, np.random.default_rng(0)).test
    frame = recommender.predict(range(USER_COUNT), range(ITEM_COUNT)).filter(test.to_mask().ravel())
    squared_errors, reliability = compute_prediction_sums(recommender, test, np.arange(USER_COUNT))
    errors = frame["rating"].to_numpy() - test.values
    assert squared_errors == pytest.approx([len(frame), errors @ errors], rel=1e-4)
    expected = [
        [len(frame), frame["p_like"].sum(), (test.values >= 4).sum()],
        [len(frame), frame["p_dislike"].sum(), (test.values <= 2).sum()],
    ]
    assert reliability.sum(axis=1) == pytest.approx(np.array(expected), rel=1e-4)


def test_command_reports_co_rated_metrics_and_resumes(ratings, tmp_path, capsys, monkeypatch):
    ratings.write_csv(path := tmp_path / "ratings.csv")
    arguments = ["evaluate", str(path), "-o", str(tmp_path), "--split", "co-rated", "--folds", "1"]
    arguments += ["--models", f"als,{FAST_MODEL}", "--rules", "consensus,average"]
    main(arguments)
    output, table = capsys.readouterr(), pl.read_csv(tmp_path / "results.csv")
    assert "someone_disliked" in output.out
    assert "consensus on als is left out" in output.err
    assert table.columns[4:] == ["someone_disliked", "all_liked", "dislike_share", "rmse"]
    assert table["rmse"].is_null().to_list() == [True, False, False]
    assert table["someone_disliked"].arg_min() == table["rule"].index_of("consensus")
    report = (tmp_path / "report.html").read_text()
    assert all(text in report for text in ("Someone disliked", "RMSE", "P(like)", "P(dislike)"))
    monkeypatch.setattr(eh.models.Auto, "fit", None)
    main(arguments)
    assert pl.read_csv(tmp_path / "results.csv").equals(table)


def test_consensus_is_left_out_without_enjoyment(ratings):
    data = eh.read_interactions(ratings.drop("rating"))
    options = {"models": FAST_MODEL, "k": 3, "sizes": [2], "folds": 1, "group_count": 10}
    result = run(data, Design(rules=["consensus", "catch-up"], **options))
    assert result.table().select("rule", "dislike_share", "rmse").rows() == [
        ("catch-up", None, None)
    ]
    assert any("predicts no ratings" in note for note in result.notes)
    with pytest.raises(eh.EvenhandError, match="predicts no ratings"):
        run(data, Design(rules="consensus", **options))
    with pytest.raises(eh.EvenhandError, match="every value in this data is a like"):
        run(data, Design(split="co-rated"))


def test_own_groups_without_common_items_are_left_out(data):
    groups = {"pair": [0, 1], "large": list(range(30))}
    result = run(data, Design(split="co-rated", models="als", own_groups=groups, folds=1))
    assert set(result.per_group["group"]) == {"pair"}
    assert any("1 of 2" in note for note in result.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 5}, "omit k"),
        ({"kinds": ["similar"]}, "omit k, kinds"),
        ({"sizes": [30]}, "Found 0 disjoint groups of 30"),
        ({"groups": 41}, "Request fewer"),
        ({"groups": {"large": list(range(30))}}, "No group has 6"),
        ({"rules": "merged-profile"}, "takes no pool"),
    ],
)
def test_invalid_co_rated_options_are_rejected(data, options, message):
    with pytest.raises(eh.EvenhandError, match=message):
        eh.evaluate(data, split="co-rated", **options)


@pytest.mark.parametrize("paper", ["gfar", "owa"])
def test_reproductions_have_no_enjoyment_metrics(data, paper):
    design = build_paper_design(paper, data)
    assert design.metric_names == METRICS
    assert not any(pair.model.predicts_enjoyment for pair in design.pairs)
