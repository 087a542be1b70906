"""Lists from estimated scores, against exact scoring and across interfaces."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.data.model_file import read_model_file, write_model_file
from evenhand.models import auto, autoencoder
from evenhand.models.retrieval import retriever, table
from evenhand.models.retrieval.estimators import fit_estimator
from evenhand.models.retrieval.head import HeadEstimator

USER_COUNT, ITEM_COUNT, COLD_COUNT, GENRE_COUNT = 400, 1200, 20, 5
EXACT = "cover:exact=true"
GROUPS = [list(range(start, start + size)) for start, size in enumerate([1, 2, 4, 8, 8, 30])]


@pytest.fixture(scope="module")
def models():
    rng = np.random.default_rng(0)
    users, items = np.arange(USER_COUNT)[:, None], np.arange(ITEM_COUNT)
    is_match = users % GENRE_COUNT == items % GENRE_COUNT
    is_rated = rng.random(is_match.shape) < (1 + 9 * is_match) * 4 / (items + 40)
    is_rated[items % USER_COUNT, items] = True
    users, items = is_rated.nonzero()
    ratings = rng.integers(1, 4, len(users)) + 2 * is_match[is_rated]
    catalog = pl.DataFrame(
        {"item": item, "genre": f"g{item % GENRE_COUNT}"} for item in range(ITEM_COUNT + COLD_COUNT)
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(auto, "_EASE_ITEM_COUNT", 500)
        patch.setattr(autoencoder, "_MAX_ITEM_COUNT", 400)
        patch.setattr(auto.Auto, "predicts_enjoyment", False)
        patch.setattr(autoencoder, "_COMPUTE_BUDGET", 4e8)
        frame = pl.DataFrame({"user": users, "item": items, "rating": ratings})
        model = eh.fit(frame, items=catalog)
        patch.setattr(table, "MAX_USER_COUNT", USER_COUNT - 1)
        estimator = fit_estimator(model.scorer, model.histories, model.scale)
    return {"table": model, "head": replace(model, estimator=estimator)}


@pytest.fixture(params=["table", "head"])
def model(request, models, monkeypatch):
    monkeypatch.setattr(retriever, "_HIGH_NORM_COUNT", 100)
    return models[request.param]


def recommend_each(model, groups=GROUPS, k=10, **options):
    return [model.recommend(group, k, **options).items for group in groups]


def recommend_batch(model, groups=GROUPS, k=10, **options):
    frame = model.recommend_many(groups, k, **options)
    return frame.group_by("group", maintain_order=True).agg("item")["item"].to_list()


def test_fit_selects_the_estimator_by_size(models):
    assert isinstance(models["table"].estimator, table.CandidateTable)
    assert isinstance(models["head"].estimator, HeadEstimator)


def test_top_estimates_match_exact_scores(model):
    rows, users = model.source.select_histories(np.arange(50))
    exact = model.scorer.score_items(rows, users)
    rows.fill_dense(exact, np.nan)
    items = model.estimator.items
    estimates = model.estimator.estimate_scores(rows, users)
    exact = exact if items is None else exact[:, items]
    assert np.array_equal(np.isnan(estimates), np.isnan(exact))
    assert 0 <= np.nanmin(estimates) <= np.nanmax(estimates) <= 1
    top = (-exact).argsort(axis=1)[:, :10]
    errors = np.take_along_axis(np.abs(estimates / exact - 1), top, 1)
    assert errors.max() == 0 if items is None else errors.mean() < 0.03


def test_lists_are_close_to_exact_lists(model):
    pairs = zip(recommend_each(model), recommend_each(model, rule=EXACT), strict=True)
    assert np.mean([len({*actual} & {*expected}) for actual, expected in pairs]) >= 9


@pytest.mark.parametrize(
    "options", [{}, {"seen": "drop"}, {"exclude": [0, 5, 7]}, {"unknown": "guest"}, {"k": 50}]
)
def test_batch_matches_single_groups(model, options):
    groups = [*GROUPS, [3, 9999]] if "unknown" in options else GROUPS
    assert recommend_batch(model, groups, **options) == recommend_each(model, groups, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"pool": list(range(900, 1220))},
        {"pins": [1100]},
        {"pins": 0},
        {"where": "genre=g1"},
        {"caps": {"genre": 2}},
        {"exclude": list(range(600))},
        {"seen": "allow"},
        {"scale": "rank"},
        {"k": 700},
    ],
)
def test_requests_that_reach_low_scores_are_exact(model, options):
    actual, expected = (model.recommend([1, 2], rule=rule, **options) for rule in (None, EXACT))
    assert actual.to_frame().equals(expected.to_frame())


def test_other_rules_get_exact_scores(model):
    expected = replace(model, estimator=None).recommend([1, 2, 3], rule="least-misery")
    assert model.recommend([1, 2, 3], rule="least-misery").to_frame().equals(expected.to_frame())


@pytest.mark.parametrize("unseen_count", [0, 3])
def test_list_is_full_when_the_head_is_exhausted(models, monkeypatch, unseen_count):
    monkeypatch.setattr(retriever, "_HIGH_NORM_COUNT", 100)
    seen = models["head"].items.get_ids(models["head"].estimator.items[unseen_count:])
    model = models["head"].update(pl.DataFrame({"user": 0, "item": seen, "rating": 4}))
    expected = recommend_each(model, [[0, 1]], rule=EXACT, seen="drop")
    assert len(expected[0]) == 10
    assert recommend_each(model, [[0, 1]], seen="drop") == expected
    assert recommend_batch(model, [[0, 1]], seen="drop") == expected


def test_stored_and_recomputed_candidates_give_the_same_result(model, tmp_path):
    model.save(tmp_path / "model")
    uncached = type(model.estimator)(model.scorer, model.histories, model.scale)
    expected = model.recommend(GROUPS[3]).to_dict()
    for other in (eh.load(tmp_path / "model"), replace(model, estimator=uncached)):
        assert other.recommend(GROUPS[3]).to_dict() == expected


def test_changed_model_uses_no_stale_candidates(model, tmp_path):
    first = model.recommend([5]).items[0]
    rows = {"user": [5, 777, 777], "item": [first, 1, ITEM_COUNT], "rating": [5, 5, 5]}
    changed = model.update(pl.DataFrame(rows)).remove_users([0])
    changed.save(tmp_path / "model")
    groups = [[5], [777], [1, 2]]
    lists = recommend_each(changed, groups)
    assert first not in lists[0]
    assert lists == recommend_batch(eh.load(tmp_path / "model"), groups)
    for actual, expected in zip(lists, recommend_each(changed, groups, rule=EXACT), strict=True):
        assert len({*actual} & {*expected}) >= 9


def test_inconsistent_candidates_are_rejected(models, tmp_path):
    models["table"].save(path := tmp_path / "model")
    stored = read_model_file(path)
    arrays = stored.arrays | {"estimator.columns": stored.arrays["estimator.columns"][1:]}
    write_model_file(path, arrays, stored.tables, stored.metadata)
    with pytest.raises(eh.EvenhandError, match="the array columns"):
        eh.load(path)
