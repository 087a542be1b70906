"""Candidate selection: pools, vetoes, conditions and seen items; pins, caps and spacing."""

import numbers
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from evenhand.catalog.conditions import (
    ItemLabels,
    evaluate_condition,
    find_column,
    is_condition,
    parse_labels,
)
from evenhand.catalog.lookup import ItemLookup
from evenhand.data.interaction_matrix import InteractionMatrix, gather_segments, make_indptr
from evenhand.pipeline.least_seen import find_least_seen
from evenhand.pipeline.options import RecommendOptions
from evenhand.pipeline.sources import GroupScores, get_excluded_items, get_masked_items
from evenhand.rules.engine.aggregation import NO_CONSTRAINTS, Constraints
from evenhand.utils.arrays import Bools, Ints
from evenhand.utils.errors import (
    EvenhandError,
    format_count,
    format_list,
    format_problems,
    format_value,
)
from evenhand.utils.validation import check_choice, check_seed, to_id_list

_MAX_NAMED_COUNT = 3
_MIN_SAMPLED_ITEMS_PER_SLOT = 2


class Candidates(NamedTuple):
    """The items that may be chosen."""

    indices: Ints | None = None  # None for all items
    constraints: Constraints = NO_CONSTRAINTS  # in terms of positions in `indices`
    warnings: tuple[str, ...] = ()


_ALL_ITEMS = Candidates()


class OrderedPool(NamedTuple):
    """A `pool` of distinct item indices whose order breaks ties, unless there are constraints."""

    indices: Ints


class NoCandidatesError(EvenhandError):
    """The filters and the `seen` policy removed every item."""


def prepare_candidates(
    lookup: ItemLookup,
    options: RecommendOptions,
    group: GroupScores | None = None,
    member_rows: Ints = NO_CONSTRAINTS.pins,
    previous_items: Mapping[int, object] | None = None,
    played_items: Ints = NO_CONSTRAINTS.pins,
) -> Candidates:
    """Apply the filters, and for one `group` the `seen` policy too.

    Args:
        lookup: The items.
        options: The filters and the policy.
        group: None for candidates that many groups share. Kernels then apply the policy.
        member_rows: The rows of `group` that have a positive weight.
        previous_items: The group's earlier choices, by item index.
        played_items: The item indices that precede the list, with -1 for an unknown item.
    """
    filters = options.filters
    if not filters and not previous_items and (group is None or group.seen is None):
        return _ALL_ITEMS
    candidates = _CandidateFilter(lookup)
    if "pins" in filters:
        candidates.pin_items(filters["pins"])
    candidates.apply_item_filters(filters)
    if len(played_items):
        candidates.remove_played(played_items)
    if group is not None:
        if "watchlist" in filters:
            candidates.apply_watchlist(group, member_rows, filters["watchlist"])
        if vetoes := filters.get("vetoes"):
            candidates.apply_vetoes(group, vetoes)
    if "variety" in filters:  # Before the `seen` policy, so that a batch gets the same sample.
        candidates.sample_items(filters["variety"], filters.get("seed", 0), options.k)
    if group is not None:
        candidates.apply_seen_policy(group, member_rows, options)
    if previous_items:
        candidates.remove_repeats(previous_items)
    if group is not None and group.seen is not None and options.prefers_unseen:
        candidates.keep_least_seen(group.seen.select_rows(member_rows))
    return candidates.build_candidates(filters.get("caps"), filters.get("spacing"))


