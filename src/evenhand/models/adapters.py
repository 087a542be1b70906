"""Adapters from external models to `Scorer`: embeddings, `implicit`, LensKit or a function."""

import importlib
import inspect
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from evenhand.data.ids import IdMap
from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.data.overlay import OverlayMatrix
from evenhand.models.base import Arrays, Scorer
from evenhand.models.embeddings import EmbeddingScorer
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.errors import EvenhandError, format_value

_MAX_SCORE, _MAX_FACTOR = 1e30, 1e9
_CALLBACK_LOCK = threading.RLock()  # External code may not be thread-safe.


class ModelIds(NamedTuple):
    """The external model's id for each row and each column of the interaction matrix."""

    users: IdMap
    items: IdMap
    items_are_ordered: bool = True
    """Whether the items are known to be in the model's own order."""


def to_csr_matrix(matrix: InteractionMatrix) -> Any:
    """Copy `matrix` to a `scipy.sparse.csr_matrix`, the input type of `implicit`."""
    from scipy.sparse import csr_matrix

    arrays: Any = (matrix.values, matrix.indices, matrix.indptr)
    return csr_matrix(arrays, shape=(len(matrix), matrix.item_count), copy=True)


def is_positional(model: Any) -> bool:
    """Return whether `model` identifies users and items only by index."""
    attributes = ("user_factors", "similarity")
    return isinstance(model, tuple | list) or any(hasattr(model, name) for name in attributes)


def adapt_model(model: Any, ids: ModelIds, matrix: InteractionMatrix, scale: RatingScale) -> Scorer:
    """Wrap an external `model` that was trained on `matrix`. Raise EvenhandError if unsupported."""
    if _is_from_package("lenskit", model):
        callback = _make_lenskit_callback(model, ids)
        return _CallbackScorer(callback, ids._replace(items_are_ordered=True))
    if hasattr(model, "user_factors"):
        model = model.to_cpu() if hasattr(model, "to_cpu") else model
        model = (model.user_factors, model.item_factors)
    if isinstance(model, tuple | list) and len(model) == 2:
        users = _validate_vectors(model[0], "user", ids.users)
        items = _validate_vectors(model[1], "item", ids.items)
        if users.shape[1] != items.shape[1]:
            raise EvenhandError(
                f"User and item vectors must have the same length, got {users.shape[1]} "
                f"and {items.shape[1]}."
            )
        return EmbeddingScorer.from_vectors(users, items, matrix, scale)
    if hasattr(model, "similarity"):
        return _SimilarityScorer(model.similarity, matrix.item_count)
    if callable(model):
        return _CallbackScorer(lambda user, history: model(user), ids)
    raise EvenhandError(
        "model must be a trained implicit or LensKit model, (user vectors, item vectors), or a "
        f"function from a user to their scores. A {type(model).__name__} gives no scores."
    )


def _is_from_package(package: str, model: object) -> bool:
    return any(base.__module__.partition(".")[0] == package for base in type(model).__mro__)


def _validate_vectors(array: Any, kind: str, ids: IdMap) -> Floats:
    try:
        with np.errstate(over="ignore"):
            vectors = np.asarray(array).astype(np.float32, order="C")
    except (TypeError, ValueError, RuntimeError) as error:
        raise EvenhandError(f"The {kind} vectors must be a numeric array: {error}") from error
    if vectors.ndim != 2 or len(vectors) != len(ids) or not vectors.size:
        raise EvenhandError(
            f"The {kind} vectors have the shape {vectors.shape}, for {len(ids):,} {kind}s. "
            f"Train the model first, on users × items, and give a row for each {kind}."
        )
    for row in np.flatnonzero(~(np.abs(vectors) <= _MAX_FACTOR).all(axis=1))[:1]:
        raise EvenhandError(
            f"The vector of the {kind} {format_value(ids.ids[row])} is NaN or too large. "
            f"Its values must be finite and within ±{_MAX_FACTOR:g}."
        )
    return vectors


def _make_lenskit_callback(model: Any, ids: ModelIds) -> Callable[[Any, InteractionMatrix], Any]:
    lenskit = importlib.import_module("lenskit.data")
    all_items = lenskit.ItemList(item_ids=np.array(ids.items.ids))
    is_pipeline = hasattr(model, "run")
    # A scorer that is not personalized, such as PopScorer, has no `query` parameter.
    takes_query = is_pipeline or "query" in inspect.signature(model).parameters

    def score_user(user: Any, history: InteractionMatrix) -> Any:
        if is_pipeline:
            scored = model.run("scorer", query=user, items=all_items)
        elif not takes_query:
            scored = model(items=all_items)
        else:  # A pipeline looks up the history itself; a bare scorer takes it in the query.
            seen = lenskit.ItemList(
                item_ids=all_items.ids()[history.indices], rating=history.values
            )
            query = lenskit.RecQuery(user_id=user, history_items=seen)
            scored = model(query=query, items=all_items)
        if np.array_equal(scored.ids(), all_items.ids()):
            return scored.scores()
        return dict(zip(scored.ids().tolist(), scored.scores().tolist(), strict=True))

    return score_user


