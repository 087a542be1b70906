"""The ledger: an immutable value that is passed in and returned."""

import dataclasses
import datetime
import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from evenhand.data.groups import Groups
from evenhand.data.ids import Id, IdMap
from evenhand.ledger import adjustment, storage
from evenhand.ledger.identity import describe_items, find_chosen_items
from evenhand.results.recommendation import Recommendation
from evenhand.rules import Rule
from evenhand.utils.errors import EvenhandError, format_count, format_value
from evenhand.utils.files import PathLike, parse_path

if TYPE_CHECKING:
    from evenhand.ledger.schema import Session


class Standing(NamedTuple):
    """A member's totals over the sessions that they attended."""

    id: Id
    evenings: int
    got: float
    balance: float  # `got` minus the member's weighted share of all participants' `got`


@dataclass(frozen=True, repr=False)
class Ledger:
    """An immutable record of past sessions. `Ledger()` is empty.

    Attributes:
        evenings: The sessions in order, each with its `id`, `date`, `chosen` and `members`.
    """

    evenings: tuple[Session, ...] = field(default=(), kw_only=True)
    # Tombstones: without them, saving a stale copy would restore an undone session.
    _undone_ids: tuple[str, ...] = field(default=(), kw_only=True, compare=False)
    _missing_path: Path | None = field(default=None, kw_only=True, compare=False)

    def __repr__(self) -> str:
        return f"<Ledger: {format_count(len(self.evenings), 'evening')}>"

    def record(
        self, result: Recommendation, chosen: object, *, date: datetime.date | str | None = None
    ) -> Ledger:
        """Append a session.

        Args:
            result: The session's recommendation, which holds the members and their scores.
            chosen: The chosen item, or several, by id or title. It need not be in the list.
            date: A date or an ISO 8601 string. By default, today.

        Returns:
            A new ledger.

        Raises:
            EvenhandError: An argument is invalid, or the ledger would exceed its size limits.
        """
        from evenhand.ledger.schema import check_size, validate_session

        if not isinstance(result, Recommendation):
            raise EvenhandError("result must be a Recommendation: ledger.record(result, chosen).")
        previous_items = [item for session in self.evenings for item in session.chosen]
        previous_indices = find_chosen_items(previous_items, result.item_lookup)
        outcome = result.evaluate_choice(chosen, previous_indices)
        max_weight = max(outcome.weights.values())
        members = [
            {
                "id": member,
                "got": round(satisfaction, 4),
                "score": float(f"{outcome.scores[member]:.6g}"),
                "weight": float(f"{outcome.weights[member] / max_weight:.6g}"),
            }
            for member, satisfaction in outcome.satisfaction.items()
        ]
        session = validate_session(
            id=secrets.token_hex(6),
            date=str(date or datetime.date.today()).partition(" ")[0],
            chosen=list(map(dict, describe_items(result.item_lookup, outcome.item_indices))),
            members=members,
        )
        check_size(sessions := (*self.evenings, session))
        return dataclasses.replace(self, evenings=sessions)

    def undo(self, evening: int | None = None) -> Ledger:
        """Remove a session.

        Args:
            evening: The session's number, from 1. By default, the last.

        Returns:
            A new ledger.

        Raises:
            EvenhandError: The ledger is empty, or `evening` is out of range.
        """
        if not (count := len(self.evenings)):
            raise EvenhandError("The ledger has no evenings, so there is nothing to undo.")
        if evening is not None and (evening is True or evening not in range(1, count + 1)):
            raise EvenhandError(
                f"evening must be an integer from 1 to {count:,}, got {format_value(evening)}."
            )
        session_id = self.evenings[int(evening or count) - 1].id
        return merge_ledgers(self, Ledger(_undone_ids=(session_id,)))

    @property
    def standings(self) -> list[Standing]:
        """The totals of every member who ever attended, by ascending balance."""
        members = (member for session in self.evenings for member in session.members)
        member_ids = list({str(member.id): member.id for member in members}.values())
        history = adjustment.build_history(self.evenings, member_ids)
        totals = history.sum_by_member(history.satisfactions).round(4)
        columns = history.count_sessions(), totals, history.compute_balances()
        rows = map(Standing, member_ids, *(column.tolist() for column in columns), strict=True)
        return sorted(rows, key=lambda row: row.balance)

    @property
    def balances(self) -> dict[Id, float]:
        """Each member's surplus (> 0) or deficit. The unit is one session with their favourite."""
        return {standing.id: standing.balance for standing in self.standings}

    def compute_adjustment(
        self, rule: Rule, members: IdMap, group: Groups
    ) -> adjustment.WeightAdjustment:
        """Adjust the weights of `group` for past sessions. Internal: the pipeline calls it.

        Args:
            rule: The aggregation rule.
            members: The member ids that `group` indexes.
            group: One group, with its unadjusted weights.

        Returns:
            The adjusted group, its history, the previously chosen items and notes.

        Raises:
            EvenhandError: If `rule` does not support a ledger.
        """
        adjustment.check_ledger_support(rule)
        if self.evenings:
            return adjustment.compute_adjustment(self.evenings, rule, members, group)
        note = (
            f"There is no {self._missing_path} yet, so this is a new ledger and nobody is behind. "
            "If you meant an old one, check the name."
            if self._missing_path
            else "The ledger is new: it has no evenings yet, so nobody is behind."
        )
        return adjustment.WeightAdjustment(group, notes=[note])

    def to_dict(self) -> dict[str, Any]:
        """Serialise the ledger.

        Returns:
            The content of the ledger's file, as JSON-compatible values.
        """
        from evenhand.ledger.schema import serialize_document

        return serialize_document(self.evenings, self._undone_ids)

    @classmethod
    def from_dict(cls, data: object) -> Ledger:
        """Validate and deserialise a ledger.

        Args:
            data: The output of `to_dict`. It may come from an untrusted source.

        Returns:
            The ledger.

        Raises:
            EvenhandError: `data` is invalid, too large, or in a newer format version.
        """
        return cls._parse_document(data, "The given ledger")

    @classmethod
    def _parse_document(cls, data: object, source_name: str) -> Ledger:
        from evenhand.ledger.schema import parse_document

        document = parse_document(data, source_name)
        return cls(evenings=document.evenings, _undone_ids=document.undone)

    @classmethod
    def load(cls, path: PathLike, *, missing_ok: bool = True) -> Ledger:
        """Read a ledger file.

        Args:
            path: The JSON file. Its directory must exist.
            missing_ok: Whether a missing file gives an empty ledger, which its lists' notes report.

        Returns:
            The ledger.

        Raises:
            EvenhandError: The file is unreadable or invalid, or is missing and not `missing_ok`.
        """
        path = parse_path(path)
        if os.path.lexists(path):
            return cls._parse_document(storage.read_json(path), str(path))
        if not path.parent.is_dir():
            raise EvenhandError(f"There is no directory {path.parent}. Check the ledger's path.")
        if not missing_ok:
            raise EvenhandError(f"There is no ledger {path}. Check its name.")
        return cls(_missing_path=path)

    def save(self, path: PathLike) -> Ledger:
        """Merge this ledger into a file, keeping what other writers have recorded or undone.

        Args:
            path: The JSON file, which is created if it does not exist.

        Returns:
            The merged ledger.

        Raises:
            EvenhandError: As for `update`.
        """
        return self.update(path, lambda stored: merge_ledgers(stored, self))

    @classmethod
    def update(cls, path: PathLike, change: Callable[[Ledger], Ledger]) -> Ledger:
        """Read, modify and atomically write a ledger file, under a file lock.

        Args:
            path: The JSON file, which is created if it does not exist.
            change: A function from the stored ledger to the new one.

        Returns:
            The new ledger.

        Raises:
            EvenhandError: The file is invalid or not writable, the lock times out, or `change`
                does not return a ledger within the size limits.
        """
        path = parse_path(path)
        with storage.lock_file(path):
            if not isinstance(updated := change(cls.load(path)), Ledger):
                raise EvenhandError(f"change must return a Ledger, got {type(updated).__name__}.")
            storage.write_json(path, updated.to_dict())
        return dataclasses.replace(updated, _missing_path=None)


def merge_ledgers(first: Ledger, second: Ledger) -> Ledger:
    """Return the sessions of `first` and then `second`, except those that either has undone."""
    undone_ids = dict.fromkeys(first._undone_ids + second._undone_ids)
    first_ids = {session.id for session in first.evenings}
    added = (session for session in second.evenings if session.id not in first_ids)
    sessions = (session for session in (*first.evenings, *added) if session.id not in undone_ids)
    return Ledger(evenings=tuple(sessions), _undone_ids=tuple(undone_ids))
