"""Expand the names of stored groups to rows of group and member."""

import itertools

import numpy as np
import polars as pl

from evenhand.data.choices import GroupChoices
from evenhand.data.ids import IdMap
from evenhand.data.tables.cells import parse_ids
from evenhand.data.tables.streaming import Blocks, iter_table_blocks
from evenhand.data.tables.table import Table
from evenhand.pipeline.sources import ModelSource
from evenhand.readers.groups import has_header
from evenhand.utils.arrays import Ints


def iter_member_tables(source: object, model: ModelSource) -> Blocks:
    """Stream `source`. One column of names, or None for all stored groups, gives their rosters."""
    if source is None:
        return _iter_rosters(model, np.arange(len(model.require_groups().groups)))
    blocks = iter_table_blocks(source, has_header)
    if (stored := model.group_choices) is None or (first := next(blocks, None)) is None:
        return blocks
    blocks = itertools.chain([first], blocks)
    if first[0].frame.width > 1:
        return blocks
    return _iter_rosters(model, _find_named_groups([table for table, _ in blocks], stored))


def _find_named_groups(tables: list[Table], stored: GroupChoices) -> Ints:
    # A first row such as `family` is a name if the model stores it, although it is a column name.
    header = tables[0].header or ()
    names: list[object] = [
        name for name in header if isinstance(name, str) and name in stored.groups
    ]
    names += [name for table in tables for name in parse_ids(table, 0)]
    return stored.require_indices([*IdMap.from_unique_ids(names, "group").ids])


def _iter_rosters(model: ModelSource, group_indices: Ints) -> Blocks:
    labels, groups = model.require_groups().select_groups(group_indices)
    rows = pl.DataFrame(
        {
            "group": labels.gather(np.repeat(np.arange(len(labels)), groups.sizes)),
            "member": model.users.get_id_series(groups.members),
        }
    )
    return iter_table_blocks(rows, has_header)
