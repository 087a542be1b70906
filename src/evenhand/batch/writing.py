"""Write a stream of frames atomically, as one CSV or Parquet file."""

import itertools
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from evenhand.batch.prefetch import consume_in_thread
from evenhand.utils.errors import EvenhandError
from evenhand.utils.escaping import escape_spreadsheet_cell
from evenhand.utils.files import write_atomically
from evenhand.utils.outputs import OutputKind, read_prefix

_MAY_NEED_ESCAPING = r"^[^\w]|[^ -~]"


def is_csv(path: Path) -> bool:
    """Return True for a CSV suffix and False for a Parquet suffix. Raise for any other."""
    if path.suffix.lower() not in (".csv", ".parquet", ".pq"):
        raise EvenhandError(f"The output name must end in .csv or .parquet, got {path}.")
    return path.suffix.lower() == ".csv"


def _read_column_names(path: Path) -> list[str]:
    prefix = read_prefix(path)
    if not prefix.startswith(b"PAR1"):
        return prefix.partition(b"\n")[0].decode(errors="replace").strip().split(",")
    try:
        with path.open("rb") as file:  # polars would expand a name that looks like a glob.
            return list(pl.read_parquet_schema(file))
    except pl.exceptions.PolarsError:
        return []


LISTS_OUTPUT = OutputKind(
    "a file of lists, with the columns group, rank and item",
    lambda path: _read_column_names(path) == ["group", "rank", "item"],
)
REJECTS_OUTPUT = OutputKind(
    "a file of rejects, with the columns group, member and known",
    lambda path: set(_read_column_names(path)) - {"weight"} == {"group", "member", "known"},
)


def escape_ids(path: Path, ids: pl.Series) -> pl.Series:
    """Escape `ids` against formula injection if `path` is a CSV file."""
    if not is_csv(path) or ids.dtype != pl.String:
        return ids
    unsafe = ids.str.contains(_MAY_NEED_ESCAPING).arg_true()
    return (
        ids.clone().scatter(unsafe, [*map(escape_spreadsheet_cell, ids[unsafe])])
        if len(unsafe)
        else ids
    )


def write_frames[T](
    path: Path, chunks: Iterator[T], build_frame: Callable[[T], pl.DataFrame], staged: Path
) -> None:
    """Write one or more `chunks` as frames of one schema, through the temporary file `staged`.

    Each frame is built and encoded while the next chunk is computed.
    """

    def encode_chunks(queued_chunks: Iterator[T]) -> None:
        frames = map(build_frame, queued_chunks)
        with staged.open("wb") as file:
            if is_csv(path):
                for index, frame in enumerate(frames):
                    frame.write_csv(file, include_header=index == 0)
            else:
                first = next(frames)
                all_frames = itertools.chain([first], frames)
                register_io_source(lambda *_: all_frames, schema=first.schema).sink_parquet(file)

    consume_in_thread(chunks, encode_chunks)
    with write_atomically(path) as temporary_path:
        shutil.move(staged, temporary_path)
