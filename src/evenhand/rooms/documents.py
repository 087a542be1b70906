"""The file formats of a room: its export, and the group file of the browser-only page."""

from typing import Annotated, Any, Final, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from evenhand.rooms import limits
from evenhand.rooms.requests import Mode, Name, Number, Settings, TextId, Vote, Weight
from evenhand.rooms.text import make_name_key, make_unique_names
from evenhand.utils.errors import EvenhandError

ROOM_FORMAT: Final = "evenhand-room"
ROOM_VERSION: Final = 1
_GROUP_FORMAT, _GROUP_VERSION = "evenhand-group", 1


_Text = Annotated[str, Field(max_length=1_000)]
type _List[T] = Annotated[list[T], Field(max_length=limits.MAX_RATING_COUNT, fail_fast=True)]


class ItemRecord(BaseModel):
    """An item's id, and its title if that is known."""

    id: TextId
    title: TextId | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand_id(cls, data: object) -> object:
        return data if isinstance(data, dict | ItemRecord) else {"id": data}


class _RatingRecord(ItemRecord):
    rating: Number


class _UnmatchedRecord(BaseModel):
    entry: _Text
    rating: Number | None = None
    seen: bool = True
    wanted: bool = False
    suggestions: _List[ItemRecord] = []
    genres: _Text | None = None


class _Tastes(BaseModel):
    user: TextId | None = None
    ratings: _List[_RatingRecord] = []
    seen: _List[ItemRecord] = []
    wanted: _List[ItemRecord] = []
    unmatched: _List[_UnmatchedRecord] = []


class MemberRecord(_Tastes):
    """A member. The private fields are present only if the exporter could read them."""

    name: Name
    weight: Weight = 1
    is_away: bool = False
    scores: dict[TextId, Number] = {}
    votes: dict[TextId, Vote] = Field(default={}, max_length=limits.MAX_VOTE_COUNT)
    aliases: _List[_Text] = []
    """The member's ids in the ledger, besides `name`."""


class OptionRecord(ItemRecord):
    """A poll's option, an added title or a vetoed item. `owner` is a member's name."""

    mode: Mode
    owner: _Text | None = None


class _GenreVeto(BaseModel):
    genre: TextId
    owner: _Text | None = None


class _Pool(BaseModel):
    name: _Text
    items: _List[ItemRecord]


class RoomDocument(BaseModel):
    """An exported room, without `format` and `version`. `ledger` is a ledger file's content."""

    name: Name | None = None
    mode: Mode
    settings: Settings
    members: _List[MemberRecord]
    options: _List[OptionRecord] = []
    vetoes: _List[OptionRecord] = []
    genre_vetoes: _List[_GenreVeto] = []
    pool: _Pool | None = None
    ledger: dict[str, Any]

    @model_validator(mode="after")
    def _check_members(self) -> Self:
        names = [make_name_key(member.name) for member in self.members]
        users = [member.user for member in self.members if member.user]
        if len(set(names)) < len(names) or len(set(users)) < len(users):
            raise ValueError("two members have the same name or user")
        return self


class _Person(_Tastes):
    name: _Text
    weight: Annotated[Number, Field(gt=0)]
    here: bool
    scores: _List[Number | None] = []


class _Source(BaseModel):
    people: list[_Person] = Field(max_length=limits.MAX_MEMBER_COUNT, fail_fast=True)
    vetoes: _List[ItemRecord]
    genres: _List[TextId] = []
    items: _List[_Text] = Field(default=[], max_length=limits.MAX_OPTION_COUNT)

    @model_validator(mode="after")
    def _check_scores(self) -> Self:
        if any(len(person.scores) != len(self.items) for person in self.people):
            raise ValueError("each person must have one score for each item")
        return self


class _Group(BaseModel):
    source: Annotated[str, Field(pattern="^(ratings|table)$")]
    ratings: _Source
    table: _Source
    settings: dict[str, Any]
    ledger: dict[str, Any]


def _convert_people(group: _Group, titles: list[str]) -> list[MemberRecord]:
    """Merge the people of both sources by name. Those of only the unused source are away."""
    sources = [group.ratings, group.table][:: -1 if group.source == "table" else 1]
    members: dict[str, MemberRecord] = {}
    for source in sources:
        names = make_unique_names([person.name for person in source.people], limits.MAX_NAME_LENGTH)
        divisor = max([1, *(person.weight / limits.MAX_WEIGHT for person in source.people)])
        for name, person in zip(names, source.people, strict=True):
            is_away = not person.here or source is not sources[0]
            weight = min(person.weight / divisor, limits.MAX_WEIGHT)
            new_member = MemberRecord(name=name, weight=weight, is_away=is_away)
            member = members.setdefault(make_name_key(name), new_member)
            member.aliases.append(person.user or person.name)
            if source is group.table:
                cells = zip(titles, person.scores, strict=True)
                member.scores = {title: score for title, score in cells if score is not None}
            else:
                for field in _Tastes.model_fields:
                    setattr(member, field, getattr(person, field))
    return list(members.values())


def _convert_group(group: _Group) -> RoomDocument:
    titles = make_unique_names(group.table.items, limits.MAX_TITLE_LENGTH)
    option_ids = dict(zip(group.table.items, titles, strict=True))
    settings = {key: value for key, value in group.settings.items() if key in Settings.model_fields}
    if isinstance(settings.get("k"), int):
        settings["k"] = min(settings["k"], limits.MAX_LIST_LENGTH)
    vetoes = [OptionRecord(**dict(item), mode="ratings") for item in group.ratings.vetoes]
    vetoes += [
        OptionRecord(id=option_ids.get(item.id, item.id), mode="poll")
        for item in group.table.vetoes
    ]
    return RoomDocument(
        mode="poll" if group.source == "table" else "ratings",
        settings=Settings.model_validate(settings),
        members=_convert_people(group, titles),
        options=[OptionRecord(id=title, title=title, mode="poll") for title in titles],
        vetoes=vetoes,
        genre_vetoes=[_GenreVeto(genre=genre) for genre in group.ratings.genres],
        ledger=group.ledger,
    )


def parse_document(document: object) -> RoomDocument:
    """Validate an untrusted room export or group file, or raise EvenhandError."""
    versions = {ROOM_FORMAT: ROOM_VERSION, _GROUP_FORMAT: _GROUP_VERSION}
    if not isinstance(document, dict) or str(document.get("format")) not in versions:
        raise EvenhandError("The file is not an evenhand room or group. Choose another file.")
    if type(version := document.get("version")) is not int or version < 1:
        raise EvenhandError("The file is damaged: version must be an integer >= 1.")
    if version > versions[document["format"]]:
        raise EvenhandError("The file is from a newer evenhand. Upgrade evenhand to use it.")
    try:
        if document["format"] == ROOM_FORMAT:
            return RoomDocument.model_validate(document)
        return _convert_group(_Group.model_validate(document))
    except ValidationError as error:
        details = error.errors()[0]
        path = ".".join(map(str, details["loc"]))[:200]
        raise EvenhandError(
            f"The file is damaged{path and ' at '}{path}: {details['msg']}. Restore a backup."
        ) from None
