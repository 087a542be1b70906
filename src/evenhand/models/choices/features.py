"""The features of each item for one group: its members' taste, and evidence from the graph."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale, make_indptr
from evenhand.models.adapters import supports_fold_in
from evenhand.models.base import Scorer
from evenhand.models.choices.graph import Relation, SparseVector
from evenhand.utils.arrays import Floats, Ints

# Stored weights index these rows, so a change to a feature needs a new model file version.
TASTE, TASTE_SHIFT, CHOICE_TASTE, REPEATS, POPULARITY = range(5)
SIMILAR_GROUPS, SHARED_MEMBERS, CONTEXT = slice(5, 9), slice(9, 13), slice(13, 16)
GRAPH = slice(SIMILAR_GROUPS.start, SHARED_MEMBERS.stop)
FEATURE_COUNT = CONTEXT.stop

SOURCES = {
    "members' histories": slice(TASTE, TASTE_SHIFT),
    "own choices": slice(TASTE_SHIFT, POPULARITY),
    "popularity among groups": slice(POPULARITY, POPULARITY + 1),
    "groups with similar choices": SIMILAR_GROUPS,
    "groups with shared members": SHARED_MEMBERS,
}
"""The feature rows of each source of evidence."""

_TASTE_FLOOR = 0.01  # relative to the row's mean
_HISTORY_PSEUDOCOUNT = 3
_GRAPH_RESOLUTION = 10_000


class GroupQuery(NamedTuple):
    """What the features need to know about one group."""

    taste: Floats  # from `average_tastes`
    choice_taste: Floats  # from `compute_choice_tastes`
    history_length: float  # the mean over members
    users: Ints  # -1 for a guest
    chosen: Ints  # an item index for each time that it was chosen
    group_index: int  # -1 if the group is not stored


def compute_tastes(scores: Floats, is_probability: bool) -> Floats:
    """Map each row of `scores` monotonically to positive values that behave like probabilities."""
    tastes = np.nan_to_num(scores.astype(np.float32, copy=False), nan=0, posinf=0, neginf=0)
    if not is_probability:
        centered = tastes - tastes.mean(axis=1, keepdims=True, dtype=np.float64)
        deviations = centered.std(axis=1, keepdims=True) + 1e-30
        inputs = (centered * (2 / deviations) - 2).astype(np.float32)
        # Softplus, which np.logaddexp computes several times more slowly.
        tastes = np.maximum(inputs, 0) + np.log1p(np.exp(-np.abs(inputs)))
    return np.asarray(tastes + (_TASTE_FLOOR * tastes.mean(axis=1, keepdims=True) + 1e-12))


def average_tastes(tastes: Floats, histories: InteractionMatrix) -> Floats:
    """Return each item's mean taste over the members who have not seen it, or else over all."""
    is_counted = ~histories.to_mask()
    is_counted |= ~is_counted.any(axis=0)
    return np.asarray((tastes * is_counted).sum(axis=0) / is_counted.sum(axis=0, dtype=np.float32))


def compute_choice_tastes(
    scorer: Scorer, scale: RatingScale, chosen: Sequence[Ints], item_count: int
) -> Floats:
    """Return, for each array of `chosen`, the taste of a new user who liked exactly those items."""
    if not supports_fold_in(scorer) or not any(map(len, chosen)):
        return np.ones((len(chosen), item_count), np.float32)
    rows = [np.unique(items) for items in chosen]
    indices = np.concatenate(rows).astype(np.int32)
    likes = np.full(len(indices), scale.liked, np.float32)
    indptr = make_indptr(np.array([len(row) for row in rows]))
    matrix = InteractionMatrix(indptr, indices, likes, item_count)
    scores = scorer.score_items(matrix, np.full(len(rows), -1))
    return compute_tastes(scores, scorer.gives_probabilities)


class ChoiceGraph:
    """The statistics of all groups, which hold no learned weight."""

    def __init__(self, rosters: Relation, choices: Relation) -> None:
        self._rosters, self._choices = rosters, choices
        self._mean_degree = choices.column_degrees.mean()
        self._popularity = np.log((choices.column_degrees + 0.5) / (self._mean_degree + 0.5))

    def fill_features(self, query: GroupQuery, out: Floats) -> None:
        """Write the popularity and graph rows of `out`. The group is never its own neighbour."""
        rosters, choices, index = self._rosters, self._choices, query.group_index
        out[POPULARITY] = -np.log(2 * self._mean_degree + 1)  # An item that is newer than the graph
        out[POPULARITY, : len(self._popularity)] = self._popularity
        items, users = np.unique(query.chosen), query.users[query.users >= 0]
        one_step = choices.propagate_columns(SparseVector.from_indices(items), 0.5, index)
        two_steps = choices.propagate_columns(one_step, 1.0, index)
        neighbors = rosters.find_groups(SparseVector.from_indices(users), 0.5, index)
        by_members = choices.find_columns(neighbors)
        vectors = (
            one_step,
            two_steps,
            choices.propagate_columns(two_steps, 1.0, index),
            choices.find_columns(choices.find_similar_groups(items, index, 6)),
            by_members,
            choices.propagate_columns(by_members, 1.0, index),
            choices.find_columns(rosters.find_groups(rosters.find_columns(neighbors), 1.0, index)),
            choices.find_columns(rosters.find_similar_groups(users, index, 3)),
        )
        for row, (indices, weights) in zip(out[GRAPH], vectors, strict=True):
            if len(indices):
                row[indices] = 0.4 * np.log1p(weights * (_GRAPH_RESOLUTION / weights.sum()))


def compute_features(graph: ChoiceGraph | None, query: GroupQuery) -> Floats:
    """Return a `FEATURE_COUNT` × items array. Without a `graph`, its rows are 0."""
    features = np.zeros((FEATURE_COUNT, len(query.taste)), np.float32)
    features[TASTE] = np.log(query.taste / query.taste.mean())
    choice_count = len(query.chosen)
    share = choice_count / (choice_count + query.history_length + _HISTORY_PSEUDOCOUNT)
    if choice_count and query.choice_taste.max() > query.choice_taste.min():
        features[CHOICE_TASTE] = np.log(query.choice_taste / query.choice_taste.mean())
        features[TASTE_SHIFT] = share * (features[CHOICE_TASTE] - features[TASTE])
    np.add.at(features[REPEATS], query.chosen, 1)
    features[REPEATS, query.chosen] = 1 + np.log(features[REPEATS, query.chosen])
    if graph is not None:
        graph.fill_features(query, features)
    context = np.log1p(choice_count), np.log(len(query.users)), np.log1p(query.history_length) / 2
    features[CONTEXT] = np.array(context)[:, None]
    return features
