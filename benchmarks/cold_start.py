"""Cold start for items: accuracy against TF-IDF, calibration, and the effect on warm lists.

Usage: python benchmarks/cold_start.py [MODEL], with EVENHAND_DATA set.
"""

import os
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array

import evenhand as eh
from evenhand.data.splits import split_interactions
from evenhand.models.content.scorer import ColdStartScorer, restrict_to_warm
from evenhand.utils.arrays import Bools, Floats

DATA_SETS = {
    "lastfm-2k": ("user_artists.dat", "artists.csv"),
    "ml-latest-small": ("ratings.csv", "movies.csv"),
}
K = 20


def compute_ndcg(scores: Floats, is_relevant: Bools) -> float:
    """Return the mean nDCG@K of the rows that have a relevant item."""
    rows = is_relevant.any(axis=1)
    top = np.argsort(-scores[rows], axis=1, kind="stable")[:, :K]
    discounts = 1 / np.log2(np.arange(2, K + 2))
    ideal = np.cumsum(discounts)[np.minimum(is_relevant[rows].sum(axis=1), K) - 1]
    return float(np.mean(np.take_along_axis(is_relevant[rows], top, 1) @ discounts / ideal))


def build_tfidf(catalog: pl.DataFrame) -> csr_array[np.float64]:
    """Return unit TF-IDF vectors of the tags, or of the genres and the decade."""
    decade = pl.col("title").str.extract(r"\((\d{3})\d\)\s*$")
    text = pl.concat_str("genres", decade, separator="|", ignore_nulls=True)
    cells = catalog.select(token=(pl.col("tags") if "tags" in catalog else text).str.split("|"))
    pairs = cells.with_row_index("item").explode("token").drop_nulls().unique()
    items, tokens = pairs["item"].to_numpy(), pairs["token"].rank("dense").to_numpy() - 1
    values = 1 + np.log((len(catalog) + 1) / (np.bincount(tokens)[tokens] + 1))
    values /= np.sqrt(np.bincount(items, values**2))[items]
    return csr_array((values, (items, tokens)), shape=(len(catalog), tokens.max() + 1))


def to_frame(data: eh.Interactions) -> pl.DataFrame:
    """Return the rows of user, item and value."""
    matrix = data.matrix
    users, items = data.users.get_id_series(matrix.row_indices), data.items.series[matrix.indices]
    value_name = "plays" if data.scale.kind == "plays" else "rating"
    return pl.DataFrame({"user": users, "item": items, value_name: matrix.values})


def find_likes(recommender: eh.Recommender, rows: pl.DataFrame) -> Bools:
    """Return users × items: whether `rows` hold a like."""
    users = recommender.users.find_series_indices(rows["user"])
    items = recommender.items.find_series_indices(rows["item"])
    is_kept = (users >= 0) & recommender.scale.find_likes(rows[:, 2].to_numpy())
    likes = np.zeros((len(recommender.users), len(recommender.items)), np.bool_)
    likes[users[is_kept], items[is_kept]] = True
    return likes


def measure_cold_items(data: eh.Interactions, catalog: Path, model: str) -> None:
    """Hide a fifth of the items with 5 or more interactions, and rank only those."""
    rows, rng = to_frame(data), np.random.default_rng(0)
    eligible = np.flatnonzero(np.bincount(data.matrix.indices) >= 5)
    hidden = data.items.get_id_series(rng.choice(eligible, len(eligible) // 5, replace=False))
    is_hidden = rows["item"].is_in(hidden.to_list())
    recommender = eh.fit(rows.filter(~is_hidden), model, catalog)
    assert recommender.catalogue is not None
    cold = recommender.items.find_series_indices(hidden)
    likes = find_likes(recommender, rows.filter(is_hidden))[:, cold]
    vectors = build_tfidf(recommender.catalogue)
    profiles = csr_array(find_likes(recommender, rows.filter(~is_hidden)) * np.float32(1)) @ vectors
    baseline = compute_ndcg((profiles @ vectors[cold].T).toarray(), likes)
    scores = recommender.source.score_users(None)
    ndcg = compute_ndcg(scores[:, cold], likes)
    print(f"  cold nDCG {ndcg:.3f}, TF-IDF {baseline:.3f}, ratio {ndcg / baseline:.2f}")
    recommender.histories.fill_dense(scores, -np.inf)
    share = np.isin(np.argpartition(-scores, K, axis=1)[:, :K], cold).mean()
    print(f"  cold items' share of the top {K}: {share:.1%}")
    top = np.argpartition(-scores[:, cold], K, axis=1)[:, :K]
    predicted, observed = (np.take_along_axis(a, top, 1).mean() for a in (scores[:, cold], likes))
    print(f"  top cold items: mean score {predicted:.3f}, a quarter of likes {observed / 4:.3f}")


def measure_warm_lists(data: eh.Interactions, catalog: Path, model: str) -> None:
    """Compare lists from the whole catalog with those of the wrapped model alone."""
    train, test, _ = split_interactions(data.matrix, 0.2, np.random.default_rng(0))
    whole = eh.fit(to_frame(replace(data, matrix=train)), model, catalog)
    scorer = whole.scorer
    assert isinstance(scorer, ColdStartScorer)
    assert whole.catalogue is not None
    count = scorer.warm_count
    warm = replace(
        whole,
        scorer=scorer.warm,
        items=type(whole.items)(whole.items.series.head(count)),
        histories=restrict_to_warm(whole.histories, count),
        catalogue=whole.catalogue.head(count),
    )
    likes = find_likes(whole, to_frame(replace(data, matrix=test)))
    is_rare = np.bincount(whole.histories.indices) <= 5
    for name, recommender in {"warm only": warm, "whole catalog": whole}.items():
        scores = recommender.source.score_users(None)
        recommender.histories.fill_dense(scores, -np.inf)
        rare_ndcg = compute_ndcg(scores[:, :count][:, is_rare], likes[:, :count][:, is_rare])
        durations = []
        for first in range(0, 400, 4):
            start = time.thread_time()
            recommender.recommend(whole.users.ids[first : first + 4])
            durations.append(time.thread_time() - start)
        print(
            f"  {name}: nDCG {compute_ndcg(scores, likes):.4f}, among rare items {rare_ndcg:.4f}, "
            f"{np.median(durations) * 1000:.2f} ms a list"
        )


if __name__ == "__main__":
    model_spec = sys.argv[1] if len(sys.argv) > 1 else "auto"
    for data_set, (ratings_name, catalog_name) in DATA_SETS.items():
        directory = Path(os.environ["EVENHAND_DATA"]) / data_set
        interactions = eh.read_interactions(directory / ratings_name)
        print(data_set)
        measure_cold_items(interactions, directory / catalog_name, model_spec)
        measure_warm_lists(interactions, directory / catalog_name, model_spec)
