"""Recovery of known influence in simulations, its two uses, and the gain of learned weights."""

import argparse
import itertools
from dataclasses import replace
from functools import partial

import numpy as np
from timing import format_duration, get_data_directory, print_table, time_interleaved

import evenhand as eh
from evenhand.api.influence import estimate_group_influence
from evenhand.data.splits import split_interactions
from evenhand.evaluation.statistics import compute_margins
from evenhand.guests.scoring import score_group

CHOICE_COUNTS = (1, 5, 20, 100)
PROCESSES = list(itertools.product(("dictator", "average"), ("scores", "likes")))
MIN_LIKE_COUNT, NEXT_CHOICE_COUNT = 50, 10


class Simulator:
    """Groups of 2 to 5 users whose choices follow known shares of influence."""

    def __init__(self, data, model):
        split = split_interactions(data.matrix, 0.4, np.random.default_rng(0))
        train = replace(data, matrix=split.train, times=None, catalog_path=None)
        self.recommender = recommender = eh.fit(train, model)
        self.likes = split.test.filter_entries(data.scale.find_likes(split.test.values)).to_mask()
        self.scores = recommender.source.score_users(None) * ~split.train.to_mask()

    def simulate_groups(self, process, source, choice_count, group_count, is_equal=False):
        """Yield each group's member ids, true shares and chosen item indices."""
        rng = np.random.default_rng(1)
        # Only users with many held-out likes can supply 100 choices.
        users = np.flatnonzero(self.likes.sum(axis=1) >= MIN_LIKE_COUNT * (source == "likes"))
        for _ in range(group_count):
            rows = rng.choice(users, rng.integers(2, 6), replace=False)
            shares = np.ones(len(rows)) / len(rows)
            shares = shares if is_equal else rng.dirichlet(np.ones(len(rows)))
            tastes = (self.likes if source == "likes" else self.scores)[rows].astype(float) + 1e-9
            tastes /= tastes.sum(axis=1, keepdims=True)
            chosen = []
            for _ in range(choice_count):
                if process == "dictator":
                    odds = tastes[rng.choice(len(rows), p=shares)] ** 2
                else:
                    odds = (shares @ tastes) ** 3
                odds[chosen] = 0
                chosen.append(rng.choice(len(odds), p=odds / odds.sum()))
            yield self.recommender.users.get_ids(rows), shares, np.array(chosen)

    def estimate_posterior(self, members, chosen, is_rated=False):
        """With `is_rated`, the first member has rated every choice afterwards."""
        source, items = self.recommender.source, self.recommender.items.get_ids(chosen)
        guests = {members[0]: dict.fromkeys(items, 4)} if is_rated else None
        own_scores = score_group(source, members, guests)
        return estimate_group_influence(source, own_scores, chosen).posterior


def measure_recovery(simulator, process, source, choice_count, group_count, is_rated=False):
    members, groups = [], []
    for ids, shares, chosen in simulator.simulate_groups(
        process, source, choice_count, group_count
    ):
        posterior = simulator.estimate_posterior(ids, chosen, is_rated)
        is_covered = (posterior.low <= shares) & (shares <= posterior.high)
        # Centred, since the group's size alone would give a correlation.
        members += zip(
            shares - shares.mean(), posterior.mean - shares.mean(), is_covered, strict=True
        )
        is_right, is_named = posterior.mean.argmax() == shares.argmax(), posterior.find_leader()
        groups.append((is_right, is_named is not None, is_named is not None and not is_right))
    false_claims = [
        simulator.estimate_posterior(ids, chosen, is_rated).find_leader() is not None
        for ids, _, chosen in simulator.simulate_groups(
            process, source, choice_count, group_count, is_equal=True
        )
    ]
    expected, estimated, is_covered = np.transpose(members)
    rates = (is_covered.mean(), *np.mean(groups, axis=0), np.mean(false_claims))
    return f"{np.corrcoef(expected, estimated)[0, 1]:.2f}", *(f"{rate:.0%}" for rate in rates)


