"""The JSON results of room operations. Every reference to a member is a member id."""

from typing import Any, TypedDict

from evenhand.rooms.requests import Mode, Role, Vote


class Acknowledgement(TypedDict):
    """The room's version after a committed write, or -1 if the write deleted it."""

    version: int


class CreatedRoom(TypedDict):
    """A new room and its first tokens."""

    id: str
    host_token: str
    invite_token: str


class CreatedMember(TypedDict):
    """A new member and their token."""

    id: str
    token: str


class IssuedToken(TypedDict):
    """A token. Only its hash is stored, so it cannot be read again."""

    token: str


class Invitation(TypedDict):
    """What the holder of any token may know about a room."""

    id: str
    name: str
    mode: Mode
    member_count: int
    role: Role


class Item(TypedDict):
    """An item or option, with its display title."""

    id: str | int
    title: str


class RatedItem(Item):
    """An item with the requesting member's rating."""

    rating: float | None


class Items(TypedDict):
    """Search results or questions."""

    items: list[RatedItem]


class UnmatchedEntry(TypedDict):
    """An entry of an export that matched no item."""

    entry: str
    rating: float | None
    seen: bool
    wanted: bool
    suggestions: list[Item]


class Tastes(TypedDict):
    """One member's private data, newest first."""

    ratings: list[RatedItem]
    seen: list[Item]
    wanted: list[Item]
    unmatched: list[UnmatchedEntry]


class ImportSummary(Acknowledgement):
    """How many of a file's entries were matched."""

    entry_count: int
    matched_count: int
    unmatched_count: int
    notes: list[str]


class CatalogView(TypedDict):
    """What the model's catalogue covers."""

    item_count: int
    last_year: int | None
    genres: list[str]
    has_years: bool
    has_minutes: bool
    scale: dict[str, Any]


class MemberView(TypedDict):
    """A member's public state. A negative `balance` means that they are behind."""

    id: str
    name: str
    weight: float
    is_away: bool
    is_managed: bool
    is_linked: bool
    has_tastes: bool
    has_voted: bool
    balance: float
    evening_count: int


class PoolView(TypedDict):
    """The file that restricts the candidates."""

    name: str
    item_count: int


class VetoView(TypedDict):
    """A veto. `owner` is null for the host."""

    item: Item | None
    genre: str | None
    owner: str | None


class OptionView(Item):
    """A poll's option, or a title that was added to the shortlist."""

    added_by: str | None
    is_known: bool
    votes: dict[str, Vote]
    my_vote: Vote | None


class ListedItem(Item):
    """An item of the list. `scores`, `because` and `seen_by` hold only the caller's own."""

    rank: int
    year: int | None
    genres: list[str]
    minutes: int | None
    is_known: bool
    is_added: bool
    widely_liked: bool
    predictions: dict[str, dict[str, float | None]] | None
    p_all_like: float | None
    at_risk: list[str]
    serves: list[str]
    votes: dict[str, Vote]
    my_vote: Vote | None
    scores: dict[str, float]
    because: dict[str, list[Item]]
    seen_by: list[str]


class ListedMember(TypedDict):
    """A present member. `weight` is their share after the ledger's adjustment."""

    id: str
    satisfaction: float
    weight: float


class ListView(TypedDict):
    """The shortlist after the votes."""

    rule: str
    notes: list[str]
    members: list[ListedMember]
    items: list[ListedItem]


class Winner(Item):
    """The first item. It is final once every present member has answered every listed item."""

    is_final: bool
    reason: str


class Comparison(TypedDict):
    """How the list differs from that of plain averaging."""

    summary: str
    only_here: list[Item]
    only_average: list[Item]


class ChosenItemView(Item):
    """An item of a recorded session."""

    my_rating: float | None


class SessionView(TypedDict):
    """A recorded session. `attendees` are names, since some may have left the room."""

    id: str
    date: str
    chosen: list[ChosenItemView]
    attendees: list[str]


class InfluenceView(TypedDict):
    """The member whose taste the sessions followed. Both keys are null without enough evidence."""

    leader: str | None
    summary: str | None


class RoomView(TypedDict):
    """Everything that the holder of one token may see."""

    id: str
    version: int
    round: int
    name: str
    mode: Mode
    role: Role
    me: str | None
    expires: str
    catalogue: CatalogView | None
    members: list[MemberView]
    rating_count: int
    unmatched_count: int
    settings: dict[str, Any]
    pool: PoolView | None
    vetoes: list[VetoView]
    options: list[OptionView]
    scores: dict[str, dict[str, float]]
    waiting_for: list[str]
    winner: Winner | None
    comparison: Comparison | None
    evenings: list[SessionView]
    share_text: str
    list: ListView
