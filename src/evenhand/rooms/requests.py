"""The validated arguments of room operations, which are also the HTTP request bodies."""

import datetime
import re
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    model_validator,
)

from evenhand.rooms import limits
from evenhand.rooms.text import make_name_key, normalize_text
from evenhand.rules import RULES

type Mode = Literal["ratings", "poll"]
type Role = Literal["host", "invite", "member", "viewer"]
type Vote = Literal["yes", "fine", "no", "seen"]


def _check_text(text: str) -> str:
    if not make_name_key(text := normalize_text(text)):
        raise ValueError("must not be blank")
    return text


def _parse_id(value: object) -> object:
    if isinstance(value, str) and re.search("[\x00\ud800-\udfff]", value):
        raise ValueError("must not contain NUL or a lone surrogate")
    return str(value) if type(value) is int else value


def _check_rule(name: str) -> str:
    if ":" in name:
        raise ValueError("must be a rule's name, without options")
    return RULES.get(name).name


Name = Annotated[str, Field(max_length=limits.MAX_NAME_LENGTH), AfterValidator(_check_text)]
Title = Annotated[str, Field(max_length=limits.MAX_TITLE_LENGTH), AfterValidator(_check_text)]
TextId = Annotated[
    str,
    Field(min_length=1, max_length=2 * limits.MAX_TITLE_LENGTH),
    BeforeValidator(_parse_id, json_schema_input_type=str | int),
]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=-1e100, le=1e100)]
Weight = Annotated[float, Field(strict=True, ge=0, le=limits.MAX_WEIGHT)]
_IdempotencyKey = Annotated[str, Field(min_length=16, max_length=200)]
_Year = Annotated[StrictInt, Field(ge=-9999, le=9999)]


class Request(BaseModel):
    """The base of all bodies: an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class RoomCreation(Request):
    """A new room."""

    name: Name | None = None
    mode: Mode | None = None
    """By default `ratings` if the server has a model, and otherwise `poll`."""
    key: _IdempotencyKey | None = None
    """A random secret. A retry with the same key returns the same room."""


class Settings(Request):
    """The options and filters of a room's list."""

    k: Annotated[StrictInt, Field(ge=1, le=limits.MAX_LIST_LENGTH)] = 5
    min_year: _Year | None = None
    max_year: _Year | None = None
    max_minutes: Annotated[StrictInt, Field(ge=1, le=100_000)] | None = None
    genres: list[Title] = Field(default=[], max_length=200)
    """An item must have one of these, unless the list is empty."""
    seen: Literal["drop", "unless-disliked", "unless-all", "allow"] | None = None
    watchlist: Literal["anyone", "everyone"] | None = None
    blanks: Literal["lowest", "mean"] = "lowest"
    max_score: Annotated[Number, Field(gt=0)] | None = None
    """The top of the scale of a poll's grid. The first fraction that is typed sets it."""
    allows_repeats: StrictBool | None = None
    """Whether an earlier choice may be listed again. By default, only in a poll."""
    rule: Annotated[str, Field(max_length=100), AfterValidator(_check_rule)] | None = None


class SettingsUpdate(Settings):
    """Only the given keys change. Null restores a key's default."""

    name: Name | None = None
    mode: Mode | None = None

    @model_validator(mode="before")
    @classmethod
    def _replace_nulls(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        defaults = Settings().model_dump()
        return {key: defaults.get(key) if value is None else value for key, value in data.items()}


class TokenRequest(Request):
    """A further token for the room."""

    role: Role
    revoke: StrictBool = False
    """Whether to revoke all earlier tokens of this role, or of this member."""


class MemberCreation(Request):
    """A new member."""

    name: Name
    key: _IdempotencyKey | None = None
    """A random secret. A retry with the same key returns the same member."""


class MemberUpdate(Request):
    """Only the given keys change."""

    name: Name | None = None
    is_away: StrictBool | None = None
    weight: Weight | None = None
    user: TextId | None = None
    """The id of one of the model's users, or null to unlink."""


class RatingsUpdate(Request):
    """Changes that are merged into a member's tastes."""

    ratings: dict[TextId, Number | None] = Field(default={}, max_length=limits.MAX_RATING_COUNT)
    skipped: list[TextId] = Field(default=[], max_length=limits.MAX_RATING_COUNT)
    """Items that the member does not know, and is not asked about again."""
    seen: dict[TextId, StrictBool] = Field(default={}, max_length=limits.MAX_RATING_COUNT)
    wanted: dict[TextId, StrictBool] = Field(default={}, max_length=limits.MAX_RATING_COUNT)


class MatchesUpdate(Request):
    """The item that each unmatched entry of an export means. Null dismisses the entry."""

    matches: dict[TextId, TextId | None] = Field(max_length=limits.MAX_RATING_COUNT)


class VotesUpdate(Request):
    """A member's votes, by item. Null withdraws a vote."""

    votes: dict[TextId, Vote | None] = Field(max_length=limits.MAX_VOTE_COUNT)
    round: StrictInt | None = None
    """If given, the votes are rejected unless this is the room's current round."""


class OptionsUpdate(Request):
    """Changes to a poll's options, or to the titles that were added to a shortlist."""

    add: list[Title] = Field(default=[], max_length=limits.MAX_OPTION_COUNT)
    add_items: list[TextId] = Field(default=[], max_length=limits.MAX_OPTION_COUNT)
    """Ids of the model's items."""
    remove: list[TextId] = Field(default=[], max_length=limits.MAX_OPTION_COUNT)


class ScoresUpdate(Request):
    """Cells of a poll's grid, by member and option. Null clears a cell."""

    scores: dict[TextId, dict[TextId, Number | Annotated[str, Field(max_length=100)] | None]] = (
        Field(max_length=limits.MAX_MEMBER_COUNT)
    )


class VetoUpdate(Request):
    """A veto of one item or one genre."""

    item: TextId | None = None
    genre: Title | None = None
    is_active: StrictBool = True

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        if (self.item is None) == (self.genre is None):
            raise ValueError("exactly one of item and genre must be given")
        return self


class SessionCreation(Request):
    """The item that the room chose."""

    item: TextId
    round: Annotated[StrictInt, Field(ge=0, lt=2**31)]
    """The round in the room's view, which makes the request idempotent."""
    date: datetime.date | None = None
