"""What has changed in a model since it was fitted."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.data.ids import format_id

type Hashes = NDArray[np.uint64]

REFIT_FRACTION = 0.2


@dataclass(frozen=True)
class Revision:
    """The record of a model's updates, which its file stores."""

    fitted_count: int = 0
    """The number of interactions at the fit. 0 until the first change."""
    changed_count: int = 0
    """The number of interactions added, changed or removed since the fit."""
    feedback_cursors: Mapping[str, int] = field(default_factory=dict)
    """The last applied sequence number of each feedback database."""
    notes: tuple[str, ...] = ()
    """The notes of the last update."""
    checksum: int = 0
    """The sum of the hashes of added entries minus those of replaced ones, modulo 2⁶⁴."""
    play_batches: tuple[int, ...] = ()
    """The checksums of the latest batches of plays or choices, oldest first."""

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Revision:
        """Invert `dataclasses.asdict` and JSON encoding, which turns tuples into lists."""
        tuples = {name: tuple(stored.get(name, ())) for name in ("notes", "play_batches")}
        return cls(**{**stored, **tuples})

    def add_changes(self, count: int, checksum: int) -> Revision:
        """Return this record with `count` more changed interactions, and `checksum` added."""
        checksum = (self.checksum + checksum) % (1 << 64)
        return replace(self, changed_count=self.changed_count + count, checksum=checksum)

    @property
    def is_refit_due(self) -> bool:
        """Whether the changes amount to a fifth of the interactions at the fit."""
        return self.changed_count >= max(1, REFIT_FRACTION * self.fitted_count)


def hash_ids(ids: Iterable[object]) -> Hashes:
    """Hash each id's text, identically in every process and version."""
    digests = (hashlib.blake2b(format_id(value).encode(), digest_size=8).digest() for value in ids)
    return np.frombuffer(b"".join(digests), "<u8")


def compute_checksum(*columns: NDArray[Any]) -> int:
    """Sum a hash of each row of `columns`, which hold hashes or floats. Row order is irrelevant."""
    state = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        state ^= column if column.dtype == np.uint64 else column.astype(np.float64).view(np.uint64)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64
            state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
        state ^= state >> np.uint64(31)
    return int(state.sum())
