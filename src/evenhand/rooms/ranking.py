"""A room's candidates in the rule's order, before any vote. This is the expensive step."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evenhand.data.groups import Groups
from evenhand.data.ids import IdMap
from evenhand.ledger import Ledger
from evenhand.ledger.adjustment import WeightAdjustment
from evenhand.pipeline.options import RecommendOptions
from evenhand.pipeline.single import recommend_group
from evenhand.pipeline.sources import GroupScores, adapt_to_rule, resolve_rule
from evenhand.pipeline.weights import build_group
from evenhand.results.enjoyment import describe_enjoyment
from evenhand.results.recommendation import Recommendation
from evenhand.rooms.catalog import Catalog
from evenhand.rooms.inputs import NEUTRAL_UTILITY, build_model_input, build_poll_input
from evenhand.rooms.state import Option, RoomState
from evenhand.rooms.transactions import RoomTransaction
from evenhand.rooms.views import Item
from evenhand.rules import RULES, Rule
from evenhand.rules.history import supports_history
from evenhand.utils.arrays import Bools, Floats
from evenhand.utils.errors import EvenhandError

_NO_ITEM_NOTE = "Nothing is left to choose from. Relax a filter, lift a veto or add a title."
_FALLBACK_NOTE = "This model cannot predict ratings, so the list ranks by likely interest instead."
_SHOWN_NOTE_PREFIXES = ("After ", "No item is new")


@dataclass(frozen=True)
class Candidate:
    """An item that may be listed. Sequences have an element for each present member."""

    item: Item
    utilities: Floats  # from 0 to 1: P(like), or the position in the range of scores
    is_added: bool = False
    is_known: bool = False
    attributes: dict[str, Any] = field(default_factory=dict)  # year, minutes and genres
    enjoyment: dict[str, Any] = field(default_factory=dict)  # see `describe_enjoyment`
    because: dict[str, list[Item]] = field(default_factory=dict)  # private, by member id
    seen_by: Sequence[str] = ()  # private

    @property
    def key(self) -> str:
        """The item's id as the tables hold it."""
        return str(self.item["id"])


@dataclass(frozen=True)
class Ranking:
    """What a shortlist is made from. It is small, so that many rooms' can be cached."""

    rule: str
    member_ids: list[str]
    weights: Floats  # shares after the ledger's adjustment
    notes: list[str]
    ranked: list[Candidate] = field(default_factory=list)
    added: list[Candidate] = field(default_factory=list)
    by_average: list[Candidate] = field(default_factory=list)  # the list of plain averaging
    is_truncated: bool = False  # whether a greater depth would rank more items


class _WeightsOnlyLedger(Ledger):
    """Adjusts weights, and leaves the policy on repeats to the room."""

    def compute_adjustment(self, rule: Rule, members: IdMap, group: Groups) -> WeightAdjustment:
        return super().compute_adjustment(rule, members, group)._replace(chosen_items=())


