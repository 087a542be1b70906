"""A reproduction's report: the measured results next to the published ones."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from evenhand.evaluation.report.blocks import Block, Cell, Paragraph, Row, Section, Table
from evenhand.evaluation.report.figures import (
    TABLE_LEGEND,
    FigureBuilder,
    Scenario,
    format_number,
    format_scenario,
    get_column_header,
    get_metric_label,
)
from evenhand.evaluation.report.sections import PAPER_METRICS
from evenhand.evaluation.reproduction import published
from evenhand.evaluation.reproduction.designs import Paper, uses_kgrec_settings
from evenhand.evaluation.reproduction.published import PublishedResults
from evenhand.evaluation.result import ExperimentResult
from evenhand.readers.ratings import Interactions
from evenhand.utils.errors import format_count

_WIN_LOSS_COLUMNS = (
    ("GFAR is best", "significantly"),
    ("GFAR is best", "not significantly"),
    ("Another rule is best", "not significantly"),
    ("Another rule is best", "significantly"),
)
_PUBLISHED_WIN_LOSS_COUNTS = (179, 122, 76, 43)  # Section 5.2
_OWA_METRICS = ("precision_mean", "recall_mean", "ndcg_mean", "least_satisfaction")
_EXACT_MAXMIN = "maxmin:solver=exact"


@dataclass(frozen=True)
class ReproductionReport:
    """A reproduction's title, summary sentences and report sections."""

    title: str
    summary: list[str]
    sections: list[Section]


def build_reproduction_report(
    paper: Paper, result: ExperimentResult, data: Interactions
) -> ReproductionReport:
    """Build the report. Published results appear only if `data` is the paper's data set."""
    figures = FigureBuilder(result)
    expected = published.load_published_results(paper, published.identify_dataset(data))
    if paper == "gfar":
        return _build_gfar_report(figures, expected, uses_kgrec_settings(data))
    return _build_owa_report(figures, expected)


def count_wins_and_losses(figures: FigureBuilder, metrics: Sequence[str]) -> list[int]:
    """Count GFAR's outcomes against the best other rule, by `_WIN_LOSS_COLUMNS`. Ties lose."""
    counts: Counter[int] = Counter()
    for scenario, rows in figures.means.items():
        for metric in metrics:
            if ranking := figures.rank_contenders(scenario, metric):
                best_baseline = next(name for name in ranking if name != "gfar")
                significant = figures.is_significant(scenario, metric, "gfar", best_baseline)
                wins = ranking[0] == "gfar" and rows["gfar"][metric] != rows[best_baseline][metric]
                counts[1 - significant if wins else 2 + significant] += 1
    return [counts[index] for index in range(len(_WIN_LOSS_COLUMNS))]


def compute_deviations(
    figures: FigureBuilder, expected: PublishedResults
) -> dict[tuple[int, str, str, str], float]:
    """Return the deviation from each published value, by size, kind, rule and metric."""
    return {
        (size, kind, rule, metric): published.compute_deviation(metric, actual, value)
        for (size, kind, rule), row in expected.items()
        if (size, kind) in figures.means
        for metric, value in row.items()
        if (actual := figures.means[size, kind][rule][metric]) is not None
    }


def _format_deviation(metric: str, deviation: float) -> str:
    return (f"{deviation:+.4f}" if metric == "zrecall" else f"{deviation:+.1%}").replace("-", "−")


def _build_comparison_table(
    figures: FigureBuilder, expected: PublishedResults, scenario: Scenario
) -> Table:
    deviations = compute_deviations(figures, expected)

    def build_cell(rule: str, metric: str) -> Cell:
        deviation = deviations.get((*scenario, rule, metric))
        if deviation is None:
            return figures.build_cell(scenario, rule, metric)
        reported = format_number(expected[*scenario, rule][metric])
        details = reported, _format_deviation(metric, deviation)
        cell = figures.build_cell(scenario, rule, metric, *details)
        is_match = abs(deviation) <= published.get_tolerance(metric)
        return cell if is_match else Cell(f"≠ {cell.text}", details, "mismatch")

    rows = [
        Row(rule, [build_cell(rule, metric) for metric in PAPER_METRICS])
        for rule in figures.result.contenders
    ]
    columns = list(map(get_column_header, PAPER_METRICS))
    return Table(format_scenario(scenario), "Rule", columns, rows)


