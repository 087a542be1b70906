"""The pipeline for one group, with its ledger and its explanation."""

import numpy as np

from evenhand.data.ids import IdMap
from evenhand.ledger import Ledger
from evenhand.ledger.identity import find_chosen_items
from evenhand.pipeline.candidates import prepare_candidates
from evenhand.pipeline.options import RecommendOptions, get_list_length
from evenhand.pipeline.playlist import apply_skips, carry_fairness, resolve_played
from evenhand.pipeline.scaling import compute_row_means, rescale_rows
from evenhand.pipeline.sources import (
    GroupScores,
    adapt_to_rule,
    build_scores,
    excludes_repeats,
    get_item_embeddings,
    get_masked_items,
    resolve_rule,
)
from evenhand.pipeline.unmasking import unmask_histories
from evenhand.pipeline.weights import Weights, build_group
from evenhand.results.recommendation import GroupContext, Recommendation
from evenhand.rules.engine.aggregation import NO_CONSTRAINTS, AggregationInput
from evenhand.rules.engine.score_matrix import ScoreMatrix
from evenhand.rules.history import SequentialRule
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.errors import EvenhandError, format_count, format_value

_GIVEN_PROBABILITY = "the probability that was given for the member and the item"


def _select_columns(scores: Floats, indices: Ints | None) -> Floats:
    # The indices are in range, and mode="wrap" checks them a third faster.
    return scores if indices is None else scores.take(indices, axis=1, mode="wrap")


def _apply_blank_policy(
    source: GroupScores, options: RecommendOptions, scores: Floats, indices: Ints | None
) -> tuple[Floats, list[str]]:
    """Return `scores` with blanks imputed if `options` say so, and a note on the candidates'."""
    is_blank = np.isnan(source.scores)
    if (masked := get_masked_items(source, options)) is not None:
        masked.fill_dense(is_blank, False)
    is_candidate_blank = is_blank if indices is None else is_blank.take(indices, axis=1)
    if not (blank_count := np.count_nonzero(is_candidate_blank)):
        return scores, []
    row, column = divmod(int(is_candidate_blank.argmax()), is_candidate_blank.shape[1])
    item = source.lookup.items.ids[column if indices is None else int(indices[column])]
    meaning = "no better than the lowest score"
    if options.blanks == "mean":
        meaning = "that member's mean score"
        scores = np.where(is_blank, compute_row_means(_select_columns(scores, indices)), scores)
    return scores, [
        f"{format_count(int(blank_count), 'score is', 'scores are')} blank "
        f"({'such as ' if blank_count > 1 else ''}{format_value(source.users.ids[row])} for "
        f"{format_value(item)}). A blank counts as {meaning}."
    ]


def _get_model_ids(source: GroupScores) -> IdMap:
    """Return the members' ids as the model stores them, which is how a batch reports them."""
    if (users := source.model_users) is None:
        return source.users
    pairs = zip(source.users.ids, users.find_indices(source.users.ids).tolist(), strict=True)
    return IdMap([member if index < 0 else users.ids[index] for member, index in pairs])


def recommend_group(
    source: GroupScores,
    options: RecommendOptions,
    weights: Weights = None,
    ledger: Ledger | None = None,
) -> Recommendation:
    """Build the list for the group of all users of `source`."""
    if ledger is not None and not isinstance(ledger, Ledger):
        raise EvenhandError("ledger must be a Ledger. Open a file with Ledger.load(path).")
    rule = resolve_rule(options.rule, source, options.k, ledger is not None)
    source, options = adapt_to_rule(source, options, rule)
    group = adjusted_group = build_group(source, weights, rule)
    if not source.scores.size:
        raise EvenhandError("There are no items to choose from. Give scores for at least one.")
    previous_items: dict[int, object] = {}
    seen, history = source.seen, None
    if (chosen := source.chosen_items) is not None:
        if excludes_repeats(source.allows_repeats, options):
            previous_items = {item: source.lookup.labels[item] for item in chosen.tolist()}
        row_starts = np.arange(len(source.users))[:, None] * len(source.lookup.items)
        pairs, group_sizes = row_starts + np.unique(chosen), np.array([len(source.users)])
        source = unmask_histories(source, options, pairs, group_sizes)
    notes = list(source.notes)
    played_items = NO_CONSTRAINTS.pins
    if "played" in options.filters:
        if ledger is not None:
            raise EvenhandError("played and ledger both carry fairness over. Give one of the two.")
        played = resolve_played(options.filters["played"], source)
        adjusted_group, history, fairness_notes = carry_fairness(
            source, played, rule, group, options.k
        )
        source, played_items = apply_skips(source, played), played.items
        notes = [*source.notes, *played.notes, *fairness_notes]
    if source.voter_counts is not None and not rule.weighted:
        notes.append(f"The rule {rule.name} has no weights, so each distinct ballot counts once.")
    if ledger is not None:
        adjusted_group, history, choices, ledger_notes = ledger.compute_adjustment(
            rule, source.users, group
        )
        notes += ledger_notes
        if choices and options.seen != "allow":
            previous_items |= find_chosen_items(choices, source.lookup)

    indices, constraints, warnings = prepare_candidates(
        source.lookup, options, source, group.members, previous_items, played_items
    )
    notes += warnings
    scores = source.scores if source.is_masked else build_scores(source, options)
    if source.has_blanks:
        scores, blank_notes = _apply_blank_policy(source, options, scores, indices)
        notes += blank_notes
    matrix = unscaled = ScoreMatrix(_select_columns(scores, indices), source.missing_is_zero)
    probability = source.probability or (_GIVEN_PROBABILITY if rule.needs_probabilities else None)
    if options.scale is None:
        matrix.has_probabilities = source.probability is not None
    else:
        matrix = ScoreMatrix(rescale_rows(matrix.scores, options.scale), source.missing_is_zero)
        probability = None
    matrix.item_embeddings = get_item_embeddings(source, indices)

    k, length = options.k, get_list_length(options.k, matrix.scores.shape[1])
    if len(constraints.pins) > length:
        raise EvenhandError(f"{len(constraints.pins):,} items are pinned, but k is {k}. Raise k.")
    inputs = AggregationInput(matrix, adjusted_group, length, constraints)
    if rule.needs_ids:
        inputs.attach_ids(_get_model_ids(source), source.lookup.items, indices)
    bound_rule = rule.bind_members(source.users)
    if history is not None and isinstance(bound_rule, SequentialRule):
        result = bound_rule.aggregate_with_history(history, inputs)
    else:
        result = bound_rule.aggregate_scores(inputs)
    if length < k or result.items[0, -1] < 0:
        chosen_count = int((result.items >= 0).sum())
        limits = " and ".join(name for name in ("caps", "spacing") if options.filters.get(name))
        notes.append(
            f"The list is short: only {format_count(chosen_count, 'item')} can be chosen"
            f"{f' within the {limits}' if limits and chosen_count < length else ''}, not {k:,}."
        )
    notes += result.notes
    if source.own_scores is not None and not source.has_utilities:
        # Satisfaction in adjusted scores would hide who is overruled.
        scores = np.where(np.isnan(scores), np.nan, source.own_scores)
        unscaled = ScoreMatrix(_select_columns(scores, indices), source.missing_is_zero)
    context = GroupContext(
        source.users,
        source.lookup,
        group,
        scores,
        indices,
        unscaled,
        seen,
        source.explainer,
        source.unrated_rows,
    )
    return Recommendation(rule, context, inputs, result, notes, probability)
