"""Cold start for items: catalogue items with no interactions, and titles from exports."""

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.api.new_items import NO_FEATURES_NOTE
from evenhand.api.unknown_titles import add_titles
from evenhand.catalog.tokens import tokenize_catalog
from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.models.content.regression import compute_item_cosines
from evenhand.models.content.vocabulary import fit_ridge, predict_ridge

GENRES = ("Comedy", "Horror", "Western")
USER_COUNT, WARM_COUNT, ITEM_COUNT = 240, 90, 120
CATALOG = pl.DataFrame(
    {
        "id": range(ITEM_COUNT),
        "title": [f"Film {item}" for item in range(ITEM_COUNT)],
        "genres": [GENRES[item % 3] for item in range(ITEM_COUNT)],
    }
)
IS_FAVOURITE = np.arange(USER_COUNT)[:, None] % 3 == np.arange(ITEM_COUNT) % 3
FAST_AUTO = "auto:blend=ease"


def make_ratings():
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random(IS_FAVOURITE.shape) < np.where(IS_FAVOURITE, 0.4, 0.08))
    values = np.where(IS_FAVOURITE[users, items], 4, 1) + rng.integers(2, size=len(users))
    return pl.DataFrame({"user": users, "item": items, "rating": values})


RATINGS = make_ratings()
WARM_RATINGS = RATINGS.filter(pl.col("item") < WARM_COUNT)


def score_by_id(recommender):
    users = recommender.users.find_indices(range(USER_COUNT))
    items = recommender.items.find_indices(range(len(recommender.items)))
    return recommender.source.score_users(users)[:, items]


@pytest.fixture(scope="module")
def auto():
    return eh.fit(WARM_RATINGS, FAST_AUTO, CATALOG)


@pytest.mark.parametrize("model", ["ease", "als:factors=4", "knn"])
def test_cold_items_follow_taste_and_warm_scores_are_unchanged(model):
    recommender = eh.fit(WARM_RATINGS, model, CATALOG)
    scores = score_by_id(recommender)
    assert np.array_equal(scores[:, :WARM_COUNT], score_by_id(eh.fit(WARM_RATINGS, model)))
    best = WARM_COUNT + scores[:, WARM_COUNT:].argmax(axis=1)
    assert IS_FAVOURITE[np.arange(USER_COUNT), best].mean() > 0.95
    assert 119 in recommender.recommend([0, 1], k=3, pins=["Film 119"]).items


def test_popular_gives_everyone_the_same_cold_scores():
    scores = score_by_id(eh.fit(WARM_RATINGS, "popular", CATALOG))
    assert scores.shape[1] == ITEM_COUNT
    assert (scores == scores[0]).all()


def test_cold_probabilities_match_a_quarter_of_the_held_out_like_rate(auto):
    scores, is_favourite = score_by_id(auto)[:, WARM_COUNT:], IS_FAVOURITE[:, WARM_COUNT:]
    assert scores[is_favourite].mean() == pytest.approx(0.4 / 4, rel=0.2)
    assert 0 < scores[~is_favourite].mean() < 0.01


def test_enjoyment_of_cold_items_follows_taste_with_wider_variance(auto):
    favourite, other = auto.predict([0], [90, 91])["rating"]
    assert favourite > 3.5 > 2.5 > other
    variances = auto.enjoyment.features.factorization.item_variances.sum(axis=1)
    assert variances[WARM_COUNT:].min() > variances[:WARM_COUNT].max()


def test_scores_hand_over_to_interactions_and_survive_saving(auto, tmp_path):
    # The catalogue calls item 90 a comedy, but the fans of horror like it.
    rows = [(user, 90, 5 if user % 3 == 1 else 1) for user in range(120)]
    updated = auto.update(pl.DataFrame(rows, ["user", "item", "rating"], orient="row"))
    before, after = (score_by_id(model)[120:, 90].reshape(-1, 3) for model in (auto, updated))
    assert before[:, 0].mean() > 3 * before[:, 1].mean()
    assert after[:, 1].mean() > 3 * after[:, 0].mean()
    comedy_fan, horror_fan = updated.predict([120, 121], [90])["rating"]
    assert horror_fan > comedy_fan + 1

    updated.save(tmp_path / "model.evenhand")
    loaded = eh.load(tmp_path / "model.evenhand")
    scores = updated.source.score_users(None)
    assert np.array_equal(loaded.source.score_users(None), scores)
    assert loaded.predict([121], [90, 91]).equals(updated.predict([121], [90, 91]))
    for user in (0, 7, 239):
        assert np.array_equal(updated.source.score_users(np.array([user]))[0], scores[user])


