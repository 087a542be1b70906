"""Inspection of user-defined functions: custom rules and metrics."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from evenhand.utils.errors import EvenhandError


def get_function_name(function: Callable[..., Any]) -> str:
    """Return the name of `function`, or of its type if it has none."""
    return getattr(function, "__name__", type(function).__name__)


def find_optional_parameters(
    function: Callable[..., Any], noun: str, required: Sequence[str], optional: Sequence[str]
) -> list[str]:
    """Return the names in `optional` that `function` declares after its `required` positionals.

    Raises:
        EvenhandError: If `function` cannot be called with just those. `noun` says what it is.
    """
    try:
        signature = inspect.signature(function)
        positional = signature.bind_partial(*required).arguments
        declared = [
            name for name in optional if name in signature.parameters and name not in positional
        ]
        signature.bind(*required, **dict.fromkeys(declared))
    except TypeError, ValueError:
        name = get_function_name(function)
        raise EvenhandError(
            f"The {noun} {name} cannot be called as {name}({', '.join(required)}). Its parameters "
            f"must be {' and '.join(required)}, and optionally {', '.join(optional)}."
        ) from None
    return declared
