"""The ledger's stored format, for files and HTTP alike. Import it lazily: it loads pydantic."""

import datetime
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Annotated, Any, Final, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictFloat,
    StrictInt,
    StrictStr,
    ValidationError,
    model_validator,
)
from pydantic.dataclasses import dataclass

from evenhand.utils.errors import EvenhandError, format_list, format_value

FORMAT: Final = "evenhand-ledger"
VERSION = 2  # adds ChosenItem.attributes
MAX_SESSION_COUNT = 10_000
MAX_ENTRY_COUNT = 200_000  # members plus chosen items, over all sessions
MAX_TEXT_LENGTH = 1_000
_MAX_MAGNITUDE = 1e110  # above the sum of the longest list of the largest scores
_MAX_ATTRIBUTE_COUNT = 20
_get_id, _get_weight = attrgetter("id"), attrgetter("weight")
_ELEMENT_NAMES = {"evenings": "evening", "chosen": "chosen item", "members": "member"}


def _check_text_length(text: str) -> str:
    # Field(max_length=...) would reject the lone surrogates of undecodable arguments.
    if len(text) > MAX_TEXT_LENGTH:
        raise ValueError(f"must have at most {MAX_TEXT_LENGTH:,} characters")
    return text


def _check_id(value: object) -> object:
    if isinstance(value, str):
        return value if len(value) <= MAX_TEXT_LENGTH else _check_text_length(value)
    if type(value) is not int or abs(value) >= _MAX_MAGNITUDE:
        raise ValueError(f"must be a string, or an integer of magnitude < {_MAX_MAGNITUDE:g}")
    return value


def _normalize_date(text: str) -> str:
    try:
        return datetime.date.fromisoformat(text).isoformat()
    except ValueError:
        raise ValueError("must be an ISO 8601 date such as 2026-12-31") from None


def _check_unique_ids(ids: Sequence[object], noun: str) -> None:
    if len(set(map(str, ids))) < len(ids):
        duplicate = next(key for key, count in Counter(map(str, ids)).items() if count > 1)
        raise ValueError(f"duplicate {noun} id {format_value(duplicate)}")


_Text = Annotated[StrictStr, AfterValidator(_check_text_length)]
_Id = Annotated[StrictStr | StrictInt, BeforeValidator(_check_id)]


_CONFIG = ConfigDict(extra="forbid", use_attribute_docstrings=True)


def _check_key_count(fields: Collection[str], data: object) -> object:
    # Otherwise pydantic builds one error for each extra key, without a limit.
    if isinstance(data, dict) and len(data) > len(fields):
        raise ValueError(f"only the keys {format_list(fields)} are allowed")
    return data


class _Record(BaseModel):
    model_config = _CONFIG | ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: object) -> object:
        return _check_key_count(cls.__pydantic_fields__, data)


class ChosenItem(_Record):
    """An item that the group chose."""

    id: _Id
    title: _Text | None
    attributes: dict[_Text, _Text] = Field(
        default_factory=dict,
        max_length=_MAX_ATTRIBUTE_COUNT,
        fail_fast=True,
        exclude_if=lambda attributes: not attributes,
    )
    """What identifies the item in another source, such as its year or IMDb id."""

    def __hash__(self) -> int:
        return hash((self.id, self.title))

    def __str__(self) -> str:
        return self.title or str(self.id)


@dataclass(frozen=True, slots=True, config=_CONFIG)  # Validates faster than a BaseModel.
class Participant:
    """A member who attended a session."""

    id: _Id
    got: StrictFloat = Field(ge=0, le=1)
    """Normalised utility: 0 for the member's worst item, 1 for their best."""
    score: StrictFloat = Field(ge=-_MAX_MAGNITUDE, le=_MAX_MAGNITUDE)
    """The sum of the member's scores for the chosen items."""
    weight: StrictFloat = Field(ge=0, le=_MAX_MAGNITUDE)


_PARTICIPANT_KEYS = tuple(Participant.__dataclass_fields__)
_Participant = Annotated[Participant, BeforeValidator(partial(_check_key_count, _PARTICIPANT_KEYS))]


class Session(_Record):
    """One entry of `evenings`: the participants, the chosen items and each member's utility."""

    id: _Text
    """Random, so that two copies of a ledger can be merged."""
    date: Annotated[StrictStr, AfterValidator(_normalize_date)]
    chosen: tuple[ChosenItem, ...] = Field(min_length=1, fail_fast=True)
    members: tuple[_Participant, ...] = Field(min_length=1, fail_fast=True)

    @model_validator(mode="after")
    def _check_members(self) -> Self:
        _check_unique_ids([*map(_get_id, self.members)], "member")
        if not any(map(_get_weight, self.members)):
            raise ValueError("at least one member's weight must be > 0")
        return self


