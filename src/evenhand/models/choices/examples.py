"""Training examples for the choice model: held-out choices, with sampled negatives."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale, gather_segments
from evenhand.models.adapters import supports_fold_in
from evenhand.models.base import Scorer
from evenhand.models.choices.features import (
    GRAPH,
    POPULARITY,
    TASTE,
    ChoiceGraph,
    GroupQuery,
    average_tastes,
    compute_choice_tastes,
    compute_features,
    compute_tastes,
)
from evenhand.models.choices.graph import Relation
from evenhand.models.choices.weights import Examples
from evenhand.utils.arrays import Bools, Floats, Ints
from evenhand.utils.jit import make_slices

_MAX_TARGET_COUNT, _MIN_TARGET_COUNT = 4000, 1000
_MAX_FOLD_COUNT = 10
_MAX_TOTAL_CELL_COUNT = 20_000_000  # groups × items whose features are computed
_NEGATIVE_COUNT = 63
_NEW_GROUP_RATE = 0.25
_MAX_MEMBER_COUNT = 32
_MAX_BLOCK_CELL_COUNT = 8_000_000


def _get_row(matrix: InteractionMatrix, row: int) -> slice:
    return slice(matrix.indptr[row], matrix.indptr[row + 1])


@dataclass(frozen=True)
class ExampleBuilder:
    """Holds out choices in folds, each from every statistic and from the members' histories."""

    rosters: InteractionMatrix
    choices: InteractionMatrix
    histories: InteractionMatrix
    scale: RatingScale
    scorer: Scorer
    allows_repeats: bool
    rng: np.random.Generator

    def build_examples(self, targets: Ints) -> Examples | None:
        """Hold out the entries `targets`. Return None if none can be predicted from the rest."""
        if not len(targets):
            return None
        fold_count = -(-_MAX_FOLD_COUNT * len(targets) // int(self.choices.values.sum()))
        # Consecutive targets of a group go to different folds.
        targets = targets[self.choices.row_indices[targets].argsort(kind="stable")]
        rosters = Relation(self.rosters)
        folds = [targets[fold::fold_count] for fold in range(min(fold_count, len(targets)))]
        parts = [part for fold in folds for part in self._iterate_fold(rosters, fold)]
        return Examples(*map(np.concatenate, zip(*parts, strict=True))) if parts else None

    def sample_targets(self) -> tuple[Ints, Bools]:
        """Sample entries of `choices`, and mark those that are in a member's history.

        Unmarked entries are preferred: the scorer was trained on the others, a target leak.
        """
        choices = self.choices
        entries = np.flatnonzero(self.rosters.row_lengths[choices.row_indices])
        if self.allows_repeats:
            entries = np.repeat(entries, choices.values[entries].astype(np.int64))
        entries = self.rng.permutation(entries)[: 4 * _MAX_TARGET_COUNT]
        groups, items = choices.row_indices[entries], choices.indices[entries]
        indptr, slots = gather_segments(self.rosters.indptr, groups)
        lengths = np.diff(indptr)
        pairs = self.rosters.indices[slots].astype(np.int64) * self.histories.item_count
        pairs += np.repeat(items, lengths)
        seen_pairs = np.append(self.histories.encode_pairs(), np.iinfo(np.int64).max)
        is_seen = np.zeros(len(entries), np.bool_)
        owners = np.repeat(np.arange(len(entries)), lengths)
        is_seen[owners[seen_pairs[seen_pairs.searchsorted(pairs)] == pairs]] = True
        is_deferred = is_seen & (not self.allows_repeats)  # Deferral would understate repeats.
        count = min(_MAX_TARGET_COUNT, int((~is_deferred).sum()))
        if len(choices) * choices.item_count > _MAX_TOTAL_CELL_COUNT:
            count = min(count, _MAX_TOTAL_CELL_COUNT // choices.item_count)
        sample = is_deferred.argsort(kind="stable")[: max(count, _MIN_TARGET_COUNT)]
        return entries[sample], is_seen[sample]

    def _iterate_fold(self, rosters: Relation, entries: Ints) -> Iterator[Examples]:
        """Yield the examples of each group that has some of the held-out `entries`."""
        choices, item_count = self.choices, self.choices.item_count
        counts = choices.values if self.allows_repeats else np.ones_like(choices.values)
        counts = counts - np.bincount(entries, minlength=len(counts)).astype(np.float32)
        train = replace(choices, values=counts).filter_entries(counts > 0)
        relation = Relation(train)
        graph = ChoiceGraph(rosters, relation)
        # An item that only the held-out choice names would be unknown when it is predicted.
        is_known = relation.column_degrees > 0
        is_known |= self.histories.get_item_stats(self.scale.liked)[0] > 0
        groups, starts = np.unique(choices.row_indices[entries], return_index=True)
        held_out = np.split(choices.indices[entries], starts[1:])
        member_count = min(_MAX_MEMBER_COUNT, int(self.rosters.row_lengths[groups].max()))
        block_size = max(1, _MAX_BLOCK_CELL_COUNT // (member_count * item_count))
        for block in make_slices(len(groups), block_size):
            queries = self._iterate_queries(train, groups[block], held_out[block])
            for (query, seen), items in zip(queries, held_out[block], strict=True):
                # Seen items are neither targets nor negatives: the seen policy decides on them.
                is_negative = is_known.copy()
                is_negative[seen] = False
                is_negative[query.chosen] = self.allows_repeats
                is_negative[items] = False
                targets = items[is_known[items]]
                if not (len(targets) and is_negative.any()):
                    continue
                yield self._sample_negatives(compute_features(graph, query), targets, is_negative)
                targets = targets[self.rng.random(len(targets)) < _NEW_GROUP_RATE]
                if len(targets) and len(query.chosen):
                    is_negative[query.chosen] = False
                    targets = np.setdiff1d(targets, query.chosen)
                    if len(targets) and is_negative.any():
                        features = compute_features(graph, query._replace(chosen=query.chosen[:0]))
                        yield self._sample_negatives(features, targets, is_negative)

    def _iterate_queries(
        self, train: InteractionMatrix, groups: Ints, held_out: list[Ints]
    ) -> Iterator[tuple[GroupQuery, Ints]]:
        """Yield each group's query and its members' seen items, without its `held_out` items."""
        item_count = train.item_count
        rosters = [self.rosters.indices[_get_row(self.rosters, group)] for group in groups]
        samples = [self.rng.permutation(users)[:_MAX_MEMBER_COUNT] for users in rosters]
        chosen = [
            np.repeat(train.indices[row], train.values[row].astype(np.int64))
            for row in (_get_row(train, group) for group in groups)
        ]
        choice_tastes = compute_choice_tastes(self.scorer, self.scale, chosen, item_count)
        sizes, users = [len(sample) for sample in samples], np.concatenate(samples).astype(np.int64)
        histories = self.histories.select_rows(users)
        # Members often rate an item after their group chose it, which would reveal the target.
        hidden = [
            index * item_count + items.astype(np.int64) for index, items in enumerate(held_out)
        ]
        owners = np.repeat(np.arange(len(groups)), sizes)[histories.row_indices]
        is_hidden = np.isin(owners * item_count + histories.indices, np.concatenate(hidden))
        tastes = self._compute_member_tastes(histories, users, is_hidden)
        histories, start = histories.filter_entries(~is_hidden), 0
        for index, size in enumerate(sizes):
            rows = histories.select_rows(np.arange(start, start + size))
            query = GroupQuery(
                average_tastes(tastes[start : start + size], rows),
                choice_tastes[index],
                rows.entry_count / size,
                rosters[index],
                chosen[index],
                int(groups[index]),
            )
            yield query, rows.indices
            start += size

    def _compute_member_tastes(
        self, histories: InteractionMatrix, users: Ints, is_hidden: Bools
    ) -> Floats:
        """Return a taste for each row of `histories`, without the entries where `is_hidden`."""
        keys = users.copy()
        if supports_fold_in(self.scorer):
            changed = histories.row_indices[is_hidden]
            histories = histories.filter_entries(~is_hidden)
            keys[changed] = -2 - changed
            keys[histories.row_lengths == 0] = -1
        keys, first_rows, inverse = np.unique(keys, return_index=True, return_inverse=True)
        scores = self.scorer.score_items(histories.select_rows(first_rows), keys.clip(-1))
        return compute_tastes(scores, self.scorer.gives_probabilities)[inverse]

    def _sample_negatives(self, features: Floats, targets: Ints, is_negative: Bools) -> Examples:
        """Draw negatives for each target by importance sampling, which favours likely items."""
        proposals = np.exp([features[TASTE], features[POPULARITY], features[GRAPH].sum(axis=0) / 3])
        proposals = np.vstack([proposals, np.ones(len(is_negative))]) * is_negative
        probabilities = (proposals / proposals.sum(axis=1, keepdims=True)).mean(axis=0)
        cumulative = probabilities.cumsum()
        points = np.arange(_NEGATIVE_COUNT) + 1 - self.rng.random((len(targets), 1))
        negatives = cumulative.searchsorted(points / _NEGATIVE_COUNT * cumulative[-1])
        offsets = np.zeros((len(targets), 1 + _NEGATIVE_COUNT), np.float32)
        offsets[:, 1:] = -np.log(_NEGATIVE_COUNT * probabilities[negatives])
        return Examples(features.T[np.column_stack([targets, negatives])], offsets)
