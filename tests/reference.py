"""Naive reference implementations of the rules, in exact fractions. None is a missing score."""

from fractions import Fraction
from math import ceil, exp, lcm, prod
from operator import add, le, mul
from statistics import median

import numpy as np


class ReferenceProblem:
    def __init__(self, scores, k, weights=None):
        weights = [Fraction(weight) for weight in weights or [1] * len(scores)]
        self.raw_scores = [
            [None if score is None else Fraction(str(score)) for score in row]
            for row, weight in zip(scores, weights, strict=True)
            if weight
        ]
        self.weights = [weight / sum(weights) for weight in weights if weight]
        numbers = [score for row in self.raw_scores for score in row if score is not None] or [0]
        self.low, self.high = min(numbers), max(numbers)
        self.scores = [
            [min(0, self.low) if s is None else s for s in row] for row in self.raw_scores
        ]
        self.members, self.items = range(len(self.raw_scores)), range(len(scores[0]))
        self.k = min(k, len(self.items))

    def get_column(self, item):
        return [row[item] for row in self.scores]

    def compute_weighted_sum(self, values):
        return sum(weight * value for weight, value in zip(self.weights, values, strict=True))

    def get_shifted_scores(self):
        return [[score - min(0, self.low) for score in row] for row in self.scores]

    def get_ranks(self, member, item):
        """Return the 1-based ranks that an item and its ties span; none for a missing score."""
        score = self.raw_scores[member][item]
        row = [other for other in self.raw_scores[member] if other is not None]
        if score is None:
            return []
        return range(sum(s > score for s in row) + 1, sum(s >= score for s in row) + 1)

    def compute_relevance(self, kind="borda", depth=None):
        depth = min(depth or (self.k if self.k >= 3 else 20), len(self.items))

        def get_relevance(member, item):
            ranks = self.get_ranks(member, item)
            points = [(depth - r if kind == "borda" else 1) for r in ranks if r <= depth]
            return Fraction(sum(points), len(ranks) or 1)

        rows = [[get_relevance(u, i) for i in self.items] for u in self.members]
        rows = self.get_shifted_scores() if kind == "score" else rows
        return [[value / sum(row) if sum(row) else 0 for value in row] for row in rows]

    def select_greedily(self, gain, pins=(), allowed=lambda selected, item: True):
        selected = list(pins)
        means = [self.compute_weighted_sum(self.get_column(item)) for item in self.items]
        while len(selected) < self.k:
            rest = [item for item in self.items if item not in selected and allowed(selected, item)]
            if not rest:
                break
            selected.append(max(rest, key=lambda i: (gain(selected, i), means[i], -i)))
        return selected


def make_average_gain(table):
    return lambda selected, item: table.compute_weighted_sum(table.get_column(item))


def make_least_misery_gain(table):
    return lambda selected, item: min(table.get_column(item))


def make_gfar_gain(table, relevance="borda", depth=None):
    p = table.compute_relevance(relevance, depth)
    return lambda selected, item: table.compute_weighted_sum(
        row[item] * prod(1 - row[j] for j in selected) for row in p
    )


def make_fai_gain(table, pinned=0):
    order = [*table.members, *reversed(table.members)]

    def compute_gain(selected, item):
        score = table.raw_scores[order[(len(selected) - pinned) % len(order)]][item]
        return (score is not None, score or 0)

    return compute_gain


def make_multiplicative_gain(table):
    powers = [weight * lcm(*(w.denominator for w in table.weights)) for weight in table.weights]
    rows = table.get_shifted_scores()
    return lambda selected, item: prod(r[item] ** p for r, p in zip(rows, powers, strict=True))


def make_borda_gain(table):
    def get_points(member, item):
        ranked = sum(score is not None for score in table.raw_scores[member])
        ranks = table.get_ranks(member, item) or range(ranked + 1, len(table.items) + 1)
        return len(table.items) - Fraction(sum(ranks), len(ranks))

    totals = [
        table.compute_weighted_sum(get_points(u, item) for u in table.members)
        for item in table.items
    ]
    return lambda selected, item: totals[item]


