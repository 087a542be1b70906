"""The co-rated protocol: choose one of several held-out items that every member has rated."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from evenhand.data.groups import Groups
from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.data.splits import Split, split_by_mask
from evenhand.evaluation.design import check_count
from evenhand.evaluation.synthetic import DEFAULT_GROUP_COUNT, MAX_GROUP_COUNT, MAX_GROUP_SIZE
from evenhand.pipeline.scaling import Scaling, rescale_rows
from evenhand.pipeline.sources import ScoreSource, get_item_embeddings
from evenhand.readers.ratings import Interactions
from evenhand.rules import Rule
from evenhand.rules.engine.aggregation import AggregationInput
from evenhand.rules.engine.score_matrix import ScoreMatrix
from evenhand.utils.arrays import Ints
from evenhand.utils.errors import EvenhandError, format_count

MIN_COMMON_COUNT, MAX_POOL_SIZE = 6, 10
_MAX_ROUND_COUNT, _MAX_ATTEMPT_COUNT = 3, 300_000
_MAX_CHUNK_SCORE_COUNT = 1 << 22


def find_common_items(matrix: InteractionMatrix, members: Ints) -> Ints:
    """Return the items that all of `members` have rated."""
    rows = (matrix.indices[matrix.indptr[user] : matrix.indptr[user + 1]] for user in members)
    return functools.reduce(functools.partial(np.intersect1d, assume_unique=True), rows)


def split_members(groups: Groups) -> list[Ints]:
    """Return each group's user indices."""
    return np.split(groups.members, groups.indptr[1:-1])


def generate_co_rated_groups(
    matrix: InteractionMatrix, size: int, count: int | None, seed: int
) -> tuple[Ints, list[str]]:
    """Return disjoint random groups with enough common items, as groups × `size`, and notes."""
    target = DEFAULT_GROUP_COUNT if count is None else count
    check_count("Group size", size, MAX_GROUP_SIZE)
    check_count("Group count", target, MAX_GROUP_COUNT)
    rng = np.random.default_rng([seed, size])
    groups = list(itertools.islice(_sample_disjoint_groups(matrix, size, rng), target))
    prefix = (
        f"Found {format_count(len(groups), 'disjoint group')} of {size} with "
        f"{MIN_COMMON_COUNT} or more rated items in common"
    )
    if len(groups) < (count or 1):
        raise EvenhandError(f"{prefix}. Request fewer or smaller groups, or another split.")
    return np.array(groups), [f"{prefix}, and used those."] if len(groups) < target else []


def _sample_disjoint_groups(
    matrix: InteractionMatrix, size: int, rng: np.random.Generator
) -> Iterator[Ints]:
    is_available = matrix.row_lengths >= MIN_COMMON_COUNT
    for _ in range(_MAX_ROUND_COUNT):
        users = rng.permutation(np.flatnonzero(is_available))
        for members in users[len(users) % size :].reshape(-1, size)[:_MAX_ATTEMPT_COUNT]:
            if len(find_common_items(matrix, members)) >= MIN_COMMON_COUNT:
                is_available[members] = False
                yield members


def split_co_rated(
    data: Interactions, groups: Groups, rng: np.random.Generator
) -> tuple[Split, list[Ints]]:
    """Hold out a pool of each group's common items from all its members. Also return the pools.

    A pool is shuffled, because rules break ties by index.
    """
    matrix, pools = data.matrix, []
    is_test = np.zeros(len(matrix.indices), np.bool_)
    for members in split_members(groups):
        pools.append(rng.permutation(find_common_items(matrix, members))[:MAX_POOL_SIZE])
        for user in members:
            start, stop = matrix.indptr[user : user + 2]
            is_test[start + np.searchsorted(matrix.indices[start:stop], pools[-1])] = True
    if is_test.all():
        raise EvenhandError(
            "split='co-rated' holds out every rating of this data, and leaves none for training. "
            "Give more ratings, or request fewer groups."
        )
    return split_by_mask(matrix, is_test, data.times), pools


def choose_from_pools(
    source: ScoreSource, rule: Rule, scale: Scaling, groups: Groups, pools: list[Ints]
) -> Ints:
    """Return groups × 1 item indices: the choice of `rule` from each group's pool."""
    rule, choices = rule.bind_members(None), np.empty((groups.group_count, 1), np.int64)
    chunk_size = 1 + _MAX_CHUNK_SCORE_COUNT // (len(source.lookup.items) * int(groups.sizes.max()))
    for start in range(0, groups.group_count, chunk_size):
        chunk = groups.slice_groups(start, min(start + chunk_size, groups.group_count))
        scores = np.split(source.score_users(chunk.members), chunk.indptr[1:-1])
        for index, rows in enumerate(scores, start):
            matrix = ScoreMatrix(
                rescale_rows(rows.take(pools[index], axis=1), scale),
                source.missing_is_zero,
                False,
                has_probabilities=source.probability is not None and scale is None,
                item_embeddings=get_item_embeddings(source, pools[index]),
            )
            inputs = AggregationInput(matrix, groups.slice_groups(index, index + 1), 1)
            if rule.needs_ids:
                inputs.attach_ids(source.users, source.lookup.items, pools[index])
            inputs.groups = inputs.groups._replace(members=np.arange(len(rows)))
            column = rule.aggregate_scores(inputs).items[0, 0]
            choices[index] = pools[index][column] if column >= 0 else -1
    return choices
