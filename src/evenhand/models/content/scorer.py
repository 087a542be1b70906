"""A scorer for a whole catalog: a fitted model's warm items, and then the cold items."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.data.overlay import OverlayMatrix
from evenhand.models.base import Arrays, Model, Scorer, add_prefix, require_array, select_prefix
from evenhand.models.calibration import HOLDOUT_FRACTION
from evenhand.models.content.audience import Audiences, Blend
from evenhand.models.content.model import ContentModel
from evenhand.models.content.rare_items import RareItemLift
from evenhand.models.content.regression import ContentFeatures, compute_item_cosines
from evenhand.models.popular import Popular
from evenhand.models.sparse import ItemSubset, compute_preferences, make_row_blocks
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import map_in_threads

# The network predicts a like within a whole history. A score is one within its next quarter.
_GROWTH = np.float32(HOLDOUT_FRACTION / (1 - HOLDOUT_FRACTION))
_LAST_MARGIN = np.float32(1e-3)


def restrict_to_warm(matrix: InteractionMatrix, warm_count: int) -> InteractionMatrix:
    """Return the first `warm_count` columns of `matrix`."""
    if matrix.indices.max(initial=0) >= warm_count:
        matrix = matrix.filter_entries(matrix.indices < warm_count)
    return InteractionMatrix(matrix.indptr, matrix.indices, matrix.values, warm_count)


@dataclass(frozen=True, eq=False)
class ColdStartScorer(Scorer):
    """Appends the cold items' scores to those of `warm`, on the same scale."""

    warm: Scorer
    scale: RatingScale
    audiences: Audiences
    is_personalized: bool
    content: ContentModel | None = None  # None if the catalog has no usable column
    vectors: InteractionMatrix | None = None  # all items × tokens, given `content`
    lift: RareItemLift | None = None

    def __post_init__(self) -> None:
        vars(self).update(gives_probabilities=self.warm.gives_probabilities, notes=self.warm.notes)

    @property
    def warm_count(self) -> int:
        """The number of items that `warm` scores."""
        return self.audiences.cooccurrences.item_count

    @cached_property
    def _cold_features(self) -> ContentFeatures | None:
        if self.content is None or self.vectors is None or len(self.vectors) == self.warm_count:
            return None
        targets = self.vectors.select_rows(np.arange(self.warm_count, len(self.vectors)))
        return ContentFeatures(self.content.regression, self.vectors, targets)

    @cached_property
    def _blend(self) -> Blend | None:
        has_interactions = self.audiences.counts[0, self.warm_count :].any()
        return self.audiences.build_blend() if has_interactions else None

    def score_items(self, matrix: InteractionMatrix, users: Ints) -> Floats:
        warm = self.warm.score_items(restrict_to_warm(matrix, self.warm_count), users)
        if matrix.item_count == self.warm_count and self.lift is None:
            return warm
        scores = np.empty((len(matrix), matrix.item_count), np.float32)

        def fill_block(block: slice) -> None:
            rows = matrix.select_rows(np.arange(block.start, block.stop))
            self.fill_scores(rows, warm[block], scores[block])

        map_in_threads(fill_block, make_row_blocks(matrix))
        return scores

    def select_warm_items(self, subset: ItemSubset) -> ColdStartScorer:
        """Return a scorer for `fill_scores` alone, whose warm columns are those of `subset`."""
        scorer, blend = copy.copy(self), self._blend
        vars(scorer).update(
            lift=self.lift and RareItemLift(self.lift.factors[subset.items]),
            _blend=blend and blend._replace(neighbours=subset.restrict_columns(blend.neighbours)),
            _cold_features=self._cold_features,
        )
        return scorer

    def fill_scores(self, matrix: InteractionMatrix, warm: Floats, out: Floats) -> None:
        """Write the warm items' adjusted scores and then the cold items' scores to `out`."""
        cold, is_calibrated = out[:, warm.shape[1] :], self.gives_probabilities
        baselines = np.zeros(len(warm), np.float32) if is_calibrated else warm.mean(axis=1)
        if self.lift is None:
            out[:, : warm.shape[1]] = warm
        if self.content is None:
            lowest = warm.min(axis=1)
            margins = _LAST_MARGIN * (lowest if is_calibrated else warm.max(axis=1) - lowest)
            cold[:] = (lowest - margins)[:, None]
        else:
            if not self.is_personalized:
                matrix = matrix.filter_entries(np.zeros(len(matrix.indices), np.bool_))
            preferences = compute_preferences(matrix, self.scale)
            users = self.content.regression.embed_users(
                restrict_to_warm(preferences, self.warm_count)
            )
            if self.lift is not None:
                self.lift.adjust_probabilities(users, warm, out)
            if self._cold_features is not None:
                features = self._cold_features.extract_features(preferences, users)
                likes = self.content.network.predict_probabilities(features, cold.shape[1])
                # On other scales, a certain like ties with the user's best warm item.
                spans = _GROWTH if is_calibrated else (warm.max(axis=1) - baselines)[:, None]
                cold[:] = baselines[:, None] + spans * likes
        if self._blend is not None:
            self._blend.blend_scores(out, baselines)

    def compute_affinities(self, sources: Ints, targets: Ints) -> Floats | None:
        last = self.warm_count - 1
        affinities = self.warm.compute_affinities(np.minimum(sources, last), targets.clip(0, last))
        if affinities is None or max(sources.max(initial=0), targets.max(initial=0)) <= last:
            return affinities
        is_cold = targets > last
        affinities = np.where((sources > last)[:, None] | is_cold, 0, affinities)
        if self.vectors is not None:
            affinities[:, is_cold] = compute_item_cosines(self.vectors, sources, targets[is_cold])
        return affinities

    def update_histories(self, histories: OverlayMatrix) -> Scorer:
        scorer = copy.copy(self)  # Unlike `replace`, it keeps the cached properties.
        vars(scorer)["warm"] = self.warm.update_histories(histories)
        return scorer

    def with_audiences(self, audiences: Audiences) -> ColdStartScorer:
        """Return a scorer with more interactions on the same items, and with updated caches."""
        scorer = copy.copy(self)
        vars(scorer)["audiences"] = audiences
        if (blend := vars(scorer).pop("_blend", None)) is not None:
            vars(scorer)["_blend"] = audiences.update_blend(blend, self.audiences)
        return scorer

    def select_users(self, users: Ints, histories: InteractionMatrix) -> Scorer:
        warm_histories = restrict_to_warm(histories, self.warm_count)
        return replace(self, warm=self.warm.select_users(users, warm_histories))

    def get_arrays(self) -> Arrays:
        """Return the arrays of `warm`, and the others with the prefix `cold`."""
        arrays = {"counts": self.audiences.counts}
        arrays |= _store_matrix("cooccurrences", self.audiences.cooccurrences)
        if self.content is not None and self.vectors is not None:
            arrays |= add_prefix("content", self.content.get_arrays())
            arrays |= _store_matrix("vectors", self.vectors)
        if self.lift is not None:
            arrays["lift"] = self.lift.factors
        return {**self.warm.get_arrays(), **add_prefix("cold", arrays)}


