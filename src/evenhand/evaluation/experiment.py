"""Run every (model, rule) pair of an experiment on the same splits and groups."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.api.recommender import Recommender
from evenhand.api.training import fit
from evenhand.data.groups import Groups
from evenhand.data.splits import Split, split_interactions
from evenhand.evaluation.checkpoints import (
    FoldCheckpointStore,
    FoldResult,
    create_checkpoint_directory,
)
from evenhand.evaluation.co_rated import split_co_rated
from evenhand.evaluation.design import Design as Design
from evenhand.evaluation.enjoyment import compute_prediction_sums
from evenhand.evaluation.fold_evaluator import FoldEvaluator
from evenhand.evaluation.group_lists import (
    MAX_KEPT_ITEM_COUNT,
    TOO_MANY_LISTS_NOTE,
    GroupLists,
    compute_custom_metrics,
)
from evenhand.evaluation.methods import Contender
from evenhand.evaluation.reliability import LIST_EVENTS, RELIABILITY_SHAPE
from evenhand.evaluation.result import ExperimentResult
from evenhand.evaluation.scenarios import Scenarios, add_guest_user, build_scenarios
from evenhand.evaluation.time_split import GlobalTimeSplit, get_times
from evenhand.evaluation.tuning import get_search_grid, tune_model
from evenhand.models import Model
from evenhand.models.base import ProgressCallback, scale_progress
from evenhand.pipeline.weights import check_weights_supported
from evenhand.readers.ratings import Interactions
from evenhand.rules import Fai
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.errors import EvenhandError, format_count
from evenhand.utils.files import PathLike

MAX_LIST_COUNT = 5_000_000
_MIN_REPRESENTATIVE_USER_COUNT = 100
_FIT_PROGRESS_FRACTION = 0.7  # Training's approximate fraction of a model's run time
_TIME_LEAK_NOTE = (
    "The time split holds out each user's latest ratings, so the model trains on other users' "
    "later ones. --split global-time (split='global-time') splits everyone at one point in time."
)


class Experiment(NamedTuple):
    """A design that is validated against its data, with its groups and the notes so far."""

    data: Interactions
    design: Design
    scenarios: Scenarios
    notes: tuple[str, ...]
    has_guest_row: bool = False  # whether the last user of `data` stands for the unknown members


def run(
    data: Interactions,
    design: Design,
    output_directory: PathLike | None = None,
    progress: ProgressCallback | None = None,
) -> ExperimentResult:
    """Evaluate every (model, rule) pair of `design` on held-out ratings.

    Args:
        data: The interactions, from `read_interactions`.
        design: The experiment's configuration.
        output_directory: Where each fold is checkpointed. A rerun resumes from there.
        progress: Called with the completed fraction, from 0 to 1.

    Returns:
        The per-group metrics, with methods for means and significance tests.

    Raises:
        EvenhandError: If `data` cannot support `design`, or `output_directory` is not writable.
    """
    experiment = prepare_experiment(data, design)
    directory = None if output_directory is None else create_checkpoint_directory(output_directory)
    return run_folds(experiment, directory, progress)


def prepare_experiment(data: Interactions, design: Design) -> Experiment:
    """Build the groups and validate `design` against `data`, without training or writing."""
    if design.is_co_rated and data.scale.find_likes(data.matrix.values).all():
        raise EvenhandError(
            "split='co-rated' compares ratings, but every value in this data is a like. "
            "Give a higher --liked (liked=), or use split='random'."
        )
    scenarios, split_notes = _build_scenarios_for_split(data, design)
    known_count, data = len(data.users), add_guest_user(data, scenarios.groups)
    notes = (*data.notes, *design.skipped_pair_notes, *split_notes, *scenarios.notes)
    if scenarios.groups.has_unequal_weights and not design.has_explicit_rules:
        weighted = [pair[:2] for pair in design.pairs if pair.rule.weighted]
        design = replace(design, models=None, rules=None, contenders=weighted)
    _check_pairs(design, scenarios.groups)
    if not design.is_co_rated:
        notes += tuple(_check_test_coverage(data, design, scenarios))
    if (user_count := len(np.unique(scenarios.groups.members))) < _MIN_REPRESENTATIVE_USER_COUNT:
        users = format_count(user_count, "user")
        notes += (f"The groups hold only {users}, so results may differ for others.",)
    return Experiment(data, design, scenarios, notes, len(data.users) > known_count)


def _build_scenarios_for_split(data: Interactions, design: Design) -> tuple[Scenarios, list[str]]:
    """Return the groups that suit `design.split`, and notes on a temporal split."""
    if design.split == "time":
        get_times(data, design.split)
        return build_scenarios(data, design), [_TIME_LEAK_NOTE]
    if design.split != "global-time":
        return build_scenarios(data, design), []
    time_split = GlobalTimeSplit(data, design.test_share, design.split_date)
    if design.own_groups is not None:
        scenarios = build_scenarios(data, design)
        members = scenarios.groups.members
        return scenarios, time_split.build_notes(members[members < len(data.users)])
    users, notes = time_split.find_active_users(), time_split.build_notes(None)
    try:
        return build_scenarios(data, design, users), notes
    except EvenhandError as error:
        raise EvenhandError(
            f"{error} Groups are formed from the {format_count(len(users), 'user')} with "
            f"{data.scale.kind} on both sides of the split."
        ) from error


def run_folds(
    experiment: Experiment, checkpoint_directory: Path | None, progress: ProgressCallback | None
) -> ExperimentResult:
    """Evaluate each fold, or load its checkpoint, and average the metrics over the folds."""
    data, design, scenarios, notes, _ = experiment
    checkpoints = FoldCheckpointStore(checkpoint_directory, data, design, scenarios.groups)
    reliability = np.zeros((len(design.pairs), *RELIABILITY_SHAPE))
    totals = np.zeros((len(design.pairs), scenarios.groups.group_count, len(design.metric_names)))
    counts, squared_errors = np.zeros(totals.shape, np.int8), np.zeros((len(design.pairs), 2))
    fold_lists = list[Ints]()
    for fold in range(design.split_count):
        fold_progress = _slice_progress(progress or (lambda _: None), fold, design.split_count)
        if (result := checkpoints.load_fold(fold)) is None:
            evaluated = _evaluate_fold(experiment, fold, fold_progress)
            if isinstance(evaluated, Experiment):  # All folds must compare the same pairs.
                return run_folds(evaluated, checkpoint_directory, progress)
            checkpoints.save_fold(fold, result := evaluated)
        values = result.metrics
        if design.custom_metrics:
            split = _make_split(data, design, scenarios.groups, fold)[0]
            custom_values = compute_custom_metrics(
                design.custom_metrics, data, split, scenarios.groups, result.lists, design.k
            )
            values = np.concatenate([values, custom_values], axis=2)
        if result.lists.size * design.split_count <= MAX_KEPT_ITEM_COUNT:
            fold_lists.append(result.lists)
        else:
            notes += (TOO_MANY_LISTS_NOTE,)
        totals += np.nan_to_num(values)
        counts += ~np.isnan(values)
        reliability += result.reliability
        squared_errors += result.squared_errors
        notes += tuple(result.notes)
        fold_progress(1)
    totals /= np.where(counts, counts, np.nan)
    per_group, notes = (
        _build_per_group_frame(design, scenarios, totals),
        tuple(dict.fromkeys(notes)),
    )
    rmse = tuple(
        float(np.sqrt(total / count)) if count else None for count, total in squared_errors
    )
    lists = GroupLists(fold_lists, design.pairs, scenarios, data.users, data.items)
    return ExperimentResult(
        design, notes, per_group, scenarios.frame, reliability, rmse, lists if fold_lists else None
    )


def _replace_unsupported_rules(
    experiment: Experiment, model: Model, recommender: Recommender
) -> Experiment | None:
    """Return `experiment` without the rules that the trained `model` cannot serve, if any."""
    contenders, notes = list[Contender](), []
    for pair in experiment.design.pairs:
        is_trained = pair.model == model
        if is_trained and pair.rule.needs_enjoyment and recommender.enjoyment is None:
            notes.append(f"{pair} is left out: on this data the model predicts no ratings.")
        elif is_trained and pair.rule.needs_probabilities and not recommender.source.probability:
            contenders.append((model, "gfar"))
            notes.append(
                f"{pair} is left out: on this data the model gives no probabilities. "
                "Its default rule is then gfar, which is shown."
            )
        else:
            contenders.append((pair.model, pair.rule))
    if not notes:
        return None
    if not contenders:
        raise EvenhandError(f"{notes[0]} Name another rule, such as cover or gfar.")
    design = replace(experiment.design, models=None, rules=None, contenders=contenders)
    return experiment._replace(design=design, notes=(*experiment.notes, *notes))


def _slice_progress(progress: ProgressCallback, index: int, count: int) -> ProgressCallback:
    """Map progress to slice `index` of `count` equal slices."""
    return lambda fraction: progress((index + fraction) / count)


def _make_split(
    data: Interactions, design: Design, groups: Groups, fold: int
) -> tuple[Split, list[Ints] | None]:
    """Return the fold's split, and each group's pool if the split is co-rated."""
    rng = np.random.default_rng(np.random.SeedSequence(design.seed, spawn_key=(fold, 0)))
    if design.is_co_rated:
        return split_co_rated(data, groups, rng)
    if design.split == "global-time":
        return GlobalTimeSplit(data, design.test_share, design.split_date).split, None
    times = data.times if design.split == "time" else None
    return split_interactions(data.matrix, design.test_share, rng, times), None


def _check_pairs(design: Design, groups: Groups) -> None:
    if not groups.group_count:
        raise EvenhandError("No groups are given: own_groups must not be empty.")
    if groups.group_count * len(design.pairs) > MAX_LIST_COUNT:
        raise EvenhandError(
            f"{groups.group_count:,} groups and {len(design.pairs):,} (model, rule) pairs exceed "
            f"the limit of {MAX_LIST_COUNT:,} lists per split. Use fewer groups, models or rules."
        )
    for pair in design.pairs:
        check_weights_supported(pair.rule, groups)
        pair.rule.bind_members(None)


def _check_test_coverage(data: Interactions, design: Design, scenarios: Scenarios) -> list[str]:
    """Return caveats about the test splits. Raise if no member has a relevant test item."""
    groups = scenarios.groups
    fold_counts = np.zeros(len(groups.members))
    for fold in range(design.split_count):
        test = _make_split(data, design, groups, fold)[0].test
        relevant = test.filter_entries(data.scale.find_likes(test.values))
        fold_counts += relevant.row_lengths[groups.members] > 0
    by_group = scenarios.frame.with_columns(count=np.add.reduceat(fold_counts, groups.indptr[:-1]))
    by_scenario = by_group.group_by("size", "kind", maintain_order=True).agg(pl.sum("count"))
    empty = by_scenario.filter(pl.col("count") == 0)
    if empty.height == by_scenario.height:
        raise EvenhandError(
            "No member has a liked item in the test split, so all metrics are undefined. "
            "Give more ratings for each user, or a lower --liked (liked=)."
        )
    notes = [
        f"Nobody in the {kind} groups of {size} has a liked test item, so their cells are blank."
        for size, kind, _ in empty.iter_rows()
    ]
    total = len(fold_counts) * design.split_count
    if missing := total - int(fold_counts.sum()):
        policy_text = "counted as in the GFAR paper" if design.paper_protocol else "left out"
        notes.append(
            f"Members with no liked item in the test part are {policy_text}: "
            f"{missing:,} of {total:,} ({missing / total:.1%}), over all groups and splits."
        )
    if design.k >= len(data.items):
        notes.append(f"Each list can hold all {len(data.items):,} items. Use a smaller k.")
    return notes


def _evaluate_fold(
    experiment: Experiment, fold: int, progress: ProgressCallback
) -> FoldResult | Experiment:
    """Return the fold's result, or a revised experiment if a trained model cannot serve a rule."""
    data, design, groups = experiment.data, experiment.design, experiment.scenarios.groups
    split, pools = _make_split(data, design, groups, fold)
    train = replace(data, matrix=split.train, times=split.train_times, notes=(), catalog_path=None)
    seeds = np.random.SeedSequence(design.seed, spawn_key=(fold, 1)).generate_state(2)
    seed, tie_seed = map(int, seeds)
    shape, item_count = (len(design.pairs), groups.group_count), len(data.items)
    metrics = np.empty((*shape, len(design.built_in_metric_names)))
    all_lists = np.empty((*shape, min(design.k, item_count)), np.min_scalar_type(-item_count))
    reliability = np.zeros((len(design.pairs), *RELIABILITY_SHAPE))
    squared_errors = np.zeros((len(design.pairs), 2))
    notes, models = list[str](), dict.fromkeys(pair.model for pair in design.pairs)
    for model_index, model in enumerate(models):
        rules = {index: pair.rule for index, pair in enumerate(design.pairs) if pair.model == model}
        tuned, model_progress = model, _slice_progress(progress, model_index, len(models))
        if design.tune and get_search_grid(model):
            tuned = tune_model(model, train, design, seed, _slice_progress(model_progress, 0, 2))
            notes.append(f"Tuning on split {fold + 1} chose {tuned.format_full_spec()}.")
            model_progress = _slice_progress(model_progress, 1, 2)
        fit_progress = scale_progress(model_progress, 0, _FIT_PROGRESS_FRACTION)
        recommender = fit(train, tuned, seed=seed, progress=fit_progress)
        if revised := _replace_unsupported_rules(experiment, model, recommender):
            return revised
        notes += recommender.notes
        if design.enjoyment_metrics:
            sums = compute_prediction_sums(recommender, split.test, np.unique(groups.members))
            squared_errors[list(rules)], reliability[list(rules), len(LIST_EVENTS) :] = sums
        rng = np.random.default_rng(tie_seed)
        evaluator = FoldEvaluator(recommender, split.test, design, rng, experiment.has_guest_row)
        for rule_count, (index, rule) in enumerate(rules.items(), 1):
            shuffles_turns = design.paper_protocol and rule == Fai()
            lists = evaluator.recommend_lists(
                groups, Fai(seed=seed) if shuffles_turns else rule, pools
            )
            metrics[index], all_lists[index] = evaluator.compute_metrics(groups, lists), lists
            if recommender.scorer.gives_probabilities and not design.is_co_rated:
                reliability[index, : len(LIST_EVENTS)] = evaluator.compute_reliability(
                    groups, lists
                )
            scale_progress(model_progress, _FIT_PROGRESS_FRACTION, 1)(rule_count / len(rules))
        del recommender, evaluator  # Free this model's memory before the next one trains.
    return FoldResult(metrics, all_lists, reliability, squared_errors, notes)


def _build_per_group_frame(design: Design, scenarios: Scenarios, means: Floats) -> pl.DataFrame:
    frames = [
        scenarios.frame.select(
            "size",
            "kind",
            pl.lit(pair.model_name).alias("model"),
            pl.lit(pair.rule_name).alias("rule"),
            "group",
        ).hstack(pl.from_numpy(values, design.metric_names, orient="row").fill_nan(None))
        for pair, values in zip(design.pairs, means, strict=True)
    ]
    # No metric can be named "#".
    scenario = pl.col("#").min().over("size", "kind")
    return pl.concat(frames).with_row_index("#").sort(scenario, "#").drop("#")
