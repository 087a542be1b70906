"""Request schemas. They validate types and sizes, and the library validates the values."""

from typing import Annotated, Any, Literal

from fastapi import Query
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, GetPydanticSchema
from pydantic_core import PydanticSerializationError, core_schema

from evenhand.guests.predictions import MAX_QUESTION_COUNT
from evenhand.ledger import Ledger
from evenhand.ledger.schema import LedgerDocument
from evenhand.pipeline.options import SeenPolicy, UnknownPolicy
from evenhand.rules import RULES
from evenhand.service import limits
from evenhand.service.encoding import encode_json

RULE_NAMES = sorted(rule.name for rule in RULES)

Text = Annotated[str, Field(max_length=limits.MAX_TEXT_LENGTH)]
_ID_ERROR = f"An id must be an integer, or text of at most {limits.MAX_TEXT_LENGTH:,} characters"
_ID_SCHEMA = core_schema.union_schema(
    [
        core_schema.str_schema(max_length=limits.MAX_TEXT_LENGTH),
        core_schema.int_schema(strict=True, gt=-(2**63), lt=2**63),
    ],
    custom_error_type="id",
    custom_error_message=_ID_ERROR,
)
Id = Annotated[str | int, GetPydanticSchema(lambda *_: _ID_SCHEMA)]
Ids = Annotated[list[Id], Field(max_length=limits.MAX_ITEM_COUNT, fail_fast=True)]
ListedIds = Annotated[list[Id], Field(max_length=limits.MAX_LIST_LENGTH, fail_fast=True)]
ScoreRow = Annotated[
    dict[Text, float | None], Field(max_length=limits.MAX_ITEM_COUNT, fail_fast=True)
]

_BINARY_CONTENT = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
FILE_BODY = {"requestBody": {"required": True, "content": _BINARY_CONTENT}}
FileName = Annotated[str, Query(max_length=255, description="The file's name, for messages.")]
# Only character sets: other codecs, such as punycode, take quadratic time.
_CHARSET_PATTERN = r"^(?:cp|windows|iso|latin|mac|koi|gb|big5|euc|shift|utf)[0-9A-Za-z_-]{0,16}$"
Encoding = Annotated[
    str | None, Query(pattern=_CHARSET_PATTERN, description="Of a file that is not UTF-8.")
]
Labels = Annotated[tuple[str, ...], Query(description="Labels of rows or columns.")]
SearchQuery = Annotated[str, Query(max_length=200, examples=["toy story"])]
ItemLimit = Annotated[int, Query(ge=1, le=100)]


def _parse_ledger(document: object) -> Ledger:
    ledger = Ledger.from_dict(document)
    try:
        encode_json(document)
    except (TypeError, PydanticSerializationError) as error:
        raise ValueError(f"It cannot be encoded as JSON: {error}") from None
    return ledger


LedgerField = Annotated[
    Ledger,
    GetPydanticSchema(lambda *_: core_schema.any_schema()),  # Do not inspect Ledger's fields.
    BeforeValidator(_parse_ledger, json_schema_input_type=LedgerDocument),
]


def _make_member_field(description: str) -> Any:
    return Field(None, max_length=limits.MAX_MEMBER_COUNT, description=description)


def _add_rule_names(schema: dict[str, Any]) -> None:
    spec_schema = {"type": "string", "pattern": f"^({'|'.join(RULE_NAMES)}):.+$"}
    schema["anyOf"] = [{"type": "string", "enum": RULE_NAMES}, spec_schema, {"type": "null"}]


