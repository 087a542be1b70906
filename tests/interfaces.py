"""Random options, and the check that an interface gives the results of `recommend`."""

import warnings

import numpy as np
import polars as pl

import evenhand as eh

GROUPS = {0: [3], 1: [5, 1], 2: [7, 2, 9]}
GROUP_ROWS = pl.DataFrame(
    [(group, member) for group, members in GROUPS.items() for member in members],
    schema=["group", "member"],
    orient="row",
)
_OPTION_VALUES = {
    "rule": [
        *("cover", "gfar", "average", "borda", "ep-fuzzda", "fai", "average-without-misery"),
        *("consensus", "consensus:diversity=3", "catch-up"),
    ],
    "seen": ["unless-disliked", "unless-all", "drop", "allow"],
    "scale": ["minmax", "rank"],
    "exclude": [[1, 2], ["Film 4", "No such film"]],
    "pool": [[*range(10, 100), "Nor this"]],
    "where": [["genre!=a"], ["length>=20"]],
    "caps": [{"genre": 1}],
}


def fit_recommender():
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((90, 120)) < 0.1)
    ratings = pl.DataFrame({"user": users, "item": items, "rating": rng.integers(1, 6, len(users))})
    catalog = pl.DataFrame(
        {"item": item, "title": f"Film {item}", "genre": "abcde"[item % 5], "length": item or None}
        for item in range(120)
    )
    return eh.fit(ratings, "auto:blend=ease", items=catalog)


def generate_options(recommender, count):
    rng = np.random.default_rng(1)
    # The last group has seen all of this pool, so `consensus` falls back to the least seen.
    histories = recommender.histories.select_rows(np.array(GROUPS[2]))
    yield {"k": 4, "rule": "consensus", "pool": np.unique(histories.indices).tolist()}
    for _ in range(count):
        options = {
            name: values[rng.integers(len(values))]
            for name, values in _OPTION_VALUES.items()
            if rng.random() < 0.5
        }
        if options.get("rule", "cover") == "cover":
            options.pop("scale", None)
        yield {"k": int(rng.integers(1, 5)), **options}


def record_warnings(recommend_many):
    """Call a function that returns rows of group, rank and item, and add its warnings."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        rows = recommend_many()
    return rows, [str(entry.message) for entry in caught if entry.category is UserWarning]


def assert_matches_single_group(recommender, run_interface, option_count):
    """`run_interface(options)` returns the rows for `GROUPS`, and the warnings."""
    warning_count = 0
    for options in generate_options(recommender, option_count):
        results = {name: recommender.recommend(group, **options) for name, group in GROUPS.items()}
        expected = [
            (group, rank, item)
            for group, result in results.items()
            for rank, item in enumerate(result.items, 1)
        ]
        rows, messages = run_interface(options)
        assert sorted(rows) == expected, options
        for result in results.values():
            notes = [note for note in result.notes if "least seen" not in note]
            assert notes == list(messages), options
        warning_count += len(messages)
    assert warning_count