def print_recovery(simulator, group_count):
    cases = [(*case, count, False) for case in PROCESSES for count in CHOICE_COUNTS]
    cases.append(("dictator", "scores", 100, True))
    header = "Process,Drawn from,Choices,Correlation,Coverage,Top member right,Leader named"
    print_table(
        [*header.split(","), "Wrongly named", "Named among equals"],
        (
            (
                process + ", rated afterwards" * is_rated,
                source,
                count,
                *measure_recovery(simulator, process, source, count, group_count, is_rated),
            )
            for process, source, count, is_rated in cases
        ),
    )


def format_comparison(pairs):
    baseline, result = np.transpose(pairs)
    margin = compute_margins(np.std(result - baseline, ddof=1), len(pairs))
    return f"{baseline.mean():.3f} → {result.mean():.3f} (± {margin:.3f})"


def measure_uses(simulator, process, source, choice_count, group_count):
    """Compare each use of influence with equal weights."""
    recommender, rows = simulator.recommender, []
    for members, shares, chosen in simulator.simulate_groups(
        process, source, choice_count + NEXT_CHOICE_COUNT, group_count
    ):
        earlier, later = map(recommender.items.get_ids, np.split(chosen, [choice_count]))
        recommend = partial(recommender.recommend, members, exclude=earlier, seen="unless-all")
        predicted = recommend(choices=earlier, influence="predict")
        predictions = (
            recommend(rule="average"),
            recommend(rule="average", weights=predicted.influence.posterior.mean),
            recommend(rule="average", choices=earlier),
            predicted,
        )
        fair_lists = recommend(), recommend(choices=earlier, influence="compensate")
        overruled = members[shares.argmin()]
        rows.append(
            [np.isin(later, result.items).mean() for result in predictions]
            + [result.satisfaction[overruled] for result in fair_lists]
        )
    return [format_comparison(pairs) for pairs in np.hsplit(np.array(rows), 3)]


def print_uses(simulator, group_count):
    header = "Process,Drawn from,Choices,HR@10 on own scores,HR@10 of `predict`,Satisfaction"
    print_table(
        header.split(","),
        (
            (*case, count, *measure_uses(simulator, *case, count, group_count))
            for case in PROCESSES
            for count in (20, 100)
        ),
    )


def print_speed(simulator, group_count):
    chosen, rows = next(simulator.simulate_groups("dictator", "scores", 500, 1))[2], []
    for size in (4, 50):
        members = simulator.recommender.users.ids[:size]
        [seconds] = time_interleaved(lambda ids=members: simulator.estimate_posterior(ids, chosen))
        rows.append((size, len(chosen), format_duration(seconds)))
    print_table(("Members", "Choices", "Time"), rows)


def measure_weights(data, model):
    for rule, goal in itertools.product(("gfar", "cover"), ("zrecall", "ndcg_min")):
        result = eh.learn_weights(data, goal, rule, model)
        decision = "equal" if result.is_equal else "learned"
        baseline = f"{result.test_gain.baseline:.4f}"
        yield f"`{rule}`", f"`{goal}`", result.validation_gain, decision, baseline, result.test_gain


def main():
    sections = {"recovery": print_recovery, "uses": print_uses, "speed": print_speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=[*sections, "weights"])
    parser.add_argument("--data", default="ml-100k")
    parser.add_argument("--model", default="auto:blend=ease+als")
    parser.add_argument("--groups", type=int, default=200)
    arguments = parser.parse_args()
    data = eh.read_interactions(get_data_directory() / arguments.data)
    names = arguments.sections or [*sections, "weights"]
    if simulated := [name for name in names if name in sections]:
        simulator = Simulator(data, arguments.model)
        for name in simulated:
            sections[name](simulator, arguments.groups)
    if "weights" in names:
        header = ("Rule", "Goal", "Validation gain", "Weights", "Test, equal weights", "Test gain")
        print_table(header, measure_weights(data, arguments.model))


if __name__ == "__main__":
    main()
