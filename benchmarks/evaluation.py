"""Selecting and scoring, and forming similar groups, on ml-1m against grouprec."""

import dataclasses

import grouprec
import numpy as np
import pandas as pd
from grouprec import aggregators
from grouprec.eval import evaluate
from grouprec.groups import similarity_matrix, synthetic
from grouprec.pipeline import GroupRecommender
from grouprec.split import Split
from selection import BASELINE_NAMES, K, score_users
from timing import Measurement, get_data_directory, print_measurements, time_call, time_interleaved

import evenhand as eh
from evenhand.data.groups import make_weighted_groups
from evenhand.data.splits import split_interactions
from evenhand.evaluation.design import Design
from evenhand.evaluation.fold_evaluator import FoldEvaluator
from evenhand.evaluation.similarity import build_user_vectors
from evenhand.evaluation.synthetic import generate_groups
from evenhand.pipeline.options import parse_rule

PAPER_RULES = ("average", "fai", "greedy-lm", "spgreedy", "gfar")


def to_pandas_frame(interactions):
    columns = {
        "user": interactions.row_indices,
        "item": interactions.indices,
        "rating": interactions.values,
    }
    return pd.DataFrame(columns)


class PrecomputedScorer:
    """A grouprec base recommender that returns evenhand's precomputed scores."""

    def __init__(self, recommender):
        self.scores = np.nan_to_num(score_users(recommender)).astype(np.float64)

    def fit(self, dataset):
        return self

    def score(self, users, items=None):
        return self.scores[users]


def measure_evaluation(data, rules):
    split = split_interactions(data.matrix, 0.2, np.random.default_rng(0))
    recommender = eh.fit(dataclasses.replace(data, matrix=split.train), "als")
    members, _ = generate_groups(build_user_vectors(data.matrix, data.scale), "random", 8, 1000, 0)
    groups = make_weighted_groups(members.ravel(), np.full(1000, 8))

    def run_evenhand():
        evaluator = FoldEvaluator(recommender, split.test, Design(k=K), np.random.default_rng(0))
        return [
            evaluator.compute_metrics(groups, evaluator.recommend_lists(groups, parse_rule(rule)))
            for rule in rules
        ]

    train = grouprec.Dataset(to_pandas_frame(split.train), items=np.arange(len(data.items)))
    baseline_split, base = Split(train, to_pandas_frame(split.test)), PrecomputedScorer(recommender)

    def run_baseline():
        for rule in rules:
            baseline = GroupRecommender(base, aggregators.get(BASELINE_NAMES[rule]))
            evaluate(
                baseline,
                train,
                grouprec.Groups(list(members)),
                baseline_split,
                k=K,
                exclude_seen=False,
            )

    (seconds,) = time_interleaved(run_evenhand, rounds=3)
    workload = f"Selecting and scoring 1,000 groups of 8: {', '.join(rules)}"
    return Measurement(
        workload,
        seconds,
        time_call(run_baseline),
        "grouprec",
        "only evenhand's time includes scoring",
    )


def measure_group_generation(data):
    dataset = grouprec.Dataset(to_pandas_frame(data.matrix))
    rows, table = build_user_vectors(data.matrix, data.scale), similarity_matrix(dataset)
    total_seconds, baseline_total_seconds, sampling_seconds, baseline_sampling_seconds = (
        time_interleaved(
            lambda: generate_groups(
                build_user_vectors(data.matrix, data.scale), "similar", 8, 200, 0
            ),
            lambda: synthetic(dataset, "similar", 8, 200, seed=0),
            lambda: generate_groups(rows, "similar", 8, 200, 0),
            lambda: synthetic(dataset, "similar", 8, 200, metric=table, seed=0),
            rounds=1,
        )
    )
    yield Measurement(
        "200 similar groups of 8, with the similarity pass",
        total_seconds,
        baseline_total_seconds,
        "grouprec",
    )
    note = "evenhand still computes the correlations that it needs"
    yield Measurement(
        "The same, without that pass",
        sampling_seconds,
        baseline_sampling_seconds,
        "grouprec",
        note=note,
    )


def run_benchmarks():
    data = eh.read_interactions(get_data_directory() / "ml-1m" / "ratings.dat")
    yield measure_evaluation(data, PAPER_RULES)
    yield from measure_group_generation(data)


if __name__ == "__main__":
    print_measurements(run_benchmarks())
