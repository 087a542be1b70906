"""A list for one group, and what each member gets from it."""

from collections.abc import Iterable, Sequence, Set
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenhand.catalog.lookup import ItemLookup
from evenhand.data.groups import Groups
from evenhand.data.ids import Id, IdMap
from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.results.enjoyment import describe_enjoyment
from evenhand.results.explainer import Explainer
from evenhand.results.influence import InfluenceReport
from evenhand.results.satisfaction import MemberSatisfaction, compute_satisfaction
from evenhand.results.views.csv import build_column_names
from evenhand.rules import Rule
from evenhand.rules.engine.aggregation import AggregationInput, AggregationResult
from evenhand.rules.engine.score_matrix import ScoreMatrix
from evenhand.utils.arrays import Bools, Floats, Ints
from evenhand.utils.errors import EvenhandError


class GroupContext(NamedTuple):
    """What a list is explained from."""

    members: IdMap
    lookup: ItemLookup
    group: Groups  # the members' own weights, before any ledger
    scores: Floats  # members × all items, unscaled, with NaN for a missing score
    candidate_indices: Ints | None
    candidate_scores: ScoreMatrix  # unscaled
    seen: InteractionMatrix | None
    explainer: Explainer | None
    unrated_rows: Sequence[int]


class ChoiceOutcome(NamedTuple):
    """What each member got from the items that the group consumed."""

    item_indices: Ints
    satisfaction: dict[Id, float]
    scores: dict[Id, float]
    weights: dict[Id, float]  # before any ledger


