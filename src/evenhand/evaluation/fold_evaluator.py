"""Evaluate one trained model on one test split."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from evenhand.api.recommender import Recommender
from evenhand.data.groups import Groups
from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.evaluation.co_rated import choose_from_pools
from evenhand.evaluation.design import Design
from evenhand.evaluation.enjoyment import compute_rating_metrics
from evenhand.evaluation.merged_profile import MergedProfile, recommend_for_merged_profiles
from evenhand.evaluation.metrics import (
    METRICS,
    build_ground_truth,
    compute_ranking_metrics,
    compute_seen_fractions,
)
from evenhand.evaluation.reliability import ReliabilityAccumulator
from evenhand.pipeline.batch import BatchRecommender
from evenhand.pipeline.candidates import Candidates
from evenhand.pipeline.options import RecommendOptions, get_list_length
from evenhand.pipeline.sources import ModelSource, get_excluded_items
from evenhand.rules import Average, Rule
from evenhand.rules.engine.aggregation import AggregationInput
from evenhand.rules.maxmin.options import build_owa_weights
from evenhand.utils.arrays import Floats, Ints

_MAX_CHUNK_SCORE_COUNT = 1 << 20


def _iter_list_scores(
    batch: BatchRecommender, groups: Groups, lists: Ints
) -> Iterator[tuple[Ints, Ints, Floats, Floats]]:
    """Yield group indices, members, groups × members × ranks scores and fill values, by size.

    A missing score, and the padding of a short list, are NaN.
    """
    columns = lists
    if batch.candidates.indices is not None:
        columns = np.append(np.argsort(batch.candidates.indices), -1)[lists]
    offset, length = 0, lists.shape[1]
    for matrix, block in batch.iterate_blocks(groups):
        fill_values = AggregationInput(matrix, block, length).get_fill_values()
        for size in np.unique(block.sizes):
            indices = np.flatnonzero(block.sizes == size)
            chunk_count = 1 + len(indices) * size * length // _MAX_CHUNK_SCORE_COUNT
            for chunk in np.array_split(indices, chunk_count):
                rows = block.members[block.indptr[chunk, None] + np.arange(size)]
                users = groups.members[groups.indptr[offset + chunk, None] + np.arange(size)]
                selected = columns[offset + chunk, None]
                scores = np.where(selected < 0, np.nan, matrix.scores[rows[..., None], selected])
                yield offset + chunk, users, scores, fill_values[chunk]
        offset += block.group_count


class FoldEvaluator:
    """Generates a recommender's group lists, and scores them against the `test` split."""

    def __init__(
        self,
        recommender: Recommender,
        test: InteractionMatrix,
        design: Design,
        rng: np.random.Generator,
        has_guest_row: bool = False,
    ) -> None:
        self._design = design
        self._recommender = recommender
        self._test = test
        self._train = recommender.histories
        self._list_length = get_list_length(design.k, test.item_count)
        is_graded = design.gain == "graded"
        self._truth = build_ground_truth(test, recommender.scale, self._list_length, is_graded)
        fields = {
            field.name: getattr(recommender.source, field.name)
            for field in dataclasses.fields(ModelSource)
        }
        fields["has_guest_row"] = has_guest_row
        source = self._source = _ColdStartSource(**fields)
        if design.unit_scores:
            fields |= {"missing_is_zero": True, "probability": None}
            source = _UnitScoreSource(**fields)
        options = RecommendOptions(design.k, Average(), seen=design.seen, scale=design.scale)
        # Shuffled, because rules break ties by index and low item ids are often popular.
        candidates = Candidates(rng.permutation(test.item_count))
        self._batch = BatchRecommender(source, options, candidates)
        self._utility_batch: BatchRecommender | None = None

    def _get_batch(self, rule: Rule) -> BatchRecommender:
        """Return the batch recommender that has the kind of scores that `rule` takes."""
        if not rule.uses_enjoyment or self._recommender.enjoyment is None:
            return self._batch
        if self._utility_batch is None:
            options = dataclasses.replace(self._batch.options, rule=rule)
            source, candidates = self._source, self._batch.candidates
            self._utility_batch = BatchRecommender(source, options, candidates)
        return self._utility_batch

    def recommend_lists(self, groups: Groups, rule: Rule, pools: list[Ints] | None = None) -> Ints:
        """Return groups × ranks item indices, padded with -1. With `pools`, one from each pool."""
        batch = self._get_batch(rule)
        if pools is not None:
            return choose_from_pools(batch.source, rule, self._design.scale, groups, pools)
        if isinstance(rule, MergedProfile):
            order = self._batch.candidates.indices
            excluded = get_excluded_items(self._batch.source, self._batch.options)
            return recommend_for_merged_profiles(
                self._recommender, groups, self._list_length, order, excluded
            )
        return batch.recommend_groups(groups, rule)

    def compute_ranking_metrics(self, groups: Groups, lists: Ints) -> Floats:
        """Return groups × `RANKING_METRICS`."""
        item_count, paper_protocol = self._train.item_count, self._design.paper_protocol
        return compute_ranking_metrics(self._truth, groups, lists, item_count, paper_protocol)

    def compute_metrics(self, groups: Groups, lists: Ints) -> Floats:
        """Return groups × `Design.built_in_metric_names`."""
        design, columns = self._design, dict[str, Floats]()
        if not design.is_co_rated:
            columns |= zip(METRICS, self._compute_list_metrics(groups, lists).T, strict=True)
        if design.built_in_metric_names != METRICS:
            columns |= compute_rating_metrics(self._test, self._recommender.scale, groups, lists)
        return np.column_stack([columns[name] for name in design.built_in_metric_names])

    def _compute_list_metrics(self, groups: Groups, lists: Ints) -> Floats:
        """Return groups × `METRICS`. Satisfaction uses the model's scores, for every rule."""
        weights = build_owa_weights(self._design.satisfaction, self._list_length)
        minimums = np.empty(groups.group_count)
        for indices, _, scores, fill_values in _iter_list_scores(self._batch, groups, lists):
            filled = np.where(np.isnan(scores), fill_values[:, None, None], scores)
            filled.sort()
            minimums[indices] = np.einsum("gmk,k->gm", filled, weights[::-1]).min(axis=1)
        seen = compute_seen_fractions(self._train, groups, lists)
        return np.column_stack([self.compute_ranking_metrics(groups, lists), minimums, seen])

    def compute_reliability(self, groups: Groups, lists: Ints) -> Floats:
        """Return calibration sums for `LIST_EVENTS`, from the unscaled probabilities."""
        is_rescaled = self._design.scale or self._design.unit_scores
        options = RecommendOptions(self._list_length, Average(), seen="unless-all")
        batch = BatchRecommender(self._source, options) if is_rescaled else self._batch
        accumulator = ReliabilityAccumulator(self._truth, self._train.item_count)
        for indices, users, probabilities, _ in _iter_list_scores(batch, groups, lists):
            accumulator.add_predictions(users, lists[indices], probabilities)
        return accumulator.sums


class _ColdStartSource(ModelSource):
    """Scores a user whose entries are all held out as a guest with no history."""

    def score_users(self, user_indices: Ints | None) -> Floats:
        scores = super().score_users(user_indices)
        is_cold = self.seen.row_lengths[slice(None) if user_indices is None else user_indices] == 0
        if is_cold.any() and not (self.scorer.gives_probabilities or self.has_utilities):
            scores[is_cold] = self.fallback_scores
        return scores


class _UnitScoreSource(_ColdStartSource):
    """Scores divided by the highest rating, and clipped to [0, 1]."""

    def score_users(self, user_indices: Ints | None) -> Floats:
        scores = super().score_users(user_indices)
        scores /= max(float(self.scale.transform_values(np.array(self.scale.high))), 0) or 1
        return scores.clip(0, 1, out=scores)
