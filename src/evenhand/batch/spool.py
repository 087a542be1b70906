"""Spill frames to disk for a later pass."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from evenhand.data.tables import streaming as blocks

_LENGTH_BYTES = 8
_MAX_SPOOL_COUNT = 64


class Spool:
    """A sequence of frames in one temporary file, which is open only during an operation."""

    def __init__(self, directory: Path) -> None:
        with tempfile.NamedTemporaryFile(dir=directory, delete=False) as file:
            self._path = Path(file.name)
        self.row_count = 0

    def append_frame(self, frame: pl.DataFrame) -> None:
        """Append a frame."""
        # In the oldest IPC layout, a string slice does not include its parent's whole buffer.
        data = frame.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest()).getbuffer()
        with self._path.open("ab") as file:
            file.writelines([len(data).to_bytes(_LENGTH_BYTES), data])
        self.row_count += len(frame)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        with self._path.open("rb") as file:
            while length := int.from_bytes(file.read(_LENGTH_BYTES)):
                yield pl.read_ipc_stream(file.read(length))

    def drain_frames(self) -> Iterator[pl.DataFrame]:
        """Yield the frames, then delete the file."""
        yield from self
        self._path.unlink()


def coalesce_frames(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Concatenate consecutive frames into frames of at least half a block."""
    pending, count = list[pl.DataFrame](), 0
    for frame in frames:
        pending.append(frame)
        count += len(frame)
        if count >= blocks.BLOCK_ROWS // 2:
            yield pl.concat(pending, how="diagonal_relaxed")
            pending, count = [], 0
    if pending:
        yield pl.concat(pending, how="diagonal_relaxed")


def partition_frames(
    frames: Iterable[pl.DataFrame], bucket: pl.Expr, count: int, directory: Path
) -> Iterator[pl.DataFrame]:
    """Yield the rows of each of `count` buckets, preserving their order.

    Above `_MAX_SPOOL_COUNT` buckets it recurses, to avoid count² fragments.
    """
    width = -(-count // _MAX_SPOOL_COUNT)
    spools = [Spool(directory) for _ in range(0, count, width)]
    for rows in coalesce_frames(frames):
        keyed = rows.with_columns(_spool=bucket // width)
        for (index,), frame in keyed.partition_by(
            "_spool", as_dict=True, include_key=False
        ).items():
            spools[index].append_frame(frame)
    for spool in filter(lambda spool: spool.row_count, spools):
        if width > 1:
            yield from partition_frames(spool.drain_frames(), bucket % width, width, directory)
        else:
            yield pl.concat(spool.drain_frames(), how="diagonal_relaxed", rechunk=True)
