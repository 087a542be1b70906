"""A per-process cache of each room's computed state, validated by the room's versions."""

import threading
from collections import OrderedDict
from dataclasses import dataclass, field

from evenhand.rooms.catalog import Catalog
from evenhand.rooms.ranking import Ranking, rank_candidates
from evenhand.rooms.shortlist import Shortlist, build_shortlist
from evenhand.rooms.state import RoomState, Votes, load_state, load_votes
from evenhand.rooms.transactions import RoomTransaction

_MAX_CACHED_ROOM_COUNT = 1_000
_RESERVE_SIZE = 25  # how many items can be rejected before the model is run again
_MAX_DEPTH = 2_000


@dataclass(frozen=True)
class Snapshot:
    """One version of a room, with its list."""

    version: int
    state_version: int
    state: RoomState
    ranking: Ranking
    votes: Votes
    shortlist: Shortlist


def _build_snapshot(
    transaction: RoomTransaction, catalog: Catalog | None, previous: Snapshot | None
) -> Snapshot:
    room, votes = transaction.room, load_votes(transaction)
    if previous is not None and previous.state_version == room.state_version:
        state, ranking = previous.state, previous.ranking
    else:
        state = load_state(transaction, catalog)
        ranking = rank_candidates(transaction, state, catalog, state.settings.k + _RESERVE_SIZE)
    shortlist = build_shortlist(ranking, state, votes)
    if shortlist.needs_more_items and len(ranking.ranked) + len(ranking.added) < _MAX_DEPTH:
        depth = len(votes) + len(ranking.added) + state.settings.k + _RESERVE_SIZE
        ranking = rank_candidates(transaction, state, catalog, min(depth, _MAX_DEPTH))
        shortlist = build_shortlist(ranking, state, votes)
    return Snapshot(room.version, room.state_version, state, ranking, votes, shortlist)


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    snapshot: Snapshot | None = None


class SnapshotCache:
    """The most recently used rooms' snapshots under one model. Thread-safe."""

    def __init__(self, catalog: Catalog | None) -> None:
        self.catalog = catalog
        self._slots: OrderedDict[str, _Slot] = OrderedDict()
        self._lock = threading.Lock()

    def get_snapshot(self, transaction: RoomTransaction) -> Snapshot:
        """Return the snapshot of the transaction's version. Concurrent readers compute it once."""
        room = transaction.room
        with self._lock:
            slot = self._slots.setdefault(room.id, _Slot())
            self._slots.move_to_end(room.id)
            if len(self._slots) > _MAX_CACHED_ROOM_COUNT:
                self._slots.popitem(last=False)
        with slot.lock:
            if (cached := slot.snapshot) is not None and cached.version == room.version:
                return cached
            snapshot = _build_snapshot(transaction, self.catalog, cached)
            if cached is None or cached.version < room.version:
                slot.snapshot = snapshot
            return snapshot

    def discard_snapshot(self, room_id: str) -> None:
        """Forget a deleted room."""
        with self._lock:
            self._slots.pop(room_id, None)
