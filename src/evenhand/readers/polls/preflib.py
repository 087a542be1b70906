"""Parse PrefLib files of orders (.soc, .soi, .toc, .toi) and of categories (.cat).

preflibtools is not used: it depends on an LP solver, and silently skips malformed orders.
"""

import re
import unicodedata
from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.data.groups import MAX_MEMBER_COUNT
from evenhand.data.ids import IdMap
from evenhand.readers.polls.ballots import compute_borda_scores
from evenhand.readers.polls.labels import VOTE_VALUES, AnswerKind, parse_label
from evenhand.readers.polls.respondents import deduplicate_labels
from evenhand.readers.scores.table import (
    BEST_OPTION,
    Best,
    ReadOptions,
    ScoreTable,
    allocate_scores,
    require_scores,
)
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.errors import EvenhandError, format_list, format_value

MAX_VOTER_COUNT = 1_000_000
MAX_BALLOT_COUNT = 100_000
MAX_ALTERNATIVE_COUNT = 200_000
MAX_SCORE_COUNT = 50_000_000  # A few bytes of input can specify any size.
_DATA_TYPES = ("soc", "soi", "toc", "toi", "cat")
_SIGNATURE = re.compile(
    rb"(?:^|[\r\n])\s?# ?(?:DATA TYPE|NUMBER ALTERNATIVES|ALTERNATIVE NAME \d+) ?:", re.I
)
_NUMBER = r" *+[0-9]{1,9}+ *+"
_TIER = rf"(?:{_NUMBER}| *+\{{(?:{_NUMBER}(?:,{_NUMBER})*+| *+)\}} *+)"
_BALLOT = re.compile(rf"([0-9]+) *:((?:{_TIER}(?:,{_TIER})*+)?)")
_TIERS = re.compile(r"\{([^}]*)\}|([0-9]+)")


class _Ballot(NamedTuple):
    line_number: int
    voter_count: int
    alternatives: list[int]
    tiers: list[int]  # of each alternative, from 0
    tier_count: int


def _get_suffix(name: str) -> str:
    return name.lower().removesuffix(".gz").rpartition(".")[2]


def is_preflib(head: bytes, name: str) -> bool:
    """Return whether a file has a PrefLib header or extension."""
    return _get_suffix(name) in _DATA_TYPES or _SIGNATURE.search(head) is not None


