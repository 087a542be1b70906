"""The profile aggregation baseline, which treats a group as one user."""

from dataclasses import dataclass

import numpy as np

from evenhand.api.recommender import Recommender
from evenhand.data.groups import Groups, make_weighted_groups
from evenhand.data.ids import IdMap
from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale, make_indptr
from evenhand.pipeline.batch import BatchRecommender
from evenhand.pipeline.candidates import Candidates
from evenhand.pipeline.options import RecommendOptions
from evenhand.pipeline.sources import GroupScores
from evenhand.rules import Average, Rule
from evenhand.rules.engine.aggregation import AggregationInput, AggregationResult
from evenhand.utils.arrays import Ints
from evenhand.utils.errors import EvenhandError

_MAX_CHUNK_ENTRY_COUNT = 1 << 20
_MAX_CHUNK_SCORE_COUNT = 1 << 22


@dataclass(frozen=True, kw_only=True)
class MergedProfile(Rule):
    """The top items for one pseudo-user who has all the members' interactions."""

    name = "merged-profile"
    summary = "The group as one user."
    weighted = False

    def aggregate_scores(self, inputs: AggregationInput) -> AggregationResult:
        raise EvenhandError(
            f"{self.name} needs the members' histories, not their scores. Use it in evaluate."
        )


def merge_profiles(
    matrix: InteractionMatrix, scale: RatingScale, groups: Groups
) -> tuple[InteractionMatrix, Ints]:
    """Return a merged row per group (mean ratings, summed plays), and each entry's member count."""
    rows, item_count = matrix.select_rows(groups.members), matrix.item_count
    group_indices = np.repeat(np.arange(groups.group_count), groups.sizes)[rows.row_indices]
    cells, entries, counts = np.unique(
        group_indices * item_count + rows.indices, return_inverse=True, return_counts=True
    )
    values = np.bincount(entries, rows.values) / (counts if scale.kind == "ratings" else 1)
    shape = (groups.group_count, item_count)
    merged = InteractionMatrix.from_pairs(cells // item_count, cells % item_count, values, shape)
    return merged, counts


def recommend_for_merged_profiles(
    recommender: Recommender,
    groups: Groups,
    length: int,
    order: Ints | None,
    excluded: InteractionMatrix | None,
) -> Ints:
    """Return groups × `length` item indices, without `excluded`. `order` breaks ties."""
    matrix, item_count = recommender.histories, len(recommender.items)
    entries = make_indptr(matrix.row_lengths[groups.members])[groups.indptr[:-1]]
    indices = np.arange(groups.group_count)
    chunk_ids = entries // _MAX_CHUNK_ENTRY_COUNT + indices * item_count // _MAX_CHUNK_SCORE_COUNT

    def recommend_chunk(chunk: Groups) -> Ints:
        profiles, counts = merge_profiles(matrix, recommender.scale, chunk)
        try:
            scores = recommender.scorer.score_items(profiles, np.full(chunk.group_count, -1))
        except EvenhandError as error:
            raise EvenhandError(f"merged-profile makes each group a guest. {error}") from error
        # As for every rule, an item has no utility for the members who have seen it.
        unseen = 1 - counts / chunk.sizes[profiles.row_indices]
        cells = profiles.row_indices, profiles.indices
        discounted = np.minimum(scores[cells], scores[cells] * unseen)
        scores[cells] = np.where(unseen > 0, discounted, np.nan)
        if excluded is not None:
            merge_profiles(excluded, recommender.scale, chunk)[0].fill_dense(scores, np.nan)
        profile_ids = IdMap(range(chunk.group_count))
        source = GroupScores(profile_ids, recommender.lookup, scores, drops_unscored=True)
        batch = BatchRecommender(source, RecommendOptions(length, Average()), Candidates(order))
        sizes = np.ones(chunk.group_count, np.int64)
        return batch.recommend_groups(make_weighted_groups(np.arange(len(sizes)), sizes))

    chunks = np.split(indices, np.flatnonzero(np.diff(chunk_ids)) + 1)
    return np.concatenate([recommend_chunk(groups.select_groups(chunk)) for chunk in chunks])
