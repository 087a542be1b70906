"""Decide whether low or high numbers are better, from the `best` option or the table's wording."""

import re
from collections.abc import Sequence

import numpy as np

from evenhand.readers.polls.ballots import compute_borda_scores
from evenhand.readers.polls.labels import AnswerKind, Answers
from evenhand.readers.scores.table import BEST_OPTION, Best
from evenhand.utils.arrays import Floats
from evenhand.utils.errors import EvenhandError, format_value

RANKING_PROMPT = re.compile(
    r"(?<![^\W_])(rank(s|ing|ings|ed)?|rang(folge)?|classement|in order|order (of|the|these|them)"
    r"|prioriti[sz]e)(?![^\W_])|^(order|position|priority|platz)$",
    re.I,
)
_NEGATIVE = (
    r"(?:most (?:hated|disliked)|least(?: \w+)??|worst|worse|last|low(?:est)?|bottom|hate|dislike"
    r"|bad|poor)"
)
_POSITIVE = (
    r"(?:most(?: \w+)??|best|better|favou?rite|preferred|first|1st|top|high(?:est)?|love|great"
    r"|excellent|good)"
)
_DETERMINER = r"(?:(?:the \w+ you \w+ )?(?:the |your |my |very )?)"
_POLE = rf"{_DETERMINER}(?:(?P<negative>{_NEGATIVE})|{_POSITIVE})\b"
_END = r"(?P<end>(?<!top )\d{1,3}|(?:low|high|small|bigg?|larg)(?:er|est)?)"
_COPULA = r" ?(?:=|\b(?:is|are|being|for|as|to your|means|meaning|gets)\b) ?"
_NOUN = r"(?: (?:number|score|rank|value|choice|favou?rite|preferred|liked|it)s?)?"
# "1 = best", "1 (best)", "best = 1" and "best (1)", in order of precedence.
_SCALE_PATTERNS = (
    rf"\b{_END}{_NOUN}{_COPULA}{_POLE}(?! ?=| is)",
    rf"\b{_END} ?[:(–-] ?{_POLE}{_NOUN}(?= ?[^\w\s=]|$| and| to \d| \d)",
    rf"\b{_POLE}(?: \w+)?{_COPULA}{_END}\b",
    rf"\b{_POLE}{_NOUN} ?[:(] ?{_END}\b(?! ?[-–]| to)",
)
# "From best to worst" and "best first". Above ratings, they may only say how the rows are sorted.
_ORDER_PATTERNS = (
    rf"\b{_POLE}(?: \w+){{0,2}} to (?:the |your )?(?:{_NEGATIVE}|{_POSITIVE})\b",
    rf"\b{_POLE}{_NOUN} first\b",
)
# Beside "rank", these may reverse its meaning in a way that no pattern parses.
_REVERSAL_HINT = re.compile(
    r"\b((?<!at )least|worst|lowest|points|reversed?|hated?)\b|\d ?=|= ?\d|\d (to|for) [^\W\d]",
    re.I,
)
# Weak evidence of ranks, which raises an error only if the values look like ranks too.
ORDER_HINT = re.compile(
    r"\d ?=|= ?\d|\b(sort|ord[eri]|rang|class[ei]|pla[ct]|pos|puesto|choice|pr[eé]f[eé]r|prior)",
    re.I,
)
_NEGATION = re.compile(r"n['’]t\b|\b(not|never)\b")
_SAMPLE_MEMBER_COUNT = 50
_RANGE = re.compile(r"\b[01] ?(?:[-–]|to) ?\d")


def parse_best(wording: str, *, is_order: bool = False) -> Best | None:
    """Return the end of the scale that `wording` states to be the best, as in `1 being the worst`.

    `is_order` says that the answers are known to be positions in an order.
    """
    text = " ".join(wording.lower().split())
    is_order = is_order or bool(RANKING_PROMPT.search(text) or _RANGE.search(text))
    order_patterns = _ORDER_PATTERNS if is_order and not _NEGATION.search(text) else ()
    for pattern in (*_SCALE_PATTERNS, *order_patterns):
        if match := re.search(pattern, text):
            end = match.groupdict().get("end", "1")
            is_low_end = end in ("0", "1") or end.startswith(("low", "small"))
            return "low" if is_low_end != bool(match["negative"]) else "high"
    return None


