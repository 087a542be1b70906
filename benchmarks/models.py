"""Each model's training time against its fastest baseline, and its recommendation latency."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from als import to_csr_matrix
from evaluation import to_pandas_frame
from grouprec import Dataset, aggregators, backends
from implicit.nearest_neighbours import CosineRecommender
from irspack import CosineKNNRecommender, DenseSLIMRecommender, TopPopRecommender
from selection import K, sample_groups, score_users
from timing import (
    EVENHAND,
    Measurement,
    format_megabytes,
    get_data_directory,
    measure_process,
    print_measurements,
    time_call,
    time_interleaved,
)

import evenhand as eh

FILES = {"ml-100k": "u.data", "ml-1m": "ratings.dat"}


def build_baselines(interactions):
    """Return each baseline's fit function, on data already in its native format."""
    dataset, matrix = (
        Dataset(to_pandas_frame(interactions)),
        to_csr_matrix(interactions).astype(float),
    )
    return {
        "popular": {
            "grouprec": lambda: backends.Popularity().fit(dataset),
            "irspack": lambda: TopPopRecommender(matrix).learn(),
        },
        "knn": {
            "grouprec": lambda: backends.ItemKNN(100).fit(dataset),
            "implicit": lambda: CosineRecommender(100).fit(matrix, show_progress=False),
            "irspack": lambda: CosineKNNRecommender(matrix, top_k=100).learn(),
        },
        "ease": {
            "grouprec": lambda: backends.EASE().fit(dataset),
            "irspack": lambda: DenseSLIMRecommender(matrix).learn(),
        },
    }


def measure_fit(name, data, model, baselines):
    # A new matrix object for each fit, since a matrix caches its item statistics.
    evenhand_seconds, *baseline_seconds = time_interleaved(
        lambda: eh.fit(replace(data, matrix=replace(data.matrix)), model),
        *baselines.values(),
        rounds=3,
    )
    fastest, *others = sorted(zip(baseline_seconds, baselines, strict=True))
    note = ", ".join(
        f"{seconds / evenhand_seconds:.1f}× {baseline}" for seconds, baseline in others
    )
    return Measurement(f"`fit`, `{model}`, {name}", evenhand_seconds, *fastest, note)


def measure_recommend(name, recommender):
    groups = sample_groups(len(recommender.users), 50, 8)
    members = [recommender.users.get_ids(group) for group in groups]
    baseline = aggregators.get("GFAR")
    tables = [np.nan_to_num(score_users(recommender, group)).astype(float) for group in groups]
    evenhand_seconds, baseline_seconds = time_interleaved(
        lambda: [recommender.recommend(group, K).items for group in members],
        lambda: [baseline.aggregate(table, K) for table in tables],
        rounds=3,
    )
    workload = f"`recommend`, 8 members, `{recommender.model}`, {name}"
    return Measurement(
        workload,
        evenhand_seconds / len(groups),
        baseline_seconds / len(groups),
        "GFAR without scoring",
    )


def run_benchmarks():
    for name, file in FILES.items():
        path = get_data_directory() / name / file
        data = eh.read_interactions(path)
        baselines_by_model = build_baselines(data.matrix)
        for model, baselines in baselines_by_model.items():
            yield measure_fit(name, data, model, baselines)
        for model in ("popular", "knn", "ease", "als"):
            yield measure_recommend(name, eh.fit(data, model))
        with tempfile.TemporaryDirectory() as temporary_directory:
            model_path = Path(temporary_directory, "auto.evenhand")
            seconds, peak_bytes = measure_process(EVENHAND, "fit", path, "-o", model_path)
            yield Measurement(
                f"`evenhand fit`, `auto`, {name}",
                seconds,
                note=f"{format_megabytes(peak_bytes)} peak",
            )
            yield measure_recommend(name, eh.load(model_path))
        # One round, since the process above has compiled the kernels.
        (ease_seconds,) = time_interleaved(baselines_by_model["ease"]["irspack"], rounds=1)
        seconds = time_call(partial(eh.fit, data))
        note = f"{seconds / ease_seconds:.1f} times as long"
        yield Measurement(f"`fit`, `auto`, {name}", seconds, ease_seconds, "irspack's EASE", note)


if __name__ == "__main__":
    print_measurements(run_benchmarks())
