import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.batch import write_lists
from evenhand.evaluation.experiment import Design, run
from evenhand.pipeline import batch

USERS, ITEMS = np.arange(12) * 7 + 100, np.arange(30) * 3 + 500
GROUPS = {"a": [121, 100, 135], "b": [177, 107], "c": [100, 114, 128, 142]}
WEIGHTS = {"a": [1, 0, 2], "b": [1, 1], "c": [0, 1, 1, 3]}


class RecordingRule:
    """Chooses the highest item ids, and records its arguments."""

    def __init__(self):
        self.calls = []

    def __call__(self, scores, k, weights, members, items):
        assert scores.shape == (len(members), len(items))
        cells = {
            (member, item): scores[row, column]
            for row, member in enumerate(members)
            for column, item in enumerate(items)
        }
        self.calls.append((members, cells))
        return np.argsort(items)[::-1][:k]

    @property
    def members(self):
        return [members for members, _ in self.calls]


@pytest.fixture(scope="module")
def ratings():
    rng = np.random.default_rng(0)
    rows = [
        (user, item, rng.integers(1, 6)) for user in USERS for item in rng.permutation(ITEMS)[:14]
    ]
    return pl.DataFrame(np.array(rows), ["user", "item", "rating"], orient="row")


@pytest.fixture(scope="module")
def recommender(ratings):
    return eh.fit(ratings, "ease")


@pytest.mark.parametrize("scale", [None, "minmax"])
def test_select_passes_ids_of_rows_and_columns(scale):
    scores = {user: {item: user * 1000.0 + item for item in ITEMS} for user in USERS}
    single, many = RecordingRule(), RecordingRule()
    group = {user: scores[user] for user in GROUPS["a"]}
    result = eh.select(group, 2, single, WEIGHTS["a"], exclude=[584], scale=scale)
    frame = eh.select_many(scores, GROUPS, 2, many, WEIGHTS, exclude=[584], scale=scale)
    assert result.items == frame["item"].to_list()[:2] == [587, 581]
    assert single.members + many.members == [[121, 135], [121, 135], [177, 107], [114, 128, 142]]
    for _, cells in [] if scale else single.calls + many.calls:
        assert all(score == user * 1000 + item for (user, item), score in cells.items())


def test_select_many_passes_ids_of_sparse_candidates():
    rows = [(user, item, user * 1000.0 + item) for user in USERS for item in ITEMS[5:9]]
    table, rule = pl.DataFrame(rows, ["user", "item", "score"], orient="row"), RecordingRule()
    eh.select_many(eh.Candidates(table), GROUPS, 2, rule)
    assert rule.members == list(GROUPS.values())
    for _, cells in rule.calls:
        assert all(score == user * 1000 + item for (user, item), score in cells.items())


@pytest.mark.parametrize("max_cell_count", [100, 10**6])
@pytest.mark.parametrize("options", [{}, {"seen": "drop", "scale": "rank"}, {"pool": ITEMS[4:25]}])
def test_recommend_many_passes_same_ids_as_recommend(
    recommender, monkeypatch, options, max_cell_count
):
    monkeypatch.setattr(batch, "_MAX_CELL_COUNT", max_cell_count)
    groups = GROUPS | {"d": [9, 149, 8, 7]}
    weights = WEIGHTS | {"d": [1, 1, 0, 1]}
    single, many = RecordingRule(), RecordingRule()
    recommender.recommend_many(groups, 3, many, weights=weights, unknown="guest", **options)
    for name, members in groups.items():
        by_member = dict(zip(members, weights[name], strict=True))
        recommender.recommend(members, 3, single, weights=by_member, unknown="guest", **options)
    assert many.members == [[121, 135], [177, 107], [114, 128, 142], [9, 149, 7]]
    for (_, actual), (_, expected) in zip(many.calls, single.calls, strict=True):
        assert actual == pytest.approx(expected, abs=1e-5)


def test_recommend_passes_guest_names(recommender):
    rule = RecordingRule()
    recommender.recommend(["107"], 2, rule, guests={"zoe": {500: 5}})
    assert rule.members == [[107, "zoe"]]


def test_choice_model_passes_ids(ratings):
    choices, rule = {"a": [500, 503], "b": [506]}, RecordingRule()
    recommender = eh.fit(ratings, "ease", groups=GROUPS, choices=choices)
    recommender.recommend_many({"b": [177, 9, 8], "a": GROUPS["a"]}, 2, rule, unknown="guest")
    recommender.recommend(GROUPS["a"], 2, rule, group="a")
    assert rule.members == [[177, 9, 8], GROUPS["a"], GROUPS["a"]]
    assert rule.calls[1][1] == pytest.approx(rule.calls[2][1], abs=1e-5)


def test_write_lists_passes_each_guest_id(recommender, tmp_path):
    groups = pl.DataFrame({"group": [1, 2, 1, 2, 1], "member": ["zoe", "107", "100", "max", "max"]})
    rule = RecordingRule()
    write_lists(recommender, groups, tmp_path / "lists.csv", 2, rule, unknown="guest")
    assert rule.members == [["zoe", 100, "max"], [107, "max"]]


@pytest.mark.parametrize("split", ["random", "co-rated"])
def test_evaluate_passes_ids_of_shuffled_items(ratings, split):
    rule, groups = RecordingRule(), {user: [user, user + 7] for user in USERS[:-1].tolist()}
    design = Design(models="ease", rules=[rule], own_groups=groups, k=1, folds=1, split=split)
    lists = run(eh.read_interactions(ratings), design).lists()
    assert lists["members"].to_list() == rule.members
    assert lists["items"].to_list() == [[max(item for _, item in c)] for _, c in rule.calls]
