"""The pipeline for many groups, in bounded memory."""

import itertools
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.data.groups import Groups
from evenhand.data.ids import IdMap
from evenhand.data.interaction_matrix import InteractionMatrix, make_indptr
from evenhand.models.retrieval.base import Estimator
from evenhand.pipeline.candidates import Candidates, prepare_candidates
from evenhand.pipeline.estimates import select_estimator
from evenhand.pipeline.group_rows import score_group_rows, select_chosen_rows
from evenhand.pipeline.least_seen import find_least_seen
from evenhand.pipeline.options import RecommendOptions, get_list_length
from evenhand.pipeline.scaling import rescale_rows
from evenhand.pipeline.sources import (
    GroupScores,
    ModelSource,
    ScoreSource,
    adapt_to_rule,
    build_scores,
    excludes_repeats,
    get_excluded_items,
    get_item_embeddings,
    get_masked_items,
    resolve_rule,
    select_user_rows,
)
from evenhand.pipeline.unmasking import unmask_histories
from evenhand.pipeline.weights import check_weights_supported
from evenhand.rules import Rule
from evenhand.rules.engine.aggregation import AggregationInput
from evenhand.rules.engine.exclusions import NO_EXCLUSIONS, Exclusions, gather_group_scores
from evenhand.rules.engine.problem import restrict_constraints
from evenhand.rules.engine.score_matrix import ScoreMatrix
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import get_thread_count

_MAX_CELL_COUNT = 64_000_000
_MAX_EXPANDED_CELL_COUNT = 4_000_000
_ESTIMATED_CELLS_PER_THREAD = 3_950_000


