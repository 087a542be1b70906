"""The split at one point in time: its cutoff, its eligible users and its notes."""

import datetime as dt
import math
import numbers

import numpy as np

from evenhand.data.splits import Split, find_time_cutoff, split_at_time
from evenhand.readers.ratings import MIN_TIMESTAMP, Interactions
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.errors import EvenhandError, format_count, format_value

type SplitDate = str | dt.date | float | None


def parse_split_date(value: object) -> float:
    """Convert a number, a date or an ISO 8601 string to seconds. The default time zone is UTC."""
    text = str(value).strip()
    try:
        if isinstance(value, str | numbers.Real) and math.isfinite(seconds := float(text)):
            return seconds
    except ValueError:
        pass
    try:
        time = dt.datetime.fromisoformat(text)
    except ValueError:
        raise EvenhandError(
            "split_date must be an ISO date such as 2020-01-31 or 2020-01-31T18:00, or Unix "
            f"seconds, got {format_value(value)}."
        ) from None
    return time.replace(tzinfo=time.tzinfo or dt.UTC).timestamp()


def format_time(seconds: float) -> str:
    """Format a timestamp in UTC, or as a number if it is too small to be Unix seconds."""
    if seconds < MIN_TIMESTAMP:
        return f"{seconds:.15g}"
    return f"{dt.datetime.fromtimestamp(seconds, dt.UTC):%Y-%m-%d %H:%M:%S} UTC"


def get_times(data: Interactions, split_name: str) -> Floats:
    """Return the timestamps of `data`, or raise an error that names the split that needs them."""
    if data.times is None:
        raise EvenhandError(
            f"split={split_name!r} needs timestamps, but they are missing or constant. "
            "Name their column with --time-column (time=), or use split='random'."
        )
    return data.times


class GlobalTimeSplit:
    """Trains on the entries before `cutoff`, and tests on the rest."""

    def __init__(self, data: Interactions, test_share: float, split_date: SplitDate) -> None:
        times = get_times(data, "global-time")
        self._kind = data.scale.kind
        self.cutoff = (
            find_time_cutoff(times, test_share)
            if split_date is None
            else parse_split_date(split_date)
        )
        first, last = float(times.min()), float(times.max())
        if not first < self.cutoff <= last:
            cause = (
                "Every split" if split_date is None else f"split_date {format_value(split_date)}"
            )
            raise EvenhandError(
                f"{cause} leaves no {'training' if self.cutoff <= first else 'test'} data: "
                f"the times run from {format_time(first)} to {format_time(last)}."
            )
        self.split: Split = split_at_time(data.matrix, times, self.cutoff)

    def find_active_users(self) -> Ints:
        """Return the users with entries on both sides of the cutoff, of whom groups are formed."""
        users = np.flatnonzero(self.split.train.row_lengths * self.split.test.row_lengths)
        if not len(users):
            raise EvenhandError(
                f"No user has {self._kind} both before and after {format_time(self.cutoff)}. "
                "Give another --split-date or --test-share (split_date=, test_share=)."
            )
        return users

    def build_notes(self, own_members: Ints | None) -> list[str]:
        """Describe the cutoff, and what happens to the users and items that lack one side."""
        train, test, _ = self.split
        has_train, has_test = train.row_lengths > 0, test.row_lengths > 0
        notes = [
            f"The split is at {format_time(self.cutoff)}: {train.entry_count:,} {self._kind} are "
            f"before it, for training, and {test.entry_count:,} are held out."
        ]
        if own_members is not None:
            members = np.unique(own_members)
            if cold_count := int((has_test & ~has_train)[members].sum()):
                notes.append(
                    f"{format_count(cold_count, 'member has', 'members have')} nothing before the "
                    "split. They are scored as guests with no history, and count in the metrics."
                )
        elif (has_train != has_test).any():
            notes.append(
                "Groups are formed from the users who are active on both sides of the split: "
                f"{(has_train & has_test).sum():,}. {(has_train & ~has_test).sum():,} have nothing "
                f"after it and only train the model; {(has_test & ~has_train).sum():,} have "
                "nothing before it and are left out."
            )
        is_trained = np.bincount(train.indices, minlength=train.item_count) > 0
        if new_count := int((~is_trained[test.indices]).sum()):
            notes.append(
                f"{new_count / test.entry_count:.1%} of the held-out {self._kind} are of items "
                "that have none before the split. They still count in the metrics."
            )
        if self._kind == "plays":
            notes.append(
                "A user's plays of one item are summed at the time of the last, so an item that "
                "they played on both sides of the split is held out whole."
            )
        return notes
