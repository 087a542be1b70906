import dataclasses
import tracemalloc

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import evenhand as eh
from evenhand.cli import main
from evenhand.data.groups import make_weighted_groups
from evenhand.data.splits import split_interactions
from evenhand.evaluation import experiment
from evenhand.evaluation.experiment import Design, run
from evenhand.evaluation.fold_evaluator import FoldEvaluator
from evenhand.models import Als, Model, Scorer
from evenhand.pipeline import batch

SMALL_DESIGN = Design(
    models="als:factors=3,sweeps=4",
    rules=["gfar", "average", "least-misery"],
    k=5,
    sizes=[3],
    group_count=60,
    folds=2,
)


def make_ratings(user_count=120, item_count=100, per_user=15):
    """Low item ids are popular, as in MovieLens."""
    rng = np.random.default_rng(0)
    items = (rng.random(user_count * per_user) ** 3 * item_count).astype(int)
    columns = {"user": np.arange(user_count).repeat(per_user), "item": items}
    columns |= {"rating": rng.integers(1, 6, len(items)), "time": rng.permutation(len(items))}
    return pl.DataFrame(columns).with_columns(pl.col("time") + 10**9)


@pytest.fixture(scope="module")
def interactions():
    return eh.read_interactions(make_ratings())


@pytest.fixture
def training_matrices(monkeypatch):
    """The interaction matrix of each ALS training run."""
    matrices, train = [], Als.fit

    def record_fit(self, matrix, *rest):
        matrices.append(matrix)
        return train(self, matrix, *rest)

    monkeypatch.setattr(Als, "fit", record_fit)
    return matrices


def make_design(**options):
    return dataclasses.replace(SMALL_DESIGN, **options)


def get_pairs(matrix):
    return set(zip(matrix.row_indices.tolist(), matrix.indices.tolist(), strict=True))


@pytest.mark.parametrize("by_time", [False, True])
def test_split_holds_out_fraction_of_each_user(interactions, by_time):
    split = split_interactions(
        interactions.matrix, 0.2, np.random.default_rng(0), interactions.times if by_time else None
    )
    assert get_pairs(split.train) ^ get_pairs(split.test) == get_pairs(interactions.matrix)
    assert (split.test.row_lengths == np.rint(interactions.matrix.row_lengths / 5)).all()
    for user in range(len(interactions.users) if by_time else 0):
        train_times = np.sort(split.train_times[split.train.row_indices == user])
        assert (
            train_times
            == np.sort(interactions.times[interactions.matrix.row_indices == user])[
                : len(train_times)
            ]
        ).all()


@pytest.mark.parametrize("split", ["random", "time"])
def test_held_out_ratings_are_hidden_from_training_and_tuning(training_matrices, split):
    duplicated = eh.read_interactions(pl.concat([make_ratings(), make_ratings()]))
    design = make_design(models="als:sweeps=1,factors=2", folds=1, tune=True, split=split)
    result = run(duplicated, design)
    test_pairs = get_pairs(experiment._make_split(duplicated, design, None, 0)[0].test)
    assert len(training_matrices) == 6
    assert not any(test_pairs & get_pairs(matrix) for matrix in training_matrices)
    assert (
        get_pairs(training_matrices[0])
        < get_pairs(training_matrices[-1])
        == get_pairs(duplicated.matrix) - test_pairs
    )
    assert any("chose als:factors=2,sweeps=1" in note for note in result.notes)


def test_tuning_selects_few_factors_for_low_rank_data(interactions):
    result = run(interactions, make_design(models="als:sweeps=5", folds=1, tune=True))
    assert any("chose als:factors=5," in note for note in result.notes)


class ConstantScorer(Scorer):
    def score_items(self, matrix, users):
        return np.ones((len(users), matrix.item_count), np.float32)

    def get_arrays(self):
        return {}


@dataclasses.dataclass(frozen=True, kw_only=True)
class ConstantModel(Model):
    name = "constant"

    def fit(self, *_):
        return ConstantScorer()

    load_scorer = fit


def test_constant_scorer_gets_chance_level(interactions):
    table = run(interactions, make_design(models=ConstantModel(), sizes=[1], folds=100)).table()
    unseen = len(interactions.items) - 0.8 * interactions.matrix.row_lengths.mean()
    assert table["recall_mean"].to_list() == pytest.approx([5 / unseen] * 3, rel=0.2)


