"""A trained model with its ids: lists for known members and for guests."""

import dataclasses
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import Any, Unpack

import polars as pl

from evenhand.api import storage, updating
from evenhand.api.group_scoring import create_list_builder
from evenhand.api.influence import estimate_group_influence
from evenhand.api.stored_groups import parse_named_groups
from evenhand.api.unknown_titles import add_export_titles
from evenhand.catalog.lookup import ItemLookup
from evenhand.data.choices import GroupChoices
from evenhand.data.ids import IdMap
from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.data.revision import Revision
from evenhand.guests.choices import Choices, resolve_group
from evenhand.guests.corrections import Corrections
from evenhand.guests.matching import Match, match_export
from evenhand.guests.predictions import choose_questions, predict_pairs
from evenhand.guests.scoring import score_group
from evenhand.ledger import Ledger
from evenhand.models import Model, Scorer
from evenhand.models.choices.model import ChoiceModel, ChoiceWeights
from evenhand.models.enjoyment.model import EnjoymentModel
from evenhand.models.influence import InfluenceUse
from evenhand.models.popular import compute_popularity
from evenhand.models.retrieval.base import Estimator
from evenhand.pipeline.batch import BatchRecommender, build_list_frame, emit_warnings
from evenhand.pipeline.options import (
    Filters,
    ItemFilters,
    RuleLike,
    SeenPolicy,
    UnknownPolicy,
    build_options,
    get_unknown_remedy,
)
from evenhand.pipeline.scaling import Scaling
from evenhand.pipeline.sources import ModelSource
from evenhand.pipeline.weights import Weights
from evenhand.readers.exports.loading import read_export
from evenhand.results.recommendation import Recommendation
from evenhand.utils.files import PathLike
from evenhand.utils.fingerprints import compute_fingerprint

