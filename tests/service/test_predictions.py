"""The routes and keys of a model that predicts enjoyment."""

import pytest

from evenhand.service import response_schemas
from evenhand.service.list_tasks import create_recommend_task
from evenhand.service.schemas import RecommendRequest

pytestmark = pytest.mark.xdist_group("service")

FILM, OTHER_FILM = "Signal from Kelvara", "Dust over Cinder Mesa"


@pytest.fixture(scope="module")
def auto_client(serve, auto_model_file):
    return serve(auto_model_file).client


def post_json(client, path, body, schema):
    response = client.post(path, json=body)
    assert response.status_code == 200, response.text
    schema.model_validate(response.json(), strict=True, extra="forbid")
    return response.json()


def test_predict_matches_library(auto_client, auto_recommender):
    body = {"members": ["Ann"], "items": [FILM, OTHER_FILM], "guests": {"zed": {FILM: 1}}}
    result = post_json(auto_client, "/v1/predict", body, response_schemas.PredictResponse)
    assert result == {"predictions": auto_recommender.predict(**body).to_dicts(), "notes": []}


def test_predict_notes_unknown_rated_item(auto_client):
    body = {"items": [FILM], "guests": {"zed": {"no such film": 5}}}
    result = post_json(auto_client, "/v1/predict", body, response_schemas.PredictResponse)
    assert "'no such film'" in result["notes"][0]


@pytest.mark.parametrize("body", [{}, {"ratings": {FILM: 5}, "skipped": [OTHER_FILM], "count": 3}])
def test_questions_match_library(auto_client, auto_recommender, body):
    result = post_json(auto_client, "/v1/questions", body, response_schemas.QuestionsResponse)
    expected = auto_recommender.choose_questions(**body).rows()
    assert [(item["id"], item["title"]) for item in result["items"]] == expected


@pytest.mark.parametrize(
    ("path", "body", "expected"),
    [
        ("/v1/predict", {"members": ["Anne"], "items": [FILM]}, "Unknown member: 'Anne'"),
        ("/v1/predict", {"members": ["Ann"], "items": ["no such film"]}, "No item is"),
        ("/v1/predict", {"members": ["Ann"], "items": []}, "items"),
        ("/v1/predict", {"items": [FILM]}, "member"),
        ("/v1/predict", {"members": ["Ben", "Cy"], "items": [FILM] * 50_001}, "at most 100,000"),
        ("/v1/questions", {"count": 101}, "count"),
        ("/v1/questions", {"ratings": {FILM: 11}}, "11"),
        ("/v1/questions", {"ratings": "ratings.csv"}, "ratings"),
    ],
)
def test_invalid_request_is_rejected_without_suggesting_a_user(auto_client, path, body, expected):
    response = auto_client.post(path, json=body)
    assert response.status_code == 422
    assert expected in response.json()["detail"]
    assert "'Ann'" not in response.text


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/predict", {"members": ["Ann"], "items": [FILM]}),
        ("/v1/questions", {}),
        ("/v1/recommend", {"members": ["Ann"], "rule": "consensus"}),
    ],
)
def test_model_without_enjoyment_says_to_refit(client, path, body):
    response = client.post(path, json=body)
    assert response.status_code == 422
    assert "Refit" in response.text


def test_about_reports_enjoyment(client, auto_client):
    assert client.get("/v1/about").json()["model"]["predicts_enjoyment"] is False
    assert auto_client.get("/v1/about").json()["model"]["predicts_enjoyment"] is True


@pytest.mark.parametrize(("k", "rule"), [(1, "consensus"), (2, "cover")])
def test_default_rule_depends_on_k(auto_client, auto_recommender, k, rule):
    body = {"members": ["Ann", "Dee"], "k": k}
    schema = response_schemas.ListResponse
    result = post_json(auto_client, "/v1/recommend", body | {"explain": True}, schema)
    assert result["rule"] == rule
    assert result == auto_recommender.recommend(**body).to_dict()


def test_cost_is_that_of_the_default_rule(auto_recommender):
    default, consensus, cover = (
        create_recommend_task(RecommendRequest(members=["Ann"], k=1, rule=rule), auto_recommender)
        for rule in (None, "consensus", "cover")
    )
    assert default.cost == consensus.cost > cover.cost


def test_consensus_redacts_histories_and_keeps_predictions(auto_client):
    body = {"members": ["Ann", "Dee"], "k": 120, "rule": "consensus", "seen": "unless-all"}
    result = post_json(auto_client, "/v1/recommend", body, response_schemas.ListResponse)
    assert len(result["items"]) > 100
    for item in result["items"]:
        assert (item["seen_by"], item["because"], item["gain"]) == ([], {}, None)
        assert item["scores"] == {"Ann": None, "Dee": None}
        assert all(1 < item["predictions"][name]["rating"] < 5 for name in body["members"])


def test_only_explain_notes_that_every_item_was_seen(auto_client, auto_recommender):
    items = auto_recommender.recommend(["Ann"], 120, seen="allow").to_dict()["items"]
    pool = [item["id"] for item in items if item["seen_by"]]
    body = {"members": ["Ann", "Dee"], "k": 1, "pool": pool}
    assert "least seen" in auto_client.post("/v1/recommend", json=body | {"explain": True}).text
    assert auto_client.post("/v1/recommend", json=body).json()["notes"] == []