class Ranker:
    """Runs rules on the present members' scores. The room must have members, and items.

    Raises:
        EvenhandError: From the constructor, with a note for the members, if it has not.
    """

    def __init__(
        self,
        transaction: RoomTransaction,
        state: RoomState,
        catalog: Catalog | None,
        *,
        uses_choices: bool = True,
    ) -> None:
        if not state.present_members:
            raise EvenhandError("Nobody is here yet. Join the room, or mark someone as here.")
        if state.is_poll and not state.options:
            raise EvenhandError("Add some options to choose from.")
        if not state.is_poll and catalog is None:
            raise EvenhandError(
                "This room uses ratings, and this server has no model. The ratings are kept: "
                "start the server with a model, or switch the room to a poll."
            )
        self._state, self._catalog = state, None if state.is_poll else catalog
        self._source, is_allowed, self._notes, self._chosen, self._model = (
            build_poll_input(state)
            if self._catalog is None
            else build_model_input(
                transaction, state, self._catalog, state.present_members, uses_choices=uses_choices
            )
        )
        self._weights = {member.name: member.weight for member in state.present_members}
        self._ledger = (
            _WeightsOnlyLedger(evenings=state.ledger.evenings) if state.ledger.evenings else None
        )
        self._default_rule = RULES.get("consensus")
        if self._source.model_name and self._source.enjoyment is None:
            self._default_rule = resolve_rule(None, self._source, None, self._ledger is not None)
            self._notes.append(_FALLBACK_NOTE)
        self._is_vetoed = self._find_vetoed_items()
        self._filters = self._build_filters(is_allowed & ~self._is_vetoed)
        self._adapted_sources: dict[bool, GroupScores] = {}

    def _find_vetoed_items(self) -> Bools:
        vetoes, items = self._state.vetoes, self._source.lookup.items
        indices = [items.find_index(veto["item"]["id"]) for veto in vetoes if veto["item"]]
        mask = np.isin(np.arange(len(items)), indices)
        if self._catalog is not None:
            mask[: len(self._catalog.lookup.items)] |= self._catalog.find_genre_items(
                [veto["genre"] for veto in vetoes if veto["genre"]]
            )
        return mask

    def _build_filters(self, is_allowed: Bools) -> dict[str, Any]:
        state, lookup = self._state, self._source.lookup
        allows_repeats = state.settings.allows_repeats
        if not (state.is_poll if allows_repeats is None else allows_repeats):
            is_new = is_allowed.copy()
            is_new[self._chosen] = False
            if is_new.any():
                is_allowed = is_new
            elif is_allowed.any():
                self._notes.append("Everything has been chosen before, so anything may come back.")
        name, mask = ("pool", is_allowed) if is_allowed.mean() < 0.5 else ("exclude", ~is_allowed)
        self._has_items = bool(is_allowed.any())
        return {name: lookup.items.get_ids(np.flatnonzero(mask))} if mask.any() else {}

    def run_rule(
        self, k: int, rule: Rule | None = None, *, is_plain: bool = False
    ) -> Recommendation | None:
        """Return the list, or None if no item is left. `is_plain` omits weights and ledger."""
        rule, seen = (
            rule or self._default_rule,
            None if self._state.is_poll else self._state.settings.seen,
        )
        prefers_unseen = seen is None and self._source.seen is not None
        options = RecommendOptions(
            k, rule, seen, filters=self._filters, prefers_unseen=prefers_unseen
        )
        if rule.uses_enjoyment not in self._adapted_sources:
            self._adapted_sources[rule.uses_enjoyment] = adapt_to_rule(self._source, options, rule)[
                0
            ]
        weights = self._weights if rule.weighted and not is_plain else None
        ledger = self._ledger if supports_history(rule) and not is_plain else None
        if not self._has_items:
            return None
        try:
            return recommend_group(
                self._adapted_sources[rule.uses_enjoyment], options, weights, ledger
            )
        except EvenhandError:  # Its text would count what the members have seen.
            return None

    def find_option_index(self, option: Option) -> int:
        """Return the index of an added title among the scored items, or -1."""
        if option.index >= 0 or self._model is None:
            return option.index
        return self._model.find_index(option.item["title"])

    def _compute_weights(self) -> Floats:
        rule, users = RULES.get("consensus"), self._source.users
        group = build_group(self._source, self._weights, rule)
        if self._ledger is not None:
            group = self._ledger.compute_adjustment(rule, users, group).group
        return np.bincount(group.members, group.weights, len(users)).astype(np.float64)

    def _describe_items(self, ids: Sequence[object]) -> dict[str, Candidate]:
        source, model, members = self._source, self._model, self._state.present_members
        indices = np.unique(source.lookup.items.find_indices(ids))
        scores = source.scores[:, indices]
        if model is None or source.explainer is None or source.seen is None or not len(indices):
            options = self._state.options
            candidates = [
                Candidate(options[index].item, row)
                for index, row in zip(indices, scores.T, strict=True)
            ]
            return {candidate.key: candidate for candidate in candidates}
        member_ids = [member.id for member in members]
        group = build_group(source, self._weights, RULES.get("consensus"))
        enjoyment = describe_enjoyment(source.explainer, indices, member_ids, group)
        reasons = source.explainer.find_reasons(indices, np.ones(scores.shape, np.bool_))
        is_seen = source.seen.to_mask()[:, indices]
        # Without predictions, a utility is the position in the member's range over these items.
        lows, ranges = scores.min(axis=1, keepdims=True), np.ptp(scores, axis=1, keepdims=True)
        positions = np.divide(scores - lows, ranges, np.full(scores.shape, 0.5), where=ranges > 0)
        candidates = []
        for column, index in enumerate(indices.tolist()):
            predictions = enjoyment[column]["predictions"]
            utilities = (
                [row["p_like"] for row in predictions.values()]
                if predictions
                else positions[:, column]
            )
            because = {
                member_id: [model.describe_item(item) for item in row if item >= 0]
                for member_id, row in zip(member_ids, reasons[:, column].tolist(), strict=True)
                if row[0] >= 0
            }
            candidates.append(
                Candidate(
                    model.describe_item(index),
                    np.array(utilities),
                    is_known=True,
                    attributes=model.describe_attributes(index),
                    enjoyment=enjoyment[column],
                    because=because,
                    seen_by=[member_ids[row] for row in np.flatnonzero(is_seen[:, column])],
                )
            )
        return {candidate.key: candidate for candidate in candidates}

    def build_ranking(self, depth: int) -> Ranking:
        """Rank the first `k` items by the room's rule, and up to `depth` by the default rule."""
        state, notes, k = self._state, list(self._notes), self._state.settings.k
        depth = len(state.options) if state.is_poll else depth
        reserve = self.run_rule(depth)
        head = self.run_rule(k, RULES.get(state.settings.rule)) if state.settings.rule else None
        if head is None and reserve is not None:
            if state.settings.rule:
                notes.append(
                    "The rule that was chosen does not suit this room, so the default applies."
                )
            head = self.run_rule(k)
        results = head, reserve, self.run_rule(k, RULES.get("average"), is_plain=True)
        head_ids, reserve_ids, average_ids = (result.items if result else [] for result in results)
        vetoed_ids = {veto["item"]["id"] for veto in state.vetoes if veto["item"]}
        added = [
            option
            for option in ([] if state.is_poll else state.options)
            if not (
                self._is_vetoed[option.index]
                if option.index >= 0
                else option.item["id"] in vetoed_ids
            )
        ]
        indices, ids = [*map(self.find_option_index, added)], self._source.lookup.items.ids
        known_ids = [ids[index] for index in indices if index >= 0]
        candidates = self._describe_items([*head_ids, *reserve_ids, *average_ids, *known_ids])
        neutral = np.full(len(self._weights), NEUTRAL_UTILITY)
        added_candidates = {
            str(option.item["id"]): dataclasses.replace(
                candidates[str(ids[index])] if index >= 0 else Candidate(option.item, neutral),
                item=option.item,
                is_added=True,
            )
            for option, index in zip(added, indices, strict=True)
        }
        ranked_keys = dict.fromkeys(map(str, [*head_ids, *reserve_ids]))
        notes += (
            [note for note in head.notes if note.startswith(_SHOWN_NOTE_PREFIXES)]
            if head
            else [_NO_ITEM_NOTE]
        )
        return Ranking(
            rule=str(head.rule if head else self._default_rule),
            member_ids=[member.id for member in state.present_members],
            weights=self._compute_weights(),
            notes=notes,
            ranked=[candidates[key] for key in ranked_keys if key not in added_candidates],
            added=list(added_candidates.values()),
            by_average=[candidates[str(item)] for item in average_ids],
            is_truncated=not state.is_poll and len(reserve_ids) == depth,
        )


def rank_candidates(
    transaction: RoomTransaction, state: RoomState, catalog: Catalog | None, depth: int
) -> Ranking:
    """Return the room's ranking. If it cannot have one, the result is empty and has a note."""
    try:
        ranker = Ranker(transaction, state, catalog)
    except EvenhandError as error:
        weights = np.array([member.weight for member in state.present_members])
        member_ids = [member.id for member in state.present_members]
        return Ranking("consensus", member_ids, weights / (weights.sum() or 1), [str(error)])
    return ranker.build_ranking(depth)