class RequestModel(BaseModel):
    """Strict validation: an unknown key or a quoted number is an error."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class PlayedItem(RequestModel):
    """An item that was played."""

    item: Id
    present: list[Id] | None = _make_member_field("Who heard it. By default the whole group.")
    skipped_by: list[Id] | None = _make_member_field("Who skipped it.")


def _parse_played_item(entry: object) -> object:
    return entry if isinstance(entry, dict) else {"item": entry}


PlayedField = Annotated[
    PlayedItem, BeforeValidator(_parse_played_item, json_schema_input_type=PlayedItem | Id)
]
UnknownField = Annotated[
    UnknownPolicy, Field(description="With guest, a member who is not in the model is a guest.")
]


GroupField = Annotated[
    Id | None, Field(description="A stored group. Its roster is the default for members.")
]
ChoicesField = Annotated[
    list[Id] | None,
    Field(
        max_length=limits.MAX_CHOICE_COUNT,
        description="The group's earlier choices that the model does not store, by id or title.",
    ),
]


class ListRequest(RequestModel):
    """The fields common to `select` and `recommend`. An item is given by its id or title."""

    k: int = Field(10, ge=1, le=limits.MAX_LIST_LENGTH, description="The list length.")
    rule: Text | None = Field(
        None,
        description="A rule's spec string, such as gfar:depth=20. By default catch-up with a "
        "ledger, consensus for k=1 on a model that predicts enjoyment, cover on a model that "
        "gives probabilities, and otherwise gfar.",
        json_schema_extra=_add_rule_names,
    )
    weights: dict[Text, float] | None = _make_member_field("By member. The default weight is 1.")
    scale: Literal["minmax", "rank"] | None = Field(None, description="Rescale scores first.")
    exclude: Ids | None = Field(None, description="Items that may not be chosen.")
    pool: Ids | None = Field(None, description="The only items that may be chosen.")
    where: list[Text] | None = Field(
        None, max_length=limits.MAX_CONDITION_COUNT, description="Conditions, such as year>=1990."
    )
    vetoes: dict[Text, Ids] | None = _make_member_field(
        "Items, genres or conditions to exclude, by member."
    )
    caps: dict[Text, int] | None = Field(
        None, max_length=100, description="The maximum item count for each value of a column."
    )
    spacing: dict[Text, int] | None = Field(
        None,
        max_length=100,
        description="By column, the minimum number of items between two with the same value.",
    )
    variety: float | None = Field(None, description="The fraction of candidates to drop at random.")
    seed: int | None = Field(None, description="The seed of variety. By default 0.")
    played: list[PlayedField] | None = Field(
        None,
        max_length=limits.MAX_PLAYED_COUNT,
        fail_fast=True,
        description="The items played so far, oldest first, which the list continues.",
    )
    pins: ListedIds | None = Field(None, description="Items to rank first.")
    ledger: LedgerField | None = Field(None, description="Reweights members by their balance.")
    chose: ListedIds | None = Field(
        None, description="The chosen items. The returned ledger records this session."
    )
    date: Text | None = Field(None, description="Of the session, in ISO format. By default today.")


class SelectRequest(ListRequest):
    """A request to aggregate existing scores."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "scores": {
                        "ann": {"tacos": 5, "sushi": 4, "curry": 1},
                        "ben": {"tacos": 5, "sushi": 4, "curry": 2},
                        "cy": {"tacos": 1, "sushi": 2, "curry": 5},
                    },
                    "k": 2,
                    "rule": "gfar",
                }
            ]
        }
    )

    scores: dict[Text, ScoreRow] = Field(
        min_length=1, max_length=limits.MAX_MEMBER_COUNT, description="By member, then by item."
    )
    blanks: Literal["lowest", "mean"] = Field("lowest", description="The missing score policy.")
    seen: Literal["allow"] | None = Field(None, description="Allow previously chosen items.")


class RecommendRequest(ListRequest):
    """A request for a list from the model's scores."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"members": [1, 2], "guests": {"cy": {"1": 5}}, "k": 3}]}
    )

    members: list[Id] | None = _make_member_field("The ids of users in the model.")
    guests: dict[Text, ScoreRow] | None = _make_member_field("Each guest's ratings, by item.")
    unknown: UnknownField = "error"
    group: GroupField = None
    choices: ChoicesField = None
    influence: Literal["predict", "compensate"] | None = Field(
        None,
        description="Weight the members by whose taste the choices followed, to predict the next "
        "choice or to compensate those who were overruled.",
    )
    has_seen: dict[Text, Ids] | None = _make_member_field("Seen but unrated items, by member.")
    wants: dict[Text, Ids] | None = _make_member_field("Each member's watchlist.")
    seen: SeenPolicy | None = Field(
        None,
        description="Exclude an item that all have seen (unless-all), also one that any member "
        "disliked (unless-disliked, the default on ratings), one that any has seen (drop), or "
        "none (allow). By default, consensus excludes what any member has seen, unless that "
        "leaves nothing.",
    )
    explain: bool = Field(
        False,
        description="Include because, seen_by and scores for stored users, and gain. "
        "These show the users' histories. With group, also its roster, choices and influence.",
    )
    watchlist: Literal["anyone", "everyone"] | None = Field(
        None, description="Choose only from anyone's watchlist, or from what is on everyone's."
    )


class InfluenceRequest(RequestModel):
    """A request for each member's share of influence over a group's choices."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"members": [1, 2], "choices": [1, 2, 3]},
                {"group": "home", "explain": True},
            ]
        }
    )

    group: GroupField = None
    members: list[Id] | None = _make_member_field("The ids of users in the model.")
    guests: dict[Text, ScoreRow] | None = _make_member_field("Each guest's ratings, by item.")
    unknown: UnknownField = "error"
    choices: ChoicesField = None
    explain: bool = Field(False, description="Required with group, whose data the response shows.")


class PredictRequest(RequestModel):
    """A request for each member's predicted enjoyment of each item."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"members": [1], "guests": {"cy": {"1": 5}}, "items": [2, 3]}]
        }
    )

    members: list[Id] | None = _make_member_field("The ids of users in the model.")
    guests: dict[Text, ScoreRow] | None = _make_member_field("Each guest's ratings, by item.")
    unknown: UnknownField = "error"
    items: Ids = Field(min_length=1, description="By id or title.")


class QuestionsRequest(RequestModel):
    """A request for the items that a newcomer should rate next."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"ratings": {"1": 5}, "count": 3}]})

    ratings: ScoreRow | None = Field(None, description="Their ratings so far, by item.")
    skipped: Ids | None = Field(None, description="Items that they do not know.")
    count: int = Field(10, ge=1, le=MAX_QUESTION_COUNT, description="The number of items.")


class LedgerRequest(RequestModel):
    """A ledger to validate and summarize."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"ledger": Ledger().to_dict()}]})

    ledger: LedgerField
    undo: int | None = Field(None, ge=1, description="The 1-based number of a session to remove.")
