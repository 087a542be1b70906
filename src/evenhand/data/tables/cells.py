"""Parsing a table's columns as ids, numbers and timestamps. Errors name the invalid cell."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from evenhand.data.ids import normalize_spaces
from evenhand.data.tables.table import Table
from evenhand.utils.arrays import Floats
from evenhand.utils.errors import EvenhandError, format_value

MISSING_VALUE_TOKENS = [
    "",
    "na",
    "n/a",
    "#n/a",
    "<na>",
    "nan",
    "null",
    "none",
    "\\n",
    "-",
    "–",
    "—",
    "?",
]
_FULL_WIDTH_DIGITS = dict(zip("０１２３４５６７８９．－", "0123456789.-", strict=True))
_BOOLEAN_VALUES = {"true": "1", "false": "0"}
_MIN_PARALLEL_CELLS = 100_000
_MAX_EPOCH_SECONDS = 1e11  # The year 5138. A larger time is in ms, µs or ns.
_EPOCH_SERIAL_DAY, _MAX_SERIAL_DAY = 25_569, 100_000  # Spreadsheets count days from 1900.
_TIME_FORMATS = (
    "",
    " %H:%M",
    " %H:%M:%S%.f",
    " %I:%M %p",
    " %I:%M:%S %p",
    " %H:%M:%S%.f%#z",
    " %I:%M:%S %p%#z",
)
# Informal spellings of times and time zones: 1:05 p.m., GMT+1, GMT+5:30, EST.
_TIME_REPLACEMENTS = {
    r"\s+": " ",
    r"(?i)(\d) ?([ap])\.? ?m\b\.?": "${1} ${2}m",
    r" ?(?:UTC|GMT)([-+])(\d)\b": "${1}0$2",
    r" ?(?:UTC|GMT)| [A-Z]{1,3}[TZ]$": "",
    r" ([-+]\d\d:?\d\d)$": "$1",
    r"^(\d\d?[./]\d\d?[./])(\d\d)\b": "${1}20$2",
}
_ISO_FORMATS = ("%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M")
_DATE_FORMATS = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %B %Y", "%d-%b-%Y", "%B %d, %Y")
_DAY_FIRST_FORMATS = ("%d/%m/%Y", "%d-%m-%Y")
_MONTH_FIRST_FORMATS = ("%m/%d/%Y", "%m-%d-%Y")


def find_first_true(mask: pl.Series) -> int | None:
    """Return the index of the first true value, or None."""
    return int(mask.arg_true()[0]) if mask.any() else None


def cast_numbers(cells: pl.Series, dtype: type[pl.DataType]) -> pl.Series:
    """Cast to a numeric `dtype`, with null for an invalid cell. Long text uses every core."""
    if cells.dtype != pl.String or len(cells) < _MIN_PARALLEL_CELLS:
        return cells.cast(dtype, strict=False)
    return cells.to_frame().lazy().cast(dtype, strict=False).collect(engine="streaming").to_series()


def parse_ids(table: Table, index: int, *, keep_spaces: bool = False) -> pl.Series:
    """Parse column `index` as Int64 or String ids. Integral floats become integers.

    `keep_spaces` skips `normalize_spaces`, for ids that are only looked up in an `IdMap`.
    """
    column = _get_scalar_column(table, index)
    if column.dtype.is_float():
        column = column.fill_nan(None)
    if column.dtype.is_numeric():
        integers = column.cast(pl.Int64, strict=False)
        if integers.null_count() == column.null_count() and (integers == column).all():
            column = integers
        else:
            column = column.cast(pl.String).str.strip_suffix(".0")
    else:
        column = column.cast(pl.String)
        if not _is_ascii(column):
            column = compose_accents(column if keep_spaces else normalize_spaces(column))
    is_blank = column.is_null() if column.dtype == pl.Int64 else (column == "").fill_null(True)
    if (row := find_first_true(is_blank)) is not None:
        raise EvenhandError(
            f"{table.format_location(row, index)}: the id is blank. Fill it in, or remove the row."
        )
    return column


def compose_accents(text: pl.Series) -> pl.Series:
    """Normalize to NFC. macOS may store decomposed accents, which would split one id in two."""
    return text if _is_ascii(text) else text.str.normalize("NFC")


def _is_ascii(text: pl.Series) -> bool:
    return (text.str.len_bytes() == text.str.len_chars()).all()


def parse_keys(table: Table, index: int, *, keep_spaces: bool = False) -> pl.Series:
    """Parse ids that must match another file's. A column saved as 1.0, 2.0 becomes 1, 2."""
    ids = parse_ids(table, index, keep_spaces=keep_spaces)
    if str(ids[0]).endswith(".0") and ids.str.contains(r"^\d+\.0$").all():
        return ids.str.strip_suffix(".0")
    return ids


