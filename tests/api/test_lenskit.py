import numpy as np
import pandas as pd
import pytest

import evenhand as eh

SCORERS = {
    "PopScorer": lambda lenskit: lenskit.basic.PopScorer(),
    "BiasScorer": lambda lenskit: lenskit.basic.BiasScorer(),
    "ItemKNNScorer": lambda lenskit: lenskit.knn.ItemKNNScorer(feedback="implicit"),
    "UserKNNScorer": lambda lenskit: lenskit.knn.UserKNNScorer(),
    "BiasedMFScorer": lambda lenskit: lenskit.als.BiasedMFScorer(embedding_size=4, epochs=2),
    "ImplicitMFScorer": lambda lenskit: lenskit.als.ImplicitMFScorer(embedding_size=4, epochs=2),
}
pytestmark = pytest.mark.xdist_group("lenskit")  # One worker pays for importing torch.


def generate_ratings(id_type):
    rng = np.random.default_rng(0)
    rows = [
        (id_type(user), id_type(item), float(rng.integers(1, 6)))
        for user in range(1, 31)
        for item in 100 + rng.choice(25, 12, replace=False)
    ]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "rating"])


@pytest.mark.parametrize("id_type", [int, "id{}".format], ids=["integer ids", "string ids"])
@pytest.mark.parametrize("name", SCORERS)
def test_wrapped_pipeline_and_scorer_give_the_scores_of_lenskit(name, id_type):
    lenskit = pytest.importorskip("lenskit", reason="not installed: pip install lenskit")
    ratings, scorer, user = generate_ratings(id_type), SCORERS[name](lenskit), id_type(3)
    pipeline = lenskit.topn_pipeline(scorer)
    pipeline.train(lenskit.data.from_interactions_df(ratings))
    top = lenskit.recommend(pipeline, user, 5)
    expected = dict(zip(top.ids().tolist(), top.scores().tolist(), strict=True))
    assert len(expected) == 5
    for model in (pipeline, scorer):
        result = eh.wrap(model, ratings).recommend([user], 25, "average", seen="drop")
        scores = {item["id"]: item["scores"][str(user)] for item in result.to_dict()["items"]}
        assert {item: scores[item] for item in expected} == pytest.approx(expected, abs=1e-4)
        assert list(scores.values())[:5] == pytest.approx(list(expected.values()), abs=1e-4)
