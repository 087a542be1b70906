"""Response schemas, for OpenAPI only. Tests check the library's responses against them."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from evenhand.ledger.schema import LedgerDocument

Id = str | int


class ResponseModel(BaseModel):
    """Later versions may add keys."""

    model_config = ConfigDict(use_attribute_docstrings=True)


class ErrorResponse(ResponseModel):
    """The cause, and the remedy."""

    detail: str


class Item(ResponseModel):
    """An item, with its title if there is a catalogue."""

    id: Id
    title: str | None


class Prediction(ResponseModel):
    """A member's predicted enjoyment of an item, if they consume it."""

    rating: float
    """On the model's scale. On plays, a play count."""
    p_like: float
    """On plays, of playing it more than their typical item."""
    p_dislike: float | None
    """Null if the model's data had too few dislikes."""


class PairPrediction(Prediction):
    """A prediction, with its member and item."""

    member: Id
    item: Id


class PredictResponse(ResponseModel):
    """One prediction for each member and item, ordered by member."""

    predictions: list[PairPrediction]
    notes: list[str]


class QuestionsResponse(ResponseModel):
    """Items that the newcomer probably knows, the most informative first."""

    items: list[Item]


class EnjoymentInfo(ResponseModel):
    """How to interpret a list's predictions and scores."""

    kind: Literal["ratings", "plays"]
    """The unit of a predicted rating."""
    has_utilities: bool
    """Whether the scores are utilities, which only rank items. If so, display the predictions."""


class RankedItem(Item):
    """An item of the ranked list."""

    rank: int
    serves: list[Id]
    """The members who have it in their own top k."""
    seen_by: list[Id]
    """Stored users are omitted unless the request sets explain."""
    scores: dict[str, float | None]
    """The rule's input. A missing score or a seen item is null.

    So is every score of a stored user, unless the request sets explain.
    """
    gain: float | None
    """The marginal gain in the rule's objective. With a stored user, null unless explain is set."""
    because: dict[str, list[Item]]
    """For each member it serves, the liked items that contribute most to its score.

    Stored users are omitted unless the request sets explain.
    """
    predictions: dict[str, Prediction] | None
    """By member. Null unless the model predicts enjoyment."""
    p_all_like: float | None
    """The probability that every member of positive weight likes it, if they are independent."""
    at_risk: list[Id]
    """The members whose p_dislike is at least 0.2."""
    widely_liked: bool
    """Whether it is among the most liked items, and most who consumed it liked it."""


class MemberResult(ResponseModel):
    """A member's satisfaction with the list."""

    id: Id
    weight: float | None
    """Null if it comes from a stored group's influence, unless the request sets explain."""
    satisfaction: float
    """From 0 to 1, relative to their own best list."""
    has_scores: bool
    """False for a member with no ratings or scores, who has no favourite."""
    first_favourite: int | None
    chance: float | None
    """Of liking at least one item, if the scores are probabilities."""


class MemberInfluence(ResponseModel):
    """A member's share of influence, from 0 to 1, with its credible interval."""

    member: Id
    influence: float
    low: float
    high: float
    p_leader: float
    """The probability that their share is the largest."""
    is_leader: bool


class InfluenceResponse(ResponseModel):
    """Whose taste a group's choices have followed."""

    use: Literal["predict", "compensate"] | None
    """How a list used the estimate."""
    summary: str
    leader: Id | None
    """Null unless one member very probably has the largest share."""
    choice_count: int
    background: float
    """The share of the choices that follow no member's taste."""
    interval_level: float
    members: list[MemberInfluence]


class ListResponse(ResponseModel):
    """A list and its metrics. `gfar` adds f and fair, and `maxmin` the keys after them."""

    rule: str
    items: list[RankedItem]
    members: list[MemberResult]
    probability: str | None
    """What a score means, if it is a probability."""
    enjoyment: EnjoymentInfo | None
    """Null unless the items have predictions."""
    notes: list[str]
    ledger: LedgerDocument | None = None
    """Present if the request sets ledger or chose."""
    influence: InfluenceResponse | None = None
    """Present if the request sets influence. With group, only if it also sets explain."""
    f: float | None = None
    fair: float | None = None
    value: float | None = None
    bound: float | None = None
    optimal: bool | None = None
    feasible: bool | None = None


class Standing(ResponseModel):
    """A member's totals over all sessions. A negative balance is a deficit."""

    id: Id
    evenings: int
    got: float
    balance: float


class LedgerResponse(ResponseModel):
    """The ledger, and its members in ascending order of balance."""

    ledger: LedgerDocument
    standings: list[Standing]


class RatedItem(Item):
    """A rating on the model's scale."""

    rating: float


class UnmatchedEntry(ResponseModel):
    """An entry of an export that matches no item, or several."""

    entry: str
    rating: float | None
    seen: bool
    wanted: bool
    ambiguous: bool
    suggestions: list[Item]


class MatchResponse(ResponseModel):
    """An export's entries, matched to the model's items."""

    site: str | None
    entries: int
    matched: list[RatedItem]
    seen: list[Item]
    wanted: list[Item]
    unmatched: list[UnmatchedEntry]
    notes: list[str]


class TableResponse(ResponseModel):
    """Scores as `/v1/select` accepts them. Missing scores are omitted."""

    members: list[str]
    items: list[str]
    scores: dict[str, dict[str, float]]
    notes: list[str]


class RuleOption(ResponseModel):
    """An option of a rule."""

    name: str
    default: Any
    choices: list[str]
    about: str


class RuleInfo(ResponseModel):
    """A rule of the registry."""

    name: str
    summary: str
    source: str
    weighted: bool
    leans: bool
    """Whether it supports a ledger."""
    needs_probabilities: bool
    needs_enjoyment: bool
    """Whether a model must predict enjoyment. The rule accepts any table of scores."""
    options: list[RuleOption]


class RatingScale(ResponseModel):
    """The valid range of a guest's values."""

    kind: Literal["ratings", "plays"]
    low: float
    high: float
    liked: float
    disliked: float | None


class ModelInfo(ResponseModel):
    """The model that is being served."""

    name: str
    fingerprint: str
    """A hash of the model, which changes with its feedback."""
    is_refit_due: bool
    users: int
    items: int
    groups: int
    has_titles: bool
    gives_probabilities: bool
    predicts_enjoyment: bool
    """Whether it supports the rule consensus, /v1/predict and /v1/questions."""
    default_rule: str
    """For k above 1, without a ledger."""
    scale: RatingScale
    genres: list[str]


class AboutResponse(ResponseModel):
    """The service's metadata."""

    version: str
    limits: dict[str, int]
    room_limits: dict[str, int]
    model: ModelInfo | None


class HealthResponse(ResponseModel):
    """A default list runs at full speed."""

    status: Literal["ok"]
