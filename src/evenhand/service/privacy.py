"""Removes stored users' ids, histories and groups from responses."""

import re
from collections.abc import Iterable, Set
from typing import Any

from evenhand.data.ids import IdMap
from evenhand.pipeline.options import UnknownPolicy
from evenhand.utils.errors import EvenhandError, format_list, format_value

_MEMBER_SUGGESTION = re.compile(
    r"^((?:Unknown member|New to the ledger).*) Did you mean ['\"].*['\"]\?"
)
_HISTORY_NOTE_PREFIXES = ("No item is new to everyone", "Where nearly all of a member's history")
_CHOICE_NOTE_PREFIXES = ("Left out, as chosen before", "Everything has been chosen before")


def check_users_exist(members: Iterable[object], users: IdMap, policy: UnknownPolicy) -> None:
    """Reject `members` that are not in `users`. The library's error would suggest a user id."""
    if policy == "error" and (unknown := [member for member in members if member not in users]):
        raise EvenhandError(
            f"Unknown member{'s' if len(unknown) > 1 else ''}: {format_list(unknown)}. "
            "Check the id, add them as a guest with a few ratings, "
            'or set "unknown": "guest".'
        )


def remove_member_suggestion(message: str) -> str:
    """Remove the member id that an error or a note suggests for a weight, a veto or a ledger."""
    return _MEMBER_SUGGESTION.sub(r"\1", message)


def redact_error(message: str) -> str:
    """Remove from an empty-list error the counts of items that members have seen or disliked."""
    if message.startswith("No item is left"):
        return "No item is left. Relax a filter or seen, or set explain for each filter's count."
    return message


def redact_notes(notes: Iterable[str]) -> list[str]:
    """Remove the notes that describe what members have seen."""
    return [note for note in notes if not note.startswith(_HISTORY_NOTE_PREFIXES)]


def _names_user(message: str, user_ids: Set[str]) -> bool:
    return any(format_value(user) in message for user in user_ids)


def redact_group_error(message: str, hidden_ids: Set[str]) -> str:
    """Replace an error that names one of `hidden_ids`."""
    if _names_user(message, hidden_ids):
        return "An option is invalid for a member of the group. Set explain for the cause."
    return message


def redact_group(response: dict[str, Any], hidden_ids: Set[str]) -> dict[str, Any]:
    """Return a stored group's list without `hidden_ids`, its choices and its influence."""

    def redact_item(item: dict[str, Any]) -> dict[str, Any]:
        lists = {
            key: [member for member in item[key] if str(member) not in hidden_ids]
            for key in ("serves", "at_risk")
        }
        mappings = {
            key: {member: value for member, value in item[key].items() if member not in hidden_ids}
            for key in ("scores", "predictions")
            if item[key] is not None
        }
        return item | lists | mappings

    null_weight = {"weight": None} if "influence" in response else {}
    return {key: value for key, value in response.items() if key != "influence"} | {
        "items": list(map(redact_item, response["items"])),
        "members": [
            row | null_weight for row in response["members"] if str(row["id"]) not in hidden_ids
        ],
        "notes": [
            note
            for note in response["notes"]
            if not (note.startswith(_CHOICE_NOTE_PREFIXES) or _names_user(note, hidden_ids))
        ],
    }
