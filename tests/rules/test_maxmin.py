"""`maxmin` against brute force and against naive versions of the paper's algorithms."""

import itertools
import os
import signal
import threading

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

import evenhand as eh
from evenhand.data.groups import make_single_group
from evenhand.data.ids import IdMap
from evenhand.rules import RULES, MaxMin
from evenhand.rules.engine.aggregation import NO_CONSTRAINTS, AggregationInput, Constraints
from evenhand.rules.engine.score_matrix import ScoreMatrix
from evenhand.rules.maxmin import branch_and_bound, lp_bound, solvers

PAPER_SATISFACTIONS = ["least-misery", "most-pleasure", "average"]
SATISFACTIONS = [*PAPER_SATISFACTIONS, "median", "weights"]


@pytest.fixture(params=["small", "large", "large, without swaps"])
def solver_path(request, monkeypatch):
    """Force the large-instance solvers too, also without tabu search, which solves most cases."""
    if request.param != "small":
        monkeypatch.setattr(solvers, "_is_enumerable", lambda instance: False)
    if "without" in request.param:
        monkeypatch.setattr(solvers, "run_tabu_search", lambda *args: None)
        monkeypatch.setattr(branch_and_bound, "_MAX_CELLS", 60)


def compute_satisfactions(scores, items, satisfaction):
    ranked = -np.sort(-scores[:, list(items)], axis=1)
    if not isinstance(satisfaction, str):
        weights = np.array(satisfaction[: len(items)], float)
        return ranked @ weights / weights.sum() if weights.any() else ranked[:, -1]
    ranks = {"least-misery": -1, "most-pleasure": 0, "median": (len(items) + 1) // 2 - 1}
    return ranked.mean(axis=1) if satisfaction == "average" else ranked[:, ranks[satisfaction]]


def enumerate_longest_lists(size, k, constraints):
    pins, (_, indptr, labels, capacities, _) = constraints.pins.tolist(), constraints

    def count_labels(items):
        used = [label for item in items for label in labels[indptr[item] : indptr[item + 1]]]
        return np.bincount(np.array(used, int), minlength=len(capacities))

    def satisfies_caps(items):
        if not len(capacities):
            return True
        return (count_labels(items) <= np.maximum(capacities, count_labels(pins))).all()

    free = [item for item in range(size) if item not in pins]
    for count in range(k - len(pins), -1, -1):
        lists = [[*pins, *rest] for rest in itertools.combinations(free, count)]
        if lists := list(filter(satisfies_caps, lists)):
            return lists


def make_random_case(rng, satisfaction):
    members, size = rng.integers(1, 6), rng.integers(2, 10)
    k = int(rng.integers(1, min(size, 5) + 1))
    scores = [
        rng.random((members, size)),
        rng.integers(1, 5, (members, size)) / 2,
        rng.integers(-3, 4, (members, size)) / 10,
    ][rng.integers(3)]
    constraints = NO_CONSTRAINTS
    if rng.random() < 0.5:
        has_label = rng.random((size, 3)) < 0.4
        indptr = np.append(0, has_label.sum(axis=1).cumsum())
        constraints = Constraints(
            constraints.pins, indptr, has_label.nonzero()[1].copy(), rng.integers(0, 3, 3)
        )
    if rng.random() < 0.4:
        constraints = constraints._replace(pins=rng.permutation(size)[: rng.integers(1, k + 1)])
    if satisfaction == "weights":
        satisfaction = rng.integers(0, 4, k)
        satisfaction[rng.integers(k)] += 1
    return scores, k, constraints, satisfaction


def run_rule(scores, k, constraints, rule):
    inputs = AggregationInput(
        ScoreMatrix(scores, True), make_single_group(len(scores)), k, constraints
    )
    members = IdMap(range(len(scores)))
    lists = rule.bind_members(members).aggregate_scores(inputs)
    return [item for item in lists.items[0].tolist() if item >= 0], lists.facts


def compute_leximin_key(scores, items, satisfaction):
    values = np.sort(compute_satisfactions(scores, items, satisfaction))
    return np.round([*values, scores[:, items].sum()], 9).tolist()


@pytest.mark.parametrize("solver", ["auto", "exact"])
@pytest.mark.parametrize("name", SATISFACTIONS)
def test_search_matches_brute_force(name, solver, solver_path):
    rng = np.random.default_rng([len(name), len(solver)])
    for case in range(40):
        scores, k, constraints, satisfaction = make_random_case(rng, name)
        lists, floors = enumerate_longest_lists(scores.shape[1], k, constraints), None
        if not lists[0]:
            assert run_rule(scores, k, constraints, MaxMin(solver=solver))[0] == []
            continue
        feasible_lists = lists
        if case % 2:
            sampled = compute_satisfactions(scores, lists[rng.integers(len(lists))], satisfaction)
            minima = np.round(sampled + rng.choice([-1, 0, 0, 0.1], len(sampled)), 14)
            floors = dict(enumerate(minima))
            feasible_lists = [
                selection
                for selection in lists
                if (compute_satisfactions(scores, selection, satisfaction) >= minima - 1e-12).all()
            ]
        rule = MaxMin(satisfaction=satisfaction, solver=solver, floors=floors)
        items, facts = run_rule(scores, k, constraints, rule)
        best = max(
            compute_leximin_key(scores, selection, satisfaction)
            for selection in feasible_lists or lists
        )
        assert sorted(items) in [sorted(selection) for selection in feasible_lists or lists]
        assert items[: len(constraints.pins)] == constraints.pins.tolist()
        assert compute_leximin_key(scores, items, satisfaction) == best
        assert facts["value"] == facts["bound"] == pytest.approx(best[0], abs=1e-9)
        assert facts["optimal"] is True
        assert facts.get("feasible") is (bool(feasible_lists) if floors else None)


@pytest.mark.parametrize(
    ("name", "setting"),
    [(name, {"solver": "paper"}) for name in PAPER_SATISFACTIONS]
    + [(name, {"work": work}) for name in SATISFACTIONS for work in (1, 30_000)],
)
def test_incomplete_search_satisfies_constraints_and_reports_valid_facts(name, setting):
    rng = np.random.default_rng(7)
    for case in range(40):
        scores, k, constraints, satisfaction = make_random_case(rng, name)
        lists = enumerate_longest_lists(scores.shape[1], k, constraints)
        if not lists[0]:
            continue
        best = max(
            compute_satisfactions(scores, selection, satisfaction).min() for selection in lists
        )
        floor = [None, round(best, 14), best + 0.01][case % 3]
        rule = MaxMin(satisfaction=satisfaction, floors=floor, **setting)
        items, facts = run_rule(scores, k, constraints, rule)
        assert sorted(items) in [sorted(selection) for selection in lists]
        assert facts["value"] == pytest.approx(
            compute_satisfactions(scores, items, satisfaction).min()
        )
        assert facts["bound"] >= best - 1e-12
        assert not facts["optimal"] or facts["value"] == pytest.approx(best)
        assert facts.get("feasible") in (None, case % 3 == 1)


def solve_full_program(scores, k, *, integral):
    members, size = scores.shape
    rows = np.block([[scores, -np.ones((members, 1))], [np.ones(size), 0]])
    result = milp(
        np.append(np.zeros(size), -1),
        constraints=LinearConstraint(rows, [0] * members + [k], [np.inf] * members + [k]),
        integrality=np.append(np.full(size, integral), 0),
        bounds=Bounds([0] * size + [-np.inf], [1] * size + [np.inf]),
        options={"mip_rel_gap": 0},
    )
    return result.x[:-1], -result.fun / k


def test_paper_solver_matches_published_algorithms():
    rng = np.random.default_rng(8)
    for _ in range(10):
        scores, k = rng.random((6, 300)), 5
        paper = {
            name: eh.select(scores, k, MaxMin(satisfaction=name, solver="paper"))
            for name in PAPER_SATISFACTIONS
        }
        assert paper["least-misery"].items == eh.select(scores, k, "least-misery").items
        greedy = []
        for _ in range(k):
            keys = [
                (scores[:, [*greedy, item]].max(axis=1).min(), scores[:, item].mean(), item)
                for item in range(300)
                if item not in greedy
            ]
            greedy.append(max(keys)[2])
        assert paper["most-pleasure"].items == greedy
        shares, bound = solve_full_program(scores, k, integral=0)
        assert set(paper["average"].items) == set(np.argsort(-shares)[:k])
        assert paper["average"].facts["bound"] == pytest.approx(bound)
        assert lp_bound(scores, k) == pytest.approx(bound)


def test_exact_solver_matches_full_milp():
    rng = np.random.default_rng(9)
    for scores in (rng.random((6, 120)), rng.integers(1, 6, (8, 100)).astype(float)):
        facts = eh.select(scores, 7, "maxmin:solver=exact").facts
        assert facts["optimal"]
        assert facts["value"] == pytest.approx(solve_full_program(scores, 7, integral=1)[1])


@pytest.mark.parametrize("satisfaction", [*PAPER_SATISFACTIONS, "median", "4/3/2/1"])
def test_list_is_invariant_to_scale_and_permutation(satisfaction):
    rng = np.random.default_rng(10)
    scores, rule = rng.random((6, 70)), f"maxmin:satisfaction={satisfaction}"
    baseline = eh.select(scores, 4, rule)
    assert baseline.facts["optimal"]
    for factor, offset in [(1e-200, 0), (1e90, 0), (1, -7), (1, 1e6)]:
        result = eh.select(scores * factor + offset, 4, rule)
        assert result.items == baseline.items
        assert (result.facts["value"] - offset) / factor == pytest.approx(baseline.facts["value"])
    scores, order = rng.random((15, 200)), rng.permutation(200)
    rule += ",work=3000000"
    shuffled = eh.select(rng.permutation(scores)[:, order], 4, rule).items
    assert order[shuffled].tolist() == eh.select(scores, 4, rule).items


@pytest.mark.parametrize("outlier", [1e30, -1e30])
def test_exact_solver_is_optimal_despite_outlier(outlier, solver_path):
    scores = np.random.default_rng(11).random((4, 12))
    scores[0, 3] = outlier
    best = max(
        scores[:, selection].mean(axis=1).min()
        for selection in enumerate_longest_lists(12, 3, NO_CONSTRAINTS)
    )
    assert eh.select(scores, 3, "maxmin:solver=exact").facts["value"] == pytest.approx(best)


@pytest.mark.parametrize("veto", [-1e9, -1e30])
def test_large_instance_with_vetoes_is_solved(veto):
    scores = np.random.default_rng(14).random((6, 400))
    expected = eh.select(scores, 6, "maxmin", exclude=range(6))
    scores[range(6), range(6)] = veto
    result = eh.select(scores, 6, "maxmin")
    assert (result.items, result.facts) == (expected.items, expected.facts)
    assert result.facts["optimal"]


def test_maxmin_reproduces_worked_example(cases):
    result = eh.select(cases / "table1.csv", 3, "maxmin")
    assert result.items == ["i3", "i1", "i4"]
    assert result.facts == {
        "value": pytest.approx(3.5),
        "bound": pytest.approx(3.5),
        "optimal": True,
    }


def test_floors_accept_member_names(cases):
    met = eh.select(cases / "table1.csv", 3, "maxmin:floors=u2:4")
    assert (set(met.items), met.facts["feasible"]) == ({"i1", "i2", "i3"}, True)
    unmet = eh.select(cases / "table1.csv", 3, MaxMin(floors={"u2": 4, "u3": 3}))
    assert (set(unmet.items), unmet.facts["feasible"]) == ({"i1", "i3", "i4"}, False)
    assert "No list meets every floor" in unmet.notes[0]


def test_work_limit_reports_not_optimal():
    scores = np.random.default_rng(12).random((30, 500))
    facts = eh.select(scores, 15, "maxmin:solver=exact,work=1e7").facts
    assert not facts["optimal"]
    assert facts["value"] < facts["bound"]


@pytest.mark.parametrize("satisfaction", ["average", "median"])
def test_sigint_interrupts_exact_search(satisfaction):
    scores = np.random.default_rng(13).random((60, 1000))
    timer = threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT))
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            eh.select(scores, 20, MaxMin(satisfaction=satisfaction, solver="exact"))
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous_handler)


