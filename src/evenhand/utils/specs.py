"""Rules and models as frozen objects with options, and their `name:option=value` spec strings."""

import dataclasses
import functools
import math
import numbers
import re
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, cast, get_args, get_origin

from evenhand.utils.errors import EvenhandError, format_suggestion, format_value

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def declare_option(
    default: Any,
    description: str,
    *,
    ge: float = -math.inf,
    le: float = math.inf,
    parse: Callable[[Any], Any] | None = None,
    serialize: Callable[[Any], str] = str,
) -> Any:
    """Declare a dataclass field as an option, with inclusive bounds `ge` and `le` if numeric.

    Its annotation must be int, float, bool or a Literal, optionally with None. Any other type needs
    `parse`, which converts a string or a Python value, or raises ValueError("<what it expects>"),
    and its inverse, `serialize`.
    """
    metadata = {"about": description, "ge": ge, "le": le, "parse": parse, "serialize": serialize}
    return dataclasses.field(default=default, metadata=metadata)


def _get_option_type(field: dataclasses.Field[Any]) -> Any:
    is_optional = isinstance(field.type, types.UnionType)
    return get_args(field.type)[0] if is_optional else field.type


def _parse_number(field: dataclasses.Field[Any], value: Any) -> float:
    number_type = _get_option_type(field)
    ge, le = field.metadata["ge"], field.metadata["le"]
    try:
        number = float(value) if isinstance(value, str | numbers.Real) else math.nan
    except ValueError, OverflowError:
        number = math.nan
    if math.isfinite(number) and ge <= number <= le and number_type(number) == number:
        return int(number) if number_type is int else number
    expected = "an integer" if number_type is int else "a number"
    if le < math.inf:
        expected += f" from {ge:,} to {le:,}"
    elif ge > -math.inf:
        expected += f" >= {ge:,}"
    raise ValueError(expected)


def _validate_option(field: dataclasses.Field[Any], value: Any) -> Any:
    if value is None and field.default is None:
        return None
    if field.metadata["parse"]:
        return field.metadata["parse"](value)
    option_type = _get_option_type(field)
    if option_type in (int, float):
        return _parse_number(field, value)
    text = str(value).lower()
    if option_type is bool:
        if text not in _BOOLEANS:
            raise ValueError("true or false")
        return _BOOLEANS[text]
    if text not in get_args(option_type):
        raise ValueError(f"one of {', '.join(get_args(option_type))}")
    return text


@dataclass(frozen=True)
class OptionInfo:
    """The description of an option, for help text and schemas."""

    name: str
    default: Any
    choices: tuple[str, ...]
    about: str


def _describe_option(field: dataclasses.Field[Any]) -> OptionInfo:
    option_type = _get_option_type(field)
    choices = get_args(option_type) if get_origin(option_type) is Literal else ()
    return OptionInfo(field.name, field.default, choices, field.metadata["about"])


@dataclass(frozen=True, kw_only=True)
class Spec:
    """A named, immutable configuration whose options are validated on construction."""

    name: ClassVar[str]
    summary: ClassVar[str]
    citation: ClassVar[str] = ""

    def __post_init__(self) -> None:
        for field in self._get_option_fields():
            value = getattr(self, field.name)
            try:
                object.__setattr__(self, field.name, _validate_option(field, value))
            except ValueError as expected:
                message = f"{field.name} must be {expected}, got {format_value(value)}."
                raise EvenhandError(f"Invalid option of {self.name}: {message}") from None

    def __str__(self) -> str:
        """Return the spec string with only the options that differ from their defaults."""
        return self._short_spec

    @functools.cached_property
    def _short_spec(self) -> str:
        return self._format_spec(include_defaults=False)

    def format_full_spec(self) -> str:
        """Return the spec string with every option that is not None."""
        return self._format_spec(include_defaults=True)

    def _format_spec(self, include_defaults: bool) -> str:
        settings = [
            f"{field.name}={field.metadata['serialize'](value)}"
            for field in self._get_option_fields()
            if (value := getattr(self, field.name)) != (None if include_defaults else field.default)
        ]
        return f"{self.name}:{','.join(settings)}" if settings else self.name

    @classmethod
    def _get_option_fields(cls) -> list[dataclasses.Field[Any]]:
        return [field for field in dataclasses.fields(cls) if "about" in field.metadata]

    @classmethod
    def list_options(cls) -> list[OptionInfo]:
        """Describe every option, in declaration order."""
        return [_describe_option(field) for field in cls._get_option_fields()]


class Registry[S: Spec]:
    """The registered rule classes, or model classes, by name."""

    def __init__(self, kind: str, base: type[Spec]) -> None:
        self._kind = kind
        self._base = base
        self._classes: dict[str, Any] = {}
        self._parse_cached = functools.lru_cache(maxsize=256)(self._parse_spec)

    def add[C: type[Spec]](self, spec_class: C) -> C:
        """Register `spec_class` under its name. Use it as a class decorator."""
        self._classes[spec_class.name] = spec_class
        return spec_class

    def __iter__(self) -> Iterator[type[S]]:
        return iter(self._classes.values())

    def get(self, spec: object) -> S:
        """Parse a spec string, or return an instance unchanged. Raise EvenhandError if invalid."""
        if isinstance(spec, str):
            return self._parse_cached(spec)
        if isinstance(spec, self._base):
            return cast(S, spec)
        names = ", ".join(self._classes)
        raise EvenhandError(f"{format_value(spec)} is not a {self._kind}. Use one of: {names}.")

    def _parse_spec(self, text: str) -> S:
        name, _, settings = (part.strip() for part in text.partition(":"))
        spec_class = self._classes.get(name.lower())
        if spec_class is None:
            raise EvenhandError(
                f"Unknown {self._kind} {format_value(name)}."
                f"{format_suggestion(name, self._classes)} "
                f"The {self._kind}s are: {', '.join(self._classes)}."
            )
        option_names = [info.name for info in spec_class.list_options()]
        values: dict[str, str] = {}
        # A comma starts a new option only before a word, so a value may be a list of numbers.
        for setting in re.split(r",(?=\s*[^\W\d])", settings) if settings else []:
            key, separator, value = (part.strip() for part in setting.partition("="))
            key = key.lower().replace("-", "_")
            if key not in option_names:
                names = ", ".join(option_names) or "none"
                raise EvenhandError(
                    f"The {self._kind} {spec_class.name} has no option {format_value(key)}."
                    f"{format_suggestion(key, option_names)} Valid options: {names}."
                )
            if not separator or key in values:
                raise EvenhandError(f"{key} takes one value: {spec_class.name}:{key}=VALUE.")
            values[key] = value
        return cast(S, spec_class(**values))
