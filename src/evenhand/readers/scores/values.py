"""The last step of reading scores: orient the values, and check the members' scales."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evenhand.readers.polls.direction import (
    ORDER_HINT,
    orient_answers,
    parse_best,
    states_direction,
)
from evenhand.readers.polls.labels import AnswerKind, Answers
from evenhand.readers.scores.scale_checks import describe_mixed_scales
from evenhand.readers.scores.table import ReadOptions, ScoreTable, require_scores


def build_score_table(
    raw: ScoreTable,
    answers: Answers,
    options: ReadOptions,
    name: str,
    headers: Sequence[str] = (),
    titles: Sequence[str] = (),
) -> ScoreTable:
    """Convert `raw`, whose values have the kind of `answers`, so that higher is better.

    `headers`, and the `titles` above them, may state a direction. `name` is for messages.
    """
    require_scores(raw, name)
    texts = (*headers, *titles)
    wording = next(filter(parse_best, texts), "") or next(filter(states_direction, texts), "")
    wording = wording or next(filter(ORDER_HINT.search, headers[:1]), "")
    oriented = orient_answers(
        answers._replace(scores=raw.scores.T), wording, options.best, is_title=wording in titles
    )
    scores, notes = np.ascontiguousarray(oriented.scores.T), [*raw.notes, *oriented.notes]
    if options.check_scales and oriented.kind is AnswerKind.NUMBER:
        notes += describe_mixed_scales(raw.members.ids, raw.scores)
    return replace(raw, scores=scores, notes=tuple(notes))