def make_approval_gain(table, threshold=None):
    cutoff = (
        table.low + (table.high - table.low) * Fraction(3, 4) if threshold is None else threshold
    )
    return lambda selected, item: table.compute_weighted_sum(
        row[item] is not None and row[item] >= cutoff for row in table.raw_scores
    )


def make_without_misery_gain(table):
    cutoff = table.low + Fraction(table.high - table.low, 4)
    return lambda selected, item: min(table.get_column(item)) >= cutoff


def make_scalarised_gain(table, measure, mix, relevance="borda"):
    p, mix = table.compute_relevance(relevance), Fraction(mix)

    def compute_gain(selected, item):
        utility = [sum(row[j] for j in [*selected, item]) for row in p]
        mean, square = (
            table.compute_weighted_sum(utility),
            table.compute_weighted_sum(u * u for u in utility),
        )
        shares = [u / (w * len(utility)) for u, w in zip(utility, table.weights, strict=True)]
        fairness_by_measure = {
            "lm": min(shares),
            "var": 1 - table.compute_weighted_sum((u - mean) ** 2 for u in utility),
            "minmax": min(shares) / (max(shares) or 1),
            "jain": mean * mean / (square or 1),
        }
        return (1 - mix) * mean + mix * fairness_by_measure[measure]

    return compute_gain


def make_coverage_gain(table, is_hit, need):
    return lambda selected, item: table.compute_weighted_sum(
        is_hit(u, item) and sum(is_hit(u, j) for j in selected) == need - 1 for u in table.members
    )


def make_spgreedy_gain(table, likes=1, need=1):
    top = likes if likes >= 1 else ceil(likes * len(table.items))
    return make_coverage_gain(
        table, lambda u, i: any(rank <= top for rank in table.get_ranks(u, i)), need
    )


def make_efgreedy_gain(table, share=0, need=1):
    top = max(1, ceil(share * len(table.members)))

    def is_hit(member, item):
        score = table.raw_scores[member][item]
        return score is not None and sum(other > score for other in table.get_column(item)) < top

    return make_coverage_gain(table, is_hit, need)


def make_pareto_gain(table, minimizes_levels, draws=20):
    k = table.k

    def get_rank(member, item):
        ranks = table.get_ranks(member, item) or [k + 1]
        return Fraction(sum(min(r, k + 1) for r in ranks), len(ranks))

    ranks = {i: [get_rank(u, i) for u in table.members] for i in table.items}
    ranks = {i: row for i, row in ranks.items() if min(row) < k + 1}
    dominators = {
        i: sum(other != row and all(map(le, other, row, strict=True)) for other in ranks.values())
        for i, row in ranks.items()
    }
    for limit in range(1 if minimizes_levels else k, k + 1):
        frequencies = {i: 0 for i, count in dominators.items() if count < limit}
        if len(frequencies) >= k:
            break
    for weights in np.random.default_rng(0).standard_exponential((len(table.members), draws)).T:
        totals = {
            i: sum(map(mul, map(Fraction, weights), ranks[i], strict=True)) for i in frequencies
        }
        for i, total in totals.items():
            higher_count = sum(other < total for other in totals.values())
            tied_count = sum(other == total for other in totals.values())
            frequencies[i] += Fraction(min(tied_count, max(0, k - higher_count)), tied_count)
    return lambda selected, item: frequencies.get(item, -1)


def make_ep_fuzzda_gain(table):
    rows = table.get_shifted_scores()

    def compute_gain(selected, item):
        utilities = [sum(row[j] for j in selected) for row in rows]
        total = sum(utilities) + sum(row[item] for row in rows)
        return sum(
            min(rows[u][item], max(0, table.weights[u] * total - utilities[u]))
            for u in table.members
        )

    return compute_gain


