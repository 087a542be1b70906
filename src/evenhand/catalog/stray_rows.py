"""Dropping a catalog's totals and footers, which would become cold items."""

import polars as pl

from evenhand.data.ids import IdMap
from evenhand.data.tables.summary_rows import SUMMARY_LABELS
from evenhand.utils.errors import format_count, format_list


def _normalize_labels(cells: pl.Expr) -> pl.Expr:
    return cells.str.to_lowercase().str.replace_all(r"[\W_]", "")


def drop_stray_rows(catalog: pl.DataFrame, items: IdMap) -> tuple[pl.DataFrame, list[str]]:
    """Return the rows of `catalog` that describe items, and notes. Known `items` are all kept."""
    ids = pl.col("id")
    has_integer_ids = not items.series.cast(pl.Int64, strict=False).has_nulls()
    label, cells = _normalize_labels(ids), [pl.nth(index) for index in range(1, catalog.width)]
    is_integer = ids.cast(pl.Int64, strict=False).cast(pl.String).eq_missing(ids)
    has_text = pl.any_horizontal(False, *(cell.str.contains(r"\pL") for cell in cells))
    has_text = has_text.fill_null(False)
    is_blank = pl.all_horizontal(bool(cells), *(cell.is_null() for cell in cells))

    is_total = label.is_in(SUMMARY_LABELS)
    if "title" in catalog.columns and not has_integer_ids:  # A song may be called "Mean".
        is_total &= _normalize_labels(pl.col("title")).ne_missing(label) | ~has_text
    elif not has_integer_ids:
        is_total &= ~has_text
    # A footer's id has another format than the known ids, and its row describes no item.
    is_footer = ids.str.contains(" ") & ~has_text
    if has_integer_ids:
        is_footer |= ids.cast(pl.Int64, strict=False).is_null() & is_blank
    elif items.series.str.contains(" ").any():
        is_footer = pl.lit(False)

    is_unknown = pl.Series(items.find_series_indices(catalog["id"]) < 0)
    is_stray = (is_total | is_footer).fill_null(False) & is_unknown
    notes, kept = [], catalog.filter(~is_stray)
    if len(stray_ids := catalog.filter(is_stray)["id"]):
        notes.append(
            f"Left out {format_count(len(stray_ids), 'catalogue row')} with no interactions, as a "
            f"total or footer: {format_list(stray_ids)}."
        )
    if items.series.dtype == pl.Int64 and len(text_ids := kept.filter(~is_integer)["id"]):
        notes.append(
            "Results give every item id as text, because these catalogue ids are not integers: "
            f"{format_list(text_ids)}. To get integers, renumber or remove those rows."
        )
    return kept, notes
