"""The film model of `evenhand room`: fitted once on MovieLens, and kept in the cache directory."""

import contextlib
import sys
from pathlib import Path
from typing import Literal

import evenhand as eh
from evenhand.cli.output import print_stderr, report_progress
from evenhand.readers.downloads import download_data_set, get_cache_directory

FilmDataSet = Literal["ml-latest-small", "ml-32m"]

_DESCRIPTIONS: dict[FilmDataSet, str] = {
    "ml-32m": "84,000 films up to 2023. A 240 MB download; allow 15 minutes, "
    "2 GB of disk and 4 GB of memory.",
    "ml-latest-small": "9,700 films up to 2018. A 1 MB download; allow 2 minutes, "
    "150 MB of disk and 1 GB of memory.",
}
"""In order of preference, where both are fitted. The two share their item ids."""


def _get_model_path(data_set: FilmDataSet) -> Path:
    return get_cache_directory() / f"{data_set}.evenhand"


def _is_interactive() -> bool:
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))


def _choose_data_set() -> FilmDataSet:
    """Return a fitted data set, or else the user's choice. The default is the small one."""
    from rich.console import Console
    from rich.prompt import Confirm

    for data_set in _DESCRIPTIONS:
        if _get_model_path(data_set).is_file():
            return data_set
    print_stderr("There is no film model yet. It is trained once, on one of these data sets:")
    for data_set, description in _DESCRIPTIONS.items():
        print_stderr(f"  {data_set}: {description}")
    if _is_interactive():
        with contextlib.suppress(EOFError):
            question = "Use ml-32m, which has the newer films?"
            if Confirm.ask(question, default=False, console=Console(stderr=True)):
                return "ml-32m"
    print_stderr("Using ml-latest-small. Pass --data-set ml-32m to switch; the room is kept.")
    return "ml-latest-small"


def prepare_film_model(data_set: FilmDataSet | None, mirror: str | None) -> Path:
    """Return the model file of `data_set`, after downloading and fitting it if there is none."""
    data_set = data_set or _choose_data_set()
    model_path = _get_model_path(data_set)
    if not model_path.is_file():
        with report_progress(f"Fetching {data_set}") as progress:
            directory = download_data_set(data_set, mirror, progress)
        print_stderr(f"MovieLens is GroupLens's, for research use. Its terms are in {directory}.")
        with report_progress("Training") as progress:
            eh.fit(directory, progress=progress).save(model_path)
        print_stderr(f"Saved {model_path}.")
    return model_path
