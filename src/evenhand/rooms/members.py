"""Membership. A member's id is their identity, which a new name or a removal does not change."""

from collections.abc import Sequence
from typing import Any

from evenhand.rooms import limits, tables
from evenhand.rooms.catalog import Catalog, require_catalog
from evenhand.rooms.errors import ConflictError, PermissionDeniedError
from evenhand.rooms.requests import MemberCreation, MemberUpdate, TokenRequest
from evenhand.rooms.text import make_name_key, make_unique_name
from evenhand.rooms.transactions import RoomTransaction, Row, generate_id, hash_secret
from evenhand.rooms.views import CreatedMember
from evenhand.utils.errors import EvenhandError, format_value

_MEMBER_TABLES = (
    tables.tokens,
    tables.tastes,
    tables.unmatched_entries,
    tables.scores,
    tables.votes,
)
_DEFAULTS = {
    "weight": 1.0,
    "is_away": False,
    "is_managed": True,
    "is_removed": False,
    "user_id": None,
    "key_hash": None,
}


def find_member(members: Sequence[Row], name: str) -> Row | None:
    """Return the member or former member with `name`, in any case."""
    key = make_name_key(name)
    return next((member for member in members if make_name_key(member.name) == key), None)


def _build_name_conflict(member: Row) -> ConflictError:
    return ConflictError(
        f"{member.name} is already in this room. If that is you, open your personal link. "
        "Otherwise choose another name."
    )


def insert_member(
    transaction: RoomTransaction, name: str, former: Row | None, **values: Any
) -> str:
    """Add a member, or restore the `former` member of that name, and return their id."""
    values = {**_DEFAULTS, **values, "name": name}
    count = transaction.count_rows(tables.members, is_removed=values["is_removed"]) + 1
    if values["is_removed"]:
        limits.check_count(count, limits.MAX_FORMER_MEMBER_COUNT, "former members a room")
    else:
        limits.check_count(count, limits.MAX_MEMBER_COUNT, "members a room")
    values["position"] = transaction.get_next_position(tables.members)
    member_id: str = generate_id() if former is None else former.id
    transaction.replace_rows(tables.members, "id", {member_id: values})
    return member_id


def add_member(transaction: RoomTransaction, body: MemberCreation) -> CreatedMember:
    """Add a member, who is managed if the caller is the host."""
    members, key_hash = transaction.select_rows(tables.members), body.key and hash_secret(body.key)
    is_managed = transaction.role == "host"
    # The host's key with an invitation must not yield a managed member's private token.
    retried = [
        member.id
        for member in members
        if key_hash and member.key_hash == key_hash and member.is_managed == is_managed
    ]
    if retried:
        member_id = retried[0]
    elif (namesake := find_member(members, body.name)) is not None and not namesake.is_removed:
        raise _build_name_conflict(namesake)
    else:
        values = {"is_managed": is_managed, "key_hash": key_hash}
        member_id = insert_member(transaction, body.name, namesake, **values)
    return {"id": member_id, "token": transaction.issue_token("member", member_id)}


def _release_name(transaction: RoomTransaction, member_id: str, name: str) -> None:
    members = transaction.select_rows(tables.members)
    if (namesake := find_member(members, name)) is None or namesake.id == member_id:
        return
    if not namesake.is_removed:
        raise _build_name_conflict(namesake)
    new_name = make_unique_name(name, {make_name_key(member.name) for member in members})
    transaction.update_rows(tables.members, {"name": new_name}, id=namesake.id)


def require_operator(is_operator: bool) -> None:
    """Raise PermissionDeniedError unless the caller may link stored users."""
    if not is_operator:
        raise PermissionDeniedError("Linking one of the model's users needs the operator's token.")


def _check_link(transaction: RoomTransaction, catalog: Catalog, member_id: str, user: str) -> None:
    if user not in catalog.recommender.users:
        raise EvenhandError(f"The model has no user {format_value(user)}. Check the id.")
    for other in transaction.select_rows(tables.members, user_id=user):
        if other.id != member_id:
            raise ConflictError(f"That user is already linked to {other.name}.")


def update_member(
    transaction: RoomTransaction,
    catalog: Catalog | None,
    member_id: str,
    body: MemberUpdate,
    is_operator: bool,
) -> None:
    """Apply the given fields of `body`."""
    if member_id != transaction.member_id or body.weight is not None:
        transaction.require_role("host")
    transaction.get_member(member_id)
    values = body.model_dump(exclude_none=True, exclude={"user"})
    if body.name is not None:
        _release_name(transaction, member_id, body.name)
    if body.user is not None:
        require_operator(is_operator)
        _check_link(transaction, require_catalog(catalog), member_id, body.user)
    if "user" in body.model_fields_set:
        values["user_id"] = body.user
    transaction.update_rows(tables.members, values, id=member_id)


def remove_member(transaction: RoomTransaction, member_id: str) -> None:
    """Delete a member's tokens and private data. Their recorded sessions stay."""
    if member_id != transaction.member_id:
        transaction.require_role("host")
    if member_id not in {member.id for member in transaction.select_rows(tables.members)}:
        return
    for table in _MEMBER_TABLES:
        transaction.delete_rows(table, member_id=member_id)
    transaction.delete_rows(tables.vetoes, owner_id=member_id)
    transaction.update_rows(tables.options, {"added_by": None}, added_by=member_id)
    sessions = transaction.select_rows(tables.sessions, is_undone=False)
    if any(member["id"] == member_id for row in sessions for member in row.document["members"]):
        transaction.update_rows(tables.members, _DEFAULTS | {"is_removed": True}, id=member_id)
    else:
        transaction.delete_rows(tables.members, id=member_id)


def create_token(transaction: RoomTransaction, body: TokenRequest) -> str:
    """Issue a token, after revoking the earlier ones if `body` says so."""
    member_id = transaction.require_member_id() if body.role == "member" else None
    if body.role == "host" or (body.revoke and member_id is None):
        transaction.require_role("host")
    if body.revoke:
        transaction.revoke_tokens(body.role, member_id)
        if body.role == "host":
            transaction.update_rows(tables.rooms, {"key_hash": None})
        elif member_id is not None:
            transaction.update_rows(tables.members, {"key_hash": None}, id=member_id)
    return transaction.issue_token(body.role, member_id)
