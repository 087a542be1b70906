"""The limits on rooms and their contents."""

from evenhand.utils.errors import EvenhandError

EXPIRY_DAYS = 180  # after a room's last write
MAX_ROOM_COUNT = 10_000
MAX_MEMBER_COUNT = 500
MAX_FORMER_MEMBER_COUNT = 2_000
MAX_RATING_COUNT = 20_000  # for each member, with seen, wanted and skipped items
MAX_ROOM_RATING_COUNT = 200_000
MAX_OPTION_COUNT = 1_000
MAX_SCORE_COUNT = 100_000
MAX_VOTE_COUNT = 1_000  # for each member in one round
MAX_VETO_COUNT = 1_000
MAX_POOL_SIZE = 20_000
MAX_SESSION_COUNT = 10_000
MAX_TOKEN_COUNT = 200  # for each role or member. A further token revokes an old one.
MAX_CELL_COUNT = 20_000_000  # present members × the model's items
MAX_LIST_LENGTH = 50
MAX_WEIGHT = 100
MAX_NAME_LENGTH = 100
MAX_TITLE_LENGTH = 300

LIMITS = {
    "expiry_days": EXPIRY_DAYS,
    "rooms": MAX_ROOM_COUNT,
    "members": MAX_MEMBER_COUNT,
    "ratings": MAX_RATING_COUNT,
    "room_ratings": MAX_ROOM_RATING_COUNT,
    "options": MAX_OPTION_COUNT,
    "scores": MAX_SCORE_COUNT,
    "votes": MAX_VOTE_COUNT,
    "vetoes": MAX_VETO_COUNT,
    "pool": MAX_POOL_SIZE,
    "evenings": MAX_SESSION_COUNT,
    "k": MAX_LIST_LENGTH,
    "name_length": MAX_NAME_LENGTH,
    "title_length": MAX_TITLE_LENGTH,
}


def check_count(count: int, limit: int, noun: str) -> None:
    """Raise EvenhandError if `count` exceeds `limit`. `noun` is plural, and names the scope."""
    if count > limit:
        raise EvenhandError(f"The limit is {limit:,} {noun}, got {count:,}. Remove some first.")
