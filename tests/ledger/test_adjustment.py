"""A ledger's effect on the next list, against reference implementations in exact fractions."""

from fractions import Fraction
from math import exp, log
from statistics import mean
from typing import NamedTuple

import numpy as np
import pytest
from reference import (
    ReferenceProblem,
    make_average_gain,
    make_catch_up_gain,
    make_rlprop_gain,
    normalize_min_max,
)

import evenhand as eh
from evenhand.rules import RULES
from evenhand.rules.history import supports_history

LEDGER_RULES = [rule.name for rule in RULES if supports_history(rule())]
SEQUENTIAL_RULES = {"catch-up", "ltp", "sdaa", "siaa", "fai"}
CARRIED_WEIGHT_RULES = [name for name in LEDGER_RULES if name not in SEQUENTIAL_RULES]
OPPOSED_SCORES = {
    "ann": {"a1": 1, "a2": 0.95, "a3": 0.9, "b1": 0, "b2": 0, "b3": 0},
    "ben": {"a1": 0, "a2": 0, "a3": 0, "b1": 0.9, "b2": 0.85, "b3": 0.8},
}


class Entry(NamedTuple):
    share: Fraction
    utility: Fraction
    score: Fraction


class Case:
    """Random sessions with absences, new members and weights, and the next session's scores."""

    def __init__(self, rng, is_regular=False):
        member_ids = list("abcde")

        def sample_weights():
            names = (
                member_ids
                if is_regular
                else rng.choice(member_ids, rng.integers(1, 6), False).tolist()
            )
            return {name: 1 if is_regular else int(rng.choice([1, 2, 4])) for name in names}

        self.ledger, self.sessions = eh.Ledger(), []
        for session in range(rng.integers(1, 6)):
            weights = sample_weights()
            # Each member's worst is 0 and their best 8, so their utility is score/8.
            scores = {name: int(rng.integers(9)) for name in weights}
            problem = {name: {"worst": 0, "best": 8, session: s} for name, s in scores.items()}
            self.ledger = self.ledger.record(eh.select(problem, 1, weights=weights), session)
            total = sum(weights.values())
            self.sessions.append(
                {
                    u: Entry(Fraction(weights[u], total), Fraction(s, 8), s)
                    for u, s in scores.items()
                }
            )
        self.weights, self.k = sample_weights(), int(rng.integers(1, 5))
        self.shares = {u: Fraction(w, sum(self.weights.values())) for u, w in self.weights.items()}
        self.returning = [u for u in self.shares if self.get_entries(u)]
        self.rows = (rng.integers(1, 1000, (len(self.shares), 12)) / 1000).tolist()

    def get_entries(self, member):
        return [session[member] for session in self.sessions if member in session]

    def select(self, rule, **settings):
        rows = zip(self.shares, self.rows, strict=True)
        scores = {u: {f"i{index}": score for index, score in enumerate(row)} for u, row in rows}
        settings = settings or {"weights": self.weights, "ledger": self.ledger}
        return eh.select(scores, self.k, rule, **settings)

    def divide_shares(self, claims):
        """New members keep their share, and returning members divide the remainder by `claims`."""
        rest, total = sum(self.shares[u] for u in self.returning), sum(claims.values())
        return self.shares | (
            {u: claims[u] / total * rest for u in self.returning} if total else {}
        )

    def build_problem(self, weights, k=None):
        return ReferenceProblem(self.rows, k or self.k, list(weights.values()))


def generate_cases(count=40, **settings):
    rng = np.random.default_rng(6)
    return [Case(rng, **settings) for _ in range(count)]


@pytest.fixture(scope="module")
def returning_cases():
    return [case for case in generate_cases(80) if case.returning]


def get_weights(result):
    return {member["id"]: member["weight"] for member in result.to_dict()["members"]}


def get_columns(result):
    return [int(item[1:]) for item in result.items]


def compute_carried_weights(case):
    def compute_credit(u, session):
        total = sum(entry.utility for entry in session.values())
        return session[u].share - session[u].utility / total if total else 0

    claims = {
        u: case.shares[u] + sum(compute_credit(u, e) for e in case.sessions if u in e)
        for u in case.returning
    }
    return case.divide_shares({u: max(0, claim) for u, claim in claims.items()})


def compute_sdaa_weights(case):
    last = {u: case.get_entries(u)[-1].utility for u in case.returning}
    alpha = max(last.values()) - min(last.values())
    least_satisfied = [u for u in last if last[u] == min(last.values())]
    rest = sum(case.shares[u] for u in last)
    return case.divide_shares(
        {
            u: (1 - alpha) * case.shares[u] / rest
            + alpha * (u in least_satisfied) / len(least_satisfied)
            for u in last
        }
    )


def compute_siaa_weights(case, b=Fraction(1, 2)):
    last = {u: case.get_entries(u)[-1].utility for u in case.returning}
    mean_value = {u: mean(entry.utility for entry in case.get_entries(u)) for u in last}
    best = max(last.values())
    return case.divide_shares(
        {u: case.shares[u] * ((1 - b) * (1 - mean_value[u]) + b * (best - last[u])) for u in last}
    )


