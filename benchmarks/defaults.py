"""The defaults against gfar on the paper's als, as ratios on the same splits and groups."""

import argparse
from pathlib import Path

import polars as pl
from timing import get_data_directory, print_table

import evenhand as eh
from evenhand.evaluation.experiment import Design, run

FILES = {
    "ml-1m": "ratings.dat",
    "ml-100k": "u.data",
    "ml-latest-small": "ratings.csv",
    "lastfm-2k": "user_artists.dat",
}
METRICS = ("zrecall", "recall_mean", "ndcg_mean", "dfh_mean", "recall_min", "ndcg_min", "dfh_min")
KINDS = ("random", "similar", "divergent")
BASELINE, DEFAULTS = ("als", "gfar"), ("auto", "cover")
ABLATIONS = (
    ("als", "merged-profile"),
    ("auto", "merged-profile"),
    ("ease", "gfar"),
    ("auto", "gfar"),
    ("auto:blend=als", "cover"),
    ("auto:blend=ease+als", "cover"),
    ("auto", "cover:need=0,surplus=0"),
)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", help=f"a file, or one of {', '.join(FILES)} in EVENHAND_DATA")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seen", default="unless-all", help="the policy for seen items")
    parser.add_argument("--folds", type=int, default=3)
    parser.add_argument("--groups", type=int, default=2000)
    parser.add_argument("--min-users", type=int, default=1, help="drop items with fewer users")
    parser.add_argument("--ablation", action="store_true", help="add a row for each component")
    parser.add_argument("--scenarios", action="store_true", help="add the paper's 21 scenarios")
    parser.add_argument("--output-directory", type=Path, help="where to checkpoint the splits")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    name = arguments.dataset
    data = eh.read_interactions(
        get_data_directory() / name / FILES[name] if name in FILES else name
    )
    if arguments.min_users > 1:
        interactions = data.matrix
        rows = {
            "user": interactions.row_indices,
            "item": interactions.indices,
            "value": interactions.values,
        }
        filtered = pl.DataFrame(rows).filter(pl.len().over("item") >= arguments.min_users)
        data = eh.read_interactions(filtered, value="value", kind=data.scale.kind)
    design = Design(
        contenders=[BASELINE, *(ABLATIONS if arguments.ablation else ()), DEFAULTS],
        k=20,
        sizes=range(2, 9) if arguments.scenarios else [8],
        kinds=KINDS if arguments.scenarios else KINDS[:1],
        group_count=arguments.groups,
        folds=arguments.folds,
        seed=arguments.seed,
        seen=arguments.seen,
        paper_protocol=True,
        enjoyment_metrics=False,
    )
    result = run(data, design, arguments.output_directory)
    means = result.table()
    ratios = means.with_columns(pl.col(METRICS) / pl.col(METRICS).first().over("size", "kind"))

    def select_size_eight_rows(table):
        return table.filter(size=8, kind="random").select(METRICS).rows()

    names = [f"`{pair.rule}` on `{pair.model}`" for pair in result.design.pairs]
    rows = [[names[0], *(f"{mean:.4f}" for mean in select_size_eight_rows(means)[0])]]
    for label, row in list(zip(names, select_size_eight_rows(ratios), strict=True))[1:]:
        rows.append([label, *(f"{ratio:.3f}×" for ratio in row)])
    print(f"{name}: {arguments.groups:,} groups, {arguments.folds} splits, seed {arguments.seed}\n")
    print_table(["Random groups of 8", *METRICS], rows)
    if arguments.scenarios:
        default_ratios = ratios.group_by("size", "kind", maintain_order=True).last()
        rows = [
            [kind, *(f"{r:.3f}×" for r in default_ratios.filter(kind=kind)["zrecall"])]
            for kind in KINDS
        ]
        print_table([f"zrecall of {names[-1]}, by size", *range(2, 9)], rows)
    print(*result.notes, sep="\n")


if __name__ == "__main__":
    main()
