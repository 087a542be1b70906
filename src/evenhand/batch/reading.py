"""Regroup member rows into frames of complete groups, in order of first occurrence."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from evenhand.batch.prefetch import prefetch_next
from evenhand.batch.spool import Spool, coalesce_frames, partition_frames
from evenhand.data.ids import IdMap
from evenhand.data.tables import streaming as blocks
from evenhand.models.base import ProgressCallback
from evenhand.readers.groups import find_run_starts, parse_member_rows, rechunk_by_group
from evenhand.utils.errors import EvenhandError

_GROUP, _ROW = pl.col("group"), pl.col("row")


class _LabelTracker:
    """Tracks the format and sort order of the group labels across all frames."""

    def __init__(self) -> None:
        self._types: set[pl.DataType] = set()
        self._has_float_suffix = True
        self._last = pl.Series(dtype=pl.Int64)
        self._sorted_by_value = self._sorted_by_length = True

    def add_labels(self, labels: pl.Series) -> None:
        """Record the next frame's labels, whose first label starts a new run."""
        run_labels = labels.gather(find_run_starts(labels))
        self._types.add(run_labels.dtype)
        is_text = run_labels.dtype == pl.String
        if self._has_float_suffix:
            self._has_float_suffix = is_text and run_labels.str.contains(r"^\d+\.0$").all()
        run_labels = pl.concat([self._last.cast(run_labels.dtype, strict=False), run_labels])
        is_ascending, self._last = run_labels[1:] > run_labels[:-1], run_labels[-1:]
        self._sorted_by_value &= is_ascending.all()
        if is_text:  # 9 comes before 10, and g9 before g10.
            length_change = run_labels.str.len_bytes().cast(pl.Int64).diff()[1:]
            is_ascending = (length_change > 0) | ((length_change == 0) & is_ascending)
        self._sorted_by_length &= is_ascending.all()

    @property
    def is_ascending(self) -> bool:
        """Whether the runs of labels strictly ascend, so that each group is contiguous."""
        return len(self._types) == 1 and (self._sorted_by_value or self._sorted_by_length)

    def normalize_labels(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Convert the labels of `rows` as if the whole column had been parsed at once."""
        if self._has_float_suffix:
            return rows.with_columns(_GROUP.str.strip_suffix(".0"))
        return rows.cast({"group": pl.String}) if len(self._types) > 1 else rows


def read_complete_groups(
    tables: blocks.Blocks,
    users: IdMap,
    remedy: str | None,
    scratch: Path,
    progress: ProgressCallback,
) -> Iterator[pl.DataFrame]:
    """Return frames of `parse_member_rows`, with each group in exactly one frame."""

    def read_blocks() -> Iterator[pl.DataFrame]:
        parsed = (
            (parse_member_rows(table, users, remedy), fraction)
            for table, fraction in prefetch_next(tables)
        )
        for rows, fraction in prefetch_next(parsed):
            yield rows
            progress(fraction)

    spool, labels = Spool(scratch), _LabelTracker()
    for rows in rechunk_by_group(read_blocks(), blocks.BLOCK_ROWS // 2):
        labels.add_labels(rows["group"])
        spool.append_frame(rows)
    if not spool.row_count:
        raise EvenhandError("groups has no rows, but must have at least one.")
    frames = map(labels.normalize_labels, spool.drain_frames())
    preview = map(labels.normalize_labels, spool)
    if labels.is_ascending or not _has_noncontiguous_groups(preview, scratch):
        return frames
    return _sort_by_first_occurrence(frames, spool.row_count, scratch)


def _has_noncontiguous_groups(frames: Iterable[pl.DataFrame], scratch: Path) -> bool:
    """Return whether a label starts several runs. A hash collision gives a false positive."""
    hashes = Spool(scratch)
    for frame in frames:
        run_labels = frame[find_run_starts(frame["group"]), ["group"]].select(_GROUP.hash())
        if run_labels.n_unique() < len(run_labels):
            return True
        hashes.append_frame(run_labels)
    count = hashes.row_count // blocks.BLOCK_ROWS + 1
    buckets = partition_frames(hashes.drain_frames(), _GROUP % count, count, scratch)
    return any(bucket.n_unique() < len(bucket) for bucket in buckets)


def _sort_by_first_occurrence(
    frames: Iterable[pl.DataFrame], row_count: int, scratch: Path
) -> Iterator[pl.DataFrame]:
    """External sort: partition by label hash to find each group's first row, then by that row."""

    def add_row_indices() -> Iterator[pl.DataFrame]:
        offset = 0
        for frame in frames:
            yield frame.with_columns(row=pl.int_range(offset, offset + len(frame)))
            offset += len(frame)

    spool, group_count, count = Spool(scratch), 0, row_count // blocks.BLOCK_ROWS + 1
    for bucket in partition_frames(add_row_indices(), _GROUP.hash() % count, count, scratch):
        spool.append_frame(bucket := bucket.with_columns(_ROW.min().over("group")))
        group_count += bucket["row"].n_unique()
    # Each row in a range may start a group, whose other rows then join the same bucket.
    span = max(1, blocks.BLOCK_ROWS * group_count // row_count)
    buckets = partition_frames(spool.drain_frames(), _ROW // span, row_count // span + 1, scratch)
    sorted_frames = (bucket.sort("row", maintain_order=True).drop("row") for bucket in buckets)
    return coalesce_frames(sorted_frames)
