"""Compile the kernels that fit and serve the default model, into NUMBA_CACHE_DIR."""

import tempfile
from dataclasses import replace
from pathlib import Path

import polars as pl

import evenhand as eh
from evenhand.api.recommender import Recommender, load_private_copy
from evenhand.data.demo import film_ratings
from evenhand.models.retrieval.head import HeadEstimator
from evenhand.service.warmup import warm_up_model, warm_up_rules
from evenhand.utils.kernels.dispatch import disable_interpreter


def fit_models() -> list[Recommender]:
    """Return a model with no estimator, and one with each kind of candidate retrieval."""
    ratings = film_ratings()
    # Ten ids for each film give the item count from which a model stores candidates.
    item_ids = pl.format("{} {}", "item", pl.col("user").rank("dense") % 10)
    small, large = eh.fit(ratings), eh.fit(ratings.with_columns(item=item_ids))
    assert large.estimator is not None
    head = HeadEstimator(large.scorer, large.histories, large.scale)
    return [small, large, replace(large, estimator=head)]


disable_interpreter()
for model in fit_models():
    with tempfile.TemporaryDirectory() as directory:
        model_file = Path(directory) / "model.evenhand"
        model.save(model_file)
        # A worker's arrays are read-only, which gives its kernels other signatures.
        recommender = load_private_copy(model_file)
        warm_up_model(recommender)
        ratings = {recommender.items.ids[0]: recommender.scale.high}
        recommender.choose_questions(ratings)
        recommender.recommend(guests={"guest": ratings}, rule="consensus").to_dict()
warm_up_rules()
