"""Find and validate the columns of a Spark DataFrame."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as f
from pyspark.sql.types import DataType, IntegralType, NumericType, StringType

from evenhand.data.tables.column_names import normalize_name
from evenhand.utils.errors import EvenhandError, format_list, format_value


def find_column_name(frame: DataFrame, label: str, names: Sequence[str]) -> str | None:
    """Return the column that matches the earliest of `names`. Errors call `frame` by `label`."""
    if not hasattr(frame, "mapInArrow"):
        raise EvenhandError(f"{label} must be a Spark DataFrame, got {type(frame).__name__}.")
    keys = [normalize_name(column) for column in frame.columns]
    key = next((name for name in names if name in keys), None)
    if key is not None and keys.count(key) > 1:
        raise EvenhandError(f"The {label} have the column {key} twice. Drop or rename one.")
    return None if key is None else frame.columns[keys.index(key)]


def require_column(frame: DataFrame, label: str, names: Sequence[str]) -> tuple[Column, DataType]:
    """Return the column that matches `names`, and its type. Raise if there is none."""
    if (name := find_column_name(frame, label, names)) is None:
        raise EvenhandError(
            f"The {label} need a column named {names[0]}. Their columns are "
            f"{format_list(frame.columns, 12)}."
        )
    return f.col(f"`{name.replace('`', '``')}`"), frame.schema[name].dataType


def get_id_column(frame: DataFrame, label: str, names: Sequence[str]) -> Column:
    """Return an id column, cast to long or string."""
    column, dtype = require_column(frame, label, names)
    if not isinstance(dtype, IntegralType | StringType):
        raise _make_type_error(label, names, dtype, "long or string")
    return column.cast("long" if isinstance(dtype, IntegralType) else "string")


def get_numeric_column(frame: DataFrame, label: str, names: Sequence[str]) -> Column:
    """Return a numeric column as doubles, with NaN converted to null."""
    column, dtype = require_column(frame, label, names)
    if not isinstance(dtype, NumericType):
        raise _make_type_error(label, names, dtype, "double")
    return f.nanvl(column.cast("double"), f.lit(None))


def _make_type_error(
    label: str, names: Sequence[str], dtype: DataType, expected: str
) -> EvenhandError:
    return EvenhandError(
        f"The {names[0]} column of the {label} has the type {format_value(dtype.simpleString())}. "
        f"Cast it to {expected}."
    )


def align_key_type(frame: DataFrame, key: str, other: DataFrame) -> DataFrame:
    """Cast `key` to its type in `other`. Ids match as text: 7 equals "7", but not "007"."""
    dtype, text = other.schema[key].dataType, f.col(key).cast("string")
    if frame.schema[key].dataType == dtype:
        return frame
    converted = f.col(key).try_cast(dtype)
    return frame.where(converted.cast("string") == text).withColumn(key, converted)
