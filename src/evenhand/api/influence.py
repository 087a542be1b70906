"""Influence for one group: its estimate from the members' own scores, and its use in a list."""

from dataclasses import replace

import numpy as np

from evenhand.ledger import Ledger
from evenhand.models.adapters import supports_fold_in
from evenhand.models.influence import MAX_MEMBER_COUNT, InfluenceUse, estimate_influence
from evenhand.models.sparse import compute_item_stats
from evenhand.pipeline.options import RecommendOptions, parse_rule
from evenhand.pipeline.single import recommend_group
from evenhand.pipeline.sources import GroupScores, ModelSource
from evenhand.pipeline.weights import Weights
from evenhand.results.influence import InfluenceReport
from evenhand.results.recommendation import Recommendation
from evenhand.utils.arrays import Ints
from evenhand.utils.errors import EvenhandError
from evenhand.utils.validation import check_choice


def estimate_group_influence(
    model: ModelSource, own_scores: GroupScores, chosen: Ints
) -> InfluenceReport:
    """Estimate influence from the `chosen` item indices and the result of `score_group`."""
    if not 0 < (member_count := len(own_scores.users)) <= MAX_MEMBER_COUNT:
        raise EvenhandError(
            f"Influence requires 1 to {MAX_MEMBER_COUNT:,} members, got {member_count:,}."
        )
    assert own_scores.explainer is not None
    histories, scores = own_scores.explainer.interactions, own_scores.scores
    # Otherwise whoever rates the group's choices afterwards would seem to have led them.
    is_chosen = np.isin(histories.indices, chosen)
    changed_rows = np.unique(histories.row_indices[is_chosen]).astype(np.int64)
    histories = histories.filter_entries(~is_chosen)
    if len(changed_rows) and supports_fold_in(model.scorer):
        scores = scores.copy()
        scores[changed_rows] = model.scorer.score_items(
            histories.select_rows(changed_rows), np.full(len(changed_rows), -1)
        )
    popularity = compute_item_stats(model.seen, model.scale)[1] + 1.0
    influence = estimate_influence(scores, histories, chosen, popularity)
    return InfluenceReport(own_scores.users, influence)


def recommend_with_influence(
    model: ModelSource,
    own_scores: GroupScores,
    chosen: Ints,
    use: InfluenceUse,
    options: RecommendOptions,
    weights: Weights = None,
    ledger: Ledger | None = None,
    scores: GroupScores | None = None,
) -> Recommendation:
    """Build a list with weights from the members' influence.

    Args:
        model: The source of `own_scores`.
        own_scores: The result of `score_group`, before any choice model.
        chosen: The indices of the group's earlier choices.
        use: The `influence` argument of `recommend`.
        options: The options of the list. To predict, the default rule is `average`.
        weights: Must be None.
        ledger: Earlier sessions.
        scores: The scores for the rule. By default `own_scores`.
    """
    check_choice("influence", use, ("predict", "compensate"))
    if weights is not None:
        raise EvenhandError("influence and weights both set the weights. Give one of the two.")
    if use == "predict" and options.rule is None and ledger is None:
        options = replace(options, rule=parse_rule("average"))
    if options.rule is not None and not options.rule.weighted:
        raise EvenhandError(
            f"influence sets weights, which have no meaning for the rule {options.rule.name}. "
            "Leave out influence, or use a weighted rule such as average or gfar."
        )
    report = estimate_group_influence(model, own_scores, chosen)
    member_weights = report.posterior.get_weights(use)
    result = recommend_group(scores or own_scores, options, member_weights.tolist(), ledger)
    result.influence = report._replace(use=use)
    return result
