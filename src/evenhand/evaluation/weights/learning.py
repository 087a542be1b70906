"""`evenhand.learn_weights`."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evenhand.api.training import fit
from evenhand.data.groups import Groups, make_weighted_groups
from evenhand.data.splits import Split, split_interactions
from evenhand.evaluation.design import Design, check_count
from evenhand.evaluation.fold_evaluator import FoldEvaluator
from evenhand.evaluation.metrics import LOWER_IS_BETTER, RANKING_METRICS
from evenhand.evaluation.synthetic import MAX_GROUP_SIZE
from evenhand.evaluation.weights.features import FEATURE_NAMES, compute_user_features
from evenhand.evaluation.weights.result import LearnedWeights, estimate_gain
from evenhand.models import MODELS, Model
from evenhand.models.base import ProgressCallback, split_progress
from evenhand.pipeline.options import RuleLike, parse_rule
from evenhand.pipeline.sources import resolve_rule
from evenhand.readers.ratings import Interactions, read_interactions
from evenhand.rules import Rule
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.errors import EvenhandError
from evenhand.utils.validation import check_choice, to_id_list

_TEST_FRACTION, _VALIDATION_FRACTION = 0.2, 0.25  # each a fifth of the data
_STEP_SIZES = (1.0, 0.5, 0.25, 0.125)
_MIN_USER_COUNT, _MAX_GROUP_COUNT = 40, 100_000


class _WeightEvaluator:
    """Measures the goal on `split.test`, with a model that is trained on `split.train`."""

    def __init__(
        self,
        data: Interactions,
        split: Split,
        model: Model,
        rule: Rule | None,
        goal: str,
        design: Design,
        progress: ProgressCallback,
    ) -> None:
        train = replace(data, matrix=split.train, times=None, catalog_path=None)
        recommender = fit(train, model, seed=design.seed, progress=progress)
        self.rule = resolve_rule(rule, recommender.source, design.k)
        self.notes = recommender.notes
        self._goal = goal
        self._features = compute_user_features(split.train, data.scale)
        rng = np.random.default_rng(design.seed)
        self._evaluator = FoldEvaluator(recommender, split.test, design, rng)

    def compute_metric(self, groups: Groups, coefficients: Floats | None = None) -> Floats:
        """Return each group's value of the goal. The default is equal weights."""
        if coefficients is not None:
            weights = np.exp(self._features[groups.members] @ coefficients)
            groups = make_weighted_groups(groups.members, groups.sizes, weights)
        lists = self._evaluator.recommend_lists(groups, self.rule)
        metrics = self._evaluator.compute_ranking_metrics(groups, lists)
        return metrics[:, RANKING_METRICS.index(self._goal)]

    def compute_gains(self, groups: Groups, coefficients: Floats, baselines: Floats) -> Floats:
        """Return each group's improvement over `baselines`."""
        differences = self.compute_metric(groups, coefficients) - baselines
        return -differences if self._goal in LOWER_IS_BETTER else differences

    def search_coefficients(self, groups: Groups) -> Floats:
        """Maximize the mean gain by coordinate search from 0, with shrinking steps."""
        baselines = self.compute_metric(groups)
        best, best_gain = np.zeros(len(FEATURE_NAMES)), 0.0
        for step_size in _STEP_SIZES:
            for step in step_size * np.eye(len(best)):
                for candidate in (best + step, best - step):
                    gain = float(self.compute_gains(groups, candidate, baselines).mean())
                    if gain > best_gain:
                        best, best_gain = candidate, gain
        return best


def _find_evaluable_users(data: Interactions, split: Split, sizes: Sequence[int]) -> Ints:
    """Return the users with a held-out like, who must be enough for an interval."""
    users = np.unique(split.test.row_indices[data.scale.find_likes(split.test.values)])
    if len(users) < (required_count := max(_MIN_USER_COUNT, 4 * max(sizes))):
        raise EvenhandError(
            f"Learning weights for groups of {max(sizes):,} requires {required_count:,} users with "
            f"a held-out like, got {len(users):,}. Give more data, or keep equal weights."
        )
    return users.astype(np.int64)


def _sample_groups(
    users: Ints, sizes: Sequence[int], group_count: int, rng: np.random.Generator
) -> Groups:
    group_sizes = np.repeat(sizes, group_count)
    members = np.concatenate([rng.choice(users, size, replace=False) for size in group_sizes])
    return make_weighted_groups(members, group_sizes)


