import csv
import json
import math
import sys

import numpy as np
import polars as pl
import pytest
from scipy import stats

import evenhand as eh
from evenhand.cli import main
from evenhand.evaluation.real_groups.dataset import load_dataset
from evenhand.evaluation.real_groups.experiment import GroupDesign, run_methods
from evenhand.evaluation.real_groups.methods import PopularityMethod
from evenhand.evaluation.real_groups.result import GroupEvaluation
from evenhand.evaluation.real_groups.sources import Sources, resolve_sources

GROUP_COUNT, ITEM_COUNT = 12, 30


def generate_inputs():
    """Each group has 4 training choices, 2 test choices and 10 negatives, all distinct."""
    random = np.random.default_rng(0)
    items = [random.permutation(ITEM_COUNT).tolist() for _ in range(GROUP_COUNT)]
    plays = [(user, item) for user in range(20) for item in random.permutation(ITEM_COUNT)[:8]]
    return {
        "interactions": pl.DataFrame(plays, ["user", "item"], orient="row"),
        "groups": {group: [group, group + 1, group + 12] for group in range(GROUP_COUNT)},
        "choices": {group: row[:4] for group, row in enumerate(items)},
        "test": {group: row[4:6] for group, row in enumerate(items)},
        "negatives": {group: row[6:16] for group, row in enumerate(items)},
    }


INPUTS = generate_inputs()


def evaluate(**changes):
    return eh.evaluate_groups(**{**INPUTS, "models": "ease", "k": 3, **changes})


def select_rows(result, method):
    return result.ranks.filter(method=method).to_dicts()


def record_calls(**changes):
    calls = []

    def record(items, group, chosen, training):
        calls.append({"items": items, "group": group, "chosen": chosen, "training": training})
        return np.zeros(len(items))

    result = evaluate(scorers=record, **changes)
    return calls, result


@pytest.fixture
def agree_directory(tmp_path):
    """The inputs as CAMRa2011 stores them, with a rating column and several test choices."""
    lines = {
        "userRatingTrain": [f"{user} {item}" for user, item in INPUTS["interactions"].rows()],
        "groupMember": [
            f"{key} {','.join(map(str, row))}" for key, row in INPUTS["groups"].items()
        ],
        "groupRatingNegative": [
            f"({group},{item}) {' '.join(map(str, INPUTS['negatives'][group]))}"
            for group, row in INPUTS["test"].items()
            for item in row
        ],
    }
    for name, role in (("groupRatingTrain", "choices"), ("groupRatingTest", "test")):
        lines[name] = [f"{group} {item} 80" for group, row in INPUTS[role].items() for item in row]
    for name, rows in lines.items():
        (tmp_path / f"{name}.txt").write_text("\n".join(rows))
    return tmp_path


def test_lists_equal_those_of_recommend():
    result = evaluate(k=[2, 4], rules="average", influence="predict")
    arguments = {
        "interactions": INPUTS["interactions"],
        "model": "ease",
        "groups": INPUTS["groups"],
    }
    trained = eh.fit(**arguments, choices=INPUTS["choices"])
    for method, recommender, options in [
        ("default", trained, {}),
        ("average", trained, {"rule": "average"}),
        ("predict", trained, {"influence": "predict"}),
        ("members-only", eh.fit(**arguments), {}),
    ]:
        for row in select_rows(result, method)[::3]:
            pool = [row["item"], *INPUTS["negatives"][row["group"]]]
            expected = recommender.recommend(group=row["group"], k=row["k"], pool=pool, **options)
            assert row["list"] == expected.items


def test_default_model_equals_that_of_fit(monkeypatch):
    expected = eh.fit(**{name: INPUTS[name] for name in ("interactions", "groups", "choices")})
    models = []

    def record_model(interactions, model, **options):
        models.append(model)
        return expected

    monkeypatch.setattr("evenhand.evaluation.real_groups.folds.fit", record_model)
    evaluate(models=None)
    assert models == [expected.model]


