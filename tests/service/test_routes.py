"""Responses match the library's results."""

import subprocess
import sys

import numpy as np
import pytest

import evenhand as eh
from evenhand.rules import RULES
from evenhand.service import response_schemas

pytestmark = pytest.mark.xdist_group("service")

SCORES = {
    f"m{member}": {f"i{item}": score for item, score in enumerate(row)}
    for member, row in enumerate(np.random.default_rng(0).random((4, 12)).tolist())
}
FILM, OTHER_FILM = "Signal from Kelvara", "Dust over Cinder Mesa"


def parse_response(response, schema=None):
    assert response.status_code == 200, response.text
    if schema is not None:
        # The ledger's schema has tuples, and its fields are strict already.
        is_strict = "ledger" not in response.json()
        schema.model_validate(response.json(), strict=is_strict, extra="forbid")
    return response.json()


@pytest.mark.parametrize("rule", [rule.name for rule in RULES])
def test_select_matches_library(client, rule):
    response = client.post("/v1/select", json={"scores": SCORES, "k": 3, "rule": rule})
    assert (
        parse_response(response, response_schemas.ListResponse)
        == eh.select(SCORES, 3, rule).to_dict()
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": 3, "rule": "average", "weights": {"Dee": 3}, "scale": "rank", "seen": "drop"},
        {"guests": {"Ève": {FILM: 5, "no such film": 2}, "Ann": {OTHER_FILM: 5}}},
        {
            "vetoes": {"Ann": [FILM]},
            "pins": [OTHER_FILM],
            "caps": {"genre": 2},
            "where": ["year>1990"],
        },
        {"pool": [FILM, OTHER_FILM], "exclude": [OTHER_FILM], "seen": "allow"},
    ],
)
def test_recommend_matches_library(client, recommender, options):
    response = client.post(
        "/v1/recommend", json={"members": ["Ann", "Dee"], "explain": True, **options}
    )
    expected = recommender.recommend(["Ann", "Dee"], **options).to_dict()
    assert parse_response(response, response_schemas.ListResponse) == expected


def test_recommend_applies_guest_history_and_watchlist(client, recommender):
    body = {"guests": {"cy": {}}, "has_seen": {"cy": [FILM]}, "wants": {"cy": [FILM, OTHER_FILM]}}
    result = parse_response(client.post("/v1/recommend", json=body | {"watchlist": "anyone"}))
    assert [item["id"] for item in result["items"]] == [OTHER_FILM]
    rejected = client.post("/v1/recommend", json=body | {"wants": {"di": [FILM]}})
    assert "'di' is in has_seen or wants" in rejected.json()["detail"]


def test_ledger_round_trips_through_requests(client):
    body = {"scores": SCORES, "k": 2}
    first = parse_response(
        client.post("/v1/select", json=body | {"chose": ["i3"], "date": "2026-12-31"})
    )
    ledger = eh.Ledger.from_dict(first["ledger"])
    assert ledger.balances == eh.Ledger().record(eh.select(SCORES, 2), "i3").balances
    second = parse_response(client.post("/v1/select", json=body | {"ledger": first["ledger"]}))
    assert second.pop("ledger") == first["ledger"]
    assert second == eh.select(SCORES, 2, ledger=ledger).to_dict()
    assert "ledger" not in parse_response(client.post("/v1/select", json=body))

    summary = parse_response(
        client.post("/v1/ledger", json={"ledger": first["ledger"]}), response_schemas.LedgerResponse
    )
    assert {row["id"]: row["balance"] for row in summary["standings"]} == ledger.balances
    undone = parse_response(client.post("/v1/ledger", json={"ledger": first["ledger"], "undo": 1}))
    assert undone["ledger"]["evenings"] == undone["standings"] == []


def test_items_route_searches_titles(client):
    found = parse_response(client.get("/v1/items", params={"q": "signal from kelv", "limit": 3}))
    assert found[0] == {"id": FILM, "title": f"{FILM} (1999)"}
    assert len(parse_response(client.get("/v1/items"))) == 10


def test_match_route_matches_export(client):
    export = f"Date,Name,Year,Letterboxd URI,Rating\n2020-01-01,{FILM},1999,u,5\n,Nope,1950,v,2\n"
    matched = parse_response(
        client.post("/v1/match", content=export), response_schemas.MatchResponse
    )
    assert [(item["id"], item["rating"]) for item in matched["matched"]] == [(FILM, 5)]
    assert [entry["entry"] for entry in matched["unmatched"]] == ["Nope (1950)"]


def test_table_route_parses_scores(client):
    table = parse_response(
        client.post("/v1/table", content="member\ta\t7\nann\t1\t\n2\t3\t4"),
        response_schemas.TableResponse,
    )
    assert table["scores"] == {"ann": {"a": 1}, "2": {"a": 3, "7": 4}}
    assert (table["members"], table["items"]) == (["ann", "2"], ["a", "7"])


def test_table_route_forwards_reader_options(client):
    content = "item,Ann,Bén,Cy\na,1,1,2\nb,2,2,1\n".encode("mac_roman")
    query = {"best": "low", "ignore": ["Cy"], "keep": ["Ann"], "encoding": "mac_roman"}
    table = parse_response(
        client.post("/v1/table", content=content, params=query), response_schemas.TableResponse
    )
    assert table["members"] == ["Ann", "Bén"]
    assert table["scores"]["Ann"]["a"] > table["scores"]["Ann"]["b"]
    assert client.post("/v1/table?encoding=punycode", content=content).status_code == 422


def test_rules_and_schema_match_registry(client):
    names = sorted(rule.name for rule in RULES)
    rules = parse_response(client.get("/v1/rules"))
    assert [response_schemas.RuleInfo(**rule).name for rule in rules] == names
    schemas = parse_response(client.get("/openapi.json"))["components"]["schemas"]
    assert schemas["SelectRequest"]["properties"]["rule"]["anyOf"][0]["enum"] == names
    assert parse_response(client.post("/v1/select", json=schemas["SelectRequest"]["examples"][0]))[
        "items"
    ]
    assert parse_response(client.get("/v1/about"), response_schemas.AboutResponse)["model"][
        "genres"
    ] == [
        "0ish",
        "1ish",
    ]


def test_metrics_use_route_templates(client):
    client.get("/a-secret-path")
    client.post("/v1/select", json={})
    text = client.get("/metrics").text
    assert 'evenhand_requests_total{route="/v1/select",status="422"}' in text
    assert "secret" not in text


def test_log_omits_request_content(server):
    server.client.get("/v1/items?q=a-secret")
    server.client.post("/v1/recommend", json={"members": ["a-secret"]})
    assert "secret" not in server.log


def test_generated_requests_cause_no_server_error(server, tmp_path):
    options = "--checks not_a_server_error,response_schema_conformance -n 30 --seed 1"
    # Without a room's token, its routes only return 401. Feedback would change the shared model.
    options += " --exclude-path-regex room_id|feedback|users"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
    run = subprocess.run(
        [*command, *options.split(), "--phases", "examples,fuzzing"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert "Traceback" not in server.log


def test_metrics_label_lists_by_rule_name(client):
    response = client.post("/v1/select", json={"scores": SCORES, "rule": "gfar:depth=7"})
    assert len(response.headers["x-list-id"]) == 32
    text = client.get("/metrics").text
    assert 'evenhand_list_seconds_count{route="/v1/select",rule="gfar"}' in text
    assert "depth" not in text
