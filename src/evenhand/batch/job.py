"""The batch job, in two passes: validate every group, then compute and write the lists."""

import os
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import numpy as np
import polars as pl

from evenhand.api.recommender import Recommender, load
from evenhand.batch.checkpoints import CheckpointStore, compute_job_id, open_checkpoint_store
from evenhand.batch.prefetch import prefetch_next
from evenhand.batch.reading import read_complete_groups
from evenhand.batch.spool import Spool
from evenhand.batch.stored_groups import iter_member_tables
from evenhand.batch.writing import LISTS_OUTPUT, REJECTS_OUTPUT, escape_ids, is_csv, write_frames
from evenhand.data.groups import GUEST_REMEDY, Groups
from evenhand.data.ids import IdMap
from evenhand.models.base import ProgressCallback, scale_progress
from evenhand.pipeline.batch import BatchRecommender, build_list_frame
from evenhand.pipeline.options import (
    ItemFilters,
    RuleLike,
    SeenPolicy,
    UnknownPolicy,
    allows_unknown,
    build_options,
)
from evenhand.pipeline.scaling import Scaling
from evenhand.pipeline.weights import check_weights_supported
from evenhand.readers.groups import build_groups
from evenhand.rules import Rule
from evenhand.utils.arrays import Ints
from evenhand.utils.errors import EvenhandError, format_count
from evenhand.utils.files import PathLike, parse_path
from evenhand.utils.fingerprints import compute_fingerprint
from evenhand.utils.outputs import check_output

_UNKNOWN_REMEDY = (
    f"Correct the ids, or set such groups aside with --rejects FILE (rejects=). {GUEST_REMEDY}"
)
_PASS_PROGRESS_RANGES = ((0, 0.1), (0.1, 1))
_INITIAL_CHUNK_GROUP_COUNT = 64
_TARGET_CHUNK_SECONDS = 2.0
_MAX_CHUNK_ROW_COUNT = 700_000


@dataclass(frozen=True)
class Summary:
    """The rule, counts and notes of a completed batch job."""

    rule: Rule
    groups: int
    """The number of groups processed, excluding the rejected ones."""
    resumed: int
    """The number of lists loaded from checkpoints."""
    rejected: int
    notes: tuple[str, ...]