def test_options_round_trip_through_spec():
    rule = MaxMin(satisfaction=np.array([0.5, 0.3, 0.2]), floors={"ben": 2.5, "ann": 3}, work=10)
    assert str(rule) == "maxmin:satisfaction=0.5/0.3/0.2,work=10,floors=ann:3/ben:2.5"
    assert RULES.get(str(rule)) == RULES.get(str(rule).replace("/0", ",0")) == rule


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("satisfaction=0.5/0.5", "2 weights for a list of 3 items"),
        ("satisfaction=1/1/1/1", "4 weights for a list of 3 items"),
        ("satisfaction=1/-1/1", "none negative"),
        ("satisfaction=0/0/0", "not all 0"),
        ("satisfaction=1/nan/1", "a weight for each rank"),
        ("satisfaction=mean", "one of least-misery"),
        ("satisfaction=median,solver=paper", "use solver=auto"),
        ("floors=zed:3", "Unknown member: .zed"),
        ("floors=u1:3/u1:4", "one for each member"),
        ("floors=u1:3/u2", "one for each member"),
        ("floors=inf", "one number for all"),
        ("work=0", ">= 1"),
    ],
)
def test_invalid_options_are_rejected(setting, message, cases):
    with pytest.raises(eh.EvenhandError, match=message):
        eh.select(cases / "table1.csv", 3, f"maxmin:{setting}")


def test_batch_accepts_only_scalar_floor():
    assert len(eh.select_many(np.eye(3), [[0, 1]], 2, "maxmin:floors=0.5")) == 2
    with pytest.raises(eh.EvenhandError, match="one group only"):
        eh.select_many(np.eye(3), [[0, 1]], 2, "maxmin:floors=0:1")
