import dataclasses
import tracemalloc

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import evenhand as eh
from evenhand.cli import main
from evenhand.data.groups import make_weighted_groups
from evenhand.data.splits import split_interactions
from evenhand.evaluation import merged_profile, tuning
from evenhand.evaluation.experiment import Design, run
from evenhand.evaluation.fold_evaluator import FoldEvaluator
from evenhand.evaluation.merged_profile import recommend_for_merged_profiles
from evenhand.evaluation.report.writer import write_results
from evenhand.models import MODELS
from evenhand.pipeline import batch
from evenhand.rules import Average

FAST_MODEL = "auto:blend=ease"
SMALL_OPTIONS = {"k": 5, "sizes": [3], "group_count": 100, "folds": 1}


def make_ratings(user_count=120, item_count=100, per_user=20, value="rating"):
    rng = np.random.default_rng(0)
    items = (rng.random(user_count * per_user) ** 3 * item_count).astype(int)
    values = rng.integers(1, 6, len(items))
    return pl.DataFrame(
        {"user": np.arange(user_count).repeat(per_user), "item": items, value: values}
    )


@pytest.fixture(scope="module")
def interactions():
    return eh.read_interactions(make_ratings())


def test_default_design_compares_defaults_with_gfar_on_als(interactions):
    result = run(interactions, Design(**SMALL_OPTIONS))
    assert result.contenders[:3] == ("cover on auto", "gfar on auto", "gfar on als")
    default, _, baseline, *_ = result.table()["zrecall"]
    assert f"gfar on als: zrecall is {default:.4f} against {baseline:.4f}" in result.verdict()[-1]
    assert not any(" is left out" in note for note in result.notes)


def test_incompatible_pair_is_skipped_with_note(interactions):
    result = run(
        interactions,
        Design(models=["als", FAST_MODEL], rules=["cover", "average"], **SMALL_OPTIONS),
    )
    assert result.contenders == ("average on als", "cover on auto", "average on auto")
    assert any(note.startswith("cover on als is left out") for note in result.notes)
    assert set(result.reliability()["contender"]) == {"cover on auto", "average on auto"}


@pytest.mark.parametrize("rules", [[], ["--rules", "cover"], ["--rules", "cover,gfar"]])
def test_uncalibrated_model_falls_back_to_gfar(tmp_path, capsys, rules):
    make_ratings(user_count=12, per_user=10).write_csv(tmp_path / "tiny.csv")
    assert main(["evaluate", str(tmp_path / "tiny.csv"), "-o", str(tmp_path), *rules]) == 0
    stderr = capsys.readouterr().err
    assert "cover on auto is left out" in stderr
    assert "cannot give probabilities" in stderr
    assert "4 or more counts as a like" in stderr
    rows = pl.read_csv(tmp_path / "results.csv").filter(model="auto", size=2)
    assert rows["rule"].to_list() == ["gfar"]
    html = (tmp_path / "report.html").read_text()
    assert "tiny.csv" in html
    assert "probabilities come true" not in html


@pytest.mark.parametrize("name", ["ratings", "groups"])
def test_results_never_replace_input(tmp_path, name):
    paths = {"ratings": tmp_path / "r.csv", "groups": tmp_path / "g.csv"}
    paths[name] = tmp_path / "results.csv"
    make_ratings().write_csv(paths["ratings"])
    paths["groups"].write_text("group,member\na,1\na,2\n")
    before = paths[name].read_bytes()
    with pytest.raises(eh.EvenhandError, match="also an input"):
        eh.evaluate(paths["ratings"], groups=paths["groups"], output=tmp_path)
    assert paths[name].read_bytes() == before


def test_custom_model_is_evaluated_without_checkpoints(interactions, tmp_path):
    def fit_popularity(matrix):
        return lambda user: matrix.getnnz(axis=0)

    for calibrate, rule in ((True, "cover"), (False, "gfar")):
        design = Design(
            models=eh.OwnModel(fit_popularity, calibrate), rules="cover", **SMALL_OPTIONS
        )
        assert run(interactions, design, tmp_path).contenders == (rule,)
    assert not list((tmp_path / "splits").iterdir())
    with pytest.raises(eh.EvenhandError, match="merged-profile makes each group a guest"):
        run(interactions, dataclasses.replace(design, rules="merged-profile"))


@pytest.mark.parametrize("name", ["ease", "knn"])
def test_tuning_searches_every_grid_option(interactions, name):
    assert tuning.get_search_grid(MODELS.get(name)) == tuning.SEARCH_GRIDS[name]
    result = run(
        interactions, Design(models=[name, "popular"], rules="gfar", tune=True, **SMALL_OPTIONS)
    )
    (note,) = (note for note in result.notes if note.startswith("Tuning"))
    assert f"chose {name}:" in note


