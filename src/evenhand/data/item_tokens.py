"""Item metadata as hashed tokens: what `catalog` passes to the cold-start model."""

from typing import NamedTuple

from evenhand.utils.arrays import Bools, Floats, Ints


class ItemTokens(NamedTuple):
    """Parallel arrays with an entry for each distinct token of each item."""

    items: Ints
    keys: Ints  # the token's 64-bit hash
    weights: Floats
    is_attribute: Bools  # False for a word of the title
    item_count: int
