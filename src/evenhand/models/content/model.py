"""The content model: the probability that a user likes an item known only by its features."""

from typing import NamedTuple

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.data.item_tokens import ItemTokens
from evenhand.data.splits import sample_rows
from evenhand.models.base import Arrays, limit_blas_threads, require_array
from evenhand.models.content.calibration import fit_content_network
from evenhand.models.content.regression import (
    FEATURE_COUNT,
    RANK,
    ContentRegression,
    fit_regression,
)
from evenhand.models.content.vocabulary import Vocabulary, build_vocabulary
from evenhand.models.network import Network
from evenhand.models.sparse import compute_preferences
from evenhand.utils.arrays import Floats

_MAX_ENTRY_COUNT = 2_000_000


class ContentModel(NamedTuple):
    """The parts that training learns from the warm items."""

    vocabulary: Vocabulary
    regression: ContentRegression
    network: Network

    @classmethod
    def from_arrays(cls, arrays: Arrays, warm_count: int) -> ContentModel:
        """Invert `get_arrays`. Raise KeyError or ValueError if the arrays are inconsistent."""
        token_count, row_count = arrays["keys"].size, arrays["popularity_coefficients"].size
        if not 1 < row_count <= token_count + 1:
            raise ValueError("the array popularity_coefficients does not match the vocabulary")
        vocabulary = Vocabulary(
            require_array(arrays, "keys", token_count, dtype=np.int64),
            require_array(arrays, "idf", token_count),
        )
        regression = ContentRegression(
            require_array(arrays, "loadings", warm_count, RANK),
            require_array(arrays, "embedding_coefficients", row_count, RANK),
            require_array(arrays, "popularity_coefficients", row_count, 1),
        )
        return cls(vocabulary, regression, Network.from_arrays(arrays, FEATURE_COUNT))

    def get_arrays(self) -> Arrays:
        """Return the named arrays to store."""
        return self.vocabulary._asdict() | self.regression._asdict() | self.network._asdict()


def fit_content_model(
    matrix: InteractionMatrix, scale: RatingScale, tokens: ItemTokens, seed: int
) -> tuple[ContentModel, InteractionMatrix, Floats] | None:
    """Return the model, the items' vectors and the mean user embedding; None if no token helps."""
    if (result := build_vocabulary(tokens, matrix.item_count)) is None:
        return None
    vocabulary, regressor_count = result
    vectors = vocabulary.encode_items(tokens)
    rng = np.random.default_rng([seed, 2])
    matrix = sample_rows(matrix, _MAX_ENTRY_COUNT, rng)
    with limit_blas_threads():
        regression = fit_regression(matrix, scale, vectors, regressor_count, rng)
        network = fit_content_network(matrix, scale, vectors, regressor_count, rng)
    mean_user = regression.embed_users(compute_preferences(matrix, scale)).mean(axis=0)
    return ContentModel(vocabulary, regression, network), vectors, mean_user
