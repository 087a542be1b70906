import csv

import numpy as np
import pytest
from rich.cells import cell_len

import evenhand as eh
from evenhand.cli.lists import DEFAULT_COMPARISON_RULES
from evenhand.cli.options import parse_specs
from evenhand.guests.scoring import score_history
from evenhand.results.views.comparison import build_comparison
from evenhand.rules import RULES

SCORE_RULES = [rule for rule in RULES if not rule.needs_probabilities]
ALL_RULE_SPECS = ",".join(rule.name for rule in SCORE_RULES)


def get_rule_specs(completed):
    return [result["rule"] for result in completed.json["results"]]


@pytest.mark.parametrize(
    "specs",
    [
        ["average", "gfar:depth=5,relevance=score", "fai"],
        ["maxmin:satisfaction=0.5,.3,-2e-1,solver=exact", "least-misery", "gfar:depth=3"],
        ["gfar:depth=5, relevance = score", "greedy-lm:fairness=1"],
    ],
)
@pytest.mark.parametrize("comma", [",", " , ", ",,"])
def test_comma_separates_specs_but_not_options(specs, comma):
    assert parse_specs([comma.join(specs) + comma]) == specs


@pytest.mark.parametrize(
    ("flags", "rules"),
    [
        (["--compare", "average,fai"], ["average", "fai"]),
        (["--compare", "fai", "--compare", "average,FAI"], ["fai", "average"]),
        (["--compare", "average"], ["gfar", "average"]),
        (["--compare", "average,fai,borda", "--rule", "fai"], ["fai", "average", "borda"]),
        (["--compare"], ["gfar", "average", "least-misery", "ep-fuzzda", "maxmin"]),
        (["--compare", "--rule", "fai"], ["fai", *DEFAULT_COMPARISON_RULES]),
    ],
)
def test_compare_selects_rules(run, cases, flags, rules):
    assert (
        get_rule_specs(run("pick", cases / "table1.csv", *flags, "-k", 3, "--format", "json"))
        == rules
    )


@pytest.mark.parametrize("weight", ["u1=2", "u1=0"])
def test_default_rules_all_support_weights(run, cases, weight):
    completed = run(
        "pick", cases / "table1.csv", "--compare", "--weight", weight, "--format", "json"
    )
    assert set(get_rule_specs(completed)) == {
        name for name in DEFAULT_COMPARISON_RULES if RULES.get(name).weighted
    }


@pytest.mark.parametrize("keywords", [{}, {"blanks": "mean"}, {"scale": "rank"}])
def test_compared_list_equals_single_rule_list(run, examples, keywords):
    table = examples / "film-night.csv"
    flags = [f"--{key}={value}" for key, value in keywords.items()]
    completed = run("pick", table, "-k", 3, "--compare", ALL_RULE_SPECS, *flags, "--format", "json")
    for rule, result in zip(SCORE_RULES, completed.json["results"], strict=True):
        single = eh.select(table, 3, rule.name, **keywords)
        satisfactions = list(single.satisfaction.values())
        assert result.pop("least_satisfaction") == min(satisfactions)
        assert result.pop("mean_satisfaction") == pytest.approx(np.mean(satisfactions))
        assert result == single.to_dict()
    assert completed.err.count("Note:") == 1


def test_compare_scores_group_once(run, examples, tmp_path, monkeypatch):
    recommender = eh.fit(examples / "ratings.csv", "als:factors=3", examples / "films.csv")
    recommender.save(tmp_path / "model")
    single = [recommender.recommend(["ann", "dee"], 2, r, seen="allow") for r in ("average", "fai")]
    calls = []
    monkeypatch.setattr(
        "evenhand.api.group_scoring.score_history", lambda *a: calls.append(a) or score_history(*a)
    )
    flags = ["--members", "ann,dee", "-k", 2, "--seen", "allow", "--format", "csv"]
    completed = run("recommend", tmp_path / "model", "--compare", "average,fai", *flags)
    rows = {tuple(row[:2]): row[2:] for row in csv.reader(completed.out.splitlines())}
    assert len(calls) == 1
    assert rows["what", "of"] == ["average", "fai"]
    assert rows["item", "2"] == [str(result.items[1]) for result in single]
    assert rows["title", "1"] == [result.titles[0] for result in single]
    assert rows["satisfaction", "dee"] == [str(result.satisfaction["dee"]) for result in single]
    assert rows["least_satisfaction", ""] == [str(min(r.satisfaction.values())) for r in single]


@pytest.mark.parametrize("width", [40, 61, 80, 200])
@pytest.mark.parametrize("title", ["", "映画 with a very long title indeed, number "])
def test_comparison_fits_terminal_width(run, tmp_path, monkeypatch, width, title):
    scores = np.random.default_rng(0).integers(1, 6, (40, 30))
    rows = [["item", *(f"{title}m{member}" for member in range(30))]]
    rows += [[f"{title}i{item}", *row] for item, row in enumerate(scores)]
    with (tmp_path / "big.csv").open("w", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    monkeypatch.setenv("COLUMNS", str(width))
    rules = f"{ALL_RULE_SPECS},gfar:depth=5,relevance=score"
    text = run("pick", tmp_path / "big.csv", "-k", 12, "--compare", rules).out
    assert max(map(cell_len, text.splitlines())) <= width
    assert text.count("%") == 32 * (len(SCORE_RULES) + 1)
    assert text.count("depth=5") == text.count("relevance=score") == 2


@pytest.mark.parametrize(
    ("output_format", "expected"), [("table", " =x\\x1b"), ("csv", ",'=x\\x1b")]
)
def test_comparison_escapes_user_text(run, tmp_path, output_format, expected):
    (tmp_path / "odd.csv").write_text("item,=m\x1b,b\n=x\x1b,5,5\ny,1,1\n")
    text = run(
        "pick", tmp_path / "odd.csv", "--compare", "average,fai", "--format", output_format
    ).out
    assert expected in text
    assert "\x1b" not in text
    assert ",=" not in text


def test_rule_specific_note_is_prefixed_with_rule():
    result = eh.select([[1, 2]], 1).to_dict()
    results = [result | {"notes": ["all"]}, result | {"rule": "x", "notes": ["own", "all"]}]
    assert build_comparison(results)["notes"] == ["all", "x: own"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--compare", "average,gfra"], "Did you mean 'gfar'"),
        (["--compare", "average,depth=5"], "depth"),
        (["--compare", "gfar:depth=0,fai"], "depth"),
        (["--compare", "average", "fai"], "--compare"),
        (["--compare", "average,fai", "--weight", "u1=2"], "no meaning for the rule fai"),
    ],
)
def test_compare_rejects_invalid_arguments(run, cases, flags, cause):
    assert cause in run("pick", cases / "table1.csv", *flags).error_line
