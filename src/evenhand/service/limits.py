"""Limits on the size of one request, and on concurrent requests."""

from typing import NamedTuple

from evenhand.utils.errors import EvenhandError


class Rate(NamedTuple):
    """A token bucket's refill rate and capacity."""

    per_second: int
    burst: int


MAX_BODY_BYTES = 16 * 2**20
MAX_UNPACKED_BYTES = 128 * 2**20
MAX_BRACKET_COUNT = 1_000_000
MAX_MEMBER_COUNT = 500
MAX_ITEM_COUNT = 100_000
MAX_SCORE_COUNT = 10_000_000  # members × items
MAX_LIST_LENGTH = 500
MAX_PREDICTION_COUNT = 100_000  # members × requested items
MAX_CONDITION_COUNT = 1_000
MAX_SEARCH_COUNT = 500
MAX_TEXT_LENGTH = 1_000
MAX_FEEDBACK_ROW_COUNT = 10_000  # of interactions, and of items
MAX_PLAYED_COUNT = 2_000
MAX_CHOICE_COUNT = 10_000
MAX_COLUMN_COUNT = 100
MAX_COST = 10_000_000_000  # in steps of about a nanosecond

MAX_CONNECTION_COUNT = 2_048
MAX_BUFFERED_BYTES = 256 * 2**20  # over all of a worker's request bodies
READ_TIMEOUT_SECONDS = 10  # for all of the headers, and between two chunks of a body
TRANSFER_TIMEOUT_SECONDS = 60  # for a whole body, in either direction
MAX_QUEUE_LENGTH = 128
QUEUE_TIMEOUT_SECONDS = 10

# Of the room routes, for each worker. `evenhand.rooms.limits` limits what is stored.
ID_PATTERN = r"^[^\x00-\x1f]{1,200}$"
MAX_ROOM_BODY_BYTES = 2**20  # except files
TOKEN_RATE = Rate(per_second=20, burst=200)
FILE_REQUEST_COST = 10  # in requests
FAILURE_RATE = Rate(per_second=10, burst=200)
CREATION_RATE = Rate(per_second=1, burst=250)
MAX_STREAMS_PER_TOKEN = 32
MAX_STREAMS_PER_ROOM = 256
MAX_STREAM_FRACTION = 0.75  # of the connection limit
HEARTBEAT_SECONDS = 15


def check_limit(count: float, limit: int, subject: str, remedy: str) -> None:
    """Raise an EvenhandError if `count`, which `subject` describes, exceeds `limit`."""
    if count > limit:
        raise EvenhandError(f"{subject} must be at most {limit:,}, got {count:,.0f}. {remedy}.")


def check_bracket_count(body: bytes) -> None:
    """Reject JSON with so many arrays and objects that parsing it would block the worker."""
    if len(body) > MAX_BRACKET_COUNT:
        count = body.count(b"[") + body.count(b"{")
        check_limit(count, MAX_BRACKET_COUNT, "The number of opening brackets", "Send less data")


def check_repeated_id_length(character_count: float, remedy: str) -> None:
    """Reject a request whose response would repeat long ids, and be far larger than it."""
    subject = "The total length of the ids in the response"
    check_limit(character_count, MAX_BODY_BYTES, subject, f"Use shorter names, or {remedy}")


def check_matrix_size(member_count: int, item_count: int) -> None:
    """Reject a score matrix that is too large, before it is allocated."""
    remedy = "Send fewer, or use the library"
    check_limit(member_count, MAX_MEMBER_COUNT, "The number of members", remedy)
    check_limit(member_count * item_count, MAX_SCORE_COUNT, "Members × items", remedy)


def check_item_count(item_count: int) -> None:
    """Reject a table with too many items."""
    check_limit(item_count, MAX_ITEM_COUNT, "The number of items", "Send fewer, or use the library")
