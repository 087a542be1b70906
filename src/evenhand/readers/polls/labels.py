"""Parse one answer, such as `4`, `Maybe`, `5 - love it`, `Strongly agree` or `1st choice`."""

import math
import re
import unicodedata
from enum import Enum
from typing import NamedTuple

from evenhand.data.tables.cells import MISSING_VALUE_TOKENS
from evenhand.data.tables.delimited import is_number
from evenhand.readers.scores.table import Best
from evenhand.utils.arrays import Floats


class AnswerKind(Enum):
    """The scale of an answer. Each value is its description in messages."""

    BLANK = "a blank"
    NUMBER = "a number"
    VOTE = "Yes, Maybe or No"
    LIKERT = "an opinion such as Agree"
    RANK = "a rank such as 1st"


class ParsedLabel(NamedTuple):
    """An answer's value on its scale."""

    kind: AnswerKind
    value: float
    words: str = ""  # the text beside a number
    denominator: float = 0  # 10 for `8/10`, and 100 for `80%`


class Answers(NamedTuple):
    """The values of one question's answers."""

    scores: Floats  # columns × rows
    kind: AnswerKind
    notes: tuple[str, ...] = ()
    best: Best | None = None  # as labels such as `1 - love it` state it


def _build_lookup(groups: dict[float, str]) -> dict[str, float]:
    return {word: value for value, words in groups.items() for word in words.split(", ")}


VOTE_VALUES = _build_lookup(
    {
        1: "yes, y, true, yes please, ja, oui, sí, si, sì, sim, 👍, ✅, ✓, ✔, ☑",
        0.5: "maybe, m, perhaps, if need be, if needed, vielleicht, misschien, peut-être, "
        "quizás, tal vez, forse, talvez, 🤷",
        0: "no, n, false, no thanks, nein, nee, non, não, 👎, ❌, ✗, ✘, ☐",
    }
)
_MISSING_LABELS = {
    *MISSING_VALUE_TOKENS,
    *("no opinion", "no answer", "don't know", "not applicable", "not seen", "haven't seen"),
}
_POLARITIES = _build_lookup(
    {
        1: "agree, like, good, satisfied, likely, interested, keen, happy, important, appealing, "
        "approve, approved, accept, accepted, support, for, pour",
        -1: "disagree, dislike, bad, dissatisfied, unsatisfied, unlikely, uninterested, unhappy, "
        "unimportant, unappealing, disapprove, disapproved, reject, rejected, oppose, "
        "against, contre",
    }
)
_INTENSIFIERS = _build_lookup(
    {0.5: "somewhat , slightly ", 1: "", 2: "very , strongly , really ", 2.5: "extremely "}
)
_NEGATIONS = _build_lookup({-1: "not , not so , not very , don't ", -2: "not at all "})
_LIKERT_VALUES = {
    **{
        degree + word: 3 + sign * size
        for word, sign in _POLARITIES.items()
        for degree, size in (_INTENSIFIERS | _NEGATIONS if sign > 0 else _INTENSIFIERS).items()
    },
    **_build_lookup(
        {
            1: "hate, terrible, awful, very poor, worst",
            2: "poor",
            3: "neutral, ok, okay, it's ok, fair, average, meh, indifferent, undecided, don't mind",
            5: "love, great, best, favourite, favorite",
            5.5: "excellent",
        }
    ),
}
# Maps a half step of the five-point scale to the whole step that replaces it, if that is unused.
LIKERT_FALLBACK_STEPS = {0.5: 1.0, 2.5: 2.0, 3.5: 4.0, 5.5: 5.0}

_ORDINAL_WORDS = "first|second|third|fourth|fifth|sixth|seventh|eighth|ninth|tenth|last"
_ORDINALS = dict(zip(_ORDINAL_WORDS.split("|"), (*range(1, 11), math.inf), strict=True))
_RANK_NOUN = "(?:choice|place|pick|preference|rank)"
_RANK_LABEL = re.compile(
    rf"(?:(\d{{1,4}})(?:st|nd|rd|th)|({_ORDINAL_WORDS}))(?: {_RANK_NOUN})?(?: \(.*\)| [-–] .*)?"
    rf"|(?:{_RANK_NOUN} ?#?|#)(\d{{1,4}})"
)
_SHORT_NUMBER = r"(?P<number>[-+]?\d{1,3}(?:[.,]\d)?)"
_FRACTION = re.compile(r"(\d{1,3}(?:[.,]\d\d?)?) ?(?:%|(?:/|out of) ?([1-9]\d{0,2}))")
_NUMBERED_LABELS = (
    re.compile(rf"{_SHORT_NUMBER} ?(?:stars?|points?)"),
    re.compile(rf"{_SHORT_NUMBER}(?: ?[-–—:=.)(] ?| )(?P<words>[^\d\s][^;]*?)\)?"),
    re.compile(rf"(?P<words>[^\d;]+?) ?(?:\(|[-–:=] ){_SHORT_NUMBER}\)?"),
)
_MAX_LABEL_LENGTH = 200


def parse_label(answer: str) -> ParsedLabel | None:
    """Parse `answer`, or return None if it is on no known scale."""
    if len(answer) > _MAX_LABEL_LENGTH:
        return None
    text = unicodedata.normalize("NFKC", answer)
    text = " ".join(text.lower().replace("’", "'").replace("\ufe0f", "").split())
    text = text.replace("−", "-")
    if is_number(text):
        number = float(text.replace(",", "."))
        return ParsedLabel(AnswerKind.NUMBER, number) if math.isfinite(number) else None
    words = text.rstrip("!.").removeprefix("i ").removesuffix(" it")
    if words in _MISSING_LABELS:
        return ParsedLabel(AnswerKind.BLANK, math.nan)
    if words in VOTE_VALUES:
        return ParsedLabel(AnswerKind.VOTE, VOTE_VALUES[words])
    if words in _LIKERT_VALUES or re.fullmatch(r"neither \w+ nor \w+", words):
        return ParsedLabel(AnswerKind.LIKERT, _LIKERT_VALUES.get(words, 3))
    if rank := _RANK_LABEL.fullmatch(text):
        return ParsedLabel(AnswerKind.RANK, _ORDINALS.get(rank[2]) or int(rank[1] or rank[3]))
    if re.fullmatch("[★⭐]+☆*", text):
        return ParsedLabel(AnswerKind.NUMBER, len(text.rstrip("☆")))
    if fraction := _FRACTION.fullmatch(text):
        numerator = float(fraction[1].replace(",", "."))
        return ParsedLabel(AnswerKind.NUMBER, numerator, denominator=int(fraction[2] or 100))
    for pattern in _NUMBERED_LABELS:
        if match := pattern.fullmatch(text):
            number = float(match["number"].replace(",", "."))
            return ParsedLabel(AnswerKind.NUMBER, number, match.groupdict().get("words", ""))
    return None