def states_direction(wording: str) -> bool:
    """Return whether `wording` asks for a ranking or states the best end of a scale."""
    return bool(RANKING_PROMPT.search(wording) or parse_best(wording))


def get_shared_wording(labels: Sequence[object]) -> str:
    """Return the first label if all state a direction (`Ann's rank`, `Ben's rank`), else ''."""
    return str(labels[0]) if all(states_direction(str(label)) for label in labels) else ""


def orient_answers(
    answers: Answers, wording: str, best: Best | None, *, is_title: bool = False
) -> Answers:
    """Convert items × members `answers` so that higher is better. Ranks become Borda scores.

    `best` overrides `wording`, which overrides the answers' labels and then the word "rank".
    In a sheet's title (`is_title`) that word may be loose usage, so tied values are ambiguous.
    """
    scores, kind = answers.scores, answers.kind
    source = format_value(wording) if wording else "the table"
    if kind is AnswerKind.RANK:
        sign = -1 if (best or parse_best(wording, is_order=True)) == "high" else 1
        notes = (f"In {source} the last position counts as the best.",) if sign < 0 else ()
        return Answers(compute_borda_scores(sign * scores.T).T, kind, (*answers.notes, *notes))
    if kind is not AnswerKind.NUMBER:
        note = f"{BEST_OPTION} applies to numbers. The labels in {source} keep their meaning."
        return Answers(scores, kind, (note,) if best == "low" else ())
    stated = best or parse_best(wording) or answers.best
    if stated == "high":
        return answers
    is_rank_prompt = bool(RANKING_PROMPT.search(wording))
    if not (stated or is_rank_prompt):
        sample = scores[:, :_SAMPLE_MEMBER_COUNT]
        is_large_enough = len(scores) >= 3 and scores.shape[1] >= 2
        if not (is_large_enough and _is_ranking(sample) and _get_strict_fraction(sample) >= 0.5):
            return answers
        if not ORDER_HINT.search(wording):
            note = (
                f"The numbers in {source} resemble a ranking, but higher counts as better. "
                f"If 1 is the best, add '(1 = best)' to the header, or set {BEST_OPTION}."
            )
            return Answers(scores, kind, (note,))
    low, high = np.fmin.reduce(scores, axis=None), np.fmax.reduce(scores, axis=None)
    allows_ties = is_rank_prompt and (stated or not is_title)
    is_ranking = _is_ranking(scores) if allows_ties else _get_strict_fraction(scores) == 1
    is_clear = is_rank_prompt and is_ranking and not _REVERSAL_HINT.search(wording)
    if not (stated or is_clear or np.isnan(low)):
        raise EvenhandError(
            f"{source} suggests ranks, but the best of the values, from {low:g} to {high:g} for "
            f"{len(scores):,} items, could be the highest. Set {BEST_OPTION}, or add '(1 = best)' "
            "or '(1 = worst)' to the header."
        )
    notes = () if best else (f"In {source} the lowest number counts as the best.",)
    if is_ranking:
        return Answers(compute_borda_scores(scores.T).T, AnswerKind.RANK, notes)
    return Answers(low + high - scores, kind, notes)


def _is_ranking(scores: Floats) -> bool:
    """Return whether no value exceeds the item count, and most members start at rank 1."""
    lows = np.fmin.reduce(scores, axis=0)
    is_first_rank = (lows >= 0) & (lows <= ((scores == lows).sum(axis=0) + 1) / 2)
    is_in_range = np.fmax.reduce(scores, axis=None) <= len(scores)
    return bool(is_in_range and 2 * is_first_rank.sum() >= (~np.isnan(lows)).sum())


def _get_strict_fraction(scores: Floats) -> float:
    """Return the fraction of members whose values are 1, 2, 3... with any others missing."""
    ordered = np.sort(scores, axis=0)
    is_expected = (ordered == np.arange(1, len(scores) + 1)[:, None]) | np.isnan(ordered)
    return float(is_expected.all(axis=0).mean()) if (scores > 1).any() else 0.0