class _CandidateFilter:
    """Applies filters in turn, and records how many items each removed."""

    def __init__(self, lookup: ItemLookup) -> None:
        self._lookup = lookup
        self._is_candidate = np.ones(len(lookup.items), np.bool_)
        self._pins: Ints = NO_CONSTRAINTS.pins
        self._played_items: Ints = NO_CONSTRAINTS.pins
        self._order: Ints | None = None
        self._removals: list[tuple[int, str]] = []
        self._warnings: list[str] = []

    def pin_items(self, items: Iterable[object]) -> None:
        """Pinned items pass every filter but an exclusion or a veto, which is a contradiction."""
        found = self._lookup.resolve_items(to_id_list(items))
        if found.errors:
            raise EvenhandError(f"Cannot pin an item. {format_problems(found.errors)}")
        self._pins = np.array(list(dict.fromkeys(found.indices.tolist())), np.int64)

    def _remove_items(self, mask: Bools, reason: str, *, is_explicit: bool = False) -> None:
        if is_explicit and mask[self._pins].any():
            pinned = (self._lookup.labels[index] for index in self._pins[mask[self._pins]])
            raise EvenhandError(
                f"{format_list(pinned)} is both pinned and {reason}. Undo one of the two."
            )
        removed = mask & self._is_candidate
        if len(self._pins):
            removed[self._pins] = False
        if removed_count := np.count_nonzero(removed):
            self._is_candidate ^= removed
            self._removals.append((int(removed_count), reason))

    def _build_mask(self, indices: Ints) -> Bools:
        mask = np.zeros(len(self._is_candidate) + 1, np.bool_)  # An index of -1 marks the spare.
        mask.put(indices, True)
        return mask[:-1]

    def apply_item_filters(self, filters: Mapping[str, Any]) -> None:
        if "exclude" in filters:
            found = self._lookup.resolve_items(to_id_list(filters["exclude"]))
            self._remove_items(self._build_mask(found.indices), "excluded", is_explicit=True)
            if found.errors:
                self._warnings.append(f"Not excluded. {format_problems(found.errors)}")
        if isinstance(pool := filters.get("pool"), OrderedPool):
            self._order = pool.indices
            self._remove_items(~self._build_mask(pool.indices), "outside the pool")
        elif pool is not None:
            is_file = isinstance(pool, str | os.PathLike)
            found = self._lookup.resolve_items(Path(pool) if is_file else to_id_list(pool))
            self._remove_items(~self._build_mask(found.indices), "outside the pool")
            if problems := found.errors:
                self._warnings.append(
                    f"The pool has {format_count(len(problems), 'entry', 'entries')} "
                    f"with no match. {format_problems(problems)}"
                )
        for condition in to_id_list(filters["where"]) if filters.get("where") else ():
            is_match, is_known = evaluate_condition(self._lookup, condition)
            self._warn_of_unknown_values(condition, is_known, ~is_match)
            self._remove_items(~is_match, f"by {format_value(condition)}")

    def remove_played(self, items: Ints) -> None:
        self._played_items = items
        self._remove_items(self._build_mask(items), "already played")

    def sample_items(self, variety: object, seed: int, k: int) -> None:
        """Remove a random fraction `variety` of the candidates, but keep enough for `k` slots."""
        if not isinstance(variety, numbers.Real) or not 0 <= float(variety) <= 1:
            raise EvenhandError(
                f"variety must be a number from 0 to 1, got {format_value(variety)}."
            )
        check_seed(seed)
        keys = np.random.default_rng(seed).random(len(self._is_candidate))
        candidate_keys, min_count = keys[self._is_candidate], _MIN_SAMPLED_ITEMS_PER_SLOT * k
        if len(candidate_keys) > min_count:
            threshold = min(float(variety), np.partition(candidate_keys, -min_count)[-min_count])
            self._remove_items(keys < threshold, "left out by variety")

    def _warn_of_unknown_values(self, condition: object, is_known: Bools, removed: Bools) -> None:
        if unknown_count := np.count_nonzero(self._is_candidate & ~is_known):
            self._warnings.append(
                f"The catalogue cannot tell {format_value(condition)} of {unknown_count:,} of "
                f"the items, which {'are out' if removed[~is_known].all() else 'stay'}."
            )

    def apply_watchlist(self, group: GroupScores, member_rows: Ints, mode: str) -> None:
        check_choice("watchlist", mode, ("anyone", "everyone"))
        if group.watchlists is None or not group.watchlists.any():
            raise EvenhandError("Nobody has a watchlist. Give exports that hold one.")
        watchlists = group.watchlists[member_rows]
        if mode == "everyone" and len(empty_rows := member_rows[~watchlists.any(axis=1)]):
            raise EvenhandError(
                f"Nothing is on everyone's watchlist, since there is none for "
                f"{format_list(group.users.get_ids(empty_rows))}. "
                "Use anyone's, or give exports that hold one."
            )
        is_listed = (np.logical_or if mode == "anyone" else np.logical_and).reduce(watchlists)
        self._remove_items(~is_listed, f"not on {mode}'s watchlist")

    def apply_vetoes(self, group: GroupScores, vetoes: object) -> None:
        if not isinstance(vetoes, Mapping):
            raise EvenhandError(f"vetoes must be {{member: items}}, got {format_value(vetoes)}.")
        group.users.require_indices(vetoes, "member", "Only members of the group have a veto.")
        for member, targets in vetoes.items():
            for target in to_id_list(targets):
                mask = self._match_veto(member, target)
                self._remove_items(mask, f"vetoed by {format_value(member)}", is_explicit=True)

    def _match_veto(self, member: object, target: object) -> Bools:
        """Mark the items that `target` names: an item, a genre or a condition."""
        lookup, word = self._lookup, str(target).strip().lower()
        found = lookup.resolve_items([target])
        mask = self._build_mask(found.indices)
        may_be_genre = target not in lookup.items and find_column(lookup, "genre") is not None
        genres = parse_labels(lookup, "genre") if may_be_genre else None
        if genres is not None and (word := genres.resolve_label(word)) in genres.names:
            mask |= genres.find_items([word])
            self._warn_of_unknown_values(f"genre={target}", genres.has_label, mask)
        elif not mask.any() and is_condition(target):
            mask, is_known = evaluate_condition(lookup, target)
            self._warn_of_unknown_values(target, is_known, mask)
        elif not mask.any():
            hint = (
                "For a genre, add a catalogue that has genres: --items (items=)."
                if genres is None
                else f"The genres are {format_list(genres.names, 25)}. Give one in each veto."
            )
            raise EvenhandError(
                f"Cannot apply the veto of {format_value(member)}. {found.errors[0]} {hint}"
            )
        return mask

    def apply_seen_policy(
        self, group: GroupScores, member_rows: Ints, options: RecommendOptions
    ) -> None:
        is_whole_group = len(member_rows) == len(group.scores)
        if (masked := get_masked_items(group, options)) is not None and options.seen != "drop":
            seen = masked if is_whole_group else masked.select_rows(member_rows)
            is_seen_by_all = np.logical_and.reduce(seen.to_mask())
            self._remove_items(is_seen_by_all, "seen by everyone")
        if (excluded := get_excluded_items(group, options)) is not None:
            items = (excluded if is_whole_group else excluded.select_rows(member_rows)).indices
            reason = "rated as a dislike by a member (--seen unless-all keeps those)"
            reason = "seen by someone" if options.seen == "drop" else reason
            self._remove_items(self._build_mask(items), reason)

    def keep_least_seen(self, seen: InteractionMatrix) -> None:
        is_open = self._is_candidate & ~self._build_mask(self._pins)
        is_least_seen, seen_count = find_least_seen(seen, is_open)
        self._remove_items(~is_least_seen, "seen by someone")
        if seen_count and is_open.any():
            self._warnings.append(
                f"No item is new to everyone, so these are the least seen: by {seen_count:,} of "
                f"{format_count(len(seen), 'member')} each."
            )

    def remove_repeats(self, previous_items: Mapping[int, object]) -> None:
        """Remove a ledger's earlier choices, unless they are pinned or nothing else is left."""
        indices = np.fromiter(previous_items, np.int64)
        indices = indices[self._is_candidate[indices] & ~np.isin(indices, self._pins)]
        if len(indices) == np.count_nonzero(self._is_candidate):
            self._warnings.append(
                "Everything has been chosen before, so anything may be chosen again."
            )
        elif len(indices):
            self._is_candidate[indices] = False
            names = dict.fromkeys(previous_items[index] for index in indices.tolist())
            self._warnings.append(
                f"Left out, as chosen before: {format_list(names, _MAX_NAMED_COUNT)}."
            )

    def build_candidates(self, caps: object, spacing: object) -> Candidates:
        indices, item_count = self._is_candidate.nonzero()[0], len(self._is_candidate)
        if not len(indices):
            removals = ", ".join(f"{count:,} {reason}" for count, reason in self._removals)
            raise NoCandidatesError(
                f"No item is left of {item_count:,}: {removals}. Relax one of these filters."
            )
        constraints = NO_CONSTRAINTS
        if caps or spacing or len(self._pins):
            constraints = self._build_constraints(
                indices,
                _check_column_counts("caps", "--cap", caps or {}),
                _check_column_counts("spacing", "--spacing", spacing or {}),
            )
        elif (order := self._order) is not None:
            return Candidates(order[self._is_candidate[order]], warnings=tuple(self._warnings))
        return Candidates(
            None if len(indices) == item_count else indices, constraints, tuple(self._warnings)
        )

    def _build_constraints(
        self, indices: Ints, caps: Mapping[str, int], spacing: Mapping[str, int]
    ) -> Constraints:
        entry_columns, label_codes, capacities = (
            [NO_CONSTRAINTS.pins],
            [NO_CONSTRAINTS.pins],
            list[int](),
        )
        spacing_rows = [NO_CONSTRAINTS.spacing]
        for column in {**caps, **spacing}:
            labels, cap = parse_labels(self._lookup, column), caps.get(column, len(indices))
            if spacing:
                gap = min(spacing.get(column, 0), len(indices) + len(self._played_items))
                spacing_rows.append(_build_spacing(labels, gap, self._played_items))
            indptr, entries = gather_segments(labels.indptr, indices)
            entry_columns.append(np.repeat(np.arange(len(indices)), np.diff(indptr)))
            label_codes.append(labels.codes[entries] + len(capacities))
            capacities += [min(cap, len(indices))] * len(labels.names)
        columns = np.concatenate(entry_columns)
        return Constraints(
            np.searchsorted(indices, self._pins),
            make_indptr(np.bincount(columns, minlength=len(indices))),
            np.concatenate(label_codes)[np.argsort(columns, kind="stable")],
            np.array(capacities, np.int64),
            np.concatenate(spacing_rows),
        )


def _build_spacing(labels: ItemLabels, gap: int, played_items: Ints) -> Ints:
    """Return the rows of `Constraints.spacing` for one column, given the items before the list."""
    first_slots = np.zeros(len(labels.names), np.int64)
    for slot, item in enumerate(played_items.tolist(), -len(played_items)):
        if item >= 0 and slot + gap >= 0:
            codes = labels.codes[labels.indptr[item] : labels.indptr[item + 1]]
            first_slots[codes] = slot + gap + 1
    return np.column_stack([np.full_like(first_slots, gap), first_slots])


def _check_column_counts(name: str, flag: str, counts: object) -> Mapping[str, int]:
    if not isinstance(counts, Mapping) or not all(
        isinstance(count, int | np.integer) and count >= 1 for count in counts.values()
    ):
        raise EvenhandError(
            f"{name} must map each column to an integer >= 1, as in {flag} artist=2 "
            f"({name}={{'artist': 2}}), got {format_value(counts)}."
        )
    return counts