def test_run_allocates_no_dense_matrix_on_large_data(monkeypatch, interactions):
    design = make_design(rules="gfar", kinds=["similar", "divergent"], group_count=300, folds=1)
    expected = run(interactions, design).per_group
    monkeypatch.setattr(batch, "_MAX_CELL_COUNT", 2000)
    assert_frame_equal(run(interactions, design).per_group, expected)

    monkeypatch.setattr(batch, "_MAX_CELL_COUNT", 500_000)
    large = eh.read_interactions(make_ratings(10_000, 10_000, 8))
    tracemalloc.start()
    run(large, dataclasses.replace(design, group_count=2000))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(large.users) * len(large.items) / 3


@pytest.mark.parametrize("satisfaction", ["average", "most-pleasure", "3/2/1/0/0"])
@pytest.mark.parametrize("shift", [0, -3])
def test_least_satisfaction_equals_maxmin_objective(satisfaction, shift):
    data = eh.read_interactions(make_ratings().with_columns(pl.col("rating") + shift))
    recommender, rule = eh.fit(data, "als:factors=3"), eh.rules.MaxMin(satisfaction=satisfaction)
    design = make_design(satisfaction=satisfaction)
    evaluator = FoldEvaluator(recommender, data.matrix, design, np.random.default_rng(0))
    groups = make_weighted_groups(np.arange(5), np.array([3, 2]))
    metrics = evaluator.compute_metrics(groups, evaluator.recommend_lists(groups, rule))
    values = [
        recommender.recommend(members, 5, rule, seen="unless-all").facts["value"]
        for members in ([0, 1, 2], [3, 4])
    ]
    assert metrics[:, design.metric_names.index("least_satisfaction")].tolist() == pytest.approx(
        values, rel=1e-5
    )


def test_unit_scores_are_in_unit_interval(interactions):
    received_scores = []

    def select_first(scores, k):
        received_scores.extend(scores.ravel())
        return range(k)

    run(interactions, make_design(rules=select_first, unit_scores=True))
    assert np.min(received_scores) == 0 < np.max(received_scores) <= 1


def test_paper_protocol_shuffles_fai(interactions):
    options = {
        "rules": "fai",
        "sizes": None,
        "group_count": None,
        "own_groups": np.arange(120).reshape(-1, 8),
    }
    default, paper = (
        run(interactions, make_design(**options, paper_protocol=enabled))
        for enabled in (False, True)
    )
    assert (default.per_group["least_satisfaction"] != paper.per_group["least_satisfaction"]).any()
    assert any("left out" in note for note in default.notes)


def test_run_resumes_and_recomputes_corrupt_checkpoint(interactions, tmp_path, training_matrices):
    def raise_interrupt(fraction):
        if fraction > 0.5:
            raise KeyboardInterrupt

    expected = run(interactions, SMALL_DESIGN).per_group
    with pytest.raises(KeyboardInterrupt):
        run(interactions, SMALL_DESIGN, tmp_path, raise_interrupt)
    (checkpoint,) = (tmp_path / "splits").iterdir()
    for _ in range(2):
        training_matrices.clear()
        assert_frame_equal(run(interactions, SMALL_DESIGN, tmp_path).per_group, expected)
        assert len(training_matrices) == 1
        checkpoint.write_bytes(checkpoint.read_bytes()[:-9])


