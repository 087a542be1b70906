"""Stored users' histories and ids stay out of responses."""

import polars as pl
import pytest

import evenhand as eh
from evenhand.results.recommendation import build_redacted_dict
from evenhand.service import response_schemas

pytestmark = pytest.mark.xdist_group("service")

FILM = "Signal from Kelvara"


@pytest.mark.parametrize("seen", [None, "allow", "unless-all"])
def test_only_explain_reveals_a_stored_users_history(client, seen):
    members = ["Ann", "Dee"]
    guests = {"zed": {FILM: 5}, members[0]: {FILM: 4}}
    body = {"members": members, "guests": guests, "k": 500, "seen": seen}
    redacted = client.post("/v1/recommend", json=body).json()
    explained = client.post("/v1/recommend", json=body | {"explain": True}).json()
    response_schemas.ListResponse.model_validate(redacted, strict=True, extra="forbid")
    assert any(members[1] in item["seen_by"] for item in explained["items"])
    assert any(members[1] in item["because"] for item in explained["items"])
    for item in explained["items"]:
        item["seen_by"] = ["zed"] * ("zed" in item["seen_by"])
        item["because"] = {name: item["because"][name] for name in item["because"].keys() & {"zed"}}
        item["scores"] = dict.fromkeys(members) | {"zed": item["scores"]["zed"]}
        item["gain"] = None
    assert redacted == explained


def test_integer_id_is_redacted():
    ratings = pl.DataFrame({"user": [7, 7, 8, 8, 9], "item": [*"abbcd"], "rating": [5, 4, 5, 4, 1]})
    result = eh.fit(ratings, "popular").recommend([7, 8], seen="allow")
    assert any(7 in item["seen_by"] for item in result.to_dict()["items"])
    for private_ids, expected_viewers in ({"7"}, {8}), ({"7", "8"}, set()):
        items = build_redacted_dict(result, private_ids)["items"]
        assert {member for item in items for member in item["seen_by"]} == expected_viewers
        assert all(item["scores"]["7"] is None and item["gain"] is None for item in items)


def test_only_explain_counts_seen_items_in_an_error(client, recommender):
    items = recommender.recommend(["Ann"], 500, seen="allow").to_dict()["items"]
    body = {"members": ["Ann"], "pool": [item["id"] for item in items if item["seen_by"]][:3]}
    assert "3 seen by" in client.post("/v1/recommend", json=body | {"explain": True}).text
    response = client.post("/v1/recommend", json=body)
    assert response.status_code == 422
    assert "seen by" not in response.text


def test_guests_are_not_redacted(client, recommender):
    body = {"guests": {"zed": {FILM: 5}}}
    assert client.post("/v1/recommend", json=body).json() == recommender.recommend(**body).to_dict()


@pytest.mark.parametrize(
    "body",
    [
        {"members": ["Anne"]},
        {"members": ["Anne"], "explain": True},
        {"members": ["Ann"], "weights": {"Anne": 2}},
        {"members": ["Ann"], "vetoes": {"Anne": [FILM]}},
    ],
)
def test_error_suggests_no_user_id(client, body):
    response = client.post("/v1/recommend", json=body)
    assert response.status_code == 422
    assert "'Anne'" in response.text
    assert "'Ann'" not in response.text


def test_ledger_note_suggests_no_user_id(client, recommender):
    ledger = eh.Ledger().record(recommender.recommend(["Ann", "Dee"]), FILM)
    body = {"members": ["Dee"], "guests": {"Anne": {FILM: 5}}}
    assert "Did you mean 'Ann'" in " ".join(recommender.recommend(**body, ledger=ledger).notes)
    notes = client.post("/v1/recommend", json=body | {"ledger": ledger.to_dict()}).json()["notes"]
    assert "'Anne'" in " ".join(notes)
    assert "'Ann'" not in " ".join(notes)