def parse_preflib(text: str, name: str, options: ReadOptions, max_cells: int) -> ScoreTable:
    """Parse a PrefLib file. Members are numbered from 1, and each line repeats by its count.

    With `options.merge_ballots` and more voters than a group allows, equal ballots are one member.
    """
    metadata: dict[str, str] = {}
    lines = []
    for number, line in enumerate(map(str.strip, re.split(r"\r\n?|\n", text)), 1):
        if line.startswith("#"):
            key, _, value = line[1:].partition(":")
            value = unicodedata.normalize("NFC", " ".join(value.split()))
            metadata[" ".join(key.upper().split())] = value
        elif line:
            lines.append((number, line))
    data_type = metadata.get("DATA TYPE", "").lower()
    if data_type and data_type not in _DATA_TYPES:
        raise EvenhandError(
            f"{name} holds PrefLib's {format_value(data_type)} data. Give one of "
            f"{', '.join(_DATA_TYPES)}."
        )
    ballots = [_parse_ballot(number, line, name) for number, line in lines]
    labels = _get_alternatives(metadata, ballots, name)
    voters = sum(ballot.voter_count for ballot in ballots)
    max_cells = min(max_cells, MAX_SCORE_COUNT)
    is_merged = options.merge_ballots and voters > MAX_MEMBER_COUNT
    row_count = max(len(ballots), 0 if is_merged else voters)
    if len(ballots) > MAX_BALLOT_COUNT and is_merged:
        raise EvenhandError(
            f"{name} has {len(ballots):,} lines of ballots, above the limit of "
            f"{MAX_BALLOT_COUNT:,}. Give fewer lines."
        )
    if row_count > MAX_VOTER_COUNT or row_count * len(labels) > max_cells:
        raise EvenhandError(
            f"{name} has {voters:,} voters and {len(labels):,} alternatives, above the limit "
            f"of {MAX_VOTER_COUNT:,} voters or {max_cells:,} scores. Check or reduce the counts."
        )
    if not (voters and labels):
        raise EvenhandError(f"{name} holds no votes. Give lines such as '3: 2,1,{{3,4}}'.")
    ranks = _build_rank_matrix(ballots, list(labels), name)
    has_categories = (data_type or _get_suffix(name)) == "cat" or "NUMBER CATEGORIES" in metadata
    notes: list[str] = []
    if has_categories:
        values, notes = _score_categories(metadata, ballots, name, options.best)
        scores = values[np.nan_to_num(ranks, nan=-1).astype(np.intp)]
    else:
        scores = compute_borda_scores(-ranks if options.best == "high" else ranks)

    items = deduplicate_labels(list(labels.values()))
    if renamed := [
        item for item, label in zip(items, labels.values(), strict=True) if item != label
    ]:
        notes.append(f"Alternatives that share a name are kept apart: {format_list(renamed)}.")
    if (stated := metadata.get("NUMBER VOTERS", "")) and stated != str(voters):
        notes.append(
            f"{name} states {format_value(stated)} voters, but holds {voters:,}. Is it whole?"
        )
    counts = np.array([ballot.voter_count for ballot in ballots])
    if is_merged:
        scores, weights = _merge_equal_rows(scores, counts)
        notes.append(
            f"The {voters:,} voters cast {len(scores):,} distinct ballots. Each ballot is one "
            "member, weighted by its count."
        )
    else:
        scores, weights = np.repeat(scores, counts, axis=0), None
    members = IdMap(pl.int_range(1, len(scores) + 1, eager=True))
    return require_scores(ScoreTable(members, IdMap(items), scores, tuple(notes), weights), name)


def _merge_equal_rows(scores: Floats, counts: Ints) -> tuple[Floats, Floats]:
    """Return the distinct rows of `scores` in order, and the sum of `counts` for each."""
    totals: Counter[bytes] = Counter()
    for row, count in zip(scores, counts.tolist(), strict=True):
        if count:
            totals[row.tobytes()] += count
    return np.array([np.frombuffer(row) for row in totals]), np.array([*totals.values()], float)


def _parse_ballot(line_number: int, line: str, name: str) -> _Ballot:
    match = _BALLOT.fullmatch(line.replace("\t", " "))
    if not match:
        raise EvenhandError(
            f"{name}, line {line_number}: {format_value(line)} is not a count and an order. "
            "Write it as '3: 2,1,{3,4}', as PrefLib has since 2022."
        )
    if len(match[1]) > 9:
        raise EvenhandError(
            f"{name}, line {line_number}: the count {format_value(match[1])} is above the limit of "
            "9 digits. Correct it."
        )
    tiers = [
        (tied or single).replace(",", " ").split() for tied, single in _TIERS.findall(match[2])
    ]
    alternatives = [int(token) for tier in tiers for token in tier]
    ranks = [rank for rank, tier in enumerate(tiers) for _ in tier]
    return _Ballot(line_number, int(match[1]), alternatives, ranks, len(tiers))


def _get_numbered_names(metadata: dict[str, str], prefix: str) -> dict[int, str]:
    keys = (re.fullmatch(rf"{prefix} NAME ([0-9]{{1,9}})", key) for key in metadata)
    return {int(key[1]): metadata[key[0]] for key in keys if key}


def _parse_count(metadata: dict[str, str], key: str, name: str) -> int:
    count = metadata.get(key) or "0"
    if not re.fullmatch("[0-9]{1,9}", count) or int(count) > MAX_ALTERNATIVE_COUNT:
        raise EvenhandError(
            f"{name}: {key} must be an integer <= {MAX_ALTERNATIVE_COUNT:,}, got "
            f"{format_value(count)}."
        )
    return int(count)


