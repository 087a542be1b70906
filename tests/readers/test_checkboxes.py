import pytest

import evenhand as eh
from evenhand.readers.scores.loading import read_scores


def format_form(cells):
    rows = [f'1/5/2027 10:0{row}:00,Person {row},"{cell}"' for row, cell in enumerate(cells)]
    return "\n".join(["Timestamp,Your name,Which suit you?", *rows])


@pytest.mark.parametrize(
    ("separator", "items"),
    [
        (";", ["Pizza", "Mon, Jan 5", "Tacos"]),
        (", ", ["Heat", "The Good, the Bad and the Ugly", "Up"]),
        (", ", ["pizza", "sushi", "tacos"]),
    ],
)
def test_google_checkboxes_score_ticked_items(saved, separator, items):
    cells = [separator.join(items[:2]), separator.join(items[1:]), items[1], ""]
    table = read_scores(saved(format_form(cells)))
    assert list(table.items.ids) == items
    assert table.scores.tolist() == [[1, 1, 0], [0, 1, 1], [0, 1, 0], [0, 0, 0]]


def test_prose_with_commas_is_not_checkboxes(saved):
    with pytest.raises(eh.EvenhandError, match="no question that scores items"):
        read_scores(saved(format_form(["anything, really", "not sure, sorry"])))
