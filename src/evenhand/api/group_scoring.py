"""The part of `Recommender.recommend` that scores a group, which several lists can share."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from evenhand.api.influence import recommend_with_influence
from evenhand.guests.choices import Choices, apply_choice_model, attach_choices, resolve_group
from evenhand.guests.scoring import build_group_history, score_history
from evenhand.ledger import Ledger
from evenhand.models.influence import InfluenceUse
from evenhand.models.retrieval.base import Estimator
from evenhand.pipeline.candidates import NoCandidatesError, OrderedPool
from evenhand.pipeline.estimates import select_estimator
from evenhand.pipeline.options import RecommendOptions, UnknownPolicy
from evenhand.pipeline.single import recommend_group
from evenhand.pipeline.sources import GroupScores, ModelSource, resolve_rule
from evenhand.pipeline.weights import Weights
from evenhand.results.recommendation import Recommendation

type ListBuilder = Callable[[RecommendOptions], Recommendation]


def create_list_builder(
    source: ModelSource,
    members: Iterable[object] | None = None,
    group: object = None,
    *,
    choices: Choices = None,
    guests: Mapping[Any, Any] | None = None,
    unknown: UnknownPolicy = "error",
    weights: Weights = None,
    influence: InfluenceUse | None = None,
    ledger: Ledger | None = None,
) -> ListBuilder:
    """Score a group once, and return a function that builds its list for any options."""
    request = resolve_group(source, members, group, choices)
    history = build_group_history(source, request.members, guests, unknown=unknown)
    weights = list(weights) if isinstance(weights, Iterator) else weights
    allows_estimates = influence is None and ledger is None and not len(request.chosen)
    exact_scores = list[GroupScores]()  # the members' own, and those after the choice model

    def build_list(options: RecommendOptions) -> Recommendation:
        if allows_estimates and source.estimator is not None:
            rule = resolve_rule(options.rule, source, options.k)
            if (estimator := select_estimator(source, options, rule)) is not None:
                estimates = score_history(source, history, estimator)
                if result := _recommend_from_estimates(estimates, estimator, options, weights):
                    return result
        if not exact_scores:
            scores = own_scores = attach_choices(source, score_history(source, history), request)
            if influence != "compensate":
                scores = apply_choice_model(source, own_scores, request, weights)
            exact_scores[:] = own_scores, scores
        own_scores, scores = exact_scores
        if influence is None:
            return recommend_group(scores, options, weights, ledger)
        return recommend_with_influence(
            source, own_scores, request.chosen, influence, options, weights, ledger, scores
        )

    return build_list


def _recommend_from_estimates(
    estimates: GroupScores, estimator: Estimator, options: RecommendOptions, weights: Weights
) -> Recommendation | None:
    """Return the list, or None if the estimator's items cannot fill it."""
    if estimator.items is None:
        return recommend_group(estimates, options, weights)
    filters = {**options.filters, "pool": OrderedPool(estimator.items)}
    with contextlib.suppress(NoCandidatesError):
        result = recommend_group(estimates, replace(options, filters=filters), weights)
        if len(result.items) == options.k:
            return result
    return None
