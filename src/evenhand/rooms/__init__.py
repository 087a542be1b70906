"""Rooms: groups that persist in a database, with private ratings, votes and a ledger."""

from evenhand.rooms.database import Database, get_default_url
from evenhand.rooms.errors import (
    AuthenticationError,
    ConflictError,
    DatabaseUnavailableError,
    NotFoundError,
    PermissionDeniedError,
)
from evenhand.rooms.service import RoomService
from evenhand.rooms.transactions import Credentials

__all__ = [
    "AuthenticationError",
    "ConflictError",
    "Credentials",
    "Database",
    "DatabaseUnavailableError",
    "NotFoundError",
    "PermissionDeniedError",
    "RoomService",
    "get_default_url",
]
