"""Write models, a ledger and their expected results with the evenhand that is importable.

Usage: python generate.py OUTPUT_DIRECTORY. Run it with a release's code before a stored format
changes. The files of an earlier release are never regenerated.
"""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl

import evenhand as eh

USER_COUNT, ITEM_COUNT, HISTORY_LENGTH = 60, 36, 14
ITEM_IDS = list(range(101, 101 + ITEM_COUNT))
USER_IDS = [f"u{index}" for index in range(USER_COUNT)]
MEMBERS = USER_IDS[:3]
CATALOG = pl.DataFrame(
    {
        "id": ITEM_IDS,
        "title": [f"Voyage {item} ({item + 1870})" for item in ITEM_IDS],
        "genres": [("Comedy", "Drama|War", "Horror")[item % 3] for item in ITEM_IDS],
    }
)


def generate_interactions(user_vectors, item_vectors, rng):
    rows = []
    for user, affinities in zip(USER_IDS, user_vectors @ item_vectors.T, strict=True):
        ranked = np.argsort(-affinities + 2 * rng.normal(size=ITEM_COUNT))
        ratings = np.clip(np.round(2.8 + affinities / 2), 1, 5)
        rows += [(user, ITEM_IDS[index], ratings[index]) for index in ranked[:HISTORY_LENGTH]]
    return pl.DataFrame(rows, schema=["user", "item", "rating"], orient="row")


def build_models():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(USER_COUNT, 4)), rng.normal(size=(ITEM_COUNT, 4))
    ratings = generate_interactions(*vectors, rng)
    plays = ratings.select("user", "item", plays=(pl.col("rating") ** 3).cast(pl.Int64))
    is_held_out = pl.int_range(pl.len()) % 4 == 0
    ids = {"user_ids": USER_IDS, "item_ids": ITEM_IDS, "items": CATALOG}
    for name in ("auto", "als", "ease", "knn", "popular"):
        yield f"{name}-ratings", eh.fit(ratings, name, CATALOG)
        yield f"{name}-plays", eh.fit(plays, name, CATALOG)
    yield "auto-ease-als", eh.fit(ratings, "auto:blend=ease+als", CATALOG)
    yield "auto-fallback-ease", eh.fit(ratings.head(8 * HISTORY_LENGTH), "auto", CATALOG)
    one_per_user = ratings.unique("user", keep="first", maintain_order=True)
    yield "auto-fallback-popular", eh.fit(one_per_user, "auto", CATALOG)
    yield "ease-no-catalogue", eh.fit(ratings, "ease")
    yield "wrapped", eh.wrap(vectors, ratings, **ids)
    train, held_out = ratings.filter(~is_held_out), ratings.filter(is_held_out)
    yield "wrapped-calibrated", eh.wrap(vectors, train, held_out=held_out, **ids)


def record_result(model, request, ledger=None):
    result = model.recommend(**request, seen="unless-all", ledger=ledger)
    scores = [item["scores"] for item in result.to_dict()["items"]]
    return {"request": request, "items": result.items, "titles": result.titles, "scores": scores}


def get_default_rule(model):
    return model.recommend(MEMBERS, k=1, seen="unless-all").to_dict()["rule"]


def record_results(model):
    guests = {"guest": dict(zip(map(str, model.items.ids[:4]), [5, 4, 1, 5], strict=True))}
    requests = [
        {"members": MEMBERS, "k": ITEM_COUNT, "rule": "average"},
        {"members": MEMBERS, "k": 5, "rule": "gfar"},
        {"members": MEMBERS[:2], "guests": guests, "k": 10, "rule": "gfar"},
        {"members": MEMBERS[:2], "guests": guests, "k": 5, "rule": get_default_rule(model)},
    ]
    return [record_result(model, request) for request in requests]


def write_ledger(model, path):
    ledger = eh.Ledger()
    for day, members in enumerate([MEMBERS, MEMBERS[:2], MEMBERS, MEMBERS], 1):
        result = model.recommend(members, k=3, rule="catch-up", seen="unless-all", ledger=ledger)
        ledger = ledger.record(result, result.items[: 1 + day % 2], date=f"2026-01-0{day}")
    ledger = ledger.undo().save(path)
    request = {"members": MEMBERS, "k": 10, "rule": "catch-up"}
    return {"balances": ledger.balances, "result": record_result(model, request, ledger)}


def write_fixtures(output_directory):
    for name, model in build_models():
        model.save(path := output_directory / f"{name}.evenhand")
        print(name, get_default_rule(model), path.stat().st_size, *model.notes)
        path.with_suffix(".json").write_text(json.dumps(record_results(eh.load(path))) + "\n")
    model = eh.load(output_directory / "als-ratings.evenhand")
    expected = write_ledger(model, output_directory / "ledger.json")
    (output_directory / "ledger-expected.json").write_text(json.dumps(expected) + "\n")


def write_enjoyment_fixture(output_directory):
    """Write a model with enough ratings for all three calibration networks."""
    rng = np.random.default_rng(0)
    item_vectors = rng.normal(size=(ITEM_COUNT, 4))
    parts = [
        generate_interactions(rng.normal(size=(USER_COUNT, 4)), item_vectors, rng) for _ in "ab"
    ]
    ratings = pl.concat([parts[0], parts[1].with_columns(pl.col("user") + "b")])
    eh.fit(ratings, "auto:blend=ease", CATALOG).save(
        path := output_directory / "enjoyment.evenhand"
    )
    model = eh.load(path)
    expected = {
        "result": record_result(model, {"members": MEMBERS, "k": 5, "rule": "consensus"}),
        "predictions": model.predict(MEMBERS, ITEM_IDS[:4]).drop("member", "item").rows(),
    }
    path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


def write_groups_fixture(output_directory):
    """Write a model with enough choices for the hidden layer of the choice model."""
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(USER_COUNT, 4)), rng.normal(size=(ITEM_COUNT, 4))
    groups = {f"g{index}": [*USER_IDS[index : index + 2], "new"] for index in range(USER_COUNT)}
    choices = {
        name: rng.choice([*ITEM_IDS[index % 3 :: 3], 999], 7, replace=False).tolist()
        for index, name in enumerate(groups)
    }
    ratings = generate_interactions(*vectors, rng)
    model = eh.fit(ratings, "ease", CATALOG, groups=groups, choices=choices)
    model.save(path := output_directory / "groups.evenhand")
    requests = [{"group": "g0"}, {"members": MEMBERS}, {"members": MEMBERS, "choices": [101, 999]}]
    expected = [record_result(eh.load(path), request | {"k": 5}) for request in requests]
    path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    write_fixtures(Path(sys.argv[1]))
    write_enjoyment_fixture(Path(sys.argv[1]))
    write_groups_fixture(Path(sys.argv[1]))
