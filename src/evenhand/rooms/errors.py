"""The errors that an interface must distinguish from invalid input."""

from evenhand.utils.errors import EvenhandError


class AuthenticationError(EvenhandError):
    """The token does not open the room, or the room does not exist."""


class PermissionDeniedError(EvenhandError):
    """The token's role does not allow the operation."""


class NotFoundError(EvenhandError):
    """The room has no such member or session, or the server has no model."""


class ConflictError(EvenhandError):
    """The write contradicts the room's current state."""


class DatabaseUnavailableError(EvenhandError):
    """The database cannot be opened or reached. A later call may succeed."""
