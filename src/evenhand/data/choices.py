"""Named groups: who is in each, and what each has chosen."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenhand.data.groups import Groups, make_weighted_groups
from evenhand.data.ids import IdMap
from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.utils.arrays import Ints


def count_pairs(rows: Ints, columns: Ints, shape: tuple[int, int]) -> InteractionMatrix:
    """Build the matrix of how often each (row, column) pair occurs."""
    pairs, counts = np.unique(rows.astype(np.int64) * shape[1] + columns, return_counts=True)
    return InteractionMatrix.from_pairs(*np.divmod(pairs, shape[1]), counts, shape)


def expand_counts(counts: InteractionMatrix) -> tuple[Ints, Ints]:
    """Invert `count_pairs`: return the row and the column of each occurrence."""
    repeats = counts.values.astype(np.int64)
    return np.repeat(counts.row_indices, repeats), np.repeat(counts.indices, repeats)


@dataclass(frozen=True)
class GroupChoices:
    """The stored groups. Every roster has at least one member."""

    groups: IdMap
    rosters: InteractionMatrix  # groups × users, with values of 1
    choices: InteractionMatrix  # groups × items; a value is the number of times chosen

    def require_indices(self, names: list[object]) -> Ints:
        """Return the index of each group in `names`. The error names the unknown ones."""
        remedy = "Check the name, or add its roster with --groups (groups=) of fit or update."
        return self.groups.require_indices(names, "group", remedy)

    @property
    def choice_count(self) -> int:
        """The number of choices, repeats included."""
        return int(self.choices.values.sum(dtype=np.float64))

    def get_members(self, group_index: int) -> Ints:
        """Return the user indices on a group's roster, in ascending order."""
        start, stop = self.rosters.indptr[group_index : group_index + 2]
        return self.rosters.indices[start:stop].astype(np.int64)

    def get_chosen_items(self, group_index: int) -> Ints:
        """Return a group's item indices in ascending order, once for each time chosen."""
        entries = slice(*self.choices.indptr[group_index : group_index + 2])
        repeats = self.choices.values[entries].astype(np.int64)
        return np.repeat(self.choices.indices[entries].astype(np.int64), repeats)

    def select_groups(self, group_indices: Ints) -> tuple[pl.Series, Groups]:
        """Return the labels and the members of the groups at `group_indices`."""
        rosters = self.rosters.select_rows(group_indices)
        groups = make_weighted_groups(rosters.indices.astype(np.int64), rosters.row_lengths)
        return self.groups.get_id_series(group_indices), groups

    def match_groups(self, labels: pl.Series, groups: Groups) -> Ints:
        """Return the index of the stored group with each label and a shared member, or -1.

        The label alone is not enough, since an unrelated file may also number its groups.
        """
        indices = self.groups.find_series_indices(labels)
        rows = np.flatnonzero(indices >= 0)
        rosters, named = self.rosters.select_rows(indices[rows]), groups.select_groups(rows)
        member_rows = np.repeat(np.arange(len(rows)), named.sizes)
        is_shared = np.isin(
            member_rows * rosters.item_count + named.members, rosters.encode_pairs()
        ) & (named.members < rosters.item_count)
        indices[np.delete(rows, member_rows[is_shared])] = -1
        return indices

    def resize(self, user_count: int, item_count: int) -> GroupChoices:
        """Return the same groups for a model to which users or items were appended."""
        rosters = replace(self.rosters, item_count=user_count)
        return GroupChoices(self.groups, rosters, replace(self.choices, item_count=item_count))

    def select_users(self, users: Ints) -> GroupChoices:
        """Keep and renumber the ascending indices `users`. A group left empty is dropped."""
        rosters = self.rosters.filter_entries(np.isin(self.rosters.indices, users))
        members = np.searchsorted(users, rosters.indices).astype(np.int32)
        rosters = replace(rosters, indices=members, item_count=len(users))
        kept = np.flatnonzero(rosters.row_lengths)
        return GroupChoices(
            IdMap(self.groups.get_id_series(kept)),
            rosters.select_rows(kept),
            self.choices.select_rows(kept),
        )