def _describe_agreement(
    figures: FigureBuilder, expected: PublishedResults, table: str, dataset: str
) -> str:
    if not expected:
        return f"This is not {dataset} as the paper used it, so its {table} is not set beside ours."
    deviations = compute_deviations(figures, expected)
    if not deviations:
        return f"The paper's {table} is for groups of 8, which this run did not have."
    matches = [abs(value) <= published.get_tolerance(key[-1]) for key, value in deviations.items()]
    sentence = (
        f"{sum(matches)} of the {len(matches)} cells of the paper's {table} are met: "
        "zRecall within 0.02, the means within 8%, and min and minmax within 30%."
    )
    design = figures.result.design
    if design.split_count < 5 or (design.group_count or 0) < 1000:
        sentence += " With fewer than its 5 splits and 1,000 groups, more cells miss by chance."
    return sentence


def _build_win_loss_table(figures: FigureBuilder) -> Table:
    def build_row(name: str, counts: Sequence[int]) -> Row:
        shares = [Cell(str(n), (f"{n / max(1, sum(counts)):.0%}",)) for n in counts]
        return Row(name, shares)

    rows = [
        build_row("This run", count_wins_and_losses(figures, PAPER_METRICS)),
        build_row("The paper, on its two data sets together", _PUBLISHED_WIN_LOSS_COUNTS),
    ]
    return Table("All ten metrics", "Cases", _WIN_LOSS_COLUMNS, rows)


def _build_gfar_report(
    figures: FigureBuilder, expected: PublishedResults, is_kgrec: bool
) -> ReproductionReport:
    figure, table = ("Figure 3", "Table 4") if is_kgrec else ("Figure 2", "Table 3")
    dataset = "KGRec-music" if is_kgrec else "MovieLens 1M"
    counts = count_wins_and_losses(figures, PAPER_METRICS)
    summary = [
        _describe_agreement(figures, expected, table, dataset),
        f"GFAR is best in {counts[0] + counts[1]} of {format_count(sum(counts), 'case')}, and "
        f"significantly so in {counts[0]}. Another rule is significantly better in {counts[3]}.",
    ]
    size = 8 if 8 in figures.sizes else figures.sizes[-1]
    featured = [scenario for scenario in figures.means if scenario[0] == size]
    legend = TABLE_LEGEND
    tables = [figures.build_table(scenario, PAPER_METRICS) for scenario in featured]
    if compute_deviations(figures, expected):
        legend = (
            "Each cell has our figure, the paper's under it, and then the gap. Our best is in "
            "bold, with a star if it beats the runner-up significantly. ≠ marks a cell not met."
        )
        tables = [_build_comparison_table(figures, expected, scenario) for scenario in featured]
    by_metric = []
    for metric in PAPER_METRICS:
        cells = [Cell(str(count)) for count in count_wins_and_losses(figures, [metric])]
        by_metric.append(Row(get_metric_label(metric), cells))
    wins: list[Block] = [
        Paragraph(
            "As in the paper's section 5.2, a case is one metric in one scenario, and GFAR is "
            "tested against the best of the other rules."
        ),
        _build_win_loss_table(figures),
        Table("By metric", "Metric", _WIN_LOSS_COLUMNS, by_metric),
    ]
    source = (
        "The paper is Kaya, Bridge and Tintarev, “Ensuring Fairness in Group Recommendations by "
        "Rank-Sensitive Balancing of Relevance”, RecSys 2020."
    )
    similarity = figures.plot_similarities(
        "The mean similarity over all pairs of a group's members."
    )
    zrecall = figures.plot_by_size(
        "zrecall", "The share of members who get no hit. Lower is better."
    )
    sections = [
        _build_summary_section(summary, source),
        Section("Figure 1: the groups", [similarity] if similarity.svg else []),
        Section(f"{figure}: zRecall", [zrecall] if zrecall.svg else []),
        Section(f"{table}: all metrics", [Paragraph(legend), *tables]),
        Section("Wins and losses", wins),
    ]
    return ReproductionReport("The GFAR paper's experiment", summary, sections)


