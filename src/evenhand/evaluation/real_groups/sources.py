"""The inputs of an evaluation: explicit sources, or a directory in the AGREE layout."""

import os
from pathlib import Path
from typing import NamedTuple

from evenhand.utils.errors import EvenhandError
from evenhand.utils.files import parse_path

HOLDOUT = "holdout"
FULL_RANKING = "all"
_AGREE_FILE_NAMES = {
    "interactions": "userRatingTrain.txt",
    "groups": "groupMember.txt",
    "choices": "groupRatingTrain.txt",
    "test": "groupRatingTest.txt",
    "negatives": "groupRatingNegative.txt",
}
_OPTIONAL_ROLES = ("test", "negatives")


class Sources(NamedTuple):
    """The data arguments of `evaluate_groups`."""

    interactions: object
    groups: object = None
    choices: object = None
    test: object = None
    negatives: object = None

    def get_paths(self) -> list[Path]:
        """Return the sources that may be paths, which no output may overwrite."""
        return [parse_path(source) for source in self if isinstance(source, str | os.PathLike)]


def is_agree_directory(source: object) -> bool:
    """Return whether `source` is a directory with any file of the AGREE layout."""
    return isinstance(source, str | os.PathLike) and any(
        os.path.isfile(parse_path(source) / name)  # noqa: PTH113 - Path's raises on a long name.
        for name in _AGREE_FILE_NAMES.values()
    )


def resolve_sources(sources: Sources) -> Sources:
    """Fill unset sources from an AGREE directory. `HOLDOUT` and `FULL_RANKING` become None."""
    values = sources._asdict()
    if is_agree_directory(sources.interactions):
        directory = parse_path(values.pop("interactions"))
        for role, name in _AGREE_FILE_NAMES.items():
            path = directory / name
            if values.get(role) is None and (role not in _OPTIONAL_ROLES or path.exists()):
                values[role] = path
    for role, keyword in (("test", HOLDOUT), ("negatives", FULL_RANKING)):
        if isinstance(values[role], str) and values[role] == keyword:
            values[role] = None
    if values["groups"] is None or values["choices"] is None:
        raise EvenhandError(
            "Evaluation on real groups needs both --groups (groups=) and --choices (choices=), "
            f"or a directory with {_AGREE_FILE_NAMES['groups']} and {_AGREE_FILE_NAMES['choices']}."
        )
    return Sources(**values)
