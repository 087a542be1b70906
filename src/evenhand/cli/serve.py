"""`evenhand serve`."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from evenhand.cli.options import Integer
from evenhand.cli.output import print_stderr
from evenhand.utils.errors import EvenhandError, format_value

_MIN_TOKEN_LENGTH = 16
_MAX_WORKER_COUNT = 256
_REQUIRED_MODULES = ("fastapi", "uvicorn", "httptools", "prometheus_client", "alembic", "segno")


def check_serve_extra() -> None:
    """Raise EvenhandError unless the `serve` extra is installed."""
    if not all(map(find_spec, _REQUIRED_MODULES)):
        raise EvenhandError(
            "The service needs the serve extra. In evenhand's source directory, run: "
            "pip install '.[serve]'."
        )


def read_token(is_local: bool, host: str, no_token: bool) -> bytes | None:
    """Return the operator's token from EVENHAND_TOKEN, which a non-local `host` requires."""
    token = os.environ.get("EVENHAND_TOKEN", "").strip()
    if token and no_token:
        raise EvenhandError("EVENHAND_TOKEN is set, and so is --no-token. Remove one of them.")
    if token and (len(token) < _MIN_TOKEN_LENGTH or not token.isascii()):
        raise EvenhandError(f"EVENHAND_TOKEN needs at least {_MIN_TOKEN_LENGTH} ASCII characters.")
    if not (is_local or token or no_token):
        raise EvenhandError(
            f"On {format_value(host)}, other machines could call the service and learn what "
            "the model's users like. Set EVENHAND_TOKEN to a long secret, or pass --no-token."
        )
    return token.encode() or None


def run_serve(
    model: Path | None = None,
    /,
    *,
    host: str = "127.0.0.1",
    port: Integer = 8000,
    workers: Integer = 1,
    allow_host: Annotated[list[str] | None, Parameter(metavar="NAME")] = None,
    no_token: bool = False,
    database: Annotated[str | None, Parameter(metavar="URL")] = None,
) -> None:
    """Start the HTTP service and its page.

    Parameters
    ----------
    model
        A file that `evenhand fit` wrote. It is reloaded whenever it changes. Without
        one, lists are made from tables of scores.
    host
        The address to listen on. Any but loopback needs a token in EVENHAND_TOKEN, or --no-token.
    port
        The port to listen on. 0 takes any that is free.
    workers
        The number of worker processes. They share one copy of the model.
    allow_host
        The public name of the service, behind a proxy. Repeat for more.
    no_token
        Disable authentication: anyone who can reach the address can call the service.
    database
        The SQLAlchemy URL of the rooms' database, such as postgresql://user@host/evenhand. By
        default EVENHAND_DATABASE, or else a SQLite file in your data directory. It also holds
        feedback.
    """
    check_serve_extra()
    if not 1 <= workers <= _MAX_WORKER_COUNT:
        raise EvenhandError(f"--workers must be from 1 to {_MAX_WORKER_COUNT}, got {workers}.")
    from evenhand.service.access import AccessPolicy, is_loopback, parse_hostnames
    from evenhand.service.server import run_server
    from evenhand.utils.files import parse_path

    is_local = is_loopback(host.lower())
    # A proxy makes a service on loopback as public as any other.
    token = read_token(is_local and not allow_host, (allow_host or [host])[0], no_token)
    run_server(
        model and parse_path(model),
        host,
        port,
        AccessPolicy(is_local, parse_hostnames(allow_host or ()), token),
        workers,
        lambda url: print_stderr(f"Serving on {url} until you press Ctrl-C."),
        database or os.environ.get("EVENHAND_DATABASE") or None,
    )
