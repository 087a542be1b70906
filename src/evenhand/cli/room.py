"""`evenhand room`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

from cyclopts import Parameter

from evenhand.cli.addresses import list_local_addresses
from evenhand.cli.film_model import FilmDataSet, prepare_film_model
from evenhand.cli.options import Integer
from evenhand.cli.output import print_qr_code, print_stderr, print_stdout
from evenhand.cli.room_state import get_token_path, load_operator_token, open_room
from evenhand.cli.serve import check_serve_extra, read_token
from evenhand.utils.errors import EvenhandError, format_value
from evenhand.utils.files import parse_path

if TYPE_CHECKING:
    from evenhand.rooms.views import CreatedRoom


def _list_base_urls(listener_url: str) -> list[str]:
    """Return the URLs that reach `listener_url`, with any wildcard address resolved."""
    parts = urlsplit(listener_url)
    if parts.hostname not in ("0.0.0.0", None):
        return [listener_url]
    return [f"http://{host}:{parts.port}/" for host in list_local_addresses() or ["127.0.0.1"]]


def _print_links(room: CreatedRoom, base_urls: list[str]) -> None:
    from evenhand.service.access import is_loopback

    base_url, *other_urls = base_urls
    prefix = f"{base_url}#room={room['id']}"
    invitation = f"{prefix}&invite={room['invite_token']}"
    print_stdout(
        f"\nYour link, as the host. Keep it to yourself:\n{prefix}&host={room['host_token']}"
    )
    print_stdout(f"\nThe invitation, for everyone on this network:\n{invitation}\n")
    print_qr_code(invitation)
    if is_loopback(urlsplit(base_url).hostname or ""):
        print_stderr("Only this computer can open the links. Join a network, and omit --host.")
    elif other_urls:
        other_hosts = " or ".join(str(urlsplit(url).hostname) for url in other_urls)
        print_stderr(f"If phones cannot connect, restart with --host {other_hosts}.")
    print_stderr(f"Serving on {base_url} until you press Ctrl-C.")


def run_room(
    model: Path | None = None,
    /,
    *,
    name: str | None = None,
    data_set: FilmDataSet | None = None,
    no_model: bool = False,
    host: str = "0.0.0.0",
    port: Integer = 8000,
    database: Annotated[str | None, Parameter(metavar="URL")] = None,
    mirror: Annotated[str | None, Parameter(metavar="URL")] = None,
) -> None:
    """Open a room on the local network, and print its links and a QR code.

    Parameters
    ----------
    model
        A file that `evenhand fit` wrote. By default, a film model is fetched and fitted once.
    name
        The room's name. The same name reopens the same room, and another starts a new one.
    data_set
        The ratings for the film model. ml-32m has films up to 2023, and takes longer to set up.
    no_model
        Open a poll on any options, and download nothing.
    host
        The address to listen on. By default, all of this computer's.
    port
        The port to listen on. 0 takes any that is free.
    database
        A SQLAlchemy URL. By default, EVENHAND_DATABASE, or SQLite in your data directory.
    mirror
        A base URL that serves the data set's zip, instead of the publisher's.
    """
    if (model is not None) + (data_set is not None) + no_model > 1:
        raise EvenhandError("Pass only one of MODEL, --data-set and --no-model.")
    if host == "::":
        raise EvenhandError("--host :: gives no address for the links. Pass one IPv6 address.")
    check_serve_extra()
    from pydantic import ValidationError

    from evenhand.rooms import Database, RoomService
    from evenhand.rooms.requests import RoomCreation
    from evenhand.service import server
    from evenhand.service.access import AccessPolicy, is_loopback

    # Validate the other arguments first, because fitting a model takes minutes.
    try:
        creation = RoomCreation(
            name=name or ("Poll" if no_model else "Film night"),
            mode="poll" if no_model else "ratings",
        )
    except ValidationError as error:
        raise EvenhandError(
            f"Invalid --name {format_value(name)}: {error.errors()[0]['msg']}."
        ) from None
    server.create_listener(host, port).close()
    configured_token = read_token(is_local=True, host=host, no_token=False)
    token = configured_token or load_operator_token().encode()
    database_url = database or os.environ.get("EVENHAND_DATABASE") or None
    connection = Database(database_url)
    connection.migrate_schema()

    # A room's item ids are those of one catalogue, so each model has its own rooms.
    if model is not None:
        model_file: Path | None = parse_path(model)
        catalog_key = os.path.realpath(parse_path(model))
    elif no_model:
        model_file, catalog_key = None, None
    else:
        model_file, catalog_key = prepare_film_model(data_set, mirror), "movielens"

    def announce_room(listener_url: str) -> None:
        base_urls = _list_base_urls(listener_url)
        service = RoomService(connection, lambda: None)  # `creation.mode` is explicit.
        room, is_new = open_room(service, creation, [database_url, catalog_key, name])
        connection.close()
        print_stderr(f"{'Created a new' if is_new else 'Reopened the'} room.")
        if configured_token is None:
            print_stderr(f"The operator's token is in {get_token_path()}.")
        _print_links(room, base_urls)

    policy = AccessPolicy(is_loopback(host.lower()), token=token)
    server.run_server(model_file, host, port, policy, 1, announce_room, database_url)
