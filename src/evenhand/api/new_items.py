"""Adding cold items to a fitted recommender, and handing them over to their interactions."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from evenhand.catalog.loading import merge_catalog
from evenhand.catalog.tokens import tokenize_catalog
from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.data.overlay import append_ids, set_rows, widen_matrix
from evenhand.models.content.audience import build_audiences
from evenhand.models.content.model import fit_content_model
from evenhand.models.content.rare_items import build_rare_item_lift
from evenhand.models.content.scorer import ColdStartScorer
from evenhand.models.content.vocabulary import predict_ridge
from evenhand.models.enjoyment.cold_items import absorb_ratings, regress_factors, set_cold_items
from evenhand.models.popular import Popular
from evenhand.models.sparse import compute_item_stats
from evenhand.utils.arrays import Bools

if TYPE_CHECKING:
    from evenhand.api.recommender import Recommender

NO_FEATURES_NOTE = (
    "The catalogue has no usable column, so items with no interactions are ranked last. "
    "To score them, fit with a column that items share, such as genres, tags, artist or year."
)


def fit_cold_start(recommender: Recommender, seed: int = 0, *, is_fit: bool = False) -> Recommender:
    """Learn how the catalogue's columns map to taste. Every item so far counts as warm.

    Features adjust rare items only if `is_fit`, so that a stored model keeps its scores.
    """
    matrix, scale, enjoyment = recommender.histories, recommender.scale, recommender.enjoyment
    counts = compute_item_stats(matrix, scale)[:2]
    is_personalized = not isinstance(recommender.model, Popular)
    scorer = ColdStartScorer(recommender.scorer, scale, build_audiences(counts), is_personalized)
    if recommender.catalogue is None:
        return replace(recommender, scorer=scorer)
    tokens = tokenize_catalog(recommender.catalogue)
    if (result := fit_content_model(matrix, scale, tokens, seed)) is None:
        return replace(recommender, scorer=scorer)
    content, vectors, mean_user = result
    coefficients, lift = content.regression.embedding_coefficients, None
    if is_fit and scorer.gives_probabilities:
        lift = build_rare_item_lift(predict_ridge(vectors, coefficients), counts[0], mean_user)
    if enjoyment is not None:
        enjoyment = regress_factors(enjoyment, vectors, len(coefficients) - 1, counts[0])
    scorer = replace(scorer, content=content, vectors=vectors, lift=lift)
    return replace(recommender, scorer=scorer, enjoyment=enjoyment)


def add_items(recommender: Recommender, catalog: pl.DataFrame) -> Recommender:
    """Append the unknown ids in the rows of `read_catalog`, and update the cells of known ids."""
    new_ids = catalog["id"].filter(recommender.items.find_series_indices(catalog["id"]) < 0)
    items = append_ids(recommender.items, new_ids.to_list())
    merged = recommender.catalogue
    if merged is not None or catalog.width > 1:
        merged = merge_catalog(merged, catalog, items)
    if len(new_ids) and not isinstance(recommender.scorer, ColdStartScorer):
        known_rows = None if merged is None else merged.head(len(recommender.items))
        recommender = fit_cold_start(replace(recommender, catalogue=known_rows))
    scorer, enjoyment, notes = recommender.scorer, recommender.enjoyment, recommender.notes
    if not isinstance(scorer, ColdStartScorer):
        return replace(recommender, catalogue=merged)
    indices = items.find_series_indices(catalog["id"])
    if not len(cold := indices[indices >= scorer.warm_count]):
        return replace(recommender, catalogue=merged)
    scorer = replace(scorer, audiences=scorer.audiences.add_items(len(new_ids)))
    is_unrated, vectors = scorer.audiences.counts[0, cold] == 0, None
    if scorer.content is not None and scorer.vectors is not None and merged is not None:
        vectors = scorer.content.vocabulary.encode_items(tokenize_catalog(merged[cold]))
        scorer = replace(scorer, vectors=set_rows(scorer.vectors, len(items), cold, vectors))
        vectors = vectors.select_rows(np.flatnonzero(is_unrated))
    elif catalog.width > 1 and NO_FEATURES_NOTE not in notes:
        notes = (*notes, NO_FEATURES_NOTE)
    if enjoyment is not None:
        enjoyment = set_cold_items(enjoyment, len(items), cold[is_unrated], vectors)
    return replace(
        recommender,
        scorer=scorer,
        items=items,
        histories=widen_matrix(recommender.histories, len(items)),
        catalogue=merged,
        notes=notes,
        enjoyment=enjoyment,
    )


def absorb_interactions(
    recommender: Recommender, rows: InteractionMatrix, is_new: Bools
) -> Recommender:
    """Move cold items toward their audiences. `is_new` marks entries of the histories `rows`."""
    scorer, enjoyment = recommender.scorer, recommender.enjoyment
    if not isinstance(scorer, ColdStartScorer):
        return recommender
    row_indices = rows.row_indices
    is_affected = np.zeros(len(rows), np.bool_)
    is_affected[row_indices[is_new & (rows.indices >= scorer.warm_count)]] = True
    if not is_affected.any():
        return recommender
    rows, is_new = rows.select_rows(np.flatnonzero(is_affected)), is_new[is_affected[row_indices]]
    audiences = scorer.audiences.add_interactions(rows, is_new, recommender.scale)
    if enjoyment is not None:
        enjoyment = absorb_ratings(enjoyment, rows, is_new, len(recommender.users))
    return replace(recommender, scorer=scorer.with_audiences(audiences), enjoyment=enjoyment)
