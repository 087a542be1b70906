"""Loading of `FILE.py:FUNCTION` and `MODULE:FUNCTION`. Only the command line executes these."""

import contextlib
import functools
import importlib
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from evenhand.utils.errors import EvenhandError, format_suggestion, format_value
from evenhand.utils.files import parse_path

_REFERENCE_PATTERN = re.compile(r"(?P<source>.+\.py|\w+(?:\.\w+)*):(?P<name>[^\W\d]\w*)")
_SYNTAX = "FILE.py:FUNCTION or MODULE:FUNCTION"


def load_rule[S: str | None](spec: S) -> S | Callable[..., Any]:
    """Return the function that `spec` references, or `spec` itself if it is a spec string."""
    from evenhand.rules import RULES

    if spec is None:
        return spec
    text, rule_names = spec.strip(), [rule.name for rule in RULES]
    is_built_in = text.partition(":")[0].strip().lower() in rule_names
    if is_built_in or not (_REFERENCE_PATTERN.fullmatch(text) or re.search(r"\.py(:|$)", text)):
        return spec
    return load_function(text, "rule")


def load_metrics(references: Iterable[str] | None) -> list[Callable[..., Any]]:
    """Load the functions of `--metrics`, each value of which may hold several, with commas."""
    parts = (part.strip() for text in references or () for part in text.split(","))
    return [load_function(part, "metric") for part in dict.fromkeys(parts) if part]


def load_function(reference: str, noun: str) -> Callable[..., Any]:
    """Load a function, and convert its exceptions to EvenhandError. `noun` says what it is."""
    if not (match := _REFERENCE_PATTERN.fullmatch(reference)):
        raise EvenhandError(
            f"A custom {noun} must have the form {_SYNTAX}, got {format_value(reference, 200)}."
        )
    source, name = match.groups()
    module = _load_file(source) if source.endswith(".py") else _import_module(source)
    function = vars(module).get(name)
    if not callable(function) or isinstance(function, type):
        names = [key for key, value in vars(module).items() if callable(value)]
        hint = "" if name in names else format_suggestion(name, names)
        raise EvenhandError(f"{_get_path(module)} has no function {format_value(name)}.{hint}")
    return _wrap_function(function, name, noun, _get_path(module))


def _get_path(module: ModuleType) -> str:
    return getattr(module, "__file__", None) or module.__name__


def _extend_import_path(directory: Path) -> None:
    if str(directory) not in sys.path:
        sys.path.append(str(directory))  # Last, so that its files shadow no installed module.


def _load_file(source: str) -> ModuleType:
    path = parse_path(source).absolute()
    try:
        code = path.read_bytes()
    except OSError as error:
        raise EvenhandError(f"Cannot read {source}: {error.strerror}. Check the path.") from None
    return _execute_file(path, code)


@functools.cache
def _execute_file(path: Path, code: bytes) -> ModuleType:
    """Compile from source, since a bytecode cache misses an edit within the same second."""
    module = ModuleType(f"_evenhand_user_{len(sys.modules)}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # Dataclasses and pickle look their module up.
    _extend_import_path(path.parent)
    with _run_user_code(f"Cannot load {path.name}", str(path)):
        exec(compile(code, path, "exec", dont_inherit=True), vars(module))
    return module


def _import_module(name: str) -> ModuleType:
    _extend_import_path(Path.cwd())
    with _run_user_code(f"Cannot import {name}", name.replace(".", os.sep) + ".py"):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
    raise EvenhandError(
        f"{format_value(name)} is not a built-in name, an installed module or a module in the "
        f"current directory. Give a function as {_SYNTAX}."
    )


@functools.cache  # A repeated reference is then the same rule.
def _wrap_function(
    function: Callable[..., Any], name: str, noun: str, path: str
) -> Callable[..., Any]:
    @functools.wraps(function)
    def call_function(*args: Any, **kwargs: Any) -> Any:
        with _run_user_code(f"The {noun} {name} failed", path):
            returned = function(*args, **kwargs)
            return list(returned) if isinstance(returned, Iterator) else returned

    call_function.__name__ = name
    return call_function


@contextlib.contextmanager
def _run_user_code(prefix: str, path: str) -> Iterator[None]:
    """Send prints to stderr, and report an exception at its innermost line in the file `path`."""
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        frame = next((one for one in frames[::-1] if one.filename.endswith(path)), frames[-1])
        location, message = f"{frame.filename}, line {frame.lineno}", str(error)
        if isinstance(error, SyntaxError) and error.lineno and error.filename != "<string>":
            location, message = f"{error.filename}, line {error.lineno}", error.msg
        elif frame.filename == __file__:
            location = path
        detail = ": ".join(filter(None, [type(error).__name__, " ".join(message.split())]))
        raise EvenhandError(f"{prefix} ({location}): {detail}") from error