def parse_numbers(table: Table, columns: Sequence[int], *, is_count: bool = False) -> Floats:
    """Parse `columns` as a columns × rows array of finite numbers, with NaN for a blank.

    They are parsed together, so a decimal comma in one disambiguates `1,250` in another.
    With `is_count`, it defaults to 1250.
    """
    height = table.frame.height
    series = [_get_scalar_column(table, index) for index in columns]
    is_typed = all(column.dtype.is_numeric() or column.dtype == pl.Boolean for column in series)
    cells = pl.concat([column.cast(pl.Float64 if is_typed else pl.String) for column in series])

    def reject_cells(mask: pl.Series, problem: str) -> None:
        if (index := find_first_true(mask)) is not None:
            location = table.format_location(index % height, columns[index // height])
            raise EvenhandError(f"{location}: {format_value(cells[index])} {problem}")

    numbers = cast_numbers(cells, pl.Float64)
    is_european = table.separator == ";"
    if not is_typed and (numbers.null_count() > cells.null_count() or (is_count and is_european)):
        text = _normalize_numbers(cells, reject_cells, is_count=is_count, is_european=is_european)
        numbers = text.cast(pl.Float64, strict=False)
        reject_cells(
            numbers.is_null() & text.is_not_null(), "is not a number. Correct it, or clear it."
        )
    reject_cells(numbers.is_infinite(), "is infinite. Give a finite number, or clear it.")
    return numbers.to_numpy().reshape(len(columns), height)


def _normalize_numbers(
    cells: pl.Series,
    reject_cells: Callable[[pl.Series, str], None],
    *,
    is_count: bool,
    is_european: bool,
) -> pl.Series:
    """Rewrite localized numbers with a decimal point and no thousands separator."""
    text = cells.str.replace_many(_FULL_WIDTH_DIGITS).str.strip_chars().str.to_lowercase()
    text = text.replace(_BOOLEAN_VALUES | dict.fromkeys(MISSING_VALUE_TOKENS))
    text = text.str.replace("^[−–]", "-")
    has_spaces = text.str.contains(r"^[-+]?\d{1,3}([\s'’]\d{3})+([.,]\d+)?$").fill_null(False)
    text = text.str.replace_all(r"[\s'’]", "").zip_with(has_spaces, text)

    def has_grouping(char: str) -> pl.Series:
        return text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}([{char}]\d{{3}})+([^{char}\d]\d+)?$")

    is_ambiguous = text.str.contains(r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$")
    has_comma, has_point = (text.str.contains(separator, literal=True) for separator in ",.")
    comma_groups, point_groups = has_grouping(","), has_grouping(".")
    comma_is_decimal = (~is_ambiguous & ((has_comma & ~comma_groups) | point_groups)).any()
    point_is_decimal = (~is_ambiguous & ((has_point & ~point_groups) | comma_groups)).any()
    if comma_is_decimal == point_is_decimal:
        if is_count and not comma_is_decimal:
            return text.str.replace_all("[.,]", "")
        if comma_is_decimal or not is_european:
            reject_cells(
                is_ambiguous & has_comma,
                "could hold a decimal comma or a thousands separator. "
                "Write numbers with a decimal point and no such separator.",
            )
    elif point_is_decimal:
        return text.str.replace_all(",", "").zip_with(comma_groups.fill_null(False), text)
    else:
        if not (point_groups & ~is_ambiguous).any() and not is_count:
            reject_cells(
                is_ambiguous & has_point,
                "has a point where other cells have a decimal comma. Write all numbers alike.",
            )
        text = text.str.replace_all(r"\.", "").zip_with(point_groups.fill_null(False), text)
    return text.str.replace(",", ".")


def parse_timestamps(table: Table, index: int) -> Floats:
    """Parse a column of dates or numbers as Unix seconds, with NaN for a blank."""
    first, *others = parse_timestamp_variants(table, index)
    for other in others:
        differs = pl.Series((first != other) & ~np.isnan(first))
        _reject_timestamps(table, index, differs, "could have the day or the month first")
    return first


def parse_timestamp_variants(table: Table, index: int) -> list[Floats]:
    """Parse Unix seconds: two arrays if the order of day and month is ambiguous, or else one."""
    column = _get_scalar_column(table, index)
    if column.dtype in (pl.Date, pl.Datetime):
        return [_get_epoch_seconds(column).to_numpy()]
    numbers = cast_numbers(column, pl.Float64)
    if numbers.null_count() > column.null_count():
        try:
            seconds = parse_numbers(table, [index], is_count=True)[0]
        except EvenhandError:
            return _parse_date_strings(table, index)
    else:
        seconds = numbers.to_numpy()
    if (row := find_first_true(pl.Series(seconds).is_infinite())) is not None:
        raise EvenhandError(
            f"{table.format_location(row, index)}: the time is infinite. Correct it."
        )
    if "date" in table.format_column(index).lower() and np.fmax.reduce(seconds) < _MAX_SERIAL_DAY:
        seconds = (seconds - _EPOCH_SERIAL_DAY) * 86_400
    while np.fmax.reduce(seconds) > _MAX_EPOCH_SECONDS:
        seconds = seconds / 1000
    return [np.asarray(seconds)]


def _get_epoch_seconds(times: pl.Series) -> pl.Series:
    return times.dt.epoch("us") / 1e6


def _parse_date_strings(table: Table, index: int) -> list[Floats]:
    text = table.get_column(index).cast(pl.String)
    for pattern, replacement in _TIME_REPLACEMENTS.items():
        text = text.str.replace_all(pattern, replacement)
    text = text.set(text.str.to_lowercase().is_in(MISSING_VALUE_TOKENS).fill_null(False), None)

    def parse_formats(date_formats: Sequence[str]) -> pl.Series:
        seconds = pl.Series(dtype=pl.Float64).extend_constant(None, len(text))
        for datetime_format in (
            *_ISO_FORMATS,
            *(
                date_format + time_format
                for date_format in (*_DATE_FORMATS, *date_formats)
                for time_format in _TIME_FORMATS
            ),
        ):
            unparsed = text.filter(seconds.is_null() & text.is_not_null())
            if unparsed.is_empty():
                break
            if unparsed.head(100).str.to_datetime(datetime_format, strict=False).count():
                times = _get_epoch_seconds(text.str.to_datetime(datetime_format, strict=False))
                seconds = seconds.zip_with(seconds.is_not_null(), times)
        return seconds

    best, other = sorted(
        map(parse_formats, (_DAY_FIRST_FORMATS, _MONTH_FIRST_FORMATS)), key=pl.Series.null_count
    )
    _reject_timestamps(
        table, index, best.is_null() & text.is_not_null(), "is not a date or a number"
    )
    is_ambiguous = best.null_count() == other.null_count() and (best != other).any()
    return [best.to_numpy(), other.to_numpy()] if is_ambiguous else [best.to_numpy()]


def _reject_timestamps(table: Table, index: int, mask: pl.Series, problem: str) -> None:
    if (row := find_first_true(mask)) is not None:
        raise EvenhandError(
            f"{table.format_location(row, index)}: {format_value(table.get_column(index)[row])} "
            f"{problem}. Write times as 2024-01-31 or 2024-01-31 18:30:00."
        )


def parse_strings(table: Table, index: int) -> pl.Series:
    """Return column `index` as stripped strings, with null for a blank."""
    text = compose_accents(_get_scalar_column(table, index).cast(pl.String))
    return text.str.strip_chars().replace("", None)


def is_scalar_column(column: pl.Series) -> bool:
    """Return whether each cell is a scalar that can be cast to a string."""
    return not (column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration))


def _get_scalar_column(table: Table, index: int) -> pl.Series:
    column = table.get_column(index)
    if not is_scalar_column(column):
        raise EvenhandError(
            f"{table.name}, {table.format_column(index)} holds {column.dtype.base_type()} values. "
            "Give one number or text in each cell."
        )
    return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column
