"""The quality and cost of `consensus`, `predict` and `choose_questions`, through the public API."""

import argparse
import warnings

import numpy as np
import polars as pl
from timing import format_duration, get_data_directory, print_table, time_call, time_interleaved

import evenhand as eh

LIKED, DISLIKED = 4, 2
GROUP_SIZE, MIN_COMMON_COUNT, MAX_HIDDEN_COUNT, GROUPING_ROUND_COUNT = 3, 6, 10, 3
FACTOR_COUNT, SWEEP_COUNT, BIAS_PENALTY = 20, 10, 5
# The factors' L2 penalty: 5 gives an RMSE of about 0.83 on ml-1m, and 15 is about the best.
BASELINE_PENALTIES = (5, 15)
NEWCOMER_COUNT, ANSWER_COUNT, GUEST_LENGTHS = 400, 10, (0, 3, 8)


def read_ratings(path):
    """Return users × items ratings, with 0 for unrated. The indices serve as ids."""
    matrix = eh.read_interactions(path).matrix
    ratings = np.zeros((len(matrix), matrix.item_count), np.float32)
    ratings[matrix.row_indices, matrix.indices] = matrix.values
    return ratings


def fit_model(train, model="auto"):
    users, items = np.nonzero(train)
    return eh.fit(
        pl.DataFrame({"user": users, "item": items, "rating": train[users, items]}), model
    )


def fit_baseline(train, penalty):
    """Return the users × items predictions of biased matrix factorisation, fitted by ALS."""
    rng, mean = np.random.default_rng(0), train[train > 0].mean()
    factors = [rng.normal(0, 0.1, (count, FACTOR_COUNT + 1)) for count in train.shape]
    ridge = np.diag([penalty] * FACTOR_COUNT + [BIAS_PENALTY])
    sides = [[(np.flatnonzero(row), row[row > 0]) for row in rows] for rows in (train, train.T)]
    for side in (0, 1) * SWEEP_COUNT:
        design, offsets = factors[1 - side].copy(), mean + factors[1 - side][:, -1]
        design[:, -1] = 1
        for row, (columns, values) in enumerate(sides[side]):
            vectors = design[columns]
            factors[side][row] = np.linalg.solve(
                vectors.T @ vectors + ridge, (values - offsets[columns]) @ vectors
            )
    users, items = factors
    return (mean + users[:, :-1] @ items[:, :-1].T + users[:, -1:] + items[:, -1]).clip(1, 5)


def hide_co_rated(train, rng):
    """Zero some common items of disjoint groups in `train`. Return each group with its items."""
    cases, ungrouped = [], np.flatnonzero(train.any(axis=1))
    for _ in range(GROUPING_ROUND_COUNT):
        shuffled = rng.permutation(ungrouped)[len(ungrouped) % GROUP_SIZE :]
        for group in shuffled.reshape(-1, GROUP_SIZE):
            common = np.flatnonzero(train[group].all(axis=0))
            if len(common) >= MIN_COMMON_COUNT:
                cases.append((group, rng.permutation(common)[:MAX_HIDDEN_COUNT]))
                train[np.ix_(*cases[-1])] = 0
        ungrouped = np.setdiff1d(ungrouped, [group for group, _ in cases])
    return cases


def compute_rmse(predicted, actual):
    return np.sqrt(np.mean((np.asarray(predicted) - np.asarray(actual)) ** 2))


def compute_calibration_error(predicted, observed):
    """Return the expected calibration error, over ten bins of equal width."""
    bins = np.minimum(predicted * 10, 9).astype(int)
    return np.abs(np.bincount(bins, predicted - observed)).sum() / len(bins)


def format_accuracy(frame):
    """Return the RMSE and both calibration errors of predictions with a column `actual`."""
    rating, p_like, p_dislike, actual = (
        frame["rating", "p_like", "p_dislike", "actual"].to_numpy().T
    )
    return (
        f"{compute_rmse(rating, actual):.4f}",
        f"{compute_calibration_error(p_like, actual >= LIKED):.4f}",
        f"{compute_calibration_error(p_dislike, actual <= DISLIKED):.4f}",
    )


def predict_for_guests(recommender, histories, tests):
    return pl.concat(
        recommender.predict([], list(test), {"guest": history}).with_columns(
            actual=pl.Series(list(test.values()))
        )
        for history, test in zip(histories, tests, strict=True)
    )


