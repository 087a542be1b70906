"""Training folds, with their fitted models, and the shuffled candidates of each test case."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.api.recommender import Recommender
from evenhand.api.training import fit
from evenhand.data.ids import make_id_series
from evenhand.evaluation.real_groups.dataset import GroupDataset, split_by_group
from evenhand.models import Model
from evenhand.readers.ratings import Interactions
from evenhand.utils.arrays import Bools, Ints
from evenhand.utils.errors import EvenhandError, format_value

NEW_GROUP_FOLD_COUNT = 5


@dataclass(frozen=True, eq=False)
class TrainingData:
    """All that a method may learn from. It is hashable, so a scorer can cache a model on it."""

    interactions: Interactions
    groups: pl.DataFrame
    """Rows of group and member."""
    choices: pl.DataFrame
    """Rows of group and item."""


class Case(NamedTuple):
    """One test choice, as indices. `candidates` are shuffled, and include `item` if eligible."""

    row: int
    group: int
    item: int
    candidates: Ints


class FittedModel(NamedTuple):
    """A recommender, and its index of each of the data set's items, or -1."""

    recommender: Recommender
    item_indices: Ints


@dataclass(eq=False)
class Fold:
    """One training set, and the test rows that are evaluated on it."""

    dataset: GroupDataset
    is_stored: Bools  # whether each group's roster and choices are in training
    test_rows: Ints
    seed: int
    _models: dict[tuple[Model, bool], FittedModel] = field(default_factory=dict)

    @cached_property
    def choices(self) -> Ints:
        """The training rows of (group index, item index)."""
        return self.dataset.training[self.is_stored[self.dataset.training[:, 0]]]

    @cached_property
    def chosen_items(self) -> list[Ints]:
        """Each group's training choices, as item indices."""
        return split_by_group(self.choices, len(self.dataset.groups))

    @cached_property
    def choice_counts(self) -> Ints:
        """How often each item was chosen in training."""
        return np.bincount(self.choices[:, 1], minlength=len(self.dataset.items))

    @cached_property
    def is_known(self) -> Bools:
        """Whether each item is in the interactions or in the training choices."""
        is_known, dataset = self.choice_counts > 0, self.dataset
        is_known[dataset.items.find_series_indices(dataset.interactions.items.series)] = True
        return is_known

    @cached_property
    def training(self) -> TrainingData:
        """The training set, by id."""
        dataset, stored = self.dataset, np.flatnonzero(self.is_stored)
        rosters = [dataset.members[group] for group in stored]
        groups = {
            "group": dataset.groups.get_id_series(np.repeat(stored, list(map(len, rosters)))),
            "member": make_id_series([member for roster in rosters for member in roster]),
        }
        choices = {
            "group": dataset.groups.get_id_series(self.choices[:, 0]),
            "item": dataset.items.get_id_series(self.choices[:, 1]),
        }
        return TrainingData(dataset.interactions, pl.DataFrame(groups), pl.DataFrame(choices))

    def fit_model(self, model: Model, *, uses_choices: bool = True) -> FittedModel:
        """Fit `model` on the training set, or return the cached result."""
        if (model, uses_choices) not in self._models:
            data, items = self.training, self.dataset.items.series
            choices = data.choices if len(data.choices) else None
            recommender = fit(
                data.interactions, model, seed=self.seed, groups=data.groups, choices=choices
            )
            indices = recommender.items.find_series_indices(items)
            if (is_title := self.is_known & (indices < 0)).any():
                raise EvenhandError(
                    f"choices names an item by title: {format_value(items[int(is_title.argmax())])}"
                    ". Evaluation needs the item ids of the interactions."
                )
            self._models[model, True] = FittedModel(recommender, indices)
            # Choices do not change the members' own scores, so one fit serves both.
            stored = recommender.group_choices
            assert stored is not None
            no_choices = stored.choices.filter_entries(stored.choices.values < 0)
            stored = replace(stored, choices=no_choices)
            self._models[model, False] = FittedModel(
                replace(recommender, group_choices=stored, choice_weights=None),
                np.where(data.interactions.items.find_series_indices(items) < 0, -1, indices),
            )
        return self._models[model, uses_choices]

    def iterate_cases(self, allows_repeats: bool) -> Iterator[Case]:
        """Yield the test cases. Given negatives are used whatever `allows_repeats` is."""
        dataset = self.dataset
        test_items = split_by_group(dataset.test, len(dataset.groups))
        for row in self.test_rows.tolist():
            group, item = dataset.test[row].tolist()
            random = np.random.default_rng([self.seed, row])
            is_eligible = self.is_known.copy()
            if isinstance(dataset.negatives, list):
                negatives = dataset.negatives[row]
            else:
                is_negative = self.is_known.copy()
                is_negative[test_items[group]] = False
                # Earlier choices stay or go together: keeping only the test item would reveal it.
                chosen = self.chosen_items[group]
                is_negative[chosen] = is_eligible[chosen] = allows_repeats
                is_negative[item] = False
                negatives = np.flatnonzero(is_negative)
                if dataset.negatives is not None and dataset.negatives < len(negatives):
                    negatives = random.choice(negatives, dataset.negatives, replace=False)
            candidates = np.unique(np.append(negatives, item), sorted=True)
            yield Case(row, group, item, random.permutation(candidates[is_eligible[candidates]]))


def iterate_folds(dataset: GroupDataset, new_groups: bool, seed: int) -> Iterator[Fold]:
    """Yield one fold; or for `new_groups`, folds that each leave some groups out of training."""
    group_count = len(dataset.groups)
    if not new_groups:
        yield Fold(dataset, np.ones(group_count, np.bool_), np.arange(len(dataset.test)), seed)
        return
    if group_count < 2:
        raise EvenhandError("--new-groups (new_groups=) needs at least 2 groups, got 1.")
    fold_indices = np.random.default_rng(seed).permutation(group_count) % NEW_GROUP_FOLD_COUNT
    test_folds = fold_indices[dataset.test[:, 0]]
    for index in np.unique(test_folds):
        yield Fold(dataset, fold_indices != index, np.flatnonzero(test_folds == index), seed)
