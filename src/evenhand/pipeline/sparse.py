"""Lists from per-user candidate scores. Only a few groups' candidates are dense at a time."""

import itertools
from dataclasses import dataclass

import numpy as np

from evenhand.catalog.lookup import ItemLookup
from evenhand.data.groups import Groups
from evenhand.data.ids import IdMap
from evenhand.data.interaction_matrix import gather_segments
from evenhand.pipeline.batch import BatchRecommender
from evenhand.pipeline.options import RecommendOptions, get_list_length
from evenhand.pipeline.sources import GroupScores
from evenhand.readers.scores.table import MAX_CELL_COUNT, allocate_scores
from evenhand.rules.engine.score_matrix import MAX_ABS_SCORE
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.errors import EvenhandError, format_value

_SCORE_MATRIX_ROW_COUNT = 128  # Columns are the union of candidates, so size grows quadratically.
_SCORE_MATRIX_CELL_COUNT = 4_000_000


@dataclass(frozen=True, eq=False)
class SparseScores:
    """Candidate scores in CSR layout, with a row for each user. NaN marks an excluded item."""

    users: IdMap
    items: IdMap  # in ascending order, so that ties go to the lower id
    indptr: Ints
    indices: Ints
    values: Floats

    def build_dense(self, users: Ints) -> tuple[Ints, Floats]:
        """Return the sorted union of the candidates of `users`, and their dense scores."""
        indptr, entries = gather_segments(self.indptr, users)
        rows, values = np.repeat(np.arange(len(users)), np.diff(indptr)), self.values[entries]
        items, columns = np.unique(self.indices[entries], return_inverse=True)
        scores = allocate_scores(len(users), len(items), MAX_CELL_COUNT)
        scores[rows, columns] = values
        problems = {
            "more than one score. Keep one": np.abs(scores[rows, columns] - values) > 0,
            f"a score outside ±{MAX_ABS_SCORE:g}. Rescale it": np.abs(values) > MAX_ABS_SCORE,
        }
        for problem, mask in problems.items():
            for index in np.flatnonzero(mask)[:1].tolist():
                user = format_value(self.users.ids[users[rows[index]]])
                item = format_value(self.items.ids[items[columns[index]]])
                raise EvenhandError(f"The user {user} gives the item {item} {problem}.")
        return items, scores

    def recommend_groups(self, groups: Groups, options: RecommendOptions) -> Ints:
        """Return a row of item indices for each group, with -1 after a short list."""
        lists = np.full((groups.group_count, get_list_length(options.k, len(self.items))), -1)
        max_row_length = np.diff(self.indptr).max(initial=1)
        row_count = int(np.sqrt(_SCORE_MATRIX_CELL_COUNT / max_row_length))
        chunk_ids = groups.indptr[:-1] // np.clip(row_count, 1, _SCORE_MATRIX_ROW_COUNT)
        starts = np.unique(chunk_ids, return_index=True)[1].tolist()
        for start, stop in itertools.pairwise([*starts, groups.group_count]):
            chunk = groups.slice_groups(start, stop)
            users, members = np.unique(chunk.members, return_inverse=True)
            items, scores = self.build_dense(users)
            # `drops_unscored` excludes an item that is no member's candidate.
            lookup = ItemLookup(IdMap(self.items.get_id_series(items)), None)
            user_ids = IdMap(self.users.get_id_series(users))
            source = GroupScores(user_ids, lookup, scores, drops_unscored=True)
            batch = BatchRecommender(source, options)
            ranked = batch.recommend_groups(chunk._replace(members=members))
            lists[start:stop, : ranked.shape[1]] = np.where(ranked < 0, -1, items[ranked])
        return lists
