"""Stored groups, choices and influence over HTTP."""

import pytest
from fastapi.testclient import TestClient

from evenhand.service import limits, response_schemas
from evenhand.service.access import AccessPolicy
from evenhand.service.app import create_app

pytestmark = pytest.mark.xdist_group("service")

FILM = "Signal from Kelvara"


@pytest.fixture(scope="module")
def group_recommender(recommender):
    groups = {
        "household": ["Ann", "Dee", "newcomer"],
        "pair": ["Ann", "leaver"],
        "alone": ["leaver"],
    }
    return recommender.update(groups=groups, choices={"household": recommender.items.ids[:3]})


@pytest.fixture(scope="module")
def group_client(group_recommender, tmp_path_factory):
    """An application in this process. Its lifespan does not run, which saves a warm-up."""
    directory = tmp_path_factory.mktemp("groups")
    group_recommender.save(path := directory / "model.evenhand")
    return TestClient(create_app(path, AccessPolicy(False), f"sqlite:///{directory}/live.sqlite"))


def post_json(client, path, **body):
    return client.post(f"/v1/{path}", json=body)


@pytest.mark.parametrize(
    "options",
    [{}, {"members": ["Dee"]}, {"influence": "predict"}, {"influence": "compensate"}],
)
def test_recommend_matches_library(group_client, group_recommender, options):
    options |= {"group": "household", "choices": [group_recommender.items.ids[40]]}
    result = post_json(group_client, "recommend", explain=True, **options).json()
    response_schemas.ListResponse.model_validate(result, strict=True, extra="forbid")
    assert result == group_recommender.recommend(**options).to_dict()


@pytest.mark.parametrize(
    "options", [{}, {"influence": "predict"}, {"watchlist": "everyone", "wants": {"zed": [FILM]}}]
)
def test_only_explain_reveals_roster_choices_and_influence(
    group_client, group_recommender, options
):
    body = {"group": "household", "guests": {"zed": {}}, **options}
    redacted, explained = (
        post_json(group_client, "recommend", explain=explain, **body) for explain in (False, True)
    )
    assert "Ann" in explained.text
    for secret in ("Ann", '"Dee"', "newcomer", "influence", *group_recommender.items.ids[:3]):
        assert secret not in redacted.text
    if "watchlist" not in options:
        result = redacted.json()
        response_schemas.ListResponse.model_validate(result, strict=True, extra="forbid")
        expected_ids = [item["id"] for item in explained.json()["items"]]
        assert [item["id"] for item in result["items"]] == expected_ids
        assert (result["members"][0]["weight"] is None) == ("influence" in options)


def test_influence_matches_library(group_client, group_recommender):
    choices = group_recommender.items.ids[:4]
    for body in ({"group": "household"}, {"members": ["Ann", "Dee"], "choices": choices}):
        result = post_json(group_client, "influence", explain="group" in body, **body).json()
        response_schemas.InfluenceResponse.model_validate(result, strict=True, extra="forbid")
        assert result["members"] == group_recommender.estimate_influence(**body).to_dicts()


@pytest.mark.parametrize(
    ("path", "body", "expected"),
    [
        ("recommend", {"group": "househol"}, "Unknown group: 'househol'. Check"),
        ("influence", {"group": "househol", "explain": True}, "Unknown group: 'househol'. Check"),
        ("influence", {"group": "household"}, "'household' shows stored users' data"),
        ("recommend", {"group": "household", "chose": [1]}, "members of the group 'household'"),
        ("recommend", {"group": "household", "weights": {"Anne": 2}}, "'Anne'. Give"),
        ("recommend", {"group": "household", "choices": ["nonesuch"]}, "'nonesuch'"),
        ("recommend", {"choices": [1] * (limits.MAX_CHOICE_COUNT + 1)}, "at most 10000"),
        ("recommend", {"group": "household", "rule": "my_rules.py:function"}, "rule"),
        ("influence", {}, "members, got 0"),
    ],
)
def test_invalid_request_is_rejected(group_client, path, body, expected):
    response = post_json(group_client, path, **body)
    assert response.status_code == 422
    assert expected in response.json()["detail"]


def test_deleted_user_leaves_rosters(group_client):
    client = group_client
    assert client.delete("/v1/users/leaver").status_code == 200
    result = post_json(client, "recommend", group="pair", explain=True).json()
    assert [member["id"] for member in result["members"]] == ["Ann"]
    assert post_json(client, "recommend", group="alone").status_code == 422