def test_checkpoints_are_invalidated_by_changed_inputs(interactions, tmp_path, training_matrices):
    other = eh.read_interactions(make_ratings().with_columns(rating=pl.col("rating").reverse()))
    custom = make_design(rules=lambda scores, k: range(k))
    runs = [
        (interactions, SMALL_DESIGN),
        (other, SMALL_DESIGN),
        (eh.read_interactions(interactions, liked=3), SMALL_DESIGN),
    ]
    runs += [
        (interactions, design)
        for design in (make_design(k=4), make_design(rules="gfar:depth=2"), custom, custom)
    ]
    for data, design in runs:
        run(data, design, tmp_path)
    assert len(training_matrices) == 2 * len(runs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": [500]}, "Too few users"),
        ({"sizes": [2], "groups": 10_000}, "Too few users"),
        ({"sizes": [2.5]}, "must be an integer"),
        ({"kinds": "alike"}, "random, similar, divergent"),
        ({"split": "time"}, "needs timestamps"),
        ({"groups": {"home": [1, "zed"]}}, "'zed'"),
        ({"groups": {}}, "No groups"),
        ({"groups": {"home": [1, 2]}, "sizes": [2]}, "omit them with own_groups"),
        ({"folds": 0}, "folds"),
        ({"test_share": 1.0}, "between 0 and 1"),
        ({"rules": []}, "No rules"),
        ({"rules": "cover", "models": ["als", "ease"]}, "Cannot run cover on als"),
        ({"rules": "cover", "scale": "rank"}, "rescaled scores are not"),
        ({"rules": "merged_profile"}, "Did you mean 'merged-profile'.* gfar"),
        ({"contenders": ["als", "gfar"]}, "contenders must be pairs"),
        ({"rule": "gfar"}, "Did you mean 'rules'"),
        ({"output": f"{__file__}/out"}, "Cannot (make|create)"),
    ],
)
def test_evaluate_rejects_invalid_input_before_training(options, message, training_matrices):
    with pytest.raises(eh.EvenhandError, match=message):
        eh.evaluate(make_ratings().drop("time"), **options)
    assert not training_matrices


def test_weighted_groups_get_only_weighted_default_rules(interactions):
    groups = pl.DataFrame({"group": ["a", "a"], "member": [1, 2], "weight": [2, 1]})
    rules = eh.evaluate(interactions, groups=groups, folds=1)["rule"].to_list()
    assert rules == ["cover", "gfar", "gfar", "average", "greedy-lm", "ep-fuzzda"]


def test_evaluate_rejects_data_without_test_items():
    with pytest.raises(eh.EvenhandError, match="No member has a liked item"):
        eh.evaluate(make_ratings(per_user=1))


def test_p_values_and_intervals_match_scipy(interactions):
    result = run(interactions, make_design(sizes=[2, 3]))
    assert result.table()["size"].to_list() == [2, 2, 2, 3, 3, 3]
    rows = result.per_group.filter(size=3).drop_nulls("zrecall")
    values = {rule: rows.filter(rule=rule)["zrecall"].to_numpy() for rule in SMALL_DESIGN.rules}
    best, second, _ = sorted(values, key=lambda rule: values[rule].mean())
    for other in set(values) - {best}:
        p = min(1, 3 * stats.ttest_rel(values[best], values[other]).pvalue)
        assert result.test(3, "random", "zrecall", best, other) == pytest.approx(p)
    comparison = result.comparisons().filter(size=3, metric="zrecall").row(0, named=True)
    assert (comparison["best"], comparison["runner_up"]) == (best, second)
    low, high = stats.ttest_1samp(values[best], 0).confidence_interval()
    margin = result.intervals().filter(size=3, rule=best)["zrecall"].item()
    assert margin == pytest.approx((high - low) / 2)


def test_verdict_distinguishes_significant_difference_from_tie(interactions):
    def select_worst(scores, k):
        return np.argsort(np.abs(scores).sum(axis=0))[:k]

    verdict = run(interactions, make_design(rules=[select_worst, "gfar"])).verdict()[0]
    assert verdict.startswith("gfar leaves the fewest")
    assert "is significant" in verdict
    tied = run(interactions, make_design(rules=["gfar", "gfar:depth=5"]))
    assert tied.contenders == ("gfar", "gfar:depth=5")
    assert not tied.comparisons()["significant"].any()


def test_cli_matches_python_api(tmp_path, capsys):
    source, groups, output = (str(tmp_path / name) for name in ("r.csv", "g.csv", "out"))
    make_ratings().write_csv(source)
    assert (
        main(["groups", source, "--kind", "similar", "--size", "3", "-n", "9", "-o", groups]) == 0
    )
    options = ["--groups", groups, "--rules", "gfar,fai", "--folds", "1", "-o", output]
    assert main(["evaluate", source, *options]) == 0
    assert "significant" in capsys.readouterr().out
    table = eh.evaluate(source, rules=["gfar", "fai"], sizes=3, kinds="similar", groups=9, folds=1)
    written = pl.read_csv(tmp_path / "out" / "results.csv")
    assert written["kind"].to_list() == ["own", "own"]
    assert written["ndcg_mean"].to_list() == pytest.approx(table["ndcg_mean"].to_list(), abs=1e-4)