class BatchRecommender:
    """Builds for each group of a source's users the list that `recommend_group` would.

    It caches scores between calls. Pass `candidates` if they were prepared elsewhere.
    `chosen` has a row for each user, with further items to exclude for their whole group.
    """

    def __init__(
        self,
        source: ScoreSource,
        options: RecommendOptions,
        candidates: Candidates | None = None,
        chosen: InteractionMatrix | None = None,
    ) -> None:
        self._unadapted_source, self._chosen = source, chosen
        self.rule = resolve_rule(options.rule, source, options.k)
        self.source, self.options = adapt_to_rule(source, options, self.rule)
        self.candidates = candidates or prepare_candidates(source.lookup, options)
        self._item_count = self._scored_item_count = len(source.lookup.items)
        indices = self.candidates.indices
        self.list_length = get_list_length(
            options.k, self._item_count if indices is None else len(indices)
        )
        self._full_matrix: ScoreMatrix | None = None
        self._requested_row_count = 0
        self._estimating_batch: _EstimatingBatch | None = None

    def recommend_groups(
        self, groups: Groups, rule: Rule | None = None, *, labels: pl.Series | None = None
    ) -> Ints:
        """Return a row of item indices for each group, with -1 after a short list.

        `rule` replaces the options' rule, and must take the same kind of scores. A group
        gets the choices of the stored group that has its name in `labels` and shares a member.
        """
        check_weights_supported(rule or self.rule, groups)
        model = self._unadapted_source
        if isinstance(model, ModelSource) and model.choice_model and groups.group_count:
            return self._recommend_with_choices(model, groups, rule or self.rule, labels)
        rule = rule or self.rule
        if (estimator := select_estimator(self.source, self.options, rule)) is None:
            return self._aggregate_groups(groups, rule)
        self._estimating_batch = self._estimating_batch or _EstimatingBatch(self, estimator)
        if self._estimating_batch.list_length < self.list_length:
            return self._aggregate_groups(groups, rule)
        lists = self._estimating_batch._aggregate_groups(groups, rule)
        if estimator.items is not None and len(short := np.flatnonzero(lists[:, -1] < 0)):
            lists[short] = self._aggregate_groups(groups.select_groups(short), rule)
        return lists

    def _aggregate_groups(self, groups: Groups, rule: Rule) -> Ints:
        bound_rule = rule.bind_members(None)
        indices, constraints, _ = self.candidates
        if bound_rule.needs_ids:  # Before blocks renumber the members.
            groups = groups.label_members(self.source.users)

        def aggregate_block(matrix: ScoreMatrix, block: Groups) -> Ints:
            inputs = AggregationInput(matrix, block, self.list_length, constraints)
            if bound_rule.needs_ids:
                inputs.item_ids = self.source.lookup.items.get_id_array(indices)
            return bound_rule.aggregate_scores(inputs).items

        # A loop variable would keep each matrix alive while the next is built.
        blocks = list(itertools.starmap(aggregate_block, self.iterate_blocks(groups)))
        if not blocks:
            return np.empty((0, self.list_length), np.int64)
        lists = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
        lists = lists if indices is None else np.where(lists < 0, -1, indices[lists])
        if self.options.prefers_unseen:
            for group in np.flatnonzero(lists[:, 0] < 0).tolist():
                items = self._recommend_least_seen(groups.slice_groups(group, group + 1))
                lists[group, : len(items)] = items
        return lists

    def _recommend_with_choices(
        self, model: ModelSource, groups: Groups, rule: Rule, labels: pl.Series | None
    ) -> Ints:
        """Build the lists from rows that the choice model has adjusted for each group."""
        options, blocks = replace(self.options, rule=rule), []
        group_indices = np.full(groups.group_count, -1)
        if labels is not None:
            group_indices = model.require_groups().match_groups(labels, groups)
        for block in _split_groups(groups, _MAX_EXPANDED_CELL_COUNT // self._item_count):
            indices, group_indices = np.split(group_indices, [block.group_count])
            source = score_group_rows(model, block, indices)
            chosen_rows = select_chosen_rows(model, block, indices)
            chosen = chosen_rows if excludes_repeats(model.allows_repeats, options) else None
            source = unmask_histories(source, options, chosen_rows.encode_pairs(), block.sizes)
            rows = block._replace(members=np.arange(len(block.members)))
            lists = BatchRecommender(source, options, self.candidates, chosen).recommend_groups(
                rows
            )
            if chosen is not None and len(exhausted := np.flatnonzero(lists[:, 0] < 0)):
                batch = BatchRecommender(source, options, self.candidates)
                lists[exhausted] = batch.recommend_groups(rows.select_groups(exhausted))
            blocks.append(lists)
        return np.concatenate(blocks)

    def _recommend_least_seen(self, group: Groups) -> Ints:
        """Build the list of one group for which no unseen item is left."""
        indices, constraints, _ = self.candidates
        seen, disliked = self.source.seen, self.source.disliked
        indices = np.arange(self._item_count) if indices is None else indices
        is_candidate = np.isin(np.arange(self._item_count), indices)
        for excluded in (disliked, self._chosen):
            if excluded is not None:
                is_candidate[excluded.select_rows(group.members).indices] = False
        if seen is None or not is_candidate.any():
            return indices[:0]
        is_least_seen = find_least_seen(seen.select_rows(group.members), is_candidate)[0]
        columns = np.flatnonzero(is_least_seen[indices])
        candidates = Candidates(indices[columns], restrict_constraints(constraints, columns))
        options = replace(self.options, rule=self.rule, seen="allow", prefers_unseen=False)
        items: Ints = BatchRecommender(self.source, options, candidates).recommend_groups(group)[0]
        return items

    def iterate_blocks(self, groups: Groups) -> Iterator[tuple[ScoreMatrix, Groups]]:
        """Yield runs of groups with their scores: all users', once that is cheaper and fits."""
        self._requested_row_count += len(groups.members)
        user_count = len(self.source.users)
        max_row_count = _MAX_CELL_COUNT // self._scored_item_count
        needs_no_copy = (
            isinstance(self.source, GroupScores)
            and self.candidates.indices is None
            and self.options.scale is None
        )
        if self._requested_row_count >= user_count and (
            needs_no_copy or user_count <= max_row_count
        ):
            self._full_matrix = self._full_matrix or self._build_matrix(None)
        if self._full_matrix is not None and groups.group_count:
            yield from self._expand_groups(self._full_matrix, groups)
            return
        for block in _split_groups(groups, self._get_block_row_count()):
            users, rows = np.unique(block.members, return_inverse=True)
            yield from self._expand_groups(self._build_matrix(users), block._replace(members=rows))

    def _get_block_row_count(self) -> int:
        return _MAX_CELL_COUNT // self._scored_item_count

    def _score_candidates(self, user_indices: Ints | None) -> Floats:
        scores = build_scores(self.source, self.options, user_indices)
        indices = self.candidates.indices
        return scores if indices is None else scores.take(indices, axis=1)

    def _build_matrix(self, user_indices: Ints | None) -> ScoreMatrix:
        source, options = self.source, self.options
        scores = self._score_candidates(user_indices)
        exclusions = self._build_exclusions(user_indices)
        if exclusions is NO_EXCLUSIONS:
            scores = rescale_rows(scores, options.scale)
        is_masked = get_masked_items(source, options) is not None
        drops_unscored = source.drops_unscored or is_masked or exclusions is not NO_EXCLUSIONS
        has_probabilities = source.probability is not None and options.scale is None
        return ScoreMatrix(
            scores,
            source.missing_is_zero,
            drops_unscored,
            exclusions,
            has_probabilities,
            get_item_embeddings(source, self.candidates.indices),
        )

    def _build_exclusions(self, user_indices: Ints | None) -> Exclusions:
        if self.options.prefers_unseen:
            excluded = select_user_rows(self.source.seen, user_indices)
        else:
            excluded = get_excluded_items(self.source, self.options, user_indices)
        chosen = select_user_rows(self._chosen, user_indices)
        if chosen is not None and excluded is not None:
            is_new = ~np.isin(chosen.encode_pairs(), excluded.encode_pairs())
            excluded = excluded.merge_entries(chosen.filter_entries(is_new))
        if (excluded := chosen if excluded is None else excluded) is None:
            return NO_EXCLUSIONS
        indptr, items = excluded.indptr, excluded.indices
        if (indices := self.candidates.indices) is not None:
            columns = np.full(self._item_count, -1, np.int32)
            columns[indices] = np.arange(len(indices))
            items = columns[items]
            indptr, items = make_indptr(items >= 0)[indptr], items[items >= 0]
        # Copies are writable, so a stored model's arrays need no kernels of their own.
        return (indptr.copy(), items.copy()) if len(items) else NO_EXCLUSIONS

    def _expand_groups(
        self, matrix: ScoreMatrix, groups: Groups
    ) -> Iterator[tuple[ScoreMatrix, Groups]]:
        """Give each group rows of its own, since a scale depends on the group's exclusions."""
        scale, exclusions = self.options.scale, matrix.exclusions
        if scale is None or exclusions is NO_EXCLUSIONS:
            yield matrix, groups
            return
        for block in _split_groups(groups, _MAX_EXPANDED_CELL_COUNT // self._item_count):
            scores = gather_group_scores(matrix.scores, exclusions, block.members, block.indptr)
            expanded = ScoreMatrix(
                rescale_rows(scores, scale),
                self.source.missing_is_zero,
                True,
                item_embeddings=matrix.item_embeddings,
            )
            yield expanded, block._replace(members=np.arange(len(scores)))


class _EstimatingBatch(BatchRecommender):
    """Like `batch`, but on the estimates and among the items of `estimator`."""

    def __init__(self, batch: BatchRecommender, estimator: Estimator) -> None:
        indices = self._columns = batch.candidates.indices
        if (items := estimator.items) is not None and indices is not None:
            indices = indices[np.isin(indices, items)]
            self._columns = np.searchsorted(items, indices)
        candidates = Candidates(items if indices is None else indices)
        super().__init__(batch.source, batch.options, candidates)
        self._estimator = estimator
        self._scored_item_count = self._item_count if items is None else len(items)

    def _get_block_row_count(self) -> int:
        """Keep blocks small enough for the allocator to reuse, which avoids page faults."""
        cell_count = min(_MAX_CELL_COUNT, _ESTIMATED_CELLS_PER_THREAD * get_thread_count())
        return cell_count // self._scored_item_count

    def _score_candidates(self, user_indices: Ints | None) -> Floats:
        assert isinstance(self.source, ModelSource)
        scores = self._estimator.estimate_scores(*self.source.select_histories(user_indices))
        return scores if self._columns is None else scores.take(self._columns, axis=1)


def _split_groups(groups: Groups, max_member_count: int) -> Iterator[Groups]:
    """Yield runs of groups with at most `max_member_count` members, or with one group."""
    first = 0
    while first < groups.group_count:
        stop = np.searchsorted(groups.indptr, groups.indptr[first] + max_member_count, "right") - 1
        block = groups.slice_groups(first, max(first + 1, int(stop)))
        yield block
        first += block.group_count


def build_list_frame(labels: pl.Series, lists: Ints, items: IdMap) -> pl.DataFrame:
    """Convert lists of item indices to rows of group, rank and item."""
    group_count, length = lists.shape
    groups = np.repeat(np.arange(group_count, dtype=np.uint32), length)
    ranks, chosen = np.tile(np.arange(1, length + 1), group_count), lists.ravel()
    if group_count and lists[:, -1].min() < 0:
        groups, ranks, chosen = groups[chosen >= 0], ranks[chosen >= 0], chosen[chosen >= 0]
    return pl.DataFrame(
        {"group": labels.gather(groups), "rank": ranks, "item": items.get_id_series(chosen)}
    )


def emit_warnings(messages: Iterable[str]) -> None:
    """Warn the caller of a public function whose result has no `notes`."""
    for message in messages:
        warnings.warn(message, stacklevel=3)
