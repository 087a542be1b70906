from pathlib import Path

import numpy as np
import polars as pl
import pytest

import evenhand as eh


@pytest.fixture(scope="session")
def ratings():
    """60 users and 40 items, of which some users have seen most."""
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((60, 40)) < rng.uniform(0.2, 0.9, (60, 1)))
    return pl.DataFrame({"user": users, "item": items, "rating": rng.integers(1, 6, len(users))})


@pytest.fixture(scope="session")
def catalog():
    return pl.DataFrame(
        [
            {"item": index, "title": f"Film {index}", "genre": "abcde"[index % 5]}
            for index in range(40)
        ]
    )


@pytest.fixture(scope="session")
def model(ratings, catalog):
    return eh.fit(ratings, "als:factors=4", items=catalog)


@pytest.fixture(scope="session")
def make_rows():
    """Rows of `count` groups of 1 to 6 members, with weights, some of them 0."""

    def make_member_rows(count, seed=0):
        rng = np.random.default_rng(seed)
        sizes = rng.integers(1, 7, count)
        members = np.concatenate([rng.choice(60, size, replace=False) for size in sizes])
        weights = rng.integers(0, 4, len(members)).astype(float)
        weights[np.cumsum(sizes) - 1] += 1
        groups = np.repeat(np.arange(count), sizes)
        return pl.DataFrame({"group": groups, "member": members, "weight": weights})

    return make_member_rows


@pytest.fixture(scope="session")
def recommend_each():
    """Expected output rows: call `recommend(members, weights)` per group, in input order."""

    def compute_rows(rows, recommend):
        expected = []
        for (label,), members in rows.group_by("group", maintain_order=True):
            weights = members["weight"].to_list() if "weight" in members else None
            items = recommend(members["member"].to_list(), weights).items
            expected += [(label, rank, item) for rank, item in enumerate(items, 1)]
        return expected

    return compute_rows


@pytest.fixture
def small_blocks(monkeypatch):
    """Shrink the block sizes, so that a few hundred rows exercise the out-of-core paths."""
    monkeypatch.setattr("evenhand.data.tables.streaming.BLOCK_ROWS", 40)
    monkeypatch.setattr("evenhand.data.tables.streaming.BLOCK_BYTES", 300)
    monkeypatch.setattr("evenhand.batch.spool._MAX_SPOOL_COUNT", 3)


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path()
