"""`fit`, `update`, `recommend` and `batch` on named groups and their choices."""

import polars as pl
import pytest

import evenhand as eh

ROSTERS = {"family": ["ann", "ben"], "The Smiths": ["cy", "dee", "ann"], "7": ["dee"]}
CHOICES = {"family": [1, 4, 6], "The Smiths": [4, 9], "7": [2]}


def format_rows(header, rows):
    lines = (f"{group},{value}" for group, values in rows.items() for value in values)
    return "\n".join([header, *lines])


@pytest.fixture
def model(run, examples, saved, tmp_path):
    path = tmp_path / "model.evenhand"
    result = run(
        *("fit", examples / "ratings.csv", "--model", "als:factors=4", "-o", path),
        *("--groups", saved(format_rows("group,member", ROSTERS), "groups.csv")),
        *("--choices", saved(format_rows("group,item", CHOICES), "choices.csv")),
    )
    assert "It stores 3 groups, with 6 choices." in result.err
    return path


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ([], {}),
        (["--members", "ben"], {"members": ["ben"]}),
        (["--choice", 2, "--choice", 3], {"choices": [2, 3]}),
        (["--influence", "predict"], {"influence": "predict"}),
        (["--influence", "compensate"], {"influence": "compensate"}),
    ],
)
def test_recommend_matches_library(run, model, flags, options):
    result = run("recommend", model, "--group", "family", "-k", 3, "--format", "json", *flags)
    assert result.json == eh.load(model).recommend(group="family", k=3, **options).to_dict()


def test_compare_with_influence_omits_unweighted_rules(run, model):
    flags = "--group", "family", "--influence", "compensate", "--format", "json", "--compare"
    rules = {row["rule"] for row in run("recommend", model, *flags).json["results"]}
    assert "average" in rules
    assert "least-misery" not in rules


def test_errors_name_the_group_and_keep_the_model(run, model, saved, tmp_path):
    content = model.read_bytes()
    for arguments in (
        ("recommend", model, "--group", "loft"),
        ("update", model, "--choices", saved("group,item\nloft,1")),
        ("batch", model, saved("group\nfamily\nloft", "names.csv"), "-o", tmp_path / "out.csv"),
    ):
        assert "'loft'" in run(*arguments).error_line
    assert model.read_bytes() == content


def test_update_adds_groups_and_choices(run, model, saved):
    groups, choices = saved("group,member\nloft,cy", "new.csv"), saved("group,item\nloft,1")
    result = run("update", model, "--groups", groups, "--choices", choices)
    assert "It stores 4 groups, with 7 choices." in result.err
    assert "1" not in run("recommend", model, "--group", "loft", "--format", "json").items


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (None, list(ROSTERS)),
        ("group\n7\nfamily", ["7", "family"]),
        ("family\nThe Smiths", ["family", "The Smiths"]),
        ("The Smiths\n7", ["The Smiths", "7"]),
        ("The Smiths", ["The Smiths"]),
        ("7", ["7"]),
        ("group,member\nfamily,ann\nfamily,ben", ["family"]),
    ],
)
def test_batch_matches_recommend(run, model, saved, tmp_path, content, names):
    groups, output = [] if content is None else [saved(content)], tmp_path / "lists.parquet"
    result = run("batch", model, *groups, "-o", output, "-k", 3)
    assert result.status == 0, result.err
    recommender = eh.load(model)
    expected = [
        (name, item) for name in names for item in recommender.recommend(group=name, k=3).items
    ]
    assert pl.read_parquet(output).select(pl.col("group").cast(str), "item").rows() == expected
