"""Generated ratings with a known ground truth, and a model that is fitted to them once."""

import functools

import numpy as np
import polars as pl

import evenhand as eh

USER_COUNT, ITEM_COUNT, GENRE_COUNT = 500, 120, 4


@functools.cache
def generate_ratings():
    """Return every user's rating of every item, and the mask of those in the training data."""
    rng = np.random.default_rng(0)
    affinities = rng.normal(size=(USER_COUNT, GENRE_COUNT))[:, np.arange(ITEM_COUNT) % GENRE_COUNT]
    noise = rng.normal(scale=0.6, size=affinities.shape)
    ratings = np.rint(3.2 + affinities + rng.normal(scale=0.4, size=ITEM_COUNT) + noise).clip(1, 5)
    return ratings, rng.random(ratings.shape) < rng.uniform(0.05, 0.4, (USER_COUNT, 1))


def build_rating_frame():
    ratings, is_observed = generate_ratings()
    users, items = np.nonzero(is_observed)
    return pl.DataFrame({"user": users, "item": items, "rating": ratings[is_observed]})


@functools.cache
def fit_taste_model():
    catalog = pl.DataFrame(
        {"item": item, "title": f"Film {item} (2000)", "genre": f"g{item % GENRE_COUNT}"}
        for item in range(ITEM_COUNT)
    )
    return eh.fit(build_rating_frame(), "auto:blend=ease", items=catalog)
