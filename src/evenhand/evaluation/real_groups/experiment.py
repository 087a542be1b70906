"""Run every method on every test case, and compute the metrics."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenhand.data.ids import Id
from evenhand.evaluation.custom_metrics import CustomMetric
from evenhand.evaluation.real_groups.dataset import GroupDataset
from evenhand.evaluation.real_groups.folds import Case, Fold, iterate_folds
from evenhand.evaluation.real_groups.methods import Method
from evenhand.evaluation.real_groups.result import GroupEvaluation
from evenhand.models import Model
from evenhand.models.base import ProgressCallback
from evenhand.utils.arrays import Ints
from evenhand.utils.errors import format_count

BUILT_IN_METRICS = ("hr", "ndcg")


@dataclass(frozen=True)
class GroupDesign:
    """The validated options of `evaluate_groups`."""

    methods: Mapping[str, Method]
    models: Sequence[Model]
    lengths: Sequence[int]
    custom_metrics: Sequence[CustomMetric] = ()
    new_groups: bool = False
    seed: int = 0


def run_methods(
    dataset: GroupDataset, design: GroupDesign, progress: ProgressCallback | None = None
) -> GroupEvaluation:
    """Evaluate each method on the same candidates, in the same shuffled order."""
    names = [*BUILT_IN_METRICS, *(metric.name for metric in design.custom_metrics)]
    shape = len(design.methods), len(dataset.test), len(design.lengths)
    values, ranks = np.zeros((*shape, len(names))), np.zeros(shape, np.int64)
    lists = np.empty(shape, object)
    done_count = unknown_count = repeat_count = 0
    for fold in iterate_folds(dataset, design.new_groups, design.seed):
        for case in fold.iterate_cases(_allows_repeats(fold, design)):
            unknown_count += int(not fold.is_known[case.item])
            repeat_count += int(fold.is_known[case.item] and case.item not in case.candidates)
            for index, method in enumerate(design.methods.values()):
                built = [case.candidates] * len(design.lengths)
                if len(case.candidates):
                    built = method.build_lists(fold, case, design.lengths)
                for column, (k, items) in enumerate(zip(design.lengths, built, strict=True)):
                    cell = index, case.row, column
                    lists[cell] = ids = dataset.items.get_ids(items)
                    ranks[cell] = rank = _find_rank(items, case.item)
                    values[cell] = [
                        rank > 0,
                        rank and 1 / math.log2(rank + 1),
                        *_compute_custom_metrics(dataset, design.custom_metrics, case, ids, k),
                    ]
            done_count += 1
            if progress is not None:
                progress(done_count / len(dataset.test))
    misses = {
        "of an item that training never saw": unknown_count,
        "repeated, and the model allows no repeats": repeat_count,
    }
    notes = [
        f"{count:,} of {format_count(len(dataset.test), 'test choice')} "
        f"{'is' if count == 1 else 'are'} {cause}. Each is a miss for every method."
        for cause, count in misses.items()
        if count
    ]
    method_indices, rows, columns = np.indices(shape).reshape(3, -1)
    frame = {
        "method": pl.Series(list(design.methods)).gather(method_indices),
        "group": dataset.groups.get_id_series(dataset.test[rows, 0]),
        "item": dataset.items.get_id_series(dataset.test[rows, 1]),
        "k": pl.Series(design.lengths).gather(columns),
        "rank": pl.Series(ranks.ravel()).replace(0, None),
        "list": pl.Series(lists.ravel().tolist(), dtype=pl.List(dataset.items.series.dtype)),
    }
    return GroupEvaluation(
        tuple(design.methods),
        tuple(f"{name}@{k}" for k in design.lengths for name in names),
        pl.DataFrame(frame),
        (*dataset.notes, *notes),
        values.reshape(*shape[:2], -1).transpose(0, 2, 1),
        dataset.test[:, 0],
    )


def _allows_repeats(fold: Fold, design: GroupDesign) -> bool:
    """Return whether a group's earlier choices are candidates, which given negatives decide."""
    if isinstance(fold.dataset.negatives, list):
        return True
    weights = fold.fit_model(design.models[0]).recommender.choice_weights
    return weights is not None and weights.allows_repeats


def _find_rank(items: Ints, item: int) -> int:
    """Return the 1-based rank of `item` in `items`, or 0 if it is absent."""
    return int(np.flatnonzero(items == item).max(initial=-1)) + 1


def _compute_custom_metrics(
    dataset: GroupDataset, metrics: Sequence[CustomMetric], case: Case, items: list[Id], k: int
) -> list[float]:
    """Call each metric, with the test choice as every member's only relevant item."""
    if not metrics:
        return []
    members, item = dataset.members[case.group], dataset.items.ids[case.item]
    needs_histories = any("train" in metric.optional_parameters for metric in metrics)
    optional = {
        "k": k,
        "weights": dict.fromkeys(members, 1 / len(members)),
        "train": {member: _get_history(dataset, member) for member in members if needs_histories},
        "test": {member: {item: 1.0} for member in members},
    }
    return [
        metric.compute_value(items, {member: {item} for member in members}, **optional)
        for metric in metrics
    ]


def _get_history(dataset: GroupDataset, member: Id) -> dict[Id, float]:
    data, items = dataset.interactions, dataset.items
    row = data.matrix.get_row_dict(user) if (user := data.users.find_index(member)) >= 0 else {}
    return {items.ids[items.find_index(data.items.ids[key])]: value for key, value in row.items()}