def _build_summary_section(sentences: Sequence[str], source: str) -> Section:
    highlights = [Paragraph(sentence, is_highlighted=True) for sentence in sentences]
    return Section("Summary", [*highlights, Paragraph(source)])


def _build_owa_table(
    figures: FigureBuilder, expected: PublishedResults, scenario: Scenario
) -> Table:
    table = figures.build_table(scenario, _OWA_METRICS)
    names = [get_metric_label(metric).removesuffix(" mean") for metric in _OWA_METRICS]
    if (*scenario, "maxmin") not in expected:
        return dataclasses.replace(table, columns=[("", name) for name in names])
    rows = []
    for row in table.rows:
        reported = expected.get((*scenario, row.name), {})
        cells = [Cell(format_number(reported.get(metric))) for metric in _OWA_METRICS[:-1]]
        rows.append(Row(row.name, [*row.cells, *cells]))
    columns = [*(("Ours", name) for name in names), *(("The paper", name) for name in names[:-1])]
    return dataclasses.replace(table, columns=columns, rows=rows)


def _describe_owa_results(figures: FigureBuilder, scenario: Scenario) -> list[str]:
    def format_means(metric: str, *rules: str) -> list[str]:
        return [format_number(figures.means[scenario][rule][metric]) for rule in rules]

    recall = format_means("recall_mean", "maxmin", "average", "least-misery")
    precision = format_means("precision_mean", "maxmin", "average", "least-misery")
    rounded, exact, average = format_means("least_satisfaction", "maxmin", _EXACT_MAXMIN, "average")
    return [
        f"In {format_scenario(scenario).lower()}, recall is {recall[0]} for maxmin, {recall[1]} "
        f"for average and {recall[2]} for least-misery. "
        f"Precision is {precision[0]}, {precision[1]} and {precision[2]}.",
        f"The least satisfaction, which maxmin optimises, is {rounded} with the paper's solver, "
        f"{exact} with the exact one and {average} for average.",
    ]


def _build_owa_report(figures: FigureBuilder, expected: PublishedResults) -> ReproductionReport:
    summary = [
        claim for scenario in figures.means for claim in _describe_owa_results(figures, scenario)
    ]
    caveat = (
        "The paper names no model, split or threshold, so its figures can be compared with ours "
        "but not matched. Its nDCG seems to be normalised by the hits within the list, and ours "
        "by the member's best list. Its SPGreedy and EFGreedy are near 0, probably for want of a "
        "rule for ties."
        if any(key[:2] in figures.means for key in expected)
        else "The paper's figures are for groups of 10 on MovieLens 100K, so they are not shown."
    )
    blocks: list[Block] = [Paragraph(caveat), Paragraph(TABLE_LEGEND)]
    for scenario in figures.means:
        blocks += [
            _build_owa_table(figures, expected, scenario),
            figures.plot_intervals(scenario, ("recall_mean", "ndcg_mean", "least_satisfaction")),
        ]
    source = (
        "The paper is Xiao and Gu, “How Does Fairness Matter in Group Recommendation”, WISE 2017. "
        "It claims that maximising the least satisfaction costs little accuracy. Here maxmin is "
        f"its algorithm, which rounds a linear programme, and {_EXACT_MAXMIN} finds the optimum."
    )
    sections = [_build_summary_section(summary, source), Section("Table 1", blocks)]
    return ReproductionReport("The OWA paper's experiment", summary, sections)
