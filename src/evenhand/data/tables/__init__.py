"""Files and data frames as tables with named columns."""

from evenhand.data.tables.table import Upload

__all__ = ["Upload"]