def learn_weights(
    interactions: object,
    goal: str = "zrecall",
    rule: RuleLike = None,
    model: Model | str | None = None,
    *,
    k: int = 20,
    sizes: Sequence[int] = (2, 4, 8),
    group_count: int = 1000,
    seed: int = 0,
    progress: ProgressCallback | None = None,
) -> LearnedWeights:
    """Choose members' weights on validation data, and measure their gain on separate test data.

    Args:
        interactions: Ratings or plays, as for `fit`.
        goal: The ranking metric to optimize, such as `"zrecall"` or `"ndcg_min"`.
        rule: A rule that takes weights. By default, as for `recommend`.
        model: As for `fit`. It is trained twice.
        k: The list length.
        sizes: The sizes of the random groups on which the goal is measured.
        group_count: The number of groups of each size, in each sample.
        seed: The seed of the splits, the groups and the training.
        progress: Called with the fraction of the work that is done, from 0 to 1.

    Returns:
        A weight for every user, and the gains. Without a reliable validation gain, all are 1.

    Raises:
        EvenhandError: If an option is invalid, or too few users have a held-out like.
    """
    check_choice("goal", goal, RANKING_METRICS)
    design = Design(k=k, seed=seed, sizes=(sizes := to_id_list(sizes)))
    check_count("group_count", group_count, _MAX_GROUP_COUNT)
    for size in sizes:
        check_count("Group size", size, MAX_GROUP_SIZE)
    spec = MODELS.get("auto" if model is None else model)
    parsed_rule = None if rule is None else parse_rule(rule)
    if parsed_rule is not None and not parsed_rule.weighted:
        raise EvenhandError(
            f"Weights have no meaning for the rule {parsed_rule.name}. Use one such as gfar."
        )
    data, rng = read_interactions(interactions), np.random.default_rng(seed)
    test_split = split_interactions(data.matrix, _TEST_FRACTION, rng)
    validation_split = split_interactions(test_split.train, _VALIDATION_FRACTION, rng)
    test_users = _find_evaluable_users(data, test_split, sizes)
    validation_users = _find_evaluable_users(data, validation_split, sizes)
    sample_groups = functools.partial(_sample_groups, sizes=sizes, group_count=group_count, rng=rng)
    callbacks = split_progress(progress or (lambda fraction: None), (1, 1, 1))

    # Each half of the users judges the other half's coefficients, so a search that merely fits
    # noise shows no gain.
    validator = _WeightEvaluator(
        data, validation_split, spec, parsed_rule, goal, design, callbacks[0]
    )
    halves = [sample_groups(half) for half in np.array_split(rng.permutation(validation_users), 2)]
    solutions, baselines, gains = [], [], []
    for search_groups, check_groups in (halves, halves[::-1]):
        solutions.append(validator.search_coefficients(search_groups))
        baselines.append(validator.compute_metric(check_groups))
        gains.append(validator.compute_gains(check_groups, solutions[-1], baselines[-1]))
        callbacks[1](len(solutions) / 2)
    checked_groups = make_weighted_groups(
        np.append(halves[1].members, halves[0].members), np.tile(halves[0].sizes, 2)
    )
    validation_gain = estimate_gain(checked_groups, np.hstack(baselines), np.hstack(gains))
    coefficients, parsed_rule = np.mean(solutions, axis=0).round(6), validator.rule
    del validator  # Frees its model before the next is trained.

    tester = _WeightEvaluator(data, test_split, spec, parsed_rule, goal, design, callbacks[2])
    test_groups = sample_groups(test_users)
    test_baselines = tester.compute_metric(test_groups)
    test_gains = tester.compute_gains(test_groups, coefficients, test_baselines)
    is_equal = not (validation_gain.low > 0 and coefficients.any())
    log_weights = compute_user_features(data.matrix, data.scale) @ coefficients
    return LearnedWeights(
        goal,
        str(parsed_rule),
        str(spec),
        is_equal,
        dict(zip(FEATURE_NAMES, coefficients.tolist(), strict=True)),
        validation_gain,
        estimate_gain(test_groups, test_baselines, test_gains),
        tester.notes,
        data.users,
        np.ones(len(data.users)) if is_equal else np.exp(log_weights),
    )