def collect_answers(get_questions, known, max_round_count):
    """Ask in rounds, until `ANSWER_COUNT` of the items are in `known`. Also count the questions."""
    answers, skipped = {}, []
    for _ in range(max_round_count):
        for item in get_questions(answers, skipped):
            if item in known:
                answers[item] = known[item]
            else:
                skipped.append(item)
            if len(answers) == ANSWER_COUNT:
                return answers, len(answers) + len(skipped)
    return answers, len(answers) + len(skipped)


def split_newcomers(rows, rng):
    """Return each row's `{item: rating}` that may be revealed (70%), and those to predict."""
    known, tests = [], []
    for row in rows:
        items = rng.permutation(np.flatnonzero(row)).tolist()
        test_count = round(0.3 * len(items))
        known.append({item: float(row[item]) for item in items[test_count:]})
        tests.append({item: float(row[item]) for item in items[:test_count]})
    return known, tests


def measure_questions(recommender, popularity, known, tests):
    by_popularity = np.argsort(-popularity, kind="stable").tolist()

    def get_popular(answers, skipped):
        return by_popularity[len(answers) + len(skipped) :][:ANSWER_COUNT]

    def get_chosen(answers, skipped):
        return recommender.choose_questions(answers, ANSWER_COUNT, skipped=skipped)["item"]

    rows = []
    for label, round_count in ("Ten answers", 20), ("Ten questions", 1):
        for name, get_questions in ("most popular", get_popular), ("chosen", get_chosen):
            sessions = [collect_answers(get_questions, user, round_count) for user in known]
            answers, question_counts = zip(*sessions, strict=True)
            rmse = format_accuracy(predict_for_guests(recommender, answers, tests))[0]
            counts = np.mean(question_counts), np.mean(list(map(len, answers)))
            rows.append([f"{label}, {name}", rmse, *(f"{count:.1f}" for count in counts)])
    print_table(["Newcomers", "RMSE", "Questions", "Answers"], rows)


def measure_co_rated(ratings, rng):
    train, newcomers = ratings.copy(), rng.permutation(len(ratings))[:NEWCOMER_COUNT]
    train[newcomers] = 0
    cases = hide_co_rated(train, rng)
    recommender, is_known = fit_model(train), train.any(axis=0)
    cases = [(group, items[is_known[items]]) for group, items in cases]
    actual = np.concatenate([ratings[np.ix_(*case)].ravel() for case in cases])
    predicted = pl.concat(recommender.predict(g.tolist(), items.tolist()) for g, items in cases)

    def score_choices(choices):
        chosen = ratings[np.array([group for group, _ in cases]), np.array(choices)[:, None]]
        return (chosen <= DISLIKED).any(axis=1).mean(), (chosen >= LIKED).all(axis=1).mean()

    results = {}
    for rule in "consensus", "cover":
        lists = [recommender.recommend(g.tolist(), 1, rule, pool=i.tolist()) for g, i in cases]
        rmse = compute_rmse(predicted["rating"], actual) if rule == "consensus" else np.nan
        results[rule] = *score_choices([result.items[0] for result in lists]), rmse
    for penalty in BASELINE_PENALTIES:
        scores = fit_baseline(train, penalty)
        blocks = [scores[np.ix_(*case)] for case in cases]
        choices = [
            i[block.mean(axis=0).argmax()] for (_, i), block in zip(cases, blocks, strict=True)
        ]
        name = f"biased MF, L2 {penalty}"
        results[name] = *score_choices(choices), compute_rmse(np.concatenate(blocks, None), actual)
        results[f"consensus ÷ {name}"] = np.divide(results["consensus"], results[name])
    print_results(
        [f"{len(cases):,} groups", "Someone disliked it", "All liked it", "RMSE"], results
    )

    known, tests = split_newcomers(ratings[newcomers] * is_known, rng)
    rows = [["Members", *format_accuracy(predicted.with_columns(actual=actual))]]
    for length in GUEST_LENGTHS:
        histories = [dict(list(history.items())[:length]) for history in known]
        frame = predict_for_guests(recommender, histories, tests)
        rows.append([f"Guests with {length} ratings", *format_accuracy(frame)])
    print_table(["Predictions", "RMSE", "P(like) error", "P(dislike) error"], rows)
    measure_questions(recommender, (train > 0).sum(axis=0), known, tests)


