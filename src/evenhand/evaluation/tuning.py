"""Hyperparameter tuning by per-user nDCG@20 on a validation split, as in the GFAR paper."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from evenhand.api.training import fit
from evenhand.data.groups import make_weighted_groups
from evenhand.data.splits import find_time_cutoff, split_at_time, split_interactions
from evenhand.evaluation.design import Design
from evenhand.evaluation.fold_evaluator import FoldEvaluator
from evenhand.evaluation.metrics import RANKING_METRICS
from evenhand.models import Model
from evenhand.models.base import ProgressCallback
from evenhand.readers.ratings import Interactions
from evenhand.rules import Average

SEARCH_GRIDS: Mapping[str, Mapping[str, Sequence[Any]]] = {
    "als": {"factors": (5, 10, 20, 30, 50, 100, 230), "alpha": (0.1, 0.3, 1.0, 3.0, 10.0)},
    "ease": {
        "regularization": (3.0, 10.0, 30.0, 100.0, 300.0, 1000.0, 3000.0, 10_000.0),
        "damping": (0.0, 0.25, 0.5, 0.75, 1.0),
    },
    "knn": {"neighbours": (20, 50, 100, 200, 500), "shrinkage": (0.0, 10.0, 50.0, 200.0)},
}
_MAX_VALIDATION_USER_COUNT = 10_000


def get_search_grid(model: Model) -> dict[str, Sequence[Any]]:
    """Return the values to try for each hyperparameter of `model` that is at its default."""
    defaults = {option.name: option.default for option in model.list_options()}
    grid = SEARCH_GRIDS.get(model.name, {})
    return {name: grid[name] for name in grid if getattr(model, name) == defaults[name]}


def tune_model(
    model: Model, data: Interactions, design: Design, seed: int, progress: ProgressCallback
) -> Model:
    """Return `model` with its unset hyperparameters chosen by coordinate search.

    `data` excludes the test split. The validation split has the same size, up to half of `data`.
    """
    rng = np.random.default_rng(seed)
    fraction = min(0.5, design.test_share / (1 - design.test_share))
    if design.split == "global-time" and data.times is not None:
        split = split_at_time(data.matrix, data.times, find_time_cutoff(data.times, fraction))
    else:
        split = split_interactions(data.matrix, fraction, rng, data.times)
    train = dataclasses.replace(
        data, matrix=split.train, times=split.train_times, catalog_path=None
    )
    users = np.unique(split.test.row_indices[data.scale.find_likes(split.test.values)])
    users = users[split.train.row_lengths[users] > 0]
    if not len(users):
        return model
    users = rng.permutation(users.astype(np.int64))[:_MAX_VALIDATION_USER_COUNT]
    singletons = make_weighted_groups(users, np.ones(len(users), np.int64))
    grid, validation = get_search_grid(model), Design(k=20, gain=design.gain)
    ndcg_cache: dict[Model, float] = {}

    def compute_ndcg(candidate: Model) -> float:
        if candidate not in ndcg_cache:
            recommender = fit(train, candidate, seed=seed)
            tie_rng = np.random.default_rng(seed)
            evaluator = FoldEvaluator(recommender, split.test, validation, tie_rng)
            lists = evaluator.recommend_lists(singletons, Average())
            metrics = evaluator.compute_ranking_metrics(singletons, lists)
            ndcg_cache[candidate] = float(metrics[:, RANKING_METRICS.index("ndcg_mean")].mean())
            progress(len(ndcg_cache) / (1 + sum(map(len, grid.values()))))
        return ndcg_cache[candidate]

    for name, values in grid.items():
        candidates = [dataclasses.replace(model, **{name: value}) for value in values]
        model = max([model, *candidates], key=compute_ndcg)
    return model