def _get_alternatives(
    metadata: dict[str, str], ballots: list[_Ballot], name: str
) -> dict[int, str]:
    """Map each alternative's number to its id: its name, or else that number."""
    named = _get_numbered_names(metadata, "ALTERNATIVE")
    count = _parse_count(metadata, "NUMBER ALTERNATIVES", name)
    numbers = set(named)
    if count > len(named):
        first = 0 if 0 in named or any(0 in ballot.alternatives for ballot in ballots) else 1
        numbers.update(range(first, first + count))
    numbers = numbers or {number for ballot in ballots for number in ballot.alternatives}
    return {number: named.get(number) or str(number) for number in sorted(numbers)}


def _build_rank_matrix(ballots: list[_Ballot], numbers: list[int], name: str) -> Floats:
    columns = {number: index for index, number in enumerate(numbers)}
    ranks = allocate_scores(len(ballots), len(numbers), MAX_SCORE_COUNT)
    for row, ballot in zip(ranks, ballots, strict=True):
        seen = set()
        for number in ballot.alternatives:
            if number in seen or number not in columns:
                problem = "occurs twice" if number in seen else "is not declared in the header"
                location = f"{name}, line {ballot.line_number}"
                raise EvenhandError(f"{location}: the alternative {number} {problem}. Correct it.")
            seen.add(number)
        row[[columns[number] for number in ballot.alternatives]] = ballot.tiers
    return ranks


def _score_categories(
    metadata: dict[str, str], ballots: list[_Ballot], name: str, best: Best | None
) -> tuple[Floats, list[str]]:
    """Return each category's score in [0, 1], followed by 0 for no category, and any warning."""
    words = [word.lower() for _, word in sorted(_get_numbered_names(metadata, "CATEGORY").items())]
    longest = max(ballots, key=lambda ballot: ballot.tier_count)
    count = max(_parse_count(metadata, "NUMBER CATEGORIES", name), len(words)) or longest.tier_count
    if longest.tier_count > count:
        raise EvenhandError(
            f"{name}, line {longest.line_number}: {longest.tier_count} categories, but the header "
            f"declares {count}. Put the alternatives of each category in braces."
        )
    steps = None if best or len(words) != count else _score_category_names(words)
    notes = []
    if steps is None:
        steps = np.linspace(0, 1, count) if best == "high" else np.linspace(1, 0, count)
        if words and not best:
            notes.append(
                f"The first category, {format_value(words[0])}, counts as the best. "
                f"If it is the worst, set {BEST_OPTION} to high."
            )
    return np.append(steps, 0.0), notes


def _score_category_names(words: list[str]) -> Floats | None:
    """Return the scores that category names imply, or None if they imply no order."""
    if all(word in VOTE_VALUES for word in words):
        return np.array([VOTE_VALUES[word] for word in words])
    labels = [parse_label(word.partition("/")[0].removeprefix("score ")) for word in words]
    if all(label and label.kind is AnswerKind.NUMBER for label in labels):
        if words == [str(number) for number in range(1, len(words) + 1)]:
            return None  # These may only number the categories.
        values = np.array([label.value for label in labels if label])
    else:
        values = np.full(len(words), np.nan)  # From -2 to 2, with 0 for neutral.
        for index, label in enumerate(labels):
            if label and label.kind is AnswerKind.VOTE:
                values[index] = 4 * label.value - 2
            elif label and label.kind is AnswerKind.LIKERT:
                values[index] = label.value - 3
    if not np.isnan(values).any():
        ranks = np.unique(values, return_inverse=True)[1]
        return ranks / ranks.max() if ranks.any() else None
    # With some names unknown, the known ones still show which end is the best.
    slope = np.nansum(values * np.linspace(-1, 1, len(words)))
    return np.linspace(int(slope < 0), int(slope > 0), len(words)) if slope else None
