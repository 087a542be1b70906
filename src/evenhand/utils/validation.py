"""Validation of arguments that several functions share."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from evenhand.utils.errors import EvenhandError, format_value


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    """Raise EvenhandError unless `value`, of the parameter `name`, is one of `choices`."""
    if value not in choices:
        expected = ", ".join(choices)
        raise EvenhandError(f"{name} must be one of {expected}, got {format_value(value)}.")


def check_seed(seed: object) -> None:
    """Raise EvenhandError unless `seed` is a non-negative integer."""
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise EvenhandError(f"seed must be an integer >= 0, got {format_value(seed)}.")


def to_id_list(ids: Any) -> list[Any]:
    """Convert one id or an iterable of ids to a list. Reject a boolean mask."""
    values = [ids] if isinstance(ids, str) or not isinstance(ids, Iterable) else list(ids)
    if values and isinstance(values[0], bool | np.bool_):
        raise EvenhandError("Pass ids, not a mask of booleans. Convert a mask with np.flatnonzero.")
    return values