class _ChunkedRecommender:
    """Computes and checkpoints lists in chunks, sized to take `_TARGET_CHUNK_SECONDS` each."""

    def __init__(self, batch: BatchRecommender, store: CheckpointStore, uses_labels: bool) -> None:
        self._uses_labels = uses_labels
        self._recommend_groups = batch.recommend_groups
        self._store = store
        self._max_size = max(1, _MAX_CHUNK_ROW_COUNT // batch.list_length)
        self._size = min(_INITIAL_CHUNK_GROUP_COUNT, self._max_size)
        self.completed_count = self.resumed_count = self.short_list_count = 0

    def process_groups(self, labels: pl.Series, groups: Groups) -> Iterator[tuple[pl.Series, Ints]]:
        """Compute or load the lists of `groups`, and yield each chunk's labels and lists."""
        names = labels.to_list() if self._uses_labels else None
        digest, start = compute_fingerprint(names, groups.members, groups.indptr, groups.weights), 0
        while start < groups.group_count:
            name = f"{digest}-{start}"
            if (lists := self._store.load_lists(name)) is None:
                chunk = groups.slice_groups(start, start + self._size)
                lists = self._recommend_and_resize(labels.slice(start, self._size), chunk)
                self._store.save_lists(name, lists)
            else:
                self.resumed_count += len(lists)
            self.short_list_count += int(np.count_nonzero(lists[:, -1] < 0))
            self.completed_count += len(lists)
            yield labels.slice(start, len(lists)), lists
            start += len(lists)

    def _recommend_and_resize(self, labels: pl.Series, groups: Groups) -> Ints:
        start = time.monotonic()
        lists = self._recommend_groups(groups, labels=labels)
        seconds = max(time.monotonic() - start, 1e-3)
        target = int(groups.group_count * _TARGET_CHUNK_SECONDS / seconds)
        self._size = max(1, min(self._max_size, 8 * self._size, max(self._size // 2, target)))
        return lists


def _format_rejected_rows(rows: pl.DataFrame, users: IdMap, path: Path) -> pl.DataFrame:
    """Convert member indices back to ids, so that the rows are valid input once corrected."""
    unknown = rows.get_column("unknown", default=pl.Series([None], dtype=pl.String)[: len(rows)])
    known = users.get_id_series(rows["member"].to_numpy().clip(0)).cast(pl.String)
    return rows.drop("unknown", strict=False).with_columns(
        group=escape_ids(path, rows["group"]),
        member=escape_ids(path, unknown.zip_with(unknown.is_not_null(), known)),
        known=unknown.is_null(),
    )


def _check_paths(output: Path, rejects: Path | None, inputs: Iterable[object]) -> None:
    files = [parse_path(value) for value in inputs if isinstance(value, str | os.PathLike)]
    if rejects is not None and rejects.resolve() == output.resolve():
        raise EvenhandError(f"output and rejects must be two files, but both are {output}.")
    for path, kind in ((output, LISTS_OUTPUT), (rejects, REJECTS_OUTPUT)):
        if path is None:
            continue
        is_csv(path)
        if any(file.resolve() in path.resolve().parents for file in files):
            raise EvenhandError(f"Cannot write {path}: it is part of an input. Name another.")
        check_output(path, kind, *files)


def write_lists(
    model: Recommender | PathLike,
    groups: object,
    output: PathLike,
    k: int = 20,
    rule: RuleLike = None,
    *,
    rejects: PathLike | None = None,
    unknown: UnknownPolicy = "error",
    exclude: Iterable[object] | None = None,
    seen: SeenPolicy | None = None,
    scale: Scaling = None,
    progress: ProgressCallback | None = None,
    **filters: Unpack[ItemFilters],
) -> Summary:
    """Write each group's `recommend` list as rows of group, rank and item. A killed run resumes.

    Args:
        model: A recommender, or its file.
        groups: A file or table of group, member and optionally weight, in any row order; one
            column of stored groups' names; or None for every stored group.
        output: The .csv or .parquet file to write.
        k: The list length.
        rule: The aggregation rule. By default, the model's.
        rejects: A file for the groups with unknown members, which are otherwise an error.
        unknown: `"guest"` treats unknown members as guests with no history instead.
        exclude: Items to exclude, by id or title.
        seen: The policy for seen items, as in `Recommender.recommend`.
        scale: Per-member score normalization: `minmax` or `rank`.
        progress: Called with the completed fraction, from 0 to 1.
        **filters: The keys of `ItemFilters`, as in `Recommender.recommend`.

    Returns:
        The rule, the group counts and any notes.

    Raises:
        EvenhandError: If an input or option is invalid, or `output` is locked or not writable.
    """
    output, rejects = parse_path(output), None if rejects is None else parse_path(rejects)
    if (has_guests := allows_unknown(unknown)) and rejects is not None:
        raise EvenhandError("With --unknown guest no group is rejected. Omit it or --rejects.")
    _check_paths(output, rejects, (model, groups, filters.get("pool")))
    recommender = model if isinstance(model, Recommender) else load(model)
    options = build_options(k, rule, seen, scale, exclude, filters)
    source = recommender.source.with_guest_row if has_guests else recommender.source
    batch, users = BatchRecommender(source, options), recommender.users
    job_id = compute_job_id(recommender, batch)
    read_progress, recommend_progress = (
        scale_progress(progress or (lambda _: None), *bounds) for bounds in _PASS_PROGRESS_RANGES
    )
    with open_checkpoint_store(output, job_id, len(recommender.items)) as store:
        scratch = store.scratch_directory
        remedy = _UNKNOWN_REMEDY if rejects is None and not has_guests else None
        accepted, rejected = Spool(scratch), Spool(scratch)
        group_count = rejected_count = 0
        tables = iter_member_tables(groups, recommender.source)
        for rows in read_complete_groups(tables, users, remedy, scratch, read_progress):
            if rejects is not None:
                rejected_labels = rows["group"].filter(rows["member"] < 0)
                is_rejected = rows["group"].is_in(rejected_labels.implode())
                rejected_rows = _format_rejected_rows(rows.filter(is_rejected), users, rejects)
                rejected.append_frame(rejected_rows)
                rejected_count += rejected_rows["group"].n_unique()
                rows = rows.filter(~is_rejected).drop("unknown", strict=False)
            _, block = build_groups(rows, users)
            check_weights_supported(batch.rule, block)
            accepted.append_frame(rows)
            group_count += block.group_count
        if not group_count:
            raise EvenhandError(
                "Every group has a member who is unknown to the model. Check that groups and "
                "model use the same user ids."
            )

        chunked = _ChunkedRecommender(batch, store, source.choice_model is not None)
        blocks = (build_groups(rows, users) for rows in accepted.drain_frames())
        items = IdMap(escape_ids(output, recommender.items.series))

        def iter_chunks() -> Iterator[tuple[pl.Series, Ints]]:
            for labels, block in prefetch_next(blocks):
                for chunk in chunked.process_groups(labels, block):
                    yield chunk
                    recommend_progress(chunked.completed_count / group_count)
            if rejects is not None:  # After the last list, and before `output` is replaced.
                write_frames(rejects, rejected.drain_frames(), pl.DataFrame, scratch / "rejects")

        def build_frame(chunk: tuple[pl.Series, Ints]) -> pl.DataFrame:
            labels, lists = chunk
            return build_list_frame(escape_ids(output, labels), lists, items)

        write_frames(output, iter_chunks(), build_frame, scratch / "lists")
    notes = list(batch.candidates.warnings)
    if short_count := group_count if batch.list_length < k else chunked.short_list_count:
        subject = format_count(short_count, "list is", "lists are")
        notes.append(f"{subject} short: fewer than {k:,} items can be chosen.")
    return Summary(batch.rule, group_count, chunked.resumed_count, rejected_count, tuple(notes))