def compute_entitlements(session):
    """Divide the total utility by weight, capping each part at 1 and redistributing the excess."""
    full, left = {}, dict(session)
    while True:
        total = sum(entry.utility for entry in session.values()) - len(full)
        parts = {
            u: total * entry.share / sum(s.share for s in left.values())
            for u, entry in left.items()
        }
        over_cap = [u for u in parts if parts[u] > 1]
        if not over_cap:
            return full | parts
        full[over_cap[0]] = 1
        del left[over_cap[0]]


def compute_balance(case, member):
    return sum(
        e[member].utility - compute_entitlements(e)[member] for e in case.sessions if member in e
    )


@pytest.mark.parametrize("rule", CARRIED_WEIGHT_RULES)
def test_weighted_rule_uses_carried_weights(returning_cases, rule):
    for case in returning_cases[:20]:
        weights, result = compute_carried_weights(case), case.select(rule)
        assert get_weights(result) == pytest.approx(weights, abs=1e-9)
        assert result.items == case.select(rule, weights=get_weights(result)).items


@pytest.mark.parametrize(
    ("rule", "compute_weights"),
    [
        ("average", compute_carried_weights),
        ("sdaa", compute_sdaa_weights),
        ("siaa", compute_siaa_weights),
        ("siaa:b=1", lambda c: compute_siaa_weights(c, 1)),
    ],
)
def test_weighted_mean_matches_reference(returning_cases, rule, compute_weights):
    for case in returning_cases:
        weights, result = compute_weights(case), case.select(rule)
        problem = case.build_problem(weights)
        assert get_weights(result) == pytest.approx(weights, abs=1e-9)
        assert get_columns(result) == problem.select_greedily(make_average_gain(problem))


def test_ltp_equals_rlprop_initialized_with_mean_session():
    for case in generate_cases(is_regular=True):
        problem, initial = (
            case.build_problem(case.shares),
            [case.get_entries(u) for u in case.shares],
        )
        gain = make_rlprop_gain(
            problem,
            [mean(Fraction(entry.score) for entry in entries) for entries in initial],
        )
        assert get_columns(case.select("ltp")) == problem.select_greedily(gain)


def test_ltp_imputes_weight_share_for_missed_session(returning_cases):
    for case in returning_cases:
        attended = [session for session in case.sessions if session.keys() & case.shares.keys()]
        mean_value = sum(
            mean(Fraction(entry.score) for entry in case.get_entries(u)) for u in case.returning
        )
        mean_value /= sum(case.shares[u] for u in case.returning)
        surplus = {
            u: sum(
                e[u].score - e[u].share * sum(s.score for s in e.values())
                for e in attended
                if u in e
            )
            for u in case.shares
        }
        initial = [
            case.shares[u] * mean_value + Fraction(surplus[u], len(attended)) for u in case.shares
        ]
        problem = case.build_problem(case.shares)
        assert get_columns(case.select("ltp")) == problem.select_greedily(
            make_rlprop_gain(problem, initial)
        )


def test_balances_match_reference(returning_cases):
    for case in returning_cases:
        expected = {u: compute_balance(case, u) for session in case.sessions for u in session}
        assert case.ledger.balances == pytest.approx(expected, abs=1e-9)
        assert sum(expected.values()) == 0


def select_first_item(case, weights, strength):
    def select_items(k, *pins):
        problem = case.build_problem(weights, k)
        return problem.select_greedily(make_catch_up_gain(problem, strength), pins)

    def compute_loss(first_item):
        problem, plan = case.build_problem(weights), select_items(4, first_item)
        x = normalize_min_max(problem)
        return sum(
            log(
                problem.compute_weighted_sum(
                    exp(-strength * sum(row[i] for i in plan[:steps])) for row in x
                )
            )
            for steps in (1, 2, 3, 4)
        )

    return min(select_items(8), key=compute_loss)


def test_catch_up_matches_reference(returning_cases):
    lookahead_count = 0
    for case in returning_cases[:30]:
        min_balance = min(compute_balance(case, u) for u in case.returning)
        leads = {u: compute_balance(case, u) - min_balance for u in case.returning}
        weights = case.divide_shares(
            {u: case.shares[u] * (exp(-3.5 * leads[u]) + 0.01) for u in leads}
        )
        problem, result = case.build_problem(weights), case.select(None)
        assert get_weights(result) == pytest.approx(weights)
        assert get_columns(result) == problem.select_greedily(
            make_catch_up_gain(problem), [select_first_item(case, weights, 3.5)]
        )
        lookahead_count += get_columns(result) != problem.select_greedily(
            make_catch_up_gain(problem)
        )
    assert lookahead_count