def _store_matrix(name: str, matrix: InteractionMatrix) -> Arrays:
    arrays = {"indptr": matrix.indptr, "indices": matrix.indices, "values": matrix.values}
    return add_prefix(name, arrays)


def _load_matrix(arrays: Arrays, name: str, row_count: int, column_count: int) -> InteractionMatrix:
    matrix = InteractionMatrix(**select_prefix(arrays, name), item_count=column_count)
    matrix.validate_arrays(row_count)
    return matrix


def load_scorer(
    model: Model, arrays: Arrays, matrix: InteractionMatrix, scale: RatingScale
) -> Scorer:
    """Rebuild a scorer of `model`, with its cold items if it has any. See `Model.load_scorer`."""
    if not (cold := select_prefix(arrays, "cold")):
        return model.load_scorer(arrays, matrix, scale)
    cold_count = cold["cooccurrences.indptr"].size - 1
    if not 0 <= cold_count < matrix.item_count:
        raise ValueError("the cold items do not match the items")
    warm_count = matrix.item_count - cold_count
    audiences = Audiences(
        require_array(cold, "counts", 2, matrix.item_count),
        _load_matrix(cold, "cooccurrences", cold_count, warm_count),
    )
    warm_arrays = {name: array for name, array in arrays.items() if not name.startswith("cold.")}
    warm = model.load_scorer(warm_arrays, restrict_to_warm(matrix, warm_count), scale)
    content = vectors = lift = None
    if content_arrays := select_prefix(cold, "content"):
        content = ContentModel.from_arrays(content_arrays, warm_count)
        vectors = _load_matrix(cold, "vectors", matrix.item_count, len(content.vocabulary.keys))
        if "lift" in cold:
            lift = RareItemLift.from_arrays(cold, warm_count)
    is_personalized = not isinstance(model, Popular)
    return ColdStartScorer(warm, scale, audiences, is_personalized, content, vectors, lift)
