import threading
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from models.samples import generate_clustered_ratings
from numpy.testing import assert_allclose
from scipy.sparse import csr_matrix

import evenhand as eh
from evenhand.guests.scoring import score_group
from evenhand.pipeline.sources import resolve_rule
from evenhand.rules import RULES

pytestmark = pytest.mark.filterwarnings("ignore:::implicit")

TABLE = np.nan_to_num(generate_clustered_ratings(200, 60))
IS_HELD_OUT = np.random.default_rng(0).random(TABLE.shape) < 0.2
MATRIX = csr_matrix(TABLE * ~IS_HELD_OUT)
# The model's order is not that of the sorted ids.
USERS = [f"u{n}" for n in np.random.default_rng(1).permutation(200)]
ITEMS = np.random.default_rng(2).permutation(60).tolist()
IDS = {"user_ids": USERS, "item_ids": ITEMS}


def build_frame(table):
    rows = [(USERS[u], ITEMS[i], table[u, i]) for u, i in np.argwhere(table)]
    return pl.DataFrame(rows, schema=["user", "item", "rating"], orient="row")


TRAIN, HELD_OUT, ALL_RATINGS = (
    build_frame(TABLE * ~IS_HELD_OUT),
    build_frame(TABLE * IS_HELD_OUT),
    build_frame(TABLE),
)


def fit_svd(matrix):
    left, sizes, right = np.linalg.svd(matrix.toarray(), full_matrices=False)
    return left[:, :2] * sizes[:2], right[:2].T


def import_implicit(module):
    return pytest.importorskip(f"implicit.{module}", reason="implicit has no wheel for Python 3.15")


def fit_als(matrix):
    model = import_implicit("als").AlternatingLeastSquares(
        factors=2, iterations=5, random_state=0, num_threads=1
    )
    model.fit(matrix, show_progress=False)
    return model


def fit_cosine(matrix):
    model = import_implicit("nearest_neighbours").CosineRecommender(K=20, num_threads=1)
    model.fit(matrix.astype(float), show_progress=False)
    return model


EMBEDDINGS = fit_svd(MATRIX)
SCORES = EMBEDDINGS[0] @ EMBEDDINGS[1].T


def get_score_row(user):
    return SCORES[USERS.index(user)]


def get_score_dict(user):
    return dict(sorted(zip(ITEMS, get_score_row(user), strict=True)))


@pytest.fixture(scope="module")
def calibrated():
    return eh.wrap(EMBEDDINGS, TRAIN, held_out=HELD_OUT, **IDS)


@pytest.mark.parametrize(
    ("model", "ids"),
    [(EMBEDDINGS, IDS), (get_score_row, {"item_ids": ITEMS}), (get_score_dict, {})],
)
def test_scores_map_to_ids(model, ids):
    recommender = eh.wrap(model, TRAIN, **ids)
    frame = recommender.recommend([USERS[3]], 60, "average", seen="allow").to_frame()
    assert_allclose(
        frame[USERS[3]], [get_score_dict(USERS[3])[item] for item in frame["item"]], atol=1e-5
    )
    seen = set(TRAIN.filter(user=USERS[3])["item"])
    assert set(recommender.recommend([USERS[3]], 60).items) == set(ITEMS) - seen


@pytest.mark.parametrize("train", [fit_als, fit_cosine])
def test_single_member_list_matches_implicit(train):
    model = train(MATRIX)
    recommender = eh.wrap(model, TRAIN, **IDS)
    for row in range(5):
        expected = [ITEMS[column] for column in model.recommend(row, MATRIX[row], N=5)[0]]
        assert recommender.recommend([USERS[row]], 5, "average").items == expected


@pytest.mark.parametrize("train", [fit_svd, fit_als, fit_cosine])
def test_guests_are_folded_in_with_reasons(train):
    recommender = eh.wrap(train(MATRIX), TRAIN, **IDS)
    result = recommender.recommend(k=5, guests={"cy": dict.fromkeys(ITEMS[1:7:2], 5)})
    assert set(result.items) <= set(ITEMS[7::2])
    assert all(
        {item["id"] for item in reasons["cy"]} <= set(ITEMS[1:7:2]) for reasons in result.because
    )


@pytest.mark.parametrize("rule", [rule.name for rule in RULES if not rule.needs_enjoyment])
def test_batch_matches_single_list(calibrated, rule):
    batch = calibrated.recommend_many({"home": USERS[:3]}, 4, rule)
    assert batch["item"].to_list() == calibrated.recommend(USERS[:3], 4, rule).items


def test_consensus_rejects_a_wrapped_model(calibrated):
    with pytest.raises(eh.EvenhandError, match="needs predicted ratings"):
        calibrated.recommend(USERS[:3], 4, "consensus")


def test_probabilities_match_held_out_likes(calibrated):
    probabilities = score_group(calibrated.source, USERS).scores
    is_same_cluster = np.arange(200)[:, None] % 2 == np.arange(60) % 2
    unseen = MATRIX.toarray() == 0
    assert probabilities[unseen & is_same_cluster].mean() == pytest.approx(
        (TABLE >= 4)[unseen & is_same_cluster].mean(), 0.4
    )
    assert probabilities[unseen & ~is_same_cluster].mean() < 0.03
    result = calibrated.recommend(USERS[:1], 60)
    assert (result.rule.name, "held out" in result.probability) == ("cover", True)
    assert not set(result.items) & set(ALL_RATINGS.filter(user=USERS[0])["item"])


