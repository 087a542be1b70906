import gzip

import polars as pl
import pytest

from evenhand import EvenhandError
from evenhand.readers.negatives import read_negatives

BY_CHOICE = [("0", "2", ["7", "8"]), ("1", "6", ["9"])]
BY_GROUP = [("0", None, ["7", "8"]), ("1", None, ["9"])]
AGREE_TEXT = "(0,2) 7 8\n(1,6) 9\n"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (AGREE_TEXT, BY_CHOICE),
        ("\ufeff(0, 2)\t7\t8 \r\n\r\n(1, 6)\t9", BY_CHOICE),
        (AGREE_TEXT.encode("utf-16"), BY_CHOICE),
        (gzip.compress(AGREE_TEXT.encode(), mtime=0), BY_CHOICE),
        ("negative,group,item\n7,0,2\n9,1,6\n8,0,2\n", BY_CHOICE),
        ("group;negative\n0;7\n0;8\n1;9\n", BY_GROUP),
        ("group,item\n0,7\n0,8\n1,9\n", BY_GROUP),
        ("0 7\n0 8\n1 9\n", BY_GROUP),
    ],
)
def test_read_negatives_parses_file(saved, content, expected):
    assert read_negatives(saved(content)) == expected


def test_read_negatives_parses_frames_and_mappings(tmp_path):
    frame = pl.DataFrame({"group": [0, 0, 1], "negative": [7, 8, 9]})
    frame.write_parquet(tmp_path / "negatives.parquet")
    assert read_negatives(frame) == read_negatives(tmp_path / "negatives.parquet") == BY_GROUP
    assert read_negatives({0: [7, 8], 1: 9}) == BY_GROUP
    assert read_negatives({(0, 2): [7, 8], (1, 6): [9]}) == BY_CHOICE


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("(0,2) 7\n(1,6\n", "line 2: expected"),
        ("(0,2) 7\n(1,6)\n", "line 2: expected"),
        ("0 2 7\n1 6 9\n", "needs columns named group and negative"),
    ],
)
def test_read_negatives_rejects_malformed_file(saved, content, message):
    with pytest.raises(EvenhandError, match=message):
        read_negatives(saved(content))
