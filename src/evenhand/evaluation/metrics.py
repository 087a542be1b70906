"""Group ranking metrics on held-out items (GFAR paper, Eq. 9 to 12)."""

from typing import NamedTuple

import numpy as np

from evenhand.data.groups import Groups
from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import jit_noalloc

_MEMBER_METRICS = ("recall", "ndcg", "dfh", "precision")
RANKING_METRICS = (
    "zrecall",
    *(f"{name}_{statistic}" for name in _MEMBER_METRICS for statistic in ("mean", "min", "minmax")),
)
METRICS = (*RANKING_METRICS, "least_satisfaction", "seen")
CO_RATED_METRICS = ("someone_disliked", "all_liked", "dislike_share")
LOWER_IS_BETTER = ("zrecall", "seen", "dislike_share", "someone_disliked")


class GroundTruth(NamedTuple):
    """Each user's relevant test items (CSR) with their gains, and the user's ideal DCG."""

    indptr: Ints
    indices: Ints
    gains: Floats
    ideal_dcg: Floats
    discounts: Floats


def build_ground_truth(
    test: InteractionMatrix, scale: RatingScale, length: int, graded: bool
) -> GroundTruth:
    """Build the ground truth. Graded gains run from 1 to 3: 2^(r − 3) − 1 on a 1 to 5 scale."""
    relevant = test.filter_entries(scale.find_likes(test.values))
    gains = np.ones(len(relevant.indices))
    if graded and scale.kind == "ratings" and scale.high > scale.liked:
        levels = (relevant.values.astype(float) - scale.liked) / (scale.high - scale.liked)
        gains = 2 ** (1 + levels) - 1
    users = relevant.row_indices
    ranks = np.arange(len(users)) - relevant.indptr[users]
    sorted_gains = gains[np.lexsort((-gains, users))]
    ideal_dcg = np.bincount(
        users, sorted_gains * (ranks < length) / np.log2(ranks + 2), len(relevant)
    )
    discounts = 1 / np.log2(np.arange(length) + 2)
    return GroundTruth(relevant.indptr, relevant.indices, gains, ideal_dcg.astype(float), discounts)


def compute_ranking_metrics(
    truth: GroundTruth, groups: Groups, lists: Ints, item_count: int, paper_protocol: bool = False
) -> Floats:
    """Return groups × `RANKING_METRICS`.

    Members without relevant items are skipped, and a group of only such members gets NaN. With
    `paper_protocol` they score 0, except in zRecall's numerator and Recall's minimum.
    """
    out = np.zeros((groups.group_count, len(RANKING_METRICS)))
    ranks, scratch = np.full(item_count + 1, -1), np.empty(len(_MEMBER_METRICS))
    _evaluate_groups(
        truth, groups.members, groups.indptr, lists, paper_protocol, ranks, scratch, out
    )
    return out


def compute_seen_fractions(train: InteractionMatrix, groups: Groups, lists: Ints) -> Floats:
    """Return the fraction of each group's list that some member has in `train`."""
    counts, last_group = np.zeros(groups.group_count), np.full(train.item_count, -1)
    _count_seen_items(
        train.indptr, train.indices, groups.members, groups.indptr, lists, last_group, counts
    )
    counts /= np.maximum(1, (lists >= 0).sum(axis=1))
    return counts


@jit_noalloc
def _count_seen_items(
    indptr: Ints,
    indices: Ints,
    members: Ints,
    group_indptr: Ints,
    lists: Ints,
    last_group: Ints,
    counts: Floats,
) -> None:
    for group in range(len(lists)):
        for user in members[group_indptr[group] : group_indptr[group + 1]]:
            for item in indices[indptr[user] : indptr[user + 1]]:
                last_group[item] = group
        for item in lists[group]:
            counts[group] += item >= 0 and last_group[item] == group


@jit_noalloc
def _evaluate_member(truth: GroundTruth, user: int, ranks: Ints, values: Floats) -> None:
    hit_count, dcg, dfh = 0, 0.0, 0.0
    for entry in range(truth.indptr[user], truth.indptr[user + 1]):
        rank = ranks[truth.indices[entry]]
        if rank >= 0:
            hit_count += 1
            dcg += truth.gains[entry] * truth.discounts[rank]
            dfh = max(dfh, truth.discounts[rank])
    values[0] = hit_count / (truth.indptr[user + 1] - truth.indptr[user]) if hit_count else 0.0
    values[1] = dcg / truth.ideal_dcg[user] if hit_count else 0.0
    values[2] = dfh
    values[3] = hit_count / len(truth.discounts)


@jit_noalloc
def _evaluate_groups(
    truth: GroundTruth,
    members: Ints,
    indptr: Ints,
    lists: Ints,
    paper_protocol: bool,
    ranks: Ints,
    values: Floats,
    out: Floats,
) -> None:
    for group in range(len(lists)):
        row, member_count = out[group], 0
        for rank in range(lists.shape[1]):
            ranks[lists[group, rank]] = rank  # Padding (-1) hits the spare last element.
        for metric in range(len(values)):
            row[2 + 3 * metric] = np.inf
        for user in members[indptr[group] : indptr[group + 1]]:
            has_relevant = truth.indptr[user + 1] > truth.indptr[user]
            if has_relevant or paper_protocol:
                member_count += 1
                _evaluate_member(truth, user, ranks, values)
                row[0] += has_relevant and values[0] == 0
                for metric in range(0 if has_relevant else 1, len(values)):
                    column = 1 + 3 * metric
                    row[column] += values[metric]
                    row[column + 1] = min(row[column + 1], values[metric])
                    row[column + 2] = max(row[column + 2], values[metric])
        row[0] /= member_count
        for column in range(1, len(row), 3):
            row[column] /= member_count
            if row[column + 2] > 0:
                row[column + 2] = row[column + 1] / row[column + 2]
            else:
                row[column + 1] = row[column + 2] = row[
                    column
                ]  # 0, or NaN if no member is evaluated
        for item in lists[group]:
            ranks[item] = -1
