import polars as pl
import pytest

import evenhand as eh
from evenhand.catalog.loading import read_catalog
from evenhand.catalog.stray_rows import drop_stray_rows
from evenhand.data.ids import IdMap

RATINGS = pl.DataFrame({"user": ["a", "a", "b"], "item": [1, 2, 2], "rating": [5, 1, 4]})
HEADER = "id,title,minutes\n"
STRAY_ROWS = ["Total,,9", "Total:,3 films,", "Exported on 1 May,,", "All films,3,"]


@pytest.mark.parametrize("prefix", ["", "i"])
@pytest.mark.parametrize("row", STRAY_ROWS)
def test_stray_row_is_dropped_with_note(saved, prefix, row):
    catalog = read_catalog(saved(f"{HEADER}{prefix}1,A,4\n{prefix}2,,\n{row}"))
    kept, notes = drop_stray_rows(catalog, IdMap(pl.Series(["i1" if prefix else 1])))
    assert kept["id"].to_list() == [f"{prefix}1", f"{prefix}2"]
    assert len(notes) == 1


@pytest.mark.parametrize("known_id", [1, "1"])
def test_blank_row_with_text_id_is_dropped_among_integer_ids(saved, known_id):
    catalog = read_catalog(saved(f"{HEADER}1,A,4\n007,,\nEND,,\n"))
    kept, _ = drop_stray_rows(catalog, IdMap(pl.Series([known_id])))
    assert kept["id"].to_list() == ["1", "007"]


@pytest.mark.parametrize(
    ("known_id", "text", "note_count"),
    [
        (1, f"{HEADER}1,A,4\nnew track,B,5\nx7,1917,\n", 1),
        (1, "id\n1\nx7\n", 1),
        ("Total", f"{HEADER}Total,,\nmean,Mean,4\n", 0),
        ("Far Orbit", "title,minutes\nFar Orbit,4\nNew Moon,\nMean,3\nSong,3\n", 0),
    ],
)
def test_items_are_kept(saved, known_id, text, note_count):
    catalog = read_catalog(saved(text))
    kept, notes = drop_stray_rows(catalog, IdMap(pl.Series([known_id])))
    assert kept.equals(catalog)
    assert len(notes) == note_count


@pytest.mark.parametrize("column", ["minutes", "^a$", "*"])
def test_fit_and_update_keep_integer_ids(saved, column):
    path = saved(f"id,title,{column}\n1,A,4\n2,B,4\n3,C,5\n3,C,5\nTotal,,13\n")
    model = eh.fit(RATINGS, "popular", items=path)
    assert model.items.ids == model.update(items=path).items.ids == [1, 2, 3]