def print_results(header, results):
    rows = ([name, *(f"{value:.4f}" for value in values)] for name, values in results.items())
    print_table(header, rows)


def get_listed_ratings(recommender, test, groups, k, rule, seen):
    """Return the ratings in `test` of each group's list, as groups × members × ranks."""
    lists = recommender.recommend_many(groups, k, rule, seen=seen)["item"].to_numpy()
    return test[groups[:, :, None], lists.reshape(len(groups), 1, k)]


def sample_groups(user_count, size, count, rng):
    return np.array([rng.choice(user_count, size, replace=False) for _ in range(count)])


def measure_open_catalog(ratings, rng):
    test = ratings * (rng.random(ratings.shape) < 0.2)
    recommender, als = fit_model(ratings - test), fit_model(ratings - test, "als")
    groups, results = sample_groups(len(ratings), GROUP_SIZE, 6000, rng), {}
    for rule in "cover", "consensus":
        listed = get_listed_ratings(recommender, test, groups, 10, rule, "drop")
        dislike_share = (listed[listed > 0] <= DISLIKED).mean()
        results[rule] = (listed >= LIKED).sum() / groups.size, dislike_share
    results["ratio"] = np.divide(results["consensus"], results["cover"])
    print_results(["Open catalogue", "Likes a member", "Dislike share"], results)

    groups, results = sample_groups(len(ratings), 8, 10_000, rng), {}
    has_likes = (test >= LIKED).any(axis=1)[groups]
    for seen in "unless-all", "unless-disliked":
        cover, gfar = (
            (has_likes & (get_listed_ratings(model, test, groups, 20, rule, seen) < LIKED).all(2))
            for model, rule in ((recommender, "cover"), (als, "gfar"))
        )
        results[seen] = cover.mean(), gfar.mean(), cover.mean() / gfar.mean()
    print_results(["zRecall", "cover on auto", "gfar on als", "Ratio"], results)


def measure_random_exposure():
    directory = get_data_directory() / "coat"
    train, test = (np.loadtxt(directory / f"{name}.ascii") for name in ("train", "test"))
    recommender, results = fit_model(train), {}
    pools = [np.flatnonzero(row).tolist() for row in test * (train == 0) * train.any(axis=0)]
    for rule in "cover", "consensus":
        chosen = np.array(
            [
                test[user, recommender.recommend([user], 1, rule, pool=pool).items[0]]
                for user, pool in enumerate(pools)
            ]
        )
        results[rule] = (chosen <= DISLIKED).mean(), (chosen >= LIKED).mean()
    print_results([f"coat, {len(pools)} users", "Disliked", "Liked"], results)


def measure_speed(path):
    data, fitted = eh.read_interactions(path), []
    fit_model(np.loadtxt(get_data_directory() / "coat" / "train.ascii"))  # Loads the kernels.
    total = time_call(lambda: fitted.append(eh.fit(data)))
    scorer = time_call(lambda: eh.models.Auto().fit(data.matrix, data.scale, 0, lambda _: None))
    recommender, users = fitted[0], data.users.series.to_list()
    timings = {"fit, against the interest model alone": (total, scorer)}
    for size in 3, 8:
        timings[f"A consensus list for {size}, against cover"] = time_interleaved(
            lambda members=users[:size]: recommender.recommend(members, 10, "consensus"),
            lambda members=users[:size]: recommender.recommend(members, 10, "cover"),
        )
    rows = (
        [name, *map(format_duration, pair), f"{pair[0] / pair[1]:.2f}×"]
        for name, pair in timings.items()
    )
    print_table(["Workload", "Time", "Baseline", "Ratio"], rows)


def main():
    path = get_data_directory() / "ml-1m" / "ratings.dat"
    parser = argparse.ArgumentParser(description=__doc__)
    sections = {
        "co-rated": lambda rng: measure_co_rated(read_ratings(path), rng),
        "open": lambda rng: measure_open_catalog(read_ratings(path), rng),
        "coat": lambda _: measure_random_exposure(),
        "speed": lambda _: measure_speed(path),
    }
    parser.add_argument("sections", nargs="*", choices=list(sections))
    parser.add_argument("--seed", type=int, default=101)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "'guest' has no ratings")
    for name in arguments.sections or sections:
        sections[name](np.random.default_rng(arguments.seed))


if __name__ == "__main__":
    main()