def build_ledger(*chosen, scores=OPPOSED_SCORES):
    ledger = eh.Ledger()
    for item in chosen:
        ledger = ledger.record(eh.select(scores, 1), item)
    return ledger


@pytest.mark.parametrize("rule", LEDGER_RULES)
def test_member_with_deficit_is_served_first(rule):
    assert eh.select(OPPOSED_SCORES, 1, rule, ledger=build_ledger("a3")).items == ["b1"]


@pytest.mark.parametrize("rule", LEDGER_RULES)
def test_empty_ledger_does_not_change_list(returning_cases, rule):
    for case in returning_cases[:5]:
        assert case.select(rule, ledger=eh.Ledger()).items == case.select(rule, ledger=None).items


@pytest.mark.parametrize("rule", LEDGER_RULES)
def test_new_member_keeps_weight(rule):
    scores = OPPOSED_SCORES | {"cy": OPPOSED_SCORES["ann"]}
    result = eh.select(scores, 1, rule, ledger=build_ledger("a1", "a2", "a3"))
    assert get_weights(result)["cy"] == pytest.approx(1 / 3)
    assert "New to the ledger, so neither behind nor ahead: 'cy'." in result.notes


@pytest.mark.parametrize("rule", LEDGER_RULES)
@pytest.mark.parametrize("weights", [None, {"cy": 0}], ids=["left out", "weight 0"])
def test_missed_sessions_do_not_change_balance(rule, weights):
    """All balances are 0. Then cy misses two sessions that keep the others' balances at 0."""
    scores = {name: {"all": 1, "x": 1, "y": 1, "none": 0} for name in ("ann", "ben", "cy")}
    ledger = build_ledger("all", scores=scores)
    for item in ("x", "y"):
        present = scores if weights else {name: scores[name] for name in ("ann", "ben")}
        ledger = ledger.record(eh.select(present, 1, weights=weights), item)
    assert ledger.balances == dict.fromkeys(scores, 0)
    result = eh.select(scores, 1, rule, ledger=ledger)
    assert get_weights(result) == pytest.approx(dict.fromkeys(scores, 1 / 3))


def test_fai_resumes_in_snake_order():
    scores, ledger, chosen = np.kron(np.eye(3), [4, 3, 2, 1]), eh.Ledger(), []
    for k in (1, 1, 2, 1, 4):
        result = eh.select(scores, k, "fai", ledger=ledger)
        ledger, chosen = ledger.record(result, result.items), chosen + result.items
    assert chosen == eh.select(scores, 9, "fai").items


def test_unsupported_rule_rejects_ledger():
    for rule in {rule.name for rule in RULES} - set(LEDGER_RULES):
        with pytest.raises(eh.EvenhandError, match=f"{rule} does not support a ledger"):
            eh.select(OPPOSED_SCORES, 1, rule, ledger=eh.Ledger())


def test_chosen_items_are_excluded_unless_pinned_allowed_or_exhausted():
    ledger, all_items = build_ledger("a1", "b1"), set(OPPOSED_SCORES["ann"])
    assert set(eh.select(OPPOSED_SCORES, 6, ledger=ledger).items) == all_items - {"a1", "b1"}
    assert set(eh.select(OPPOSED_SCORES, 6, ledger=ledger, seen="allow").items) == all_items
    assert eh.select(OPPOSED_SCORES, 2, ledger=ledger, pins=["b1"]).items == ["b1", "a2"]
    assert len(eh.select(OPPOSED_SCORES, 6, ledger=build_ledger(all_items)).items) == 6


def test_lookahead_obeys_caps_and_is_independent_of_k(tmp_path):
    catalog = tmp_path / "items.csv"
    catalog.write_text("item,genre\n" + "".join(f"{i},{i[0]}\n" for i in OPPOSED_SCORES["ann"]))
    for k in (1, 2, 5):
        result = eh.select(
            OPPOSED_SCORES, k, ledger=build_ledger("a1"), items=catalog, caps={"genre": 1}
        )
        assert result.items == ["b1", "a2"][:k]


@pytest.mark.parametrize("rule", [None, "average", "ltp", "sdaa", "siaa"])
@pytest.mark.parametrize(("factor", "offset"), [(1e-200, 0), (1e50, 0), (1, -7), (0, 3)])
def test_unanimous_item_wins_at_any_scale_with_missing_scores(rule, factor, offset):
    scores = np.random.default_rng(4).random((200, 12)) / 2
    scores[:, 0] += 0.5
    scores[::3, 5] = np.nan
    scores = scores * factor + offset
    assert eh.select(scores, 1, rule, ledger=build_ledger(3, 5, scores=scores)).items == [0]


def test_member_without_scores_does_not_affect_balances():
    scores = {"ann": {"x": 5, "y": 1}, "ben": {"x": 1, "y": 5}, "cy": {"x": None, "y": None}}
    ledger = eh.Ledger().record(eh.select(scores), "x")
    assert ledger.balances == {"ann": 0.5, "ben": -0.5, "cy": 0}
