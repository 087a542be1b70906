"""File arguments that belong to a member: `NAME=FILE`, or a file whose stem is the name."""

import os
from collections.abc import Iterable
from pathlib import Path

from evenhand.cli.options import parse_assignments, parse_ids
from evenhand.utils.errors import EvenhandError


def has_name_prefix(source: str) -> bool:
    """Whether this is `NAME=FILE`, and not a file with an equals sign in its own name."""
    return "=" in source and not os.path.exists(source)  # noqa: PTH110 - Path's raises on a long name.


def parse_named_files(sources: Iterable[str], flag: str) -> dict[str, str]:
    """Map each member's name to a path. Without `NAME=`, the name is the file's stem."""
    pairs = (
        source if has_name_prefix(source) else f"{Path(source).stem.replace('=', ' ')}={source}"
        for source in sources
    )
    return parse_assignments(pairs, flag, "NAME=FILE", last=False)


def parse_group(
    members: list[str] | None, guests: list[str] | None, *, allow_empty: bool = False
) -> tuple[list[str], dict[str, str]]:
    """Parse `--members` and `--guest`."""
    ids, files = parse_ids(members, "--members"), parse_named_files(guests or (), "--guest")
    if not (ids or files or allow_empty):
        raise EvenhandError("The group is empty. Give --members A,B or --guest NAME=FILE.")
    return ids, files
