"""The methods that rank a test case's candidates: baselines, the recommender and user scorers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Protocol

import numpy as np

from evenhand.api.group_scoring import ListBuilder, create_list_builder
from evenhand.evaluation.methods import assign_unique_names
from evenhand.evaluation.real_groups.folds import Case, Fold
from evenhand.models import Model
from evenhand.models.influence import InfluenceUse
from evenhand.pipeline.candidates import NoCandidatesError, OrderedPool
from evenhand.pipeline.options import RecommendOptions, RuleLike, parse_rule
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.errors import EvenhandError, format_count, format_value
from evenhand.utils.user_functions import find_optional_parameters, get_function_name
from evenhand.utils.validation import check_choice

BASELINE, MEMBERS_ONLY, DEFAULT = "popularity", "members-only", "default"


class Method(Protocol):
    """A way to rank candidates. Ties follow the case's shuffled order."""

    def build_lists(self, fold: Fold, case: Case, lengths: Sequence[int]) -> list[Ints]:
        """Return a list of the data set's item indices, best first, for each of `lengths`."""


def _select_top_items(case: Case, scores: Floats | Ints, lengths: Sequence[int]) -> list[Ints]:
    ranking = case.candidates[np.argsort(-scores, stable=True)[: max(lengths)]]  # NaN sorts last.
    return [ranking[:length] for length in lengths]


class PopularityMethod:
    """Ranks by the number of training choices."""

    def build_lists(self, fold: Fold, case: Case, lengths: Sequence[int]) -> list[Ints]:
        """Implement `Method`."""
        return _select_top_items(case, fold.choice_counts[case.candidates], lengths)


class RecommenderMethod:
    """Builds the list of `recommend` for each length, since a fair list depends on k."""

    def __init__(
        self,
        model: Model,
        options: RecommendOptions,
        influence: InfluenceUse | None = None,
        *,
        uses_choices: bool = True,
    ) -> None:
        self._model, self._options = model, options
        self._influence, self._uses_choices = influence, uses_choices
        # A group's test cases are consecutive, and share its scores.
        self._get_list_builder = lru_cache(maxsize=1)(self._create_list_builder)

    def _create_list_builder(self, fold: Fold, group: int) -> ListBuilder:
        source = fold.fit_model(self._model, uses_choices=self._uses_choices).recommender.source
        if fold.is_stored[group]:
            name = fold.dataset.groups.ids[group]
            return create_list_builder(source, group=name, influence=self._influence)
        members = fold.dataset.members[group]
        return create_list_builder(source, members, unknown="guest", influence=self._influence)

    def build_lists(self, fold: Fold, case: Case, lengths: Sequence[int]) -> list[Ints]:
        """Implement `Method`."""
        indices = fold.fit_model(self._model, uses_choices=self._uses_choices).item_indices
        pool, build_list = indices[case.candidates], self._get_list_builder(fold, case.group)
        options = replace(self._options, filters={"pool": OrderedPool(pool[pool >= 0])})
        try:
            lists = [build_list(replace(options, k=length)).items for length in lengths]
        except NoCandidatesError:
            lists = [[] for _ in lengths]
        return list(map(fold.dataset.items.find_indices, lists))


@dataclass(frozen=True)
class ScorerMethod:
    """Ranks by `function(items)`, which may also declare group, members, chosen and training."""

    name: str
    function: Callable[..., Any]

    @cached_property
    def optional_parameters(self) -> list[str]:
        """The optional parameters that `function` declares."""
        optional = ("group", "members", "chosen", "training")
        return find_optional_parameters(self.function, "scorer", ("items",), optional)

    def build_lists(self, fold: Fold, case: Case, lengths: Sequence[int]) -> list[Ints]:
        """Implement `Method`."""
        dataset, count = fold.dataset, len(case.candidates)
        values = {
            "group": dataset.groups.ids[case.group],
            "members": list(dataset.members[case.group]),
            "chosen": dataset.items.get_ids(fold.chosen_items[case.group]),
            "training": fold.training,
        }
        keywords = {name: values[name] for name in self.optional_parameters}
        returned = self.function(dataset.items.get_ids(case.candidates), **keywords)
        try:
            scores = np.asarray(returned, np.float64)
        except TypeError, ValueError:
            scores = np.empty(())
        if scores.shape != (count,) or np.isnan(scores).any():
            raise EvenhandError(
                f"The scorer {self.name} must return {format_count(count, 'number')}, one for each "
                f"item and none NaN, got {format_value(returned)} for the group "
                f"{format_value(values['group'])}."
            )
        return _select_top_items(case, scores, lengths)


def to_list(value: Any) -> list[Any]:
    """Convert None, one value, or a list, tuple, range or array of values to a list."""
    if isinstance(value, list | tuple | range | np.ndarray):
        return list(value)
    return [] if value is None else [value]


def build_methods(
    models: Sequence[Model],
    rules: Sequence[RuleLike],
    influence: Sequence[InfluenceUse],
    scorers: object,
    options: RecommendOptions,
) -> dict[str, Method]:
    """Name the baselines, the variants on each model, and `scorers`. All share `options`."""
    for use in influence:
        check_choice("influence", use, ("predict", "compensate"))
    rule_names = assign_unique_names([parse_rule(rule) for rule in rules if rule is not None])
    named: list[tuple[str, Method]] = [(BASELINE, PopularityMethod())]
    for model in models:
        variants = [
            (MEMBERS_ONLY, RecommenderMethod(model, options, uses_choices=False)),
            (DEFAULT, RecommenderMethod(model, options)),
            *((use, RecommenderMethod(model, options, use)) for use in dict.fromkeys(influence)),
            *(
                (name, RecommenderMethod(model, replace(options, rule=rule)))
                for rule, name in rule_names.items()
            ),
        ]
        suffix = f" on {assign_unique_names(models)[model]}" if len(models) > 1 else ""
        named += [(name + suffix, method) for name, method in variants]
    named += [(scorer.name, scorer) for scorer in _parse_scorers(scorers)]
    methods: dict[str, Method] = {}
    for name, method in named:
        if methods.setdefault(name, method) is not method:
            raise EvenhandError(f"Two methods are named {format_value(name)}. Rename a function.")
    return methods


def _parse_scorers(scorers: object) -> list[ScorerMethod]:
    if isinstance(scorers, Mapping):
        methods = [ScorerMethod(str(name), function) for name, function in scorers.items()]
    else:
        methods = [ScorerMethod(get_function_name(one), one) for one in to_list(scorers)]
    for method in methods:
        if not callable(method.function):
            raise EvenhandError(
                f"scorers must be functions of items, got {format_value(method.function)}."
            )
        _ = method.optional_parameters  # Rejects a bad signature before any training.
    return methods