def test_metrics_follow_ranks_of_deduplicated_candidates():
    result = evaluate(
        test={0: [2, 5], 1: [9]},
        negatives={0: [1, 1, 1, 2, 3, 4], 1: [20, 9]},
        scorers={"ascending": lambda items: -np.array(items)},
        metrics={"length": lambda items, relevant: len(items) if 0 in relevant else None},
    )
    rows = select_rows(result, "ascending")
    assert [(row["rank"], row["list"]) for row in rows] == [
        (2, [1, 2, 3]),
        (None, [1, 2, 3]),
        (1, [9, 20]),
    ]
    expected = (2 / 3, (1 / math.log2(3) + 1) / 3, 3)
    assert result.table().row(-1)[1:] == pytest.approx(expected)


def test_custom_metric_receives_test_choice_and_histories():
    def compute_hit(items, relevant, train, k):
        assert k == 3
        assert {len(history) for history in train.values()} <= {0, 8}
        return all(set(items) & expected for expected in relevant.values())

    table = evaluate(metrics=compute_hit).table()
    assert table["compute_hit@3"].to_list() == table["hr@3"].to_list()


@pytest.mark.parametrize("item", [0, 9])
def test_ties_give_chance_level_whatever_the_item_id(item):
    pairs = [(user, item) for user in range(2) for item in range(10)]
    result = evaluate(
        interactions=pl.DataFrame(pairs, ["user", "item"], orient="row"),
        groups={0: ["new"]},
        choices={0: [99]},
        test={0: [item] * 200},
        negatives={0: range(10)},
        models="popular",
        k=5,
        rules=lambda scores, k: range(k),
        scorers={"constant": lambda items: [1] * len(items)},
    )
    assert result.table()["hr@5"].to_list() == pytest.approx([0.5] * 5, abs=0.1)


def test_results_ignore_row_order():
    def reverse_mapping(mapping):
        return {key: mapping[key][::-1] for key in reversed(mapping)}

    changes = {name: reverse_mapping(INPUTS[name]) for name in ("groups", "choices", "negatives")}
    changes["interactions"] = INPUTS["interactions"].reverse()
    assert evaluate(test=None, **changes).ranks.equals(evaluate(test=None).ranks)


def test_unknown_test_item_is_miss_for_every_method():
    result = evaluate(test={0: [999]}, k=20, scorers={"highest": lambda items: items})
    assert result.table()["hr@20"].to_list() == [0] * 4
    assert any("training never saw" in note for note in result.notes)
    assert result.intervals()["hr@20"].null_count() == 4


def test_group_with_no_eligible_candidate_gets_empty_list():
    seen = INPUTS["interactions"].filter(user=0)["item"].to_list()
    result = evaluate(groups={**INPUTS["groups"], 0: [0]}, test={0: seen[:1]}, negatives={0: seen})
    assert select_rows(result, "members-only")[0]["list"] == []


def test_full_ranking_excludes_other_choices_of_group():
    calls, result = record_calls(negatives=None)
    for call, row in zip(calls, select_rows(result, "record"), strict=True):
        chosen = {*INPUTS["choices"][row["group"]], *INPUTS["test"][row["group"]]}
        assert sorted(call["items"]) == sorted({*range(ITEM_COUNT)} - chosen | {row["item"]})


def test_full_ranking_keeps_earlier_choices_if_groups_repeat():
    choices = {group: row * 5 for group, row in INPUTS["choices"].items()}
    calls, _ = record_calls(choices=choices, negatives=None)
    assert all(set(call["chosen"]) <= set(call["items"]) for call in calls)


def test_holdout_removes_test_choices_from_training():
    calls, result = record_calls(test="holdout", negatives=5, choices={**INPUTS["choices"], 0: [1]})
    rows = select_rows(result, "record")
    assert [row["group"] for row in rows] == list(range(1, GROUP_COUNT))
    for call, row in zip(calls, rows, strict=True):
        assert sorted([*call["chosen"], row["item"]]) == sorted(INPUTS["choices"][row["group"]])
        assert (row["group"], row["item"]) not in call["training"].choices.rows()
        assert len(set(call["items"])) == 6