class LedgerDocument(_Record):
    """A serialised ledger. Store it unchanged, and send it with the next request."""

    format: Literal["evenhand-ledger"]
    version: StrictInt = Field(ge=1, le=VERSION)
    evenings: tuple[Session, ...] = Field(fail_fast=True)
    undone: tuple[_Text, ...] = Field(max_length=MAX_SESSION_COUNT, fail_fast=True)
    """The ids of the sessions that were undone."""

    @model_validator(mode="after")
    def _check_session_ids(self) -> Self:
        _check_unique_ids([*(session.id for session in self.evenings), *self.undone], "evening")
        return self


def check_size(sessions: Sequence[object]) -> None:
    """Raise EvenhandError if `sessions`, validated or still raw JSON, exceed the limits."""
    entry_count = 0
    for session in sessions[:MAX_SESSION_COUNT]:
        fields = session if isinstance(session, dict) else getattr(session, "__dict__", {})
        for entries in fields.get("chosen"), fields.get("members"):
            if isinstance(entries, (list, tuple)):
                entry_count += len(entries)
    if len(sessions) > MAX_SESSION_COUNT or entry_count > MAX_ENTRY_COUNT:
        raise EvenhandError(
            f"A ledger holds at most {MAX_SESSION_COUNT:,} evenings, and {MAX_ENTRY_COUNT:,} "
            "members and chosen items in total. Begin a new ledger."
        )


def _describe_error(error: ValidationError, data: Any) -> str:
    """Format the first error, as in `evening 2: member 'ann': 'got': should be ..., got '1.5'`."""
    details = error.errors()[0]
    path, parts = list(details["loc"]), []
    while len(path) > 1 and path[0] in _ELEMENT_NAMES and isinstance(data[path[0]], Sequence):
        key, index, *path = path
        data = data[key][index]
        has_valid_id = key == "members" and path and path[0] != "id"
        label = format_value(data["id"]) if has_valid_id else f"{int(index) + 1:,}"
        parts.append(f"{_ELEMENT_NAMES[str(key)]} {label}")
    message = re.sub(r"^\w+ should", "must", details["msg"]).replace("valid tuple", "list")
    message = re.sub(r"\d{20,}", lambda bound: f"{float(bound[0]):g}", message)
    if isinstance(details["input"], str | float | None):
        message += f", got {format_value(details['input'])}"
    return ": ".join([*parts, *map(format_value, path), message.removeprefix("Value error, ")])


def validate_session(**fields: object) -> Session:
    """Build a new session from `fields`, or raise EvenhandError if it could not be read back."""
    try:
        return Session.model_validate(fields)
    except ValidationError as error:
        cause = _describe_error(error, fields)
        raise EvenhandError(f"Cannot record the evening: {cause}.") from None


def parse_document(document: object, source_name: str) -> LedgerDocument:
    """Validate an untrusted `document`. `source_name` begins each EvenhandError's message."""
    if not isinstance(document, Mapping) or document.get("format") != FORMAT:
        raise EvenhandError(
            f"{source_name} is not an evenhand ledger. Specify another, or begin a new one."
        )
    if type(version := document.get("version")) is int and version > VERSION:
        raise EvenhandError(f"{source_name} is from a newer evenhand. Upgrade evenhand to use it.")
    if isinstance(sessions := document.get("evenings"), Sequence):
        check_size(sessions)
    try:
        return LedgerDocument.model_validate(dict(document))
    except ValidationError as error:
        cause = _describe_error(error, document)
        raise EvenhandError(
            f"{source_name} is damaged: {cause}. Correct it, or restore a backup."
        ) from None


def serialize_document(sessions: Sequence[Session], undone_ids: Sequence[str]) -> dict[str, Any]:
    """Invert `parse_document`, with the lowest format version that can hold `sessions`."""
    check_size(sessions)
    has_attributes = any(item.attributes for session in sessions for item in session.chosen)
    document = LedgerDocument.model_construct(
        format=FORMAT,
        version=2 if has_attributes else 1,
        evenings=tuple(sessions),
        undone=tuple(undone_ids[-MAX_SESSION_COUNT:]),
    )
    return document.model_dump(mode="json")
