"""`evenhand.wrap`: a model that was trained elsewhere, with its ids."""

from typing import Any

import numpy as np

from evenhand.api.recommender import Recommender
from evenhand.catalog.loading import get_title_notes, load_catalog
from evenhand.data.ids import IdMap
from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.data.splits import Split
from evenhand.models import Scorer
from evenhand.models.adapters import ModelIds, adapt_model, is_positional
from evenhand.models.calibration import CalibratedScorer, get_calibration_skip_reason
from evenhand.models.custom import WrappedModel, calibrate_scorer, format_uncalibrated_note
from evenhand.models.features import FeatureExtractor
from evenhand.readers.ratings import Interactions, read_interactions
from evenhand.utils.errors import EvenhandError, format_count
from evenhand.utils.validation import check_seed, to_id_list

_MIN_HELD_OUT_LIKE_COUNT = 40
_PROBE_USER_COUNT = 3
_HELD_OUT_PROBABILITY = (
    "the probability that the member picks the item up and likes it, "
    "in as many further interactions as were held out"
)


def _build_id_map(ids: Any, noun: str, data_ids: IdMap) -> IdMap:
    """Return the model's own order of ids, which must cover `data_ids`."""
    if ids is None:
        return data_ids
    if isinstance(ids, set | frozenset) or (hasattr(ids, "get") and not hasattr(ids, "dtype")):
        raise EvenhandError(f"{noun}_ids must be a list, with the id of row 0 first.")
    id_map = IdMap.from_unique_ids(to_id_list(ids), noun)
    remedy = f"The interactions must be those that the model was trained on. Check {noun}_ids."
    id_map.require_indices(data_ids.ids, noun, remedy)
    return id_map


def _reindex_entries(data: Interactions, ids: ModelIds) -> InteractionMatrix:
    """Return the entries whose user and item the model knows, under its indices."""
    users = ids.users.find_series_indices(data.users.series)[data.matrix.row_indices]
    items = ids.items.find_series_indices(data.items.series)[data.matrix.indices]
    is_known, shape = (users >= 0) & (items >= 0), (len(ids.users), len(ids.items))
    values = data.matrix.values[is_known]
    return InteractionMatrix.from_pairs(users[is_known], items[is_known], values, shape)


def _check_scorer(scorer: Scorer, train: InteractionMatrix) -> None:
    """Fail now, and not at the first request, if the model gives no scores."""
    users = np.argsort(-train.row_lengths)[:_PROBE_USER_COUNT]
    if not scorer.score_items(train.select_rows(users), users).any():
        raise EvenhandError(
            "The model scores no item for the most active users. Check that it is trained, and "
            "give user_ids= and item_ids= as it knows them: to it, 7 and '7' may differ."
        )


def _select_held_out(
    data: Interactions, ids: ModelIds, train: InteractionMatrix
) -> tuple[InteractionMatrix, list[str]]:
    """Return the entries of `data` that can calibrate the model, and notes on the others."""
    held_out = _reindex_entries(data, ids)
    is_trained = np.isin(held_out.encode_pairs(), train.encode_pairs())
    if is_trained.any() and is_trained.all():
        raise EvenhandError(
            "Every held-out interaction is among those that the model was trained on. "
            "Hold some out before training, or give fit an OwnModel(your training function)."
        )
    skipped_counts = {
        "whose user or item the model does not know": len(data.matrix.indices) - len(is_trained),
        "that the model was trained on": int(is_trained.sum()),
    }
    return held_out.filter_entries(~is_trained), [
        f"Skipped {format_count(count, 'held-out interaction')} {reason}."
        for reason, count in skipped_counts.items()
        if count
    ]


def _get_skip_reason(
    held_out: InteractionMatrix, matrix: InteractionMatrix, scale: RatingScale
) -> str | None:
    like_count = int(scale.find_likes(held_out.values).sum())
    if like_count < _MIN_HELD_OUT_LIKE_COUNT:
        return f"it takes {_MIN_HELD_OUT_LIKE_COUNT} held-out likes, not {like_count}"
    return get_calibration_skip_reason(matrix, scale)


def wrap(
    model: Any,
    interactions: object,
    *,
    user_ids: Any = None,
    item_ids: Any = None,
    held_out: object = None,
    items: object = None,
    liked: float | None = None,
    disliked: float | None = None,
    seed: int = 0,
) -> Recommender:
    """Build a recommender from a model that you have trained.

    Args:
        model: An `implicit` model, a LensKit pipeline or scorer, `(user vectors, item vectors)`,
            or a function from a user's id to their scores, as an array or `{item: score}`.
        interactions: The model's training data, in any form that `fit` takes.
        user_ids: The id of each of the model's rows, if it knows users by index.
        item_ids: The id of each of its columns.
        held_out: Interactions outside the training data. They calibrate the scores into
            probabilities, and count as seen from then on.
        items: A catalogue, as for `fit`.
        liked: The lowest rating that counts as a like.
        disliked: The highest rating that counts as a dislike.
        seed: The seed of the calibration.

    Returns:
        The recommender.

    Raises:
        EvenhandError: If the model gives no scores, or its ids do not cover `interactions`.
    """
    check_seed(seed)
    if is_positional(model) and (user_ids is None or item_ids is None):
        raise EvenhandError(
            "This model knows users and items by index. Give user_ids= and item_ids=, the ids in "
            "the order of its rows. If ids are row indices, give range(count)."
        )
    data = read_interactions(interactions, liked=liked, disliked=disliked)
    user_map = _build_id_map(user_ids, "user", data.users)
    item_map = _build_id_map(item_ids, "item", data.items)
    ids, scale, notes = ModelIds(user_map, item_map, item_ids is not None), data.scale, data.notes
    catalog = load_catalog(item_map, data.catalog_path if items is None else items)
    matrix = train = _reindex_entries(data, ids)
    scorer = adapt_model(model, ids, train, scale)
    _check_scorer(scorer, train)
    if held_out is not None:
        test, skip_notes = _select_held_out(
            read_interactions(held_out, kind=scale.kind), ids, train
        )
        matrix, notes = train.merge_entries(test), (*notes, *skip_notes)
        if skip_reason := _get_skip_reason(test, matrix, scale):
            notes = (*notes, format_uncalibrated_note(skip_reason))
        else:
            rng = np.random.default_rng(seed)
            network = calibrate_scorer(scorer, Split(train, test, None), scale, rng)
            scorer = CalibratedScorer(FeatureExtractor([scorer], matrix, scale), network)
    notes = (*notes, *get_title_notes(catalog))
    return Recommender(
        WrappedModel(),
        scorer,
        user_map,
        item_map,
        matrix,
        scale,
        catalog,
        notes,
        _HELD_OUT_PROBABILITY,
    )
