import numpy as np

from evenhand.data.groups import make_single_group
from evenhand.rules import CatchUp
from evenhand.rules.engine.aggregation import AggregationInput
from evenhand.rules.engine.score_matrix import ScoreMatrix


def test_compromise_wins_on_skewed_model_utilities():
    utilities = np.array([[1, 0, 0.1], [0, 1, 0.1]])
    for embeddings, expected in ((None, 0), (np.eye(3, dtype=np.float32), 2)):
        matrix = ScoreMatrix(utilities, True, item_embeddings=embeddings)
        inputs = AggregationInput(matrix, make_single_group(2), 1)
        assert CatchUp().aggregate_scores(inputs).items.tolist() == [[expected]]