def make_rlprop_gain(table, initial=None):
    def compute_gain(selected, item):
        utilities = [sum(row[j] for j in selected) for row in table.scores]
        utilities = list(map(add, utilities, initial or [0] * len(utilities), strict=True))
        current_total = sum(max(0, g) for g in utilities)
        total = max(current_total, current_total + sum(table.get_column(item)))
        deficits = [w * total - g for w, g in zip(table.weights, utilities, strict=True)]
        return sum(
            max(0, min(s, e)) if s >= 0 else min(0, s - e)
            for s, e in zip(table.get_column(item), deficits, strict=True)
        )

    return compute_gain


def normalize_min_max(table):
    return [[(s - min(row)) / (max(row) - min(row) or 1) for s in row] for row in table.scores]


def make_catch_up_gain(table, strength=3.5):
    x = normalize_min_max(table)

    def compute_gain(selected, item):
        utilities = [sum(row[j] for j in selected) for row in x]
        total = table.compute_weighted_sum(
            (exp(-strength * (member_utility - min(utilities))) + 0.01)
            * (1 - exp(-strength * row[item] / 2))
            for member_utility, row in zip(utilities, x, strict=True)
        )
        return round(total, 12)

    return compute_gain


GAINS = {
    "catch-up": make_catch_up_gain,
    "catch-up:strength=1": lambda table: make_catch_up_gain(table, 1),
    "ltp": make_rlprop_gain,
    "sdaa": make_average_gain,
    "siaa": make_average_gain,
    "most-pleasure": lambda table: lambda selected, item: max(table.get_column(item)),
    "median": lambda table: lambda selected, item: median(table.get_column(item)),
    "multiplicative": make_multiplicative_gain,
    "borda": make_borda_gain,
    "approval": make_approval_gain,
    "approval:threshold=0": lambda table: make_approval_gain(table, 0),
    "average-without-misery": make_without_misery_gain,
    "greedy-lm": lambda table: make_scalarised_gain(table, "lm", "1"),
    "greedy-lm:fairness=0.5,relevance=binary": lambda t: make_scalarised_gain(
        t, "lm", "0.5", "binary"
    ),
    "greedy-var:fairness=0.9": lambda table: make_scalarised_gain(table, "var", "0.9"),
    "greedy-minmax:fairness=0.5": lambda table: make_scalarised_gain(table, "minmax", "0.5"),
    "greedy-jain:fairness=0.3,relevance=score": lambda t: make_scalarised_gain(
        t, "jain", "0.3", "score"
    ),
    "spgreedy": make_spgreedy_gain,
    "spgreedy:likes=3,need=2": lambda table: make_spgreedy_gain(table, 3, 2),
    "spgreedy:likes=0.3": lambda table: make_spgreedy_gain(table, Fraction(3, 10)),
    "efgreedy": make_efgreedy_gain,
    "efgreedy:share=0.5,need=2": lambda table: make_efgreedy_gain(table, Fraction(1, 2), 2),
    "xpo:draws=20": lambda table: make_pareto_gain(table, True),
    "npo:draws=20": lambda table: make_pareto_gain(table, False),
    "ep-fuzzda": make_ep_fuzzda_gain,
    "rlprop": make_rlprop_gain,
    "average": make_average_gain,
    "least-misery": make_least_misery_gain,
    "fai": make_fai_gain,
    "gfar": make_gfar_gain,
    "gfar:depth=1": lambda table: make_gfar_gain(table, depth=1),
    "gfar:depth=2": lambda table: make_gfar_gain(table, depth=2),
    "gfar:depth=7": lambda table: make_gfar_gain(table, depth=7),
    "gfar:relevance=score": lambda table: make_gfar_gain(table, "score"),
}


def make_random_scores(rng, max_members=5, max_items=12):
    """Return a small table with many ties, and sometimes missing, decimal or negative scores."""
    shape = rng.integers(1, max_members + 1), rng.integers(1, max_items + 1)
    scores = rng.integers(rng.choice([-3, 0, 1]), rng.choice([3, 6, 40]), shape)
    scores = scores / rng.choice([1, 10])
    is_missing = rng.random(shape) < rng.choice([0, 0.25])
    return [
        [None if missing else score for score, missing in zip(*pair, strict=True)]
        for pair in zip(scores.tolist(), is_missing, strict=True)
    ]
