"""Where scores come from: a table or a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import polars as pl

from evenhand.catalog.lookup import ItemLookup
from evenhand.data.choices import GroupChoices
from evenhand.data.ids import Id, IdMap
from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.models import Scorer
from evenhand.models.choices.model import ChoiceModel
from evenhand.models.enjoyment.model import EnjoymentModel
from evenhand.models.enjoyment.user_states import KnownUsers, UserStateCache
from evenhand.models.popular import compute_popularity
from evenhand.models.retrieval.base import Estimator
from evenhand.models.sparse import compute_item_stats
from evenhand.pipeline.options import RecommendOptions, SeenPolicy
from evenhand.results.explainer import Explainer
from evenhand.rules import RULES, Rule
from evenhand.utils.arrays import Bools, Floats, Ints
from evenhand.utils.errors import EvenhandError, format_list

_MIN_WIDE_LIKE_COUNT, _WIDE_LIKE_QUANTILE, _MIN_WIDE_LIKE_RATE = 10, 0.9, 0.6
_SCALE_SAMPLE_SIZE = 16


class ScoreSource(Protocol):
    """Scores for user indices, and what those users have seen and disliked."""

    users: IdMap
    lookup: ItemLookup
    seen: InteractionMatrix | None
    missing_is_zero: bool
    """Whether a missing score counts as 0. If not, as min(0, the group's lowest score)."""
    probability: str | None = None
    """What a score means, if it is a probability."""
    model_name: str | None = None
    default_seen: SeenPolicy = "unless-disliked"
    drops_unscored: bool = False
    """Whether an item for which no member has a score is excluded, even if it is unseen."""
    enjoyment: EnjoymentModel | None = None
    has_utilities: bool = False
    """Whether the scores are the utilities of `enjoyment`."""

    @property
    def disliked(self) -> InteractionMatrix | None:
        """Each user's disliked items."""

    def score_users(self, user_indices: Ints | None) -> Floats:
        """Return the rows of these users, or of all: a new array, unless `seen` is None."""


@dataclass(slots=True)
class GroupScores:
    """A score source that holds a users × items table, in which NaN is a blank."""

    users: IdMap
    lookup: ItemLookup
    scores: Floats
    has_blanks: bool = True
    notes: Sequence[str] = ()
    missing_is_zero: bool = False
    voter_counts: Floats | None = None  # how many voters each row stands for, if not one
    seen: InteractionMatrix | None = None
    disliked: InteractionMatrix | None = None
    watchlists: Bools | None = None  # users × items
    probability: str | None = None
    model_name: str | None = None
    default_seen: SeenPolicy = "unless-disliked"
    drops_unscored: bool = False
    explainer: Explainer | None = None
    unrated_rows: Sequence[int] = ()  # members with no ratings, whose scores are a fallback
    enjoyment: EnjoymentModel | None = None
    has_utilities: bool = False
    model_users: IdMap | None = None  # `users` has ids as given: perhaps "7" for the model's 7
    chosen_items: Ints | None = None  # the group's earlier choices
    allows_repeats: bool = False  # whether groups choose an item again
    is_stored_group: bool = False
    is_adjusted: bool = False  # whether a choice model has mapped the scores to [0, 1]
    own_scores: Floats | None = None  # one group's scores before that adjustment
    is_masked: bool = False  # whether `scores` are already NaN at `seen`, as estimates are

    def score_users(self, user_indices: Ints | None) -> Floats:
        """Implement `ScoreSource`."""
        if user_indices is not None:
            return self.scores[user_indices]
        return self.scores if self.seen is None else self.scores.copy()


@dataclass
class ModelSource(ScoreSource):
    """A score source for the users that a model was trained on."""

    users: IdMap
    lookup: ItemLookup
    seen: InteractionMatrix
    scorer: Scorer
    scale: RatingScale
    missing_is_zero: bool
    probability: str | None
    model_name: str | None
    enjoyment: EnjoymentModel | None = None
    has_utilities: bool = False
    has_guest_row: bool = False
    """Whether the last user stands for every member with no history."""
    group_choices: GroupChoices | None = None
    choice_model: ChoiceModel | None = None
    """None unless groups have made choices."""
    estimator: Estimator | None = None

    def require_groups(self, names: Sequence[object] = ()) -> GroupChoices:
        """Return the stored groups. If there are none, the error calls `names` unknown."""
        if self.group_choices is None:
            unknown = f"Unknown group: {format_list(names)}. " if names else ""
            raise EvenhandError(
                f"{unknown}The model stores no groups. Add their rosters with --groups (groups=) "
                "of fit or update, or list each group's members."
            )
        return self.group_choices

    @property
    def allows_repeats(self) -> bool:
        """Whether the choices show that groups choose an item again."""
        return self.choice_model is not None and self.choice_model.weights.allows_repeats

    @property
    def adjusted_probability(self) -> str | None:
        """What a result of `ChoiceModel.adjust_scores` means, if it is a probability."""
        return self.probability and f"{self.probability}, adjusted by what groups have chosen"

    def get_choice_model(self) -> ChoiceModel:
        """Return the learned choice model, or else the prior."""
        return self.choice_model or ChoiceModel(self.scorer, self.scale)

    @cached_property
    def _user_states(self) -> UserStateCache | None:
        enjoyment = self.enjoyment
        return None if enjoyment is None else UserStateCache(enjoyment.features.compute_states)

    def get_known_users(self, user_indices: Ints) -> KnownUsers | None:
        """Return the cache keys of `enjoyment` for these users, where -1 is a row to fold in."""
        return None if self._user_states is None else KnownUsers(self._user_states, user_indices)

    def precompute_user_states(self) -> None:
        """Fold in every user for `enjoyment`, unless their states would exceed the cache."""
        if self._user_states is not None:
            self._user_states.precompute_states(self.seen)

    def find_roster_only_rows(self, histories: InteractionMatrix) -> Bools:
        """Mark the `histories` of users who are known only from a roster, and scored as guests."""
        return np.asarray((histories.row_lengths == 0) & (self.group_choices is not None))

    @cached_property
    def disliked(self) -> InteractionMatrix:
        """Each user's disliked items."""
        return self.seen.filter_entries(self.scale.find_dislikes(self.seen.values))

    @cached_property
    def is_widely_liked(self) -> Bools:
        """Which items are among the most liked, and were liked by most who consumed them."""
        counts, like_counts, _ = compute_item_stats(self.seen, self.scale)
        threshold = max(_MIN_WIDE_LIKE_COUNT, np.quantile(like_counts, _WIDE_LIKE_QUANTILE))
        return np.asarray(
            (like_counts >= threshold) & (like_counts >= _MIN_WIDE_LIKE_RATE * counts)
        )

    @cached_property
    def item_popularity(self) -> Floats:
        """Each item's popularity, from 0 to 1."""
        return compute_popularity(self.seen, self.scale)

    @cached_property
    def fallback_scores(self) -> Floats:
        """The scores of a guest with no signal: popularity, scaled to a typical user's range."""
        users = np.arange(len(self.users) - self.has_guest_row)
        if self.group_choices is not None:
            users = np.flatnonzero(self.seen.row_lengths)
        users = users[np.unique(np.linspace(0, len(users) - 1, _SCALE_SAMPLE_SIZE).astype(int))]
        scores = np.nan_to_num(self.scorer.score_items(self.seen.select_rows(users), users))
        maximum = float(np.median(np.abs(scores).max(axis=1))) or 1.0
        return (self.item_popularity * maximum).astype(np.float32)

    @cached_property
    def with_guest_row(self) -> ModelSource:
        """This source with one more user, whom all unknown members of a batch share."""
        users, seen = append_empty_user(self.users, self.seen)
        return replace(self, users=users, seen=seen, has_guest_row=True)

    def select_histories(self, user_indices: Ints | None) -> tuple[InteractionMatrix, Ints]:
        """Return the arguments of `Scorer.score_items` for these users, or for all."""
        indices = np.arange(len(self.users)) if user_indices is None else user_indices
        rows = self.seen.select_rows(indices)
        is_guest = indices == (len(self.users) - 1 if self.has_guest_row else -1)
        is_guest |= self.find_roster_only_rows(rows)
        return rows, np.where(is_guest, -1, indices)

    def score_users(self, user_indices: Ints | None) -> Floats:
        """Implement `ScoreSource`."""
        rows, users = self.select_histories(user_indices)
        scores = self.scorer.score_items(rows, users)
        if not self.scorer.gives_probabilities and (is_guest := users < 0).any():
            scores[is_guest] = self.fallback_scores
        if self.has_utilities and self.enjoyment is not None:
            is_calibrated = self.scorer.gives_probabilities
            return self.enjoyment.compute_utilities(rows, scores if is_calibrated else None)
        return scores


class _UsersWithGuest(IdMap):
    """`users` and a blank id. The series is text, but `ids` keeps each id's type."""

    def __init__(self, users: IdMap) -> None:
        super().__init__(pl.concat([users.series.cast(pl.String), pl.Series([""])]))
        self._users = users

    @cached_property
    def ids(self) -> Sequence[Id]:
        return [*self._users.ids, ""]


def append_empty_user(users: IdMap, matrix: InteractionMatrix) -> tuple[IdMap, InteractionMatrix]:
    """Append a user with a blank id, which no input can hold, and with no interactions."""
    indptr = np.append(matrix.indptr, matrix.indptr[-1])
    return _UsersWithGuest(users), InteractionMatrix(
        indptr, matrix.indices, matrix.values, matrix.item_count
    )


def resolve_rule(
    rule: Rule | None, source: ScoreSource, k: int | None = None, has_ledger: bool = False
) -> Rule:
    """Return `rule` or the default for `source`, and reject one that its scores cannot serve."""
    if rule is None:
        if has_ledger:
            return RULES.get("catch-up")
        if k == 1 and source.enjoyment is not None:
            return RULES.get("consensus")
        return RULES.get("cover" if source.probability else "gfar")
    if rule.needs_enjoyment and source.model_name:
        require_enjoyment(source, f"The rule {rule.name}")
    if rule.needs_probabilities and source.model_name and not source.probability:
        raise EvenhandError(
            f"The rule {rule.name} needs probabilities, and this {source.model_name} model "
            "gives plain scores. Use gfar, or a calibrated model, such as auto on enough data."
        )
    return rule


def require_enjoyment(source: ScoreSource, purpose: str) -> EnjoymentModel:
    """Return the enjoyment model of `source`, or raise an error that starts with `purpose`."""
    if source.enjoyment is None:
        raise EvenhandError(
            f"{purpose} needs predicted ratings, and this {source.model_name} model has none. "
            "Refit with the model auto, on ratings or on play counts that vary."
        )
    return source.enjoyment


def adapt_to_rule[S: ScoreSource](
    source: S, options: RecommendOptions, rule: Rule
) -> tuple[S, RecommendOptions]:
    """Return `source` with the kind of scores that `rule` takes, and `options` with its policy."""
    if rule.needs_enjoyment and options.seen is None and source.seen is not None:
        options = replace(options, prefers_unseen=True)
    if not rule.uses_enjoyment or source.enjoyment is None or source.has_utilities:
        return source, options
    changes: dict[str, Any] = {"has_utilities": True, "probability": None, "missing_is_zero": True}
    if isinstance(source, GroupScores) and source.explainer is not None:
        has_interest = source.probability is not None or source.is_adjusted
        interest = source.scores.astype(np.float32) if has_interest else None
        rows, known_users = source.explainer.interactions, source.explainer.known_users
        utilities = source.enjoyment.compute_utilities(rows, interest, known_users)
        changes["scores"] = utilities.astype(np.float64)
    return replace(source, **changes), options  # type: ignore[type-var]


def get_item_embeddings(source: ScoreSource, indices: Ints | None) -> Floats | None:
    """Return the embeddings of the items at `indices`, or of all, if the scores are utilities."""
    if source.enjoyment is None or not source.has_utilities:
        return None
    embeddings = source.enjoyment.features.factorization.item_embeddings
    return embeddings.copy() if indices is None else embeddings.take(indices, axis=0)


def get_masked_items(source: ScoreSource, options: RecommendOptions) -> InteractionMatrix | None:
    """Return each user's items whose score counts as missing under `options.seen`."""
    is_allowed = options.prefers_unseen or (options.seen or source.default_seen) == "allow"
    return None if is_allowed else source.seen


def get_excluded_items(
    source: ScoreSource, options: RecommendOptions, user_indices: Ints | None = None
) -> InteractionMatrix | None:
    """Return for these users, or all, the items that `options.seen` excludes for their group."""
    if options.seen not in (None, "unless-disliked"):
        return select_user_rows(source.seen, user_indices) if options.seen == "drop" else None
    if isinstance(source, ModelSource) and user_indices is not None:  # Avoids a scan of all users.
        rows = source.seen.select_rows(user_indices)
        return rows.filter_entries(source.scale.find_dislikes(rows.values))
    return select_user_rows(source.disliked, user_indices)


def select_user_rows(
    matrix: InteractionMatrix | None, user_indices: Ints | None
) -> InteractionMatrix | None:
    """Return the rows of `matrix` at `user_indices`, or all of them."""
    return matrix if matrix is None or user_indices is None else matrix.select_rows(user_indices)


def excludes_repeats(allows_repeats: bool, options: RecommendOptions) -> bool:
    """Return whether `options.seen` excludes a group's earlier choices."""
    return options.seen == "drop" or not (allows_repeats or options.seen == "allow")


def build_scores(
    source: ScoreSource, options: RecommendOptions, user_indices: Ints | None = None
) -> Floats:
    """Build the users × items scores. Seen items become NaN unless `seen` is `"allow"`."""
    scores = source.score_users(user_indices)
    if (masked := select_user_rows(get_masked_items(source, options), user_indices)) is not None:
        masked.fill_dense(scores, np.nan)
    return scores