@pytest.mark.parametrize("value", ["rating", "plays"])
@pytest.mark.parametrize("model", ["als:factors=4", "ease", FAST_MODEL])
def test_merged_profile_equals_guest_with_all_histories(monkeypatch, model, value):
    monkeypatch.setattr(merged_profile, "_MAX_CHUNK_ENTRY_COUNT", 50)
    recommender = eh.fit(make_ratings(value=value), model)
    matrix, member_lists = recommender.histories, [[0, 5, 9], [3], [4, 0], [7, 8, 1, 2]]
    groups = make_weighted_groups(
        np.concatenate(member_lists), np.array(list(map(len, member_lists)))
    )
    combine = np.mean if value == "rating" else np.sum
    for members, ranked in zip(
        member_lists, recommend_for_merged_profiles(recommender, groups, 6, None, None), strict=True
    ):
        rows = list(map(matrix.get_row_dict, members))
        by_item = {item: [row[item] for row in rows if item in row] for item in set().union(*rows)}
        guest = {item: combine(values) for item, values in by_item.items()}
        profile = matrix.from_dicts([guest], matrix.item_count)
        (scores,) = recommender.scorer.score_items(profile, np.array([-1]))
        for item, values in by_item.items():
            scores[item] *= 1 - len(values) / len(members)
        assert scores[ranked] == pytest.approx(np.sort(scores)[::-1][:6], rel=1e-4)


def test_merged_profile_allocates_no_groups_by_items_matrix(monkeypatch):
    monkeypatch.setattr(merged_profile, "_MAX_CHUNK_SCORE_COUNT", 100_000)
    recommender = eh.fit(make_ratings(4000, 5000, 8), "als:factors=2,sweeps=1")
    groups = make_weighted_groups(np.arange(4000), np.full(2000, 2))
    recommend_for_merged_profiles(recommender, groups.select_groups(np.arange(2)), 5, None, None)
    tracemalloc.start()
    recommend_for_merged_profiles(recommender, groups, 5, None, None)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < groups.group_count * len(recommender.items) / 2


def test_merged_profile_of_singleton_equals_individual_list(interactions):
    options = SMALL_OPTIONS | {
        "sizes": [1],
        "models": "ease",
        "rules": ["merged-profile", "average"],
    }
    table = eh.evaluate(interactions, **options)
    assert table["rule"].to_list() == ["merged-profile", "average"]
    assert table.row(0)[4:] == pytest.approx(table.row(1)[4:])


@pytest.mark.parametrize("scale", [None, "rank"])
@pytest.mark.parametrize("cell_count", [1000, 10**6])
def test_reliability_matches_reference_count(monkeypatch, interactions, scale, cell_count):
    monkeypatch.setattr(batch, "_MAX_CELL_COUNT", cell_count)
    rng = np.random.default_rng(0)
    split = split_interactions(interactions.matrix, 0.2, rng)
    recommender = eh.fit(dataclasses.replace(interactions, matrix=split.train), FAST_MODEL)
    evaluator = FoldEvaluator(recommender, split.test, Design(k=5, scale=scale), rng)
    groups = make_weighted_groups(rng.permutation(120), np.tile([2, 4], 20))
    lists = evaluator.recommend_lists(groups, Average())
    probabilities = recommender.scorer.score_items(split.train, np.arange(120))
    expected = np.zeros((2, 3))
    for user, ranked in zip(groups.members, lists.repeat(groups.sizes, axis=0), strict=True):
        unseen = [item for item in ranked if item not in split.train.get_row_dict(user)]
        hits = sum(split.test.get_row_dict(user).get(item, 0) >= 4 for item in unseen)
        expected[0] += len(unseen), probabilities[user, unseen].sum(), hits
        expected[1] += 1, 1 - np.prod(1 - probabilities[user, unseen]), hits > 0
    assert evaluator.compute_reliability(groups, lists).sum(axis=1) == pytest.approx(
        expected, rel=1e-5
    )


@pytest.mark.parametrize(("share", "has_caveat"), [(0.2, False), (0.4, True)])
def test_reliability_is_reported_after_resume(
    monkeypatch, interactions, tmp_path, share, has_caveat
):
    design = Design(models=FAST_MODEL, rules="cover", test_share=share, **SMALL_OPTIONS)
    first = run(interactions, design, tmp_path).reliability()
    assert first.filter(event="member")["cases"].sum() == 300
    monkeypatch.setattr(eh.models.Auto, "fit", None)
    resumed = run(interactions, design, tmp_path)
    assert_frame_equal(resumed.reliability(), first)
    write_results(resumed, tmp_path)
    html = (tmp_path / "report.html").read_text()
    assert "history grows by a quarter" in html
    assert "Under the dashed line" in html
    assert ("grow by 67% here. Expect observed shares above" in html) == has_caveat