_CALIBRATED_PROBABILITY = (
    "the probability that the member picks the item up and likes it, "
    "by the time their history has grown by a quarter"
)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Recommender:
    """What `fit`, `load` and `wrap` return. It is immutable, so threads may share it."""

    model: Model
    scorer: Scorer
    users: IdMap
    items: IdMap
    histories: InteractionMatrix
    scale: RatingScale
    catalogue: pl.DataFrame | None = None
    notes: tuple[str, ...] = ()
    probability: str = _CALIBRATED_PROBABILITY
    """What a score means, if the scorer gives probabilities."""
    enjoyment: EnjoymentModel | None = None
    revision: Revision = dataclasses.field(default_factory=Revision)
    """What `update` and `remove_users` have changed since the fit."""
    origin: Recommender | str | None = None
    """The model to which `revision.checksum` is relative, or its fingerprint."""
    group_choices: GroupChoices | None = None
    """The named groups, with their rosters and choices."""
    choice_weights: ChoiceWeights | None = None
    """What was learned from the groups' choices. None if there are no choices."""
    estimator: Estimator | None = None
    """A faster approximation of `scorer`, for the default rule. None if there are few items."""

    def __post_init__(self) -> None:
        if (stored := self.group_choices) is not None:  # Users or items may have been appended.
            vars(self)["group_choices"] = stored.resize(len(self.users), len(self.items))
        if self.estimator is not None:
            vars(self)["estimator"] = self.estimator.bind_model(self.scorer, self.histories)

    def __repr__(self) -> str:
        return f"<Recommender: {self.model}, {len(self.users):,} users, {len(self.items):,} items>"

    @cached_property
    def lookup(self) -> ItemLookup:
        """The index of this model's items, by id and title."""
        return ItemLookup(
            self.items, self.catalogue, partial(compute_popularity, self.histories, self.scale)
        )

    @cached_property
    def source(self) -> ModelSource:
        """This model as the pipeline's score source."""
        is_calibrated, stored = self.scorer.gives_probabilities, self.group_choices
        choice_model = None
        if stored is not None and self.choice_weights is not None:
            choice_model = ChoiceModel(
                self.scorer, self.scale, stored.rosters, stored.choices, self.choice_weights
            )
        return ModelSource(
            users=self.users,
            lookup=self.lookup,
            seen=self.histories,
            scorer=self.scorer,
            scale=self.scale,
            missing_is_zero=self.scale.low >= 0 or is_calibrated,
            probability=self.probability if is_calibrated else None,
            model_name=self.model.name,
            enjoyment=self.enjoyment,
            group_choices=stored,
            choice_model=choice_model,
            estimator=self.estimator,
        )

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the model, which survives saving and changes with its data."""
        if self.origin is None:
            return updating.hash_contents(self)
        origin = self.origin if isinstance(self.origin, str) else self.origin.fingerprint
        checksum = self.revision.checksum
        return compute_fingerprint((origin, checksum)) if checksum else origin

    def update(
        self,
        interactions: object = None,
        items: object = None,
        *,
        groups: object = None,
        choices: object = None,
        allow_repeat: bool = False,
        feedback_cursor: tuple[str, int] | None = None,
    ) -> Recommender:
        """Add interactions, users, items, groups and choices without a refit.

        Args:
            interactions: New rows, as for `fit`. A rating replaces the old one, and plays add up.
            items: Catalogue rows for new or changed items, as for `fit`.
            groups: Rosters, as for `fit`. Each replaces the group's old roster.
            choices: New choices, as for `fit`. They add up.
            allow_repeat: Count plays or choices even if the same rows were applied before.
            feedback_cursor: A feedback database's id, and the last sequence number read from it.

        Returns:
            A new recommender. Its `notes` report skipped rows, and when a refit is due.

        Raises:
            EvenhandError: If a row is invalid or off the model's scale. No row is then applied.
        """
        return updating.update_recommender(
            self,
            interactions,
            items,
            groups=groups,
            choices=choices,
            allow_repeat=allow_repeat,
            feedback_cursor=feedback_cursor,
        )

    def remove_users(self, ids: Iterable[object]) -> Recommender:
        """Delete users' ids, histories and factors. Item parameters change only at a refit.

        The users also leave every roster. A group with no member left is deleted with its choices.

        Args:
            ids: The users to remove.

        Returns:
            A new recommender.

        Raises:
            EvenhandError: If an id is unknown, or no interaction would remain.
        """
        return updating.remove_users(self, ids)

    def match(self, export: object, corrections: Corrections = None) -> Match:
        """Match the entries of a person's export to this model's items.

        Args:
            export: A path, a table, or what `read_export` returned.
            corrections: A file from `evenhand match -o`, or `{entry: item}`.

        Returns:
            The matched ratings, and suggestions for the other entries.

        Raises:
            EvenhandError: If the export or the corrections cannot be read.
        """
        return match_export(read_export(export), self.lookup, self.scale, corrections)

    def recommend(
        self,
        members: Iterable[object] | None = (),
        k: int = 10,
        rule: RuleLike = None,
        *,
        group: object = None,
        guests: Mapping[Any, Any] | None = None,
        choices: Choices = None,
        influence: InfluenceUse | None = None,
        weights: Weights = None,
        exclude: Iterable[object] | None = None,
        seen: SeenPolicy | None = None,
        scale: Scaling = None,
        ledger: Ledger | None = None,
        unknown: UnknownPolicy = "error",
        **filters: Unpack[Filters],
    ) -> Recommendation:
        """Build one list for a group.

        Args:
            members: Ids of users in the training data. With `group`, those who are present.
            k: The length of the list.
            rule: An aggregation rule, its spec string, or a function. By default `catch-up` with
                a ledger, `consensus` for `k=1` on a model that predicts enjoyment, `cover` on
                probabilities, and otherwise `gfar`.
            group: The name of a stored group. It supplies its roster and its choices.
            guests: Under each name `{item: rating}`, an export or a file of ratings, a `Guest` or a
                `Match`. Under the name of one of `members`, it adds to that member's history.
            choices: Earlier choices that the model does not store: items, or a `Ledger`.
            influence: Weight the members by whose taste the choices followed, to `"predict"` the
                next choice or to `"compensate"` those who were overruled.
            weights: `{member: weight}`, where an omitted member has 1, or a weight for each member.
            exclude: Items that may not be chosen.
            seen: Under `"unless-all"`, a seen item counts for nothing for that member, and is
                excluded once all have seen it. The default, `"unless-disliked"`, also excludes
                what any member rated as a dislike. `"drop"` excludes what anyone has seen, and
                `"allow"` nothing. For `consensus`, the default is `"drop"`, or the least seen
                items if that leaves none.
            scale: Rescale each member's scores to 0–1 first, by `"minmax"` or by `"rank"`.
            ledger: Earlier sessions. The list favours the members who are behind.
            unknown: Whether an unknown member is an `"error"`, or a `"guest"` with no history.
            **filters: The keys of `Filters`, such as `pool`, `where`, `spacing` and `played`.

        Returns:
            The list and its explanation.

        Raises:
            EvenhandError: If an id is unknown, an option is invalid, or no item is left.
        """
        options = build_options(k, rule, seen, scale, exclude, filters, Filters)
        model = self
        if guests and options.filters.keys() & {"watchlist", "pool", "pins"}:
            model, guests = add_export_titles(self, guests)
        build_list = create_list_builder(
            model.source,
            members,
            group,
            choices=choices,
            guests=guests,
            unknown=unknown,
            weights=weights,
            influence=influence,
            ledger=ledger,
        )
        return build_list(options)

    def estimate_influence(
        self,
        group: object = None,
        *,
        members: Iterable[object] | None = (),
        guests: Mapping[Any, Any] | None = None,
        choices: Choices = None,
        unknown: UnknownPolicy = "error",
    ) -> pl.DataFrame:
        """Estimate whose taste a group's choices have followed.

        Args:
            group: The name of a stored group.
            members: As for `recommend`.
            guests: As for `recommend`.
            choices: As for `recommend`.
            unknown: As for `recommend`.

        Returns:
            A row for each member, with their share of influence and its credible interval.

        Raises:
            EvenhandError: If the group, a member or an item is unknown.
        """
        request = resolve_group(self.source, members, group, choices)
        scores = score_group(self.source, request.members, guests, unknown)
        return estimate_group_influence(self.source, scores, request.chosen).to_frame()

    def recommend_many(
        self,
        groups: Any = None,
        k: int = 20,
        rule: RuleLike = None,
        *,
        weights: Any = None,
        exclude: Iterable[object] | None = None,
        seen: SeenPolicy | None = None,
        scale: Scaling = None,
        unknown: UnknownPolicy = "error",
        **filters: Unpack[ItemFilters],
    ) -> pl.DataFrame:
        """Build for each of many groups the list that `recommend` would.

        Args:
            groups: `{name: members}`, lists of members, a 2-D array of them, names of stored
                groups, or None for all of those. A stored group's name brings its choices, if any
                of the members is on its roster.
            k: The length of each list.
            rule: As for `recommend`.
            weights: A weight for each member, in the shape of `groups`.
            exclude: Items that may not be chosen.
            seen: As for `recommend`.
            scale: As for `recommend`.
            unknown: As for `recommend`.
            **filters: The keys of `ItemFilters`. An unmatched entry gives a `UserWarning`.

        Returns:
            Rows of group, rank and item.

        Raises:
            EvenhandError: If a member is unknown, or a group or an option is invalid.
        """
        remedy = get_unknown_remedy(unknown)
        source = self.source if remedy else self.source.with_guest_row
        batch = BatchRecommender(source, build_options(k, rule, seen, scale, exclude, filters))
        labels, parsed_groups, is_named = parse_named_groups(self.source, groups, weights, remedy)
        emit_warnings(batch.candidates.warnings)
        lists = batch.recommend_groups(parsed_groups, labels=labels if is_named else None)
        return build_list_frame(labels, lists, self.items)

    def predict(
        self,
        members: Iterable[object] | None,
        items: Iterable[object],
        guests: Mapping[Any, Any] | None = None,
        *,
        unknown: UnknownPolicy = "error",
    ) -> pl.DataFrame:
        """Predict how much each member would enjoy each item, if they consumed it.

        Args:
            members: Ids of users in the training data.
            items: Items by id or title.
            guests: As for `recommend`. A note about their ratings gives a `UserWarning`.
            unknown: As for `recommend`.

        Returns:
            Rows of member, item, rating, p_like and p_dislike. `p_dislike` is null if the data had
            too few dislikes. On plays, `rating` is a play count.

        Raises:
            EvenhandError: If a member or an item is unknown, or the model predicts no ratings.
        """
        model, guests = add_export_titles(self, guests)
        frame, notes = predict_pairs(model.source, members, items, guests, unknown)
        emit_warnings(notes)
        return frame

    def choose_questions(
        self, ratings: object = None, count: int = 10, *, skipped: Iterable[object] = ()
    ) -> pl.DataFrame:
        """Choose the items that a newcomer should rate next, for a cold start.

        Args:
            ratings: Their ratings so far, in any form that a guest takes.
            count: How many items to choose.
            skipped: Items that they do not know, by id or title.

        Returns:
            Rows of item and title: items that they probably know, the most informative first.

        Raises:
            EvenhandError: If an argument is invalid, or the model predicts no ratings.
        """
        return choose_questions(self.source, ratings, count, skipped)

    def save(self, path: PathLike) -> None:
        """Write the model to one file, atomically. It holds every user's history.

        Args:
            path: The file. If it exists, it must be a model file.

        Raises:
            EvenhandError: If `path` cannot be written, or the model cannot be stored.
        """
        storage.save_recommender(self, path)


def load(path: PathLike) -> Recommender:
    """Read a model file, which may then be changed or removed.

    Args:
        path: A file that `Recommender.save` or `evenhand fit` wrote.

    Returns:
        The recommender.

    Raises:
        EvenhandError: If the file is missing, damaged, or from a later version.
    """
    return Recommender(**storage.read_recommender_fields(path))


def load_private_copy(path: PathLike) -> Recommender:
    """Memory-map a model file that nothing overwrites in place, so that processes share it."""
    return Recommender(**storage.read_recommender_fields(path, memory_map=True))
