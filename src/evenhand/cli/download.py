"""`evenhand download`."""

from typing import Annotated

from cyclopts import Parameter

from evenhand.cli.output import print_stderr, print_stdout, show_progress
from evenhand.readers import downloads
from evenhand.utils.escaping import escape_control_characters


def run_download(
    name: str, /, *, mirror: Annotated[str | None, Parameter(metavar="URL")] = None
) -> None:
    """Fetch a public data set into your cache, and print its directory.

    Parameters
    ----------
    name
        ml-100k, ml-1m, ml-32m or ml-latest-small.
    mirror
        A base URL that serves NAME.zip, instead of the publisher's.
    """
    with show_progress(f"Fetching {name}") as progress:
        directory = downloads.download_data_set(name, mirror, progress)
    print_stdout(escape_control_characters(str(directory)))
    print_stderr(f"`fit`, `evaluate` and `reproduce` now take {name} in place of a path.")
    print_stderr("MovieLens is GroupLens's, for research use. The README there has the terms.")
