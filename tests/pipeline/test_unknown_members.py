"""Members with no history: an error by default, and guests under `unknown="guest"`."""

import polars as pl
import pytest
from tastes import build_rating_frame, fit_taste_model

import evenhand as eh
from evenhand.batch import write_lists
from evenhand.cli import main

GROUPS = {"a": ["1", "new", "2"], "b": ["new", "other"], "c": ["3", "4"]}
GROUP_ROWS = pl.DataFrame({"group": [*GROUPS], "member": [*GROUPS.values()]}).explode("member")


@pytest.mark.parametrize(
    ("spec", "rule"),
    [
        (None, "cover"),
        (None, "consensus"),
        ("ease", "average"),
        ("als", "gfar"),
        ("popular", "fai"),
    ],
)
def test_unknown_member_equals_guest_in_every_interface(spec, rule, tmp_path):
    model = eh.fit(build_rating_frame(), spec) if spec else fit_taste_model()
    options = {"k": 5, "rule": rule, "unknown": "guest"}
    frame = model.recommend_many(GROUPS, **options)
    for label, members in GROUPS.items():
        result = model.recommend(members, **options)
        assert frame.filter(group=label)["item"].to_list() == result.items
    as_guest = model.recommend([1], guests={"new": {}}, **options)
    as_member = model.recommend([1, "new"], **options)
    assert (as_member.items, as_member.notes[-1]) == (as_guest.items, as_guest.notes[-1])
    write_lists(model, GROUP_ROWS, tmp_path / "lists.parquet", **options)
    assert pl.read_parquet(tmp_path / "lists.parquet").rows() == frame.rows()


def test_unknown_member_may_bring_ratings():
    model, guests = fit_taste_model(), {"new": {0: 5, 4: 5}}
    result = model.recommend([1, "new"], guests=guests, unknown="guest")
    assert result.items == model.recommend([1], guests=guests).items


def test_predict_gives_unknown_member_the_average_prediction():
    with pytest.warns(UserWarning, match="average user"):
        frame = fit_taste_model().predict(["new"], [0, 1], unknown="guest")
    assert frame["rating"].is_between(1, 5).all()


def test_evaluate_keeps_groups_with_unknown_members():
    options = {"models": ["ease"], "rules": ["average"], "folds": 1, "unknown": "guest"}
    for groups in (GROUPS, GROUP_ROWS):
        table = eh.evaluate(build_rating_frame(), groups=groups, **options)
        assert table["size"].to_list() == [2, 3]


def test_duplicate_unknown_member_is_rejected():
    with pytest.raises(eh.EvenhandError, match=r"'new' is in the group .* more than once"):
        fit_taste_model().recommend_many([["new", "new"]], unknown="guest")


@pytest.mark.parametrize(
    "call",
    [
        lambda model, _: model.recommend(["new"]),
        lambda model, _: model.predict(["new"], [0]),
        lambda model, _: model.recommend_many(GROUPS),
        lambda model, directory: write_lists(model, GROUP_ROWS, directory / "lists.csv"),
        lambda *_: eh.evaluate(build_rating_frame(), groups=GROUPS),
        lambda *_: eh.evaluate(build_rating_frame(), groups=GROUP_ROWS),
    ],
)
def test_default_error_names_the_option(call, tmp_path):
    with pytest.raises(eh.EvenhandError, match=r'Unknown member.*unknown="guest"'):
        call(fit_taste_model(), tmp_path)


@pytest.mark.parametrize(
    "command",
    [
        "recommend model.evenhand --members 1,new",
        "predict model.evenhand 0 --members 1,new",
        "batch model.evenhand groups.csv -o lists.csv",
    ],
)
def test_command_accepts_the_option(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    fit_taste_model().save("model.evenhand")
    GROUP_ROWS.write_csv("groups.csv")
    assert main(command.split()) == 2
    assert "--unknown guest" in " ".join(capsys.readouterr().err.split())
    assert main([*command.split(), "--unknown", "guest"]) == 0