@pytest.mark.parametrize("held_out", [None, HELD_OUT])
def test_embeddings_are_saved(tmp_path, held_out):
    recommender = eh.wrap(EMBEDDINGS, TRAIN, held_out=held_out, **IDS)
    recommender.save(tmp_path / "model")
    first, second = (
        instance.recommend(USERS[:2], guests={"cy": {3: 5}}).to_dict()
        for instance in (recommender, eh.load(tmp_path / "model"))
    )
    assert first == second


def test_function_is_calibrated_without_guests_or_saving(tmp_path):
    recommender = eh.wrap(get_score_dict, TRAIN, held_out=HELD_OUT)
    assert recommender.recommend(USERS[:2]).chances[USERS[0]] > 0.2
    with pytest.raises(eh.EvenhandError, match="no guests"):
        recommender.recommend(guests={"cy": {3: 5}})
    with pytest.raises(eh.EvenhandError, match="only embeddings can be saved"):
        recommender.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_unscored_item_ranks_last():
    recommender = eh.wrap(lambda user: {1: 2.0, 2: np.nan, 3: 1.0, 4: -np.inf}, TRAIN)
    assert recommender.recommend(USERS[:1], 2, seen="allow").items == [1, 3]


def test_calibration_is_skipped_with_few_held_out_likes():
    recommender = eh.wrap(EMBEDDINGS, TRAIN, held_out=pl.concat([HELD_OUT[:9], TRAIN[:2]]), **IDS)
    assert resolve_rule(None, recommender.source).name == "gfar"
    assert "2 held-out interactions that the model was trained on" in recommender.notes[0]
    assert "cannot give probabilities" in recommender.notes[1]


def test_training_function_runs_serially_and_last_on_all_data(tmp_path):
    calls = []

    def train(matrix):
        calls.append((matrix.nnz, threading.current_thread()))
        return fit_als(matrix)

    recommender = eh.fit(ALL_RATINGS, eh.OwnModel(train))
    assert [size / len(ALL_RATINGS) for size, _ in calls] == [pytest.approx(0.8, 0.02), 1]
    assert {thread for _, thread in calls} == {threading.current_thread()}
    recommender.save(tmp_path / "model")
    result = eh.load(tmp_path / "model").recommend(USERS[:2])
    assert (result.rule.name, result.items) == ("cover", recommender.recommend(USERS[:2]).items)


def test_calibration_is_skipped_with_insufficient_data():
    recommender = eh.fit(Path(__file__).parents[2] / "examples/ratings.csv", eh.OwnModel(fit_svd))
    assert resolve_rule(None, recommender.source).name == "gfar"
    assert "cannot give probabilities" in recommender.notes[0]


def test_evaluation_retrains_without_checkpoints(tmp_path):
    def fit_reversed(matrix):
        users, items = fit_svd(matrix)
        return lambda user: -items @ users[user]

    models = [eh.OwnModel(fit_svd), eh.OwnModel(fit_reversed, calibrate=False)]
    options = {"rules": ["gfar"], "sizes": [2], "folds": 1, "groups": 50, "k": 5}
    table = eh.evaluate(ALL_RATINGS, models=models, output=tmp_path, **options)
    ndcg = dict(table.select("model", "ndcg_mean").rows())
    assert ndcg["fit_svd"] > 3 * ndcg["fit_reversed"]
    assert not list((tmp_path / "splits").iterdir())


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (EMBEDDINGS, {}, "Give user_ids= and item_ids="),
        (EMBEDDINGS, {**IDS, "user_ids": USERS[1:]}, f"Unknown user: '{USERS[0]}'"),
        (EMBEDDINGS, {**IDS, "user_ids": [*USERS, USERS[0]]}, "more than once"),
        (EMBEDDINGS, {**IDS, "item_ids": set(ITEMS)}, "row 0 first"),
        (EMBEDDINGS, {**IDS, "item_ids": dict.fromkeys(ITEMS)}, "row 0 first"),
        (EMBEDDINGS, {**IDS, "held_out": TRAIN}, "was trained on"),
        (EMBEDDINGS[::-1], IDS, r"shape \(60, 2\), for 200 users"),
        ((EMBEDDINGS[0], EMBEDDINGS[1][:, :1]), IDS, "same length"),
        ((EMBEDDINGS[0], EMBEDDINGS[1] * np.nan), IDS, "NaN or too large"),
        ("als", {}, "gives no scores"),
        (lambda user: {}, {}, "scores no item"),
        (get_score_row, {}, "name no items"),
        (lambda user: [1, 2], IDS, "each of 60 items"),
        (lambda user: {"nope": 1}, {}, "Unknown item"),
        (lambda user: {1: "good"}, {}, "must be numbers"),
        (lambda user: {1: np.inf}, {}, "too large"),
    ],
)
def test_invalid_argument_is_named(model, options, message):
    with pytest.raises(eh.EvenhandError, match=message):
        eh.wrap(model, TRAIN, **options)


def test_untrained_implicit_model_is_rejected():
    with pytest.raises(eh.EvenhandError, match="Train it first"):
        eh.wrap(import_implicit("nearest_neighbours").CosineRecommender(), TRAIN, **IDS)


def test_links_file_beside_catalog_is_read(tmp_path):
    (tmp_path / "movies.csv").write_text("movieId,title\n7,Heat (1995)\n")
    (tmp_path / "links.csv").write_text("movieId,imdbId\n7,0113277\n")
    recommender = eh.wrap(EMBEDDINGS, TRAIN, items=tmp_path / "movies.csv", **IDS)
    assert recommender.recommend(USERS[:1], pins=["tt0113277"]).items[0] == 7