class Recommendation:
    """One ranked list for a group. Its explanation is computed when it is first read.

    Attributes:
        rule: The aggregation rule that made the list.
        notes: What the user should know, such as blanks or a short list.
        probability: What a score means, if it is a probability.
        influence: The estimate behind the weights, if `influence` was given.
    """

    influence: InfluenceReport | None = None

    def __init__(
        self,
        rule: Rule,
        context: GroupContext,
        inputs: AggregationInput,
        result: AggregationResult,
        notes: Sequence[str],
        probability: str | None,
    ) -> None:
        self.rule = rule
        self.notes = list(notes)
        self.probability = probability
        self._context = context
        self._inputs = inputs
        self._result = result
        columns, candidates = result.items[0], context.candidate_indices
        self._columns = columns if columns[-1] >= 0 else columns[columns >= 0]
        self._indices = self._columns if candidates is None else candidates[self._columns]

    @property
    def items(self) -> list[Id]:
        """The item ids, best first."""
        return self._context.lookup.items.get_ids(self._indices)

    @property
    def titles(self) -> list[str | None]:
        """The items' titles, or None for each if there is no catalogue."""
        lookup = self._context.lookup
        if not lookup.has_titles:
            return [None] * len(self._indices)
        return [lookup.titles[index] for index in self._indices.tolist()]

    @property
    def item_lookup(self) -> ItemLookup:
        """The index of every item that was scored, by id and title."""
        return self._context.lookup

    @property
    def members(self) -> list[Id]:
        """The member ids, as given."""
        return list(self._context.members.ids)

    @property
    def satisfaction(self) -> dict[Id, float]:
        """For each member, from 0 to 1: the list's utility over that of their own best list."""
        return self._map_members(self._member_satisfaction.values)

    @property
    def chances(self) -> dict[Id, float] | None:
        """For each member, 1 − Π(1 − p) over the list. None unless the scores are probabilities."""
        if self.probability is None:
            return None
        misses = 1 - self._get_list_scores()
        misses[np.isnan(misses)] = 1  # np.nanprod takes several times as long.
        return self._map_members(1 - np.multiply.reduce(misses, 1))

    @property
    def because(self) -> list[dict[str, list[dict[str, Any]]]]:
        """For each item and each member that it serves, the liked items that drive its score."""
        return self._describe_reasons(self._member_satisfaction.is_favourite)

    def _describe_reasons(self, is_requested: Bools) -> list[dict[str, list[dict[str, Any]]]]:
        entries: list[dict[str, list[dict[str, Any]]]] = [{} for _ in range(len(self._indices))]
        context = self._context
        if context.explainer is None:
            return entries
        reasons = context.explainer.find_reasons(self._indices, is_requested)
        rows, slots = (reasons[:, :, 0] >= 0).nonzero()
        members, ids, titles = context.members.ids, context.lookup.items.ids, context.lookup.titles
        pairs = zip(rows.tolist(), slots.tolist(), reasons[rows, slots].tolist(), strict=True)
        for row, slot, indices in pairs:
            entries[slot][str(members[row])] = [
                {"id": ids[index], "title": titles[index]} for index in indices if index >= 0
            ]
        return entries

    @property
    def facts(self) -> dict[str, Any]:
        """The rule's diagnostics, such as the value of its objective."""
        return dict(self.rule.get_facts(self._result))

    @cached_property
    def _member_satisfaction(self) -> MemberSatisfaction:
        context = self._context
        result = compute_satisfaction(context.candidate_scores, context.scores, self._columns)
        for row in context.unrated_rows:
            result.is_favourite[row] = result.has_scores[row] = False
        return result

    def _map_members(self, values: Floats) -> dict[Id, float]:
        return dict(zip(self._context.members.ids, values.tolist(), strict=True))

    def _get_list_scores(self) -> Floats:
        scores: Floats = self._inputs.matrix.scores.take(self._columns, axis=1)
        return scores

    def evaluate_choice(self, chosen: object, earlier_indices: Iterable[int] = ()) -> ChoiceOutcome:
        """Compute what the members get from the items that they consumed, listed or not.

        Args:
            chosen: An item or several, by id or title.
            earlier_indices: Items chosen in earlier sessions. They count toward a member's best
                list, which would otherwise get worse as favourites are used up.

        Returns:
            Each member's satisfaction, total score and weight. Satisfaction is measured in the
            probability of a like where the model predicts it.

        Raises:
            EvenhandError: If `chosen` is empty or names an unknown item.
        """
        is_single = isinstance(chosen, str) or not isinstance(chosen, Iterable)
        references: list[object] = [chosen] if is_single else list(chosen)  # type: ignore[call-overload]
        context = self._context
        found = context.lookup.resolve_items(references)
        if found.errors or not references:
            raise EvenhandError(f"Say which items were chosen. {' '.join(found.errors[:3])}")
        columns = indices = np.array(list(dict.fromkeys(found.indices.tolist())))
        scores, group = context.scores, context.group
        compared = np.arange(scores.shape[1])
        if context.candidate_indices is not None:
            compared = np.union1d(context.candidate_indices, [*indices, *earlier_indices])
            columns, scores = np.searchsorted(compared, indices), scores.take(compared, axis=1)
        matrix = ScoreMatrix(scores, context.candidate_scores.missing_is_zero)
        missing_score = float(AggregationInput(matrix, group, len(columns)).get_fill_values()[0])
        weights = np.bincount(group.members, group.weights, len(scores)).astype(np.float64)
        # A member with no scores has nothing to gain or lose, and counts as absent.
        scored_weights = weights * ~np.isnan(scores).all(axis=1)
        utilities, explainer = scores, context.explainer
        if explainer is not None and explainer.enjoyment is not None:
            p_like = explainer.enjoyment.predict_items(
                explainer.interactions, compared, explainer.known_users
            ).p_like
            utilities = np.where(np.isnan(scores), np.nan, p_like.astype(np.float64))
        satisfaction = compute_satisfaction(ScoreMatrix(utilities, True), utilities, columns, False)
        return ChoiceOutcome(
            indices,
            self._map_members(satisfaction.values),
            self._map_members(np.nan_to_num(scores[:, columns], nan=missing_score).sum(axis=1)),
            self._map_members(scored_weights if scored_weights.any() else weights),
        )

    def to_dict(self) -> dict[str, Any]:
        """Convert the list and its explanation to JSON values.

        Returns:
            `rule`, `items`, `members`, `probability`, `enjoyment`, `notes`, and the rule's `facts`.
            Also `influence`, if it was requested.
        """
        return self._build_dict(None)

    def _build_dict(self, private_ids: Set[str] | None) -> dict[str, Any]:
        explainer, enjoyment = self._context.explainer, None
        if explainer is not None and explainer.enjoyment is not None:
            enjoyment = {"kind": explainer.scale.kind, "has_utilities": self.rule.uses_enjoyment}
        return {
            "rule": str(self.rule),
            "items": self._build_item_entries(private_ids),
            "members": self._build_member_entries(),
            "probability": self.probability,
            "enjoyment": enjoyment,
            "notes": list(self.notes),
            **({} if self.influence is None else {"influence": self.influence.to_dict()}),
            **self.rule.get_facts(self._result),
        }

    def _build_item_entries(self, private_ids: Set[str] | None) -> list[dict[str, Any]]:
        members, seen, length = self._context.members.ids, self._context.seen, len(self._columns)
        names, is_favourite = list(map(str, members)), self._member_satisfaction.is_favourite
        seen_by: list[list[Id]] = [[] for _ in range(length)]
        gains: list[float | None] = [None] * length
        if private_ids is not None and private_ids >= set(names):
            scores = [*map(dict.copy, [dict.fromkeys(names)] * length)]
            reasons: list[Any] = [{} for _ in range(length)]
        else:
            list_scores, is_requested = self._get_list_scores(), is_favourite
            is_seen = None if seen is None else seen.to_mask().take(self._indices, 1)
            if private_ids is None:
                gains = _to_json_numbers(self._result.gains[0, :length])
            else:
                is_public = np.array([[name not in private_ids] for name in names])
                list_scores = np.where(is_public, list_scores, np.nan)
                is_requested = is_favourite & is_public
                is_seen = None if is_seen is None else is_seen & is_public
            # `strict` would cost a third more.
            scores = [dict(zip(names, row)) for row in _to_json_numbers(list_scores.T)]  # noqa: B905
            reasons = self._describe_reasons(is_requested)
            if is_seen is not None:
                seen_by = [[*compress(members, row)] for row in is_seen.T.tolist()]
        columns = (
            range(1, length + 1),
            self.items,
            self.titles,
            is_favourite.T.tolist(),
            seen_by,
            scores,
            gains,
            reasons,
            describe_enjoyment(
                self._context.explainer, self._indices, members, self._context.group
            ),
        )
        return [
            {
                "rank": rank,
                "id": item,
                "title": title,
                "serves": [*compress(members, serves)],
                "seen_by": seen_by,
                "scores": scores,
                "gain": gain,
                "because": because,
                **enjoyment,
            }
            for rank, item, title, serves, seen_by, scores, gain, because, enjoyment in zip(
                *columns, strict=True
            )
        ]

    def _build_member_entries(self) -> list[dict[str, Any]]:
        group, chances = self._inputs.groups, self.chances or {}
        weights = dict(zip(group.members.tolist(), group.weights.tolist(), strict=True))
        columns = (column.tolist() for column in self._member_satisfaction)
        return [
            {
                "id": member,
                "weight": weights.get(row, 0.0),
                "satisfaction": satisfaction,
                "first_favourite": is_favourite.index(True) + 1 if True in is_favourite else None,
                "chance": chances.get(member),
                "has_scores": has_scores,
            }
            for row, (member, satisfaction, is_favourite, has_scores) in enumerate(
                zip(self._context.members.ids, *columns, strict=True)
            )
        ]

    def to_frame(self) -> pl.DataFrame:
        """Convert the list to a data frame.

        Returns:
            Rank, item and title, then a column of each member's scores as the rule saw them.
        """
        columns = [
            pl.int_range(1, len(self._columns) + 1, eager=True),
            self._context.lookup.items.get_id_series(self._indices),
            pl.Series(values=self.titles, dtype=pl.String),
            *(pl.Series(row).fill_nan(None) for row in self._get_list_scores()),
        ]
        return pl.DataFrame(dict(zip(build_column_names(self.members), columns, strict=True)))

    def __str__(self) -> str:
        from evenhand.results.views.text import render_text

        return render_text(self.to_dict())

    def __repr__(self) -> str:
        return f"Recommendation(rule={str(self.rule)!r}, items={self.items!r})"

    def _repr_html_(self) -> str:
        from evenhand.results.views.html import render_html

        return render_html(self.to_dict())


def build_redacted_dict(result: Recommendation, private_ids: Set[str]) -> dict[str, Any]:
    """Return `result.to_dict()` without the items' values that show what `private_ids` have seen.

    A seen item's score is null, and `gain` is computed from the scores. Substituting the
    prediction would not help: it would be inconsistent with `serves` and `chance`.
    """
    return result._build_dict(private_ids)


def _to_json_numbers(values: Floats) -> list[Any]:
    """Convert to nested lists, with None for NaN and infinity."""
    boxed = values.astype(object)
    boxed[~np.isfinite(values)] = None
    numbers: list[Any] = boxed.tolist()
    return numbers
