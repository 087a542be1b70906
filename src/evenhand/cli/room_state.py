"""What `evenhand room` keeps in the user's data directory: the operator's token, and room ids."""

import contextlib
import hashlib
import json
import re
import secrets
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_data_path

from evenhand.utils.errors import EvenhandError
from evenhand.utils.files import write_atomically
from evenhand.utils.outputs import create_directory

if TYPE_CHECKING:
    from evenhand.rooms import RoomService
    from evenhand.rooms.requests import RoomCreation
    from evenhand.rooms.views import CreatedRoom

_FORMAT_VERSION = 1


def _get_data_directory() -> Path:
    return user_data_path("evenhand", appauthor=False)


def get_token_path() -> Path:
    """Return the path of the file that holds the operator's token."""
    return _get_data_directory() / "operator-token"


def _write_private_file(path: Path, text: str) -> None:
    create_directory(path.parent)
    path.touch(0o600)
    path.chmod(0o600)  # `write_atomically` keeps the target's mode.
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text + "\n", encoding="utf-8")


def load_operator_token() -> str:
    """Return the stored operator's token, after generating it if there is none."""
    path = get_token_path()
    if not (token := path.read_text("utf-8", "replace").strip() if path.exists() else ""):
        _write_private_file(path, token := secrets.token_urlsafe(32))
    if not re.fullmatch(r"[!-~]{16,}", token):
        raise EvenhandError(f"{path} holds no valid token. Delete the file to generate a new one.")
    return token


def _read_room_id(path: Path) -> str | None:
    if not path.exists() or not path.stat().st_size:
        return None
    with contextlib.suppress(ValueError):
        match json.loads(path.read_bytes()):
            case {"version": version, "room": str(room_id)} if version == _FORMAT_VERSION:
                return room_id
    raise EvenhandError(
        f"Cannot read {path}: it is corrupt, or from a later version of evenhand. "
        "Upgrade, or delete the file to start a new room."
    )


def open_room(
    service: RoomService, creation: RoomCreation, identity: list[str | None]
) -> tuple[CreatedRoom, bool]:
    """Reopen or create the room of `identity`. Return it, with new tokens, and whether it is new.

    `identity` is stored only as a hash, because a database URL can contain a password.
    """
    digest = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]
    path = _get_data_directory() / "opened-rooms" / f"{digest}.json"
    if (room_id := _read_room_id(path)) and (room := service.reopen_room(room_id)):
        return room, False
    room = service.create_room(creation)
    _write_private_file(path, json.dumps({"version": _FORMAT_VERSION, "room": room["id"]}))
    return room, True
