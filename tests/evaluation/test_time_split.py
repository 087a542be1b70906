import datetime as dt

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.data.splits import find_time_cutoff
from evenhand.evaluation import experiment, tuning
from evenhand.evaluation.experiment import Design, run
from evenhand.evaluation.time_split import parse_split_date

CUTOFF = 1_577_836_800  # 2020-01-01
OPTIONS = {"models": "ease", "rules": ["average"], "k": 3, "split": "global-time"}


@pytest.fixture(scope="module")
def data():
    """Users below 5 stop before `CUTOFF`, and users from 35 start at it."""
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((40, 40)) < 0.6)
    days = rng.integers(np.where(users < 35, -60, 0), np.where(users < 5, 0, 40))
    columns = {"user": users, "item": items, "rating": rng.integers(1, 6, len(users))}
    return eh.read_interactions(pl.DataFrame(columns | {"time": CUTOFF + days * 86_400}))


@pytest.mark.parametrize("seed", range(10))
def test_cutoff_is_nearest_to_requested_fraction(seed):
    rng = np.random.default_rng(seed)
    times, fraction = rng.integers(0, 6, 30).astype(float), rng.random()
    errors = {time: abs((times >= time).mean() - fraction) for time in np.unique(times)[1:]}
    assert errors[find_time_cutoff(times, fraction)] == min(errors.values())


@pytest.mark.parametrize(
    "value",
    ["2020-01-01", "2020-01-01T02:00+02:00", dt.date(2020, 1, 1), CUTOFF, f"{CUTOFF}"],
)
def test_split_date_forms_are_equivalent(value):
    assert parse_split_date(value) == CUTOFF


def test_training_and_tuning_precede_cutoff(data, monkeypatch):
    trained = {experiment: [], tuning: []}
    for module, times in trained.items():

        def record_fit(train, *args, times=times, **kwargs):
            times.append(train.times)
            return eh.fit(train, *args, **kwargs)

        monkeypatch.setattr(module, "fit", record_fit)
    result = run(data, Design(**OPTIONS, split_date="2020-01-01", sizes=[2], tune=True))
    (final,), validation = trained[experiment], trained[tuning][0]
    assert final.tolist() == data.times[data.times < CUTOFF].tolist()
    assert validation.tolist() == final[final <= validation.max()].tolist() != final.tolist()
    assert set(result.lists()["members"].explode()) == set(range(5, 35))
    assert any("2020-01-01 00:00:00 UTC" in note for note in result.notes)


def test_member_without_history_is_scored_as_guest(data):
    groups = {"new": [36], "guest": [999], "old": [1]}
    design = Design(**OPTIONS, split_date=CUTOFF, own_groups=groups, unknown="guest")
    result = run(data, design)
    new, guest, _ = result.lists()["items"].to_list()
    assert new == guest
    assert result.per_group["zrecall"].is_null().to_list() == [False, True, True]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"split_date": "2001-01-01"}, "leaves no training data: the times run from 2019"),
        ({"split_date": "2030-01-01"}, "leaves no test data"),
        ({"split_date": "01/02/2020"}, "must be an ISO date"),
        ({"split_date": CUTOFF, "split": "time"}, "needs split='global-time'"),
        ({"split_date": CUTOFF, "sizes": [35]}, "the 30 users with ratings on both sides"),
    ],
)
def test_invalid_split_is_rejected(data, options, expected):
    with pytest.raises(eh.EvenhandError, match=expected):
        run(data, Design(**OPTIONS | options))


def test_per_user_time_split_notes_its_leak(data):
    result = run(data, Design(**OPTIONS | {"split": "time"}, sizes=[2], group_count=3))
    assert any("other users' later ones" in note for note in result.notes)
