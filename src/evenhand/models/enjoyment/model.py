"""Calibrated predictions of a rating, a like and a dislike, for any history."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.models.base import Arrays, add_prefix, select_prefix
from evenhand.models.enjoyment.features import FEATURE_COUNT, RatingFeatures
from evenhand.models.enjoyment.user_states import KnownUsers
from evenhand.models.network import Network, run_networks
from evenhand.models.sparse import make_row_blocks
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import map_in_threads

_LOGIT_RANGE = (-7.0, 5.0)
# The exponents in a utility, where that of P(like) is 1.
_DISLIKE_EXPONENT, _POPULARITY_EXPONENT = 9.0, -0.35
_INTEREST_EXPONENTS = {"ratings": 0.62, "plays": 0.9}
# Below these multiples of their means, differences in interest and popularity count for little.
_INTEREST_FLOOR, _POPULARITY_FLOOR = 1.5, 3.0


class Predictions(NamedTuple):
    """Arrays of users × items. `p_dislike` is None if the data had too few dislikes."""

    rating: Floats
    p_like: Floats
    p_dislike: Floats | None


class EnjoymentModel:
    """Networks that calibrate `RatingFeatures`.

    `rating` gives the position in the scale, `like` P(like), and `dislike` P(dislike | no like),
    so that the two probabilities never exceed 1 together.
    """

    def __init__(
        self, features: RatingFeatures, networks: Mapping[str, Network], scale: RatingScale
    ) -> None:
        self.features = features
        self._networks = networks
        self._scale = scale
        self._rating_range = scale.transform_values(np.array([scale.low, scale.high])).tolist()
        popularity = np.exp(features.by_item[0])
        relative = popularity / (_POPULARITY_FLOOR * popularity[: features.warm_count].mean())
        self._popularity_terms = _POPULARITY_EXPONENT * np.log1p(relative)

    @classmethod
    def from_arrays(cls, arrays: Arrays, scale: RatingScale, item_count: int) -> EnjoymentModel:
        """Invert `get_arrays`. Raise KeyError or ValueError if the arrays are inconsistent."""
        names = ["rating", "like", *(["dislike"] if select_prefix(arrays, "dislike") else [])]
        networks = {
            name: Network.from_arrays(select_prefix(arrays, name), FEATURE_COUNT) for name in names
        }
        features = RatingFeatures(select_prefix(arrays, "features"), scale, item_count)
        return cls(features, networks, scale)

    def get_arrays(self) -> Arrays:
        """Return the named arrays to store."""
        arrays = add_prefix("features", self.features.arrays)
        for name, network in self._networks.items():
            arrays |= add_prefix(name, network._asdict())
        return arrays

    def replace_feature_arrays(self, changes: Arrays) -> EnjoymentModel:
        """Return a model with these arrays of `features`, which may cover more items."""
        arrays = {**self.features.arrays, **changes}
        features = RatingFeatures(arrays, self._scale, len(arrays["item_means"]))
        return EnjoymentModel(features, self._networks, self._scale)

    def _run_networks(
        self,
        matrix: InteractionMatrix,
        known: KnownUsers | None,
        block: slice,
        items: Ints | None,
        names: Iterable[str],
    ) -> dict[str, Floats]:
        """Return the output of each network in `names`, for the rows `block` of `matrix`."""
        if block.stop - block.start < len(matrix):
            matrix = matrix.select_rows(np.arange(block.start, block.stop))
        if known is None:
            states = self.features.compute_states(matrix)
        else:
            states = known.cache.get_states(matrix, known.indices[block])
        networks = {name: self._networks[name] for name in names if name in self._networks}
        features = self.features.extract_features(states, items)
        count = matrix.item_count if items is None else len(items)
        probabilities = run_networks([*networks.values()], features, count, _LOGIT_RANGE)
        outputs = {name: probabilities[index] for index, name in enumerate(networks)}
        if "dislike" in outputs:
            outputs["dislike"] *= 1 - outputs["like"]
        return outputs

    def predict_items(
        self, matrix: InteractionMatrix, items: Ints, known: KnownUsers | None = None
    ) -> Predictions:
        """Predict how each row of `matrix` would rate each of `items`."""
        names, blocks = self._networks, make_row_blocks(matrix)

        def fill_block(block: slice) -> None:
            for name, values in self._run_networks(matrix, known, block, items, names).items():
                outputs[name][block] = values

        if len(blocks) == 1:
            outputs = self._run_networks(matrix, known, blocks[0], items, names)
        else:
            outputs = {name: np.empty((len(matrix), len(items)), np.float32) for name in names}
            map_in_threads(fill_block, blocks)
        low, high = self._rating_range
        rating = low + (high - low) * outputs["rating"].astype(np.float64)
        rating = np.exp2(rating) - 1 if self._scale.kind == "plays" else rating
        return Predictions(rating, outputs["like"], outputs.get("dislike"))

    def compute_utilities(
        self, matrix: InteractionMatrix, interest: Floats | None, known: KnownUsers | None = None
    ) -> Floats:
        """Return P(like) · (1 − P(dislike))^a · interest^b / popularity^c for each row and item.

        Users rate what they chose, so the predictions are too hopeful for an item that a user
        would never choose. `interest`, the probability of choosing and liking it, corrects that.
        The division keeps items that everybody consumes from displacing a shared niche taste.
        """
        utilities = np.empty((len(matrix), matrix.item_count), np.float32)

        def fill_block(block: slice) -> None:
            outputs = self._run_networks(matrix, known, block, None, ("like", "dislike"))
            logs = np.log(outputs["like"])
            if "dislike" in outputs:
                logs += _DISLIKE_EXPONENT * np.log(1 - outputs["dislike"])
            if interest is not None:
                warm_interest = interest[block, : self.features.warm_count]
                floors = _INTEREST_FLOOR * warm_interest.mean(axis=1, keepdims=True)
                smoothed = (interest[block] + floors) / (1 + floors)
                logs += _INTEREST_EXPONENTS[self._scale.kind] * np.log(smoothed)
                logs += self._popularity_terms
            np.exp(logs, out=utilities[block])

        map_in_threads(fill_block, make_row_blocks(matrix))
        return utilities