class _UnserializableScorer(Scorer):
    def get_arrays(self) -> Arrays:
        raise EvenhandError(
            "Of wrapped models, only embeddings can be saved. Save this model with its own "
            "library, and wrap it again after loading."
        )


class _SimilarityScorer(_UnserializableScorer):
    """Scores are interactions × similarity, as in the nearest-neighbour models of `implicit`."""

    def __init__(self, similarity: Any, item_count: int) -> None:
        if not hasattr(similarity, "tocsr") or similarity.shape != (item_count, item_count):
            raise EvenhandError(
                f"The model has no sparse similarity matrix for {item_count:,} items. "
                "Train it first, on users × items, and give an id for each item."
            )
        self._similarity = similarity.tocsr().astype(np.float32)
        if not np.isfinite(self._similarity.data).all():
            raise EvenhandError("model.similarity contains NaN or infinity. Train the model again.")

    def score_items(self, matrix: InteractionMatrix, users: Ints) -> Floats:
        return np.asarray((to_csr_matrix(matrix) @ self._similarity).toarray())

    def compute_affinities(self, sources: Ints, targets: Ints) -> Floats:
        return np.asarray(self._similarity[sources][:, targets].toarray())


class _CallbackScorer(_UnserializableScorer):
    """Calls an external function once per user, so that a row cannot depend on its batch."""

    def __init__(self, callback: Callable[[Any, InteractionMatrix], Any], ids: ModelIds) -> None:
        self._callback = callback
        self._ids = ids

    def score_items(self, matrix: InteractionMatrix, users: Ints) -> Floats:
        if (users < 0).any():
            raise EvenhandError(
                "This wrapped model scores only the users that it was trained on, so it takes no "
                "guests or new ratings. Train it again with them, or wrap its embeddings."
            )
        scores = np.empty((len(users), matrix.item_count), np.float32)
        for row, user in enumerate(self._ids.users.get_ids(users)):
            with _CALLBACK_LOCK:
                output = self._callback(user, matrix.select_rows(np.array([row])))
                scores[row] = self._validate_scores(output, user)
        return scores

    def update_histories(self, histories: OverlayMatrix) -> Scorer:
        raise EvenhandError(
            "This wrapped model scores only the users that it was trained on, so it cannot be "
            "updated. Train it again with the new rows, or wrap its embeddings."
        )

    def select_users(self, users: Ints, histories: InteractionMatrix) -> Scorer:
        kept = IdMap(self._ids.users.get_ids(users))
        return _CallbackScorer(self._callback, self._ids._replace(users=kept))

    def _validate_scores(self, output: Any, user: object) -> Floats:
        """Convert `output` to a dense row. Unscored items get min(0, the lowest score)."""
        items, subject = self._ids.items, f"The model's scores for {format_value(user)}"
        is_mapping = isinstance(output, Mapping) or hasattr(output, "keys")
        try:
            score_by_id = dict(output.items()) if is_mapping else {}
            row = np.array(list(score_by_id.values()) if is_mapping else output, np.float64)
        except (TypeError, ValueError, RuntimeError) as error:
            raise EvenhandError(f"{subject} must be numbers: {error}") from error
        if is_mapping and row.ndim == 1:
            indices = items.require_indices(score_by_id, "item", "Add it to item_ids=.")
            values, row = row, np.full(len(items), np.nan)
            row[indices] = values
        elif not self._ids.items_are_ordered:
            raise EvenhandError(
                f"{subject} name no items. Pass item_ids= in order, or return {{item: score}}."
            )
        if row.shape != (len(items),):
            raise EvenhandError(
                f"{subject} have the shape {row.shape}. Give one for each of {len(items):,} items."
            )
        is_scored = row > -np.inf
        if (np.abs(row[is_scored]) > _MAX_SCORE).any():
            raise EvenhandError(f"{subject} are too large. Keep them within ±{_MAX_SCORE:g}.")
        if not is_scored.all():
            row[~is_scored] = row[is_scored].min(initial=0)
        return row


def supports_fold_in(scorer: Scorer) -> bool:
    """Return whether `scorer` can score a new user from their interactions alone."""
    return not isinstance(scorer, _CallbackScorer)
