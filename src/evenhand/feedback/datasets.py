"""Distinguishes a refit from a model of other data, whose ids mean other users and items."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evenhand.api.recommender import Recommender
from evenhand.utils.fingerprints import compute_fingerprint

_SAMPLE_SIZE = 32


class Dataset(NamedTuple):
    """The kind of a model's interactions, and the id and title of its most popular items."""

    id: str
    kind: str
    items: Sequence[tuple[str, str | None]]


def _get_title(recommender: Recommender, index: int) -> str | None:
    catalog = recommender.catalogue
    return catalog["title"][index] if catalog is not None and "title" in catalog else None


def describe_dataset(recommender: Recommender) -> Dataset:
    """Sample the most popular items, which are the likeliest to remain in a refit."""
    histories = recommender.histories
    counts = np.bincount(histories.indices, minlength=histories.item_count)
    indices = np.argsort(-counts, kind="stable")[:_SAMPLE_SIZE].tolist()
    items = [(str(recommender.items.ids[i]), _get_title(recommender, i)) for i in indices]
    kind = recommender.scale.kind
    return Dataset(compute_fingerprint((kind, items)), kind, items)


def matches_dataset(recommender: Recommender, dataset: Dataset) -> bool:
    """Return whether `recommender` has `dataset.kind`, and at least half of `dataset.items`."""
    match_count = 0
    for item, title in dataset.items:
        if (index := recommender.items.find_index(item)) >= 0:
            match_count += title is None or _get_title(recommender, index) in (None, title)
    return recommender.scale.kind == dataset.kind and 2 * match_count >= len(dataset.items)