def test_features_help_a_rare_item():
    # Its only rater likes horror, so the interactions alone mislead.
    rare = pl.DataFrame({"user": [1], "item": [90], "rating": [4]})
    ratings = pl.concat([WARM_RATINGS, rare])
    with_features, without = (
        score_by_id(eh.fit(ratings, FAST_AUTO, catalog))[:, 90] for catalog in (CATALOG, None)
    )
    ratios = with_features / without
    assert ratios[IS_FAVOURITE[:, 90]].mean() > 1.2 > 1 > ratios[~IS_FAVOURITE[:, 90]].mean()


def test_items_added_later_score_as_in_the_fit(auto):
    later = eh.fit(WARM_RATINGS, FAST_AUTO, CATALOG[:WARM_COUNT]).update(items=CATALOG)
    assert np.array_equal(score_by_id(later), score_by_id(auto))


def test_changed_cells_rescore_a_cold_item(auto):
    scores = score_by_id(auto.update(items=pl.DataFrame({"id": [90], "genres": ["Horror"]})))
    assert np.array_equal(scores[:, 90], scores[:, 91])


def test_item_without_catalogue_is_scored_from_its_audience():
    recommender = eh.fit(WARM_RATINGS, "ease")
    scores = score_by_id(recommender.update(RATINGS.filter(pl.col("item") == 90)))[:, 90]
    assert scores[IS_FAVOURITE[:, 90]].min() > np.median(scores[~IS_FAVOURITE[:, 90]])


@pytest.mark.parametrize(
    ("model", "column"),
    [(FAST_AUTO, pl.lit("film")), ("ease", pl.format("sku-{}", "id")), ("popular", pl.lit(None))],
)
def test_catalogue_without_usable_column_ranks_cold_items_last(model, column):
    recommender = eh.fit(WARM_RATINGS, model, CATALOG.select("id", "title", other=column))
    scores = score_by_id(recommender)
    assert (scores[:, WARM_COUNT:].max(axis=1) < scores[:, :WARM_COUNT].min(axis=1)).all()
    assert NO_FEATURES_NOTE in recommender.notes


def test_add_titles_scores_a_title_from_its_genres(auto):
    titles = pl.DataFrame({"title": ["Dusk", "Giggles"], "genres": ["Horror, Noir", "Comedy"]})
    extended, ids = add_titles(auto, titles.with_columns(year=2026))
    assert extended.recommend([0], k=2, pool=ids).items == ids[::-1]
    assert extended.recommend([1], k=2, pool=["Giggles (2026)", "Dusk (2026)"]).items == ids
    assert extended.items.ids[:ITEM_COUNT] == auto.items.ids


def test_watchlist_title_that_only_an_export_knows_is_a_candidate(auto, tmp_path):
    export = tmp_path / "watchlist.csv"
    export.write_text(
        "Const,Title,Title Type,Year,Genres,Your Rating\n"
        "tt9000001,Giggles,Movie,2026,Comedy,\ntt9000002,Dusk,Movie,2026,Horror,\n"
    )
    for member, expected in ((0, "Giggles (2026)"), (1, "Dusk (2026)")):
        result = auto.recommend([member], k=1, guests={member: export}, watchlist="anyone")
        assert result.titles == [expected]
    with pytest.warns(UserWarning, match="scored from what the export says"):
        dusk, giggles = auto.predict([1], ["Dusk", "Giggles"], {1: export})["p_like"]
    assert dusk > giggles


def test_tokens_ignore_case_separators_and_other_rows():
    def get_keys(*cells):
        catalog = pl.DataFrame({"id": [str(row) for row in range(len(cells))], "tags": cells})
        tokens = tokenize_catalog(catalog)
        return tokens.keys[tokens.items == 0].tolist()

    assert get_keys("rock|hip hop") == get_keys("Rock, Hip Hop ", "12", None) != get_keys("rock")


def test_ridge_and_cosines_match_dense_algebra():
    rng = np.random.default_rng(0)
    dense = rng.random((30, 6)) * (rng.random((30, 6)) < 0.7)
    dense /= np.linalg.norm(dense, axis=1, keepdims=True)
    vectors = InteractionMatrix.from_pairs(*np.nonzero(dense), dense[dense > 0], dense.shape)
    targets, weights = rng.normal(size=(30, 2)), rng.random(30)
    mean, weighted = np.average(targets, axis=0, weights=weights), dense.T * weights
    solution = np.linalg.solve(weighted @ dense + np.eye(6), weighted @ (targets - mean))
    predicted = predict_ridge(vectors, fit_ridge(vectors, 6, targets, weights, 1))
    np.testing.assert_allclose(predicted, dense @ solution + mean, atol=1e-4)
    cosines = dense[:5] @ dense[5:].T
    actual = compute_item_cosines(vectors, np.arange(5), np.arange(5, 30))
    np.testing.assert_allclose(actual, cosines**2 / (cosines + 0.01), atol=1e-5)
