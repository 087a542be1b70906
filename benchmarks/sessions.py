"""Twenty sessions of one item each: the minimum member utility, relative to its upper bound."""

import argparse

import numpy as np
import polars as pl
import scipy.sparse as sp
from scipy.optimize import linear_sum_assignment, linprog
from scipy.stats import sem
from selection import score_users
from timing import get_data_directory, print_table

import evenhand as eh
from evenhand.rules.maxmin import lp_bound

SESSION_COUNT = 20
GROUP_SIZES = (4, 8)
ABSENCE_PROBABILITY = 0.25
NEAR_OPTIMAL_RATIO = 0.95


def list_methods(has_probabilities):
    """Return (label, rule, has_ledger) for each method."""
    default_rule = "cover" if has_probabilities else "gfar"
    return [
        ("`average`, no ledger", "average", False),
        ("**`catch-up`, the default**", None, True),
        *((f"`{rule}`, carried weights", rule, True) for rule in ("average", default_rule)),
        *((f"`{rule}`", rule, True) for rule in ("ltp", "sdaa", "siaa", "fai")),
    ]


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2027, help="the rule was tuned on 1 and 2")
    parser.add_argument("--groups", type=int, default=200)
    parser.add_argument(
        "--recommend",
        metavar="MODEL",
        help="call recommend on this saved model, in place of select",
    )
    return parser.parse_args()


def sample_attendance(rng, size, absence):
    """Return a sessions × members mask. A session with fewer than two attendees gets everyone."""
    present = rng.random((SESSION_COUNT, size)) >= absence
    present[present.sum(axis=1) < 2] = True
    return present


def solve_relaxation(gains):
    """Solve the LP over members × sessions × items. Return its value and the members' duals."""
    size, _, items = gains.shape
    assignment_constraints = sp.vstack(
        [
            sp.kron(np.ones((1, SESSION_COUNT)), sp.eye(items)),
            sp.kron(sp.eye(SESSION_COUNT), np.ones(items)),
        ]
    )
    constraints = sp.bmat(
        [
            [sp.csr_array(-gains.reshape(size, -1)), np.ones((size, 1))],
            [assignment_constraints, None],
        ]
    )
    costs = np.append(np.zeros(SESSION_COUNT * items), -1)
    solution = linprog(
        costs, constraints, np.append(np.zeros(size), np.ones(items + SESSION_COUNT))
    )
    return -solution.fun, -solution.ineqlin.marginals[:size]


def compute_upper_bound(scores, present):
    """Return the LP bound on the minimum member utility per attended session."""
    if present.all():
        return lp_bound(scores, SESSION_COUNT)
    session_weights = (present / present.sum(axis=0)).T
    items = np.argsort(-scores.sum(axis=0))[:SESSION_COUNT]
    while True:  # Column generation: add the best assignment's items at the current duals.
        value, duals = solve_relaxation(session_weights[:, :, None] * scores[:, None, items])
        _, assignment = linear_sum_assignment((session_weights.T * duals) @ scores, maximize=True)
        if np.isin(assignment, items).all():
            return value
        items = np.union1d(items, assignment)


def simulate_sessions(group, present, rule, has_ledger):
    """Return each member's mean score over the sessions that they attended."""
    ledger, chosen = eh.Ledger() if has_ledger else None, []
    for is_present in present:
        rows = np.flatnonzero(is_present)
        result = group.make_list(rows, k=1, rule=rule, ledger=ledger, exclude=chosen)
        chosen = [*chosen, result.items[0]]
        ledger = ledger and ledger.record(result, chosen[-1])
    return (group.get_item_scores(chosen) * present.T).sum(axis=1) / present.sum(axis=0)


class SimulatedGroup:
    """Scores clipped at 0 and divided by each member's best. A seen film scores 0."""

    def __init__(self, recommender, users, uses_recommend):
        self.recommender, self.users = recommender, users
        scores = np.nan_to_num(score_users(recommender, recommender.users.find_indices(users)))
        scores = np.maximum(scores, 0)
        self.scores = scores / scores.max(axis=1, keepdims=True)
        self.make_list = self.recommend_list if uses_recommend else self.select_list
        self.ids = recommender.items.ids if uses_recommend else range(scores.shape[1])

    def get_item_scores(self, chosen):
        return self.scores[:, [self.ids.index(item) for item in chosen]]

    def select_list(self, rows, **options):
        if len(rows) == len(self.users):
            return eh.select(self.scores, **options)
        columns = {"item": self.ids, **{str(row): self.scores[row] for row in rows}}
        return eh.select(pl.DataFrame(columns), members_in="columns", **options)

    def recommend_list(self, rows, **options):
        # The upper bound assumes that a disliked item remains a candidate.
        members = [self.users[row] for row in rows]
        return self.recommender.recommend(members, seen="unless-all", **options)


def main():
    arguments = parse_arguments()
    ratings = get_data_directory() / "ml-1m" / "ratings.dat"
    recommender = (
        eh.load(arguments.recommend) if arguments.recommend else eh.fit(ratings, model="als")
    )
    rows = list_methods(recommender.scorer.gives_probabilities)
    rng, headers, columns, summaries = np.random.default_rng(arguments.seed), [], [], []
    for absence in (0, ABSENCE_PROBABILITY):
        for size in GROUP_SIZES:
            results = []
            for _ in range(arguments.groups):
                users = recommender.users.get_ids(rng.choice(len(recommender.users), size, False))
                group = SimulatedGroup(recommender, users, arguments.recommend)
                present = sample_attendance(rng, size, absence)
                means = np.array([simulate_sessions(group, present, *row[1:]) for row in rows])
                minimum_ratios = means.min(axis=1) / compute_upper_bound(group.scores, present)
                results.append([minimum_ratios, means.mean(axis=1) / means[0].mean()])
            headers.append(f"Groups of {size}{', absences' if absence else ''}")
            columns.append([f"{a:.1%}, {b:.3f}×" for a, b in np.mean(results, axis=0).T])
            default_ratios = np.array(results)[:, 0, 1]
            summaries.append(
                f"{headers[-1]}, by default: standard error {sem(default_ratios):.2%}, worst group "
                f"{default_ratios.min():.1%}, and "
                f"{np.mean(default_ratios >= NEAR_OPTIMAL_RATIO):.0%} "
                f"reach {NEAR_OPTIMAL_RATIO:.0%}."
            )
    labels = [label for label, *_ in rows]
    print_table(["Rule", *headers], zip(labels, *columns, strict=True))
    print(*summaries, sep="\n")


if __name__ == "__main__":
    main()