def test_new_groups_are_absent_from_training():
    calls, _ = record_calls(new_groups=True)
    assert len(calls) == 2 * GROUP_COUNT
    for call in calls:
        assert call["chosen"] == []
        assert call["group"] not in call["training"].groups["group"]
        assert call["group"] not in call["training"].choices["group"]


def test_statistics_treat_group_as_sampling_unit():
    values = np.random.default_rng(0).random((2, 1, 40))
    result = GroupEvaluation(
        ("popularity", "own"), ("hr@5",), pl.DataFrame(), (), values, np.arange(40) // 4
    )
    baseline, own = values.reshape(2, 10, 4).mean(axis=2)
    assert result.test("hr@5", "own") == pytest.approx(stats.ttest_rel(own, baseline).pvalue)
    low, high = stats.ttest_1samp(own, 0).confidence_interval()
    assert result.intervals()[1, "hr@5"] == pytest.approx((high - low) / 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"test": {"club": [1]}}, "the group 'club' has no roster"),
        ({"negatives": {0: [1, 2]}}, "No negative .* the group '1'"),
        ({"negatives": 0}, "negatives must be an integer >= 1"),
        ({"choices": None}, "needs both --groups"),
        ({"choices": {0: [1]}, "test": None}, "There is no test choice"),
        ({"k": [5, 2.5]}, "k must be an integer >= 1"),
        ({"test_share": 1}, "test_share must be"),
        ({"influence": "learn"}, "influence must be one of"),
        ({"scorers": {"default": lambda items: items}}, "Two methods are named 'default'"),
        ({"scorers": lambda items: [1]}, "must return 11 numbers"),
        ({"scorers": lambda items, user: items}, "cannot be called as"),
    ],
)
def test_invalid_input_raises_error(changes, message):
    with pytest.raises(eh.EvenhandError, match=message):
        evaluate(**changes)


def test_command_reads_agree_directory_and_writes_results(agree_directory, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)  # Plots are slow.
    output, scorer = agree_directory / "results", agree_directory / "own.py"
    scorer.write_text("def highest(items):\n    return [int(item) for item in items]\n")
    command = ["evaluate", str(agree_directory), "-o", str(output), "--model", "ease", "-k", "3,5"]
    assert main([*command, "--test", "holdout", "--negatives", "all"]) == 0
    assert main([*command, "--scorer", f"{scorer}:highest"]) == 0
    expected = evaluate(k=[3, 5], scorers={"highest": lambda items: items})
    written = pl.read_csv(output / "results.csv")
    for metric in expected.metrics:
        assert written[metric].to_list() == pytest.approx(expected.table()[metric].to_list())
    with (output / "ranks.csv").open() as file:
        lists = [list(map(int, json.loads(row["list"]))) for row in csv.DictReader(file)]
    assert lists == expected.ranks["list"].to_list()
    assert expected.verdict()[0].split(". ")[0] in (output / "report.html").read_text()


def test_command_rejects_synthetic_flags_and_foreign_outputs(agree_directory, capsys):
    command = ["evaluate", str(agree_directory), "-o", str(agree_directory)]
    assert main([*command, "--sizes", "2"]) == 2
    assert "does not take --sizes" in capsys.readouterr().err
    (agree_directory / "ranks.csv").write_text("own data")
    assert main(command) == 2
    assert (agree_directory / "ranks.csv").read_text() == "own data"


def test_popularity_reproduces_reference_on_mafengwo(data):
    if not (data / "mafengwo").is_dir():
        pytest.skip("EVENHAND_DATA has no directory mafengwo")
    sources = resolve_sources(Sources(data / "mafengwo"))
    dataset = load_dataset(eh.read_interactions(sources.interactions), sources, 0.2, 0)
    assert (len(dataset.groups), len(dataset.training), len(dataset.test)) == (995, 2600, 995)
    result = run_methods(dataset, GroupDesign({"popularity": PopularityMethod()}, [], [5]))
    assert result.table().row(0)[1:] == pytest.approx((0.484, 0.357), abs=0.004)
