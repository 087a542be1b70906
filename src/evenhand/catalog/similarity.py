"""Similarity of items by the labels that they share in the catalog."""

import numpy as np

from evenhand.catalog.conditions import find_column, parse_labels
from evenhand.catalog.lookup import ItemLookup
from evenhand.utils.arrays import Floats, Ints

# A shared creator says more about two items than a shared category does.
_COLUMN_WEIGHTS = {"artist": 1.0, "author": 1.0, "director": 1.0, "genre": 0.5, "tag": 0.5}


def compute_label_similarities(lookup: ItemLookup, items: Ints) -> Floats:
    """Return `items` × all items: the highest weighted cosine of two items' labels in a column."""
    item_count = len(lookup.items)
    similarities = np.zeros((len(items), item_count))
    for column, weight in _COLUMN_WEIGHTS.items():
        if find_column(lookup, column) is None:
            continue
        indptr, codes, _, _ = parse_labels(lookup, column)
        counts = np.diff(indptr)
        entry_items = np.repeat(np.arange(item_count), counts)
        for row, item in zip(similarities, items, strict=True):
            is_shared = np.isin(codes, codes[indptr[item] : indptr[item + 1]])
            shared_counts = np.bincount(entry_items[is_shared], minlength=item_count)
            cosines = shared_counts / np.sqrt(np.maximum(1, counts * counts[item]))
            np.maximum(row, weight * cosines, out=row)
    return similarities
