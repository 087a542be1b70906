"""The report sections that every experiment has."""

from collections import Counter

from evenhand.evaluation.co_rated import MAX_POOL_SIZE
from evenhand.evaluation.metrics import METRICS
from evenhand.evaluation.report.blocks import (
    Block,
    Cell,
    Collapsible,
    DefinitionList,
    Paragraph,
    Row,
    Section,
    Table,
)
from evenhand.evaluation.report.calibration import (
    build_prediction_section,
    build_reliability_section,
)
from evenhand.evaluation.report.figures import (
    TABLE_LEGEND,
    FigureBuilder,
    format_scenario,
    get_metric_label,
)
from evenhand.evaluation.result import ExperimentResult
from evenhand.evaluation.statistics import format_p_value, format_significance
from evenhand.readers.ratings import Interactions
from evenhand.rules.maxmin.options import format_satisfaction
from evenhand.utils.errors import format_count

_HEADLINE_METRICS = {
    "zrecall": "The share of members who get nothing that they like: lower is better.",
    "ndcg_mean": "How well the list ranks for the average member: higher is better.",
    "ndcg_min": "How well it ranks for the worst-off member: higher is better.",
}
_CO_RATED_HEADLINE_METRICS = {
    "someone_disliked": "How often a member disliked the choice: lower is better.",
    "all_liked": "How often every member liked the choice: higher is better.",
}
PAPER_METRICS = METRICS[: METRICS.index("dfh_minmax") + 1]
_METRIC_DEFINITIONS = (
    ("Hit", "An item in the list that the member liked in the test part."),
    ("zRecall", "The share of members who get no hit. Lower is better."),
    ("Recall", "The share of a member's liked test items that the list holds."),
    ("nDCG", "A member's hits, worth more the earlier they come, against their best list."),
    ("DFH", "How early a member's first hit comes: 1 / log₂(rank + 1), or 0 with no hit."),
    ("Precision", "The share of the list that is a hit for a member."),
    ("mean, min, minmax", "Over a group's members: the mean, the lowest, and lowest ÷ highest."),
    ("Least satisfaction", "The lowest member's ordered weighted average of predicted scores."),
    ("Seen", "The share of the list that some member had already seen. Lower is better."),
)
_DISLIKE_SHARE_DEFINITION = (
    "Dislike share",
    "Of the members' held-out ratings of listed items, the share that are dislikes, averaged over "
    "the groups that have any. Lower is better.",
)


def format_subtitle(result: ExperimentResult, data: Interactions | None, source: str) -> str:
    """Describe the data and the size of the experiment in one line."""
    design = result.design
    parts = [source] if source else []
    if data is not None:
        parts.append(
            f"{len(data.matrix.indices):,} {data.scale.kind} of "
            f"{format_count(len(data.items), 'item')} by {format_count(len(data.users), 'user')}"
        )
    parts += [format_count(result.similarities.height, "group"), f"lists of {design.k}"]
    return " · ".join([*parts, format_count(design.split_count, "split")])


def build_opening_sections(result: ExperimentResult) -> list[Section]:
    """Build the sections on the verdict, headline metrics, calibration and groups."""
    figures = FigureBuilder(result)
    counts = Counter(result.similarities.select("size", "kind").iter_rows())
    is_co_rated = result.design.is_co_rated
    headlines = _CO_RATED_HEADLINE_METRICS if is_co_rated else _HEADLINE_METRICS
    custom = _describe_custom_metrics(result)
    evaluated = [
        scenario
        for scenario in figures.means
        if any(figures.rank_contenders(scenario, metric) for metric in headlines)
    ]
    # Ties go to the largest group size, where fairness is hardest.
    featured = max(evaluated, key=lambda scenario: (counts[scenario], scenario[0]))
    verdict: list[Block] = [Paragraph(text, is_highlighted=True) for text in result.verdict()]
    if len(figures.means) > 1:
        name = format_scenario(featured).lower()
        verdict.append(Paragraph(f"That is over all the groups. Below are {name} alone."))
    verdict += [
        figures.plot_intervals(featured, list(headlines)),
        figures.build_table(
            featured, result.design.built_in_metric_names if is_co_rated else PAPER_METRICS
        ),
        Paragraph(
            f"{TABLE_LEGEND} Lower is better for {'dislikes' if is_co_rated else 'zRecall'}."
        ),
    ]
    if custom:
        verdict.append(figures.build_table(featured, list(custom), "Custom metrics"))
    size_plots = [
        figures.plot_by_size(metric, f"{get_metric_label(metric)} by group size. {text}")
        for metric, text in (headlines | custom).items()
        if len(figures.sizes) > 1
    ]
    similarity = figures.plot_similarities("How alike the members' ratings are.")
    return [
        Section("Which is best", verdict),
        Section("By group size", size_plots),
        Section("All sizes pooled", _build_pooled_tables(result) if len(figures.sizes) > 1 else []),
        build_reliability_section(result),
        build_prediction_section(result),
        Section("The groups", [similarity] if similarity.svg else []),
    ]


def _describe_custom_metrics(result: ExperimentResult) -> dict[str, str]:
    return {
        metric.name: f"The custom metric {metric.name}: "
        f"{'lower' if metric.lower_is_better else 'higher'} is better."
        for metric in result.design.custom_metrics
    }


def _build_pooled_tables(result: ExperimentResult) -> list[Block]:
    """Build a table for each kind, of the tests over the groups of all sizes."""
    rows: dict[str, list[Row]] = {}
    for _, kind, metric, best, runner_up, p, _ in result.comparisons(pooled=True).iter_rows():
        cells = [best, runner_up, f"{format_significance(p)} ({format_p_value(p)})"]
        rows.setdefault(kind, []).append(Row(get_metric_label(metric), [*map(Cell, cells)]))
    columns = [("", name) for name in ("Best", "Runner-up", "Difference")]
    return [Table(f"{kind.capitalize()} groups", "Metric", columns, rows[kind]) for kind in rows]


def build_closing_sections(result: ExperimentResult, data: Interactions | None) -> list[Section]:
    """Build the sections on notes, per-scenario tables, method and metric definitions."""
    figures = FigureBuilder(result)
    metrics, definitions = result.design.built_in_metric_names, list(_METRIC_DEFINITIONS)
    columns = {"Hits": PAPER_METRICS, "Other metrics": metrics[len(PAPER_METRICS) :]}
    if result.design.is_co_rated:
        columns = {"The choice": metrics}
        definitions = [
            (get_metric_label(name), text) for name, text in _CO_RATED_HEADLINE_METRICS.items()
        ]
    if "dislike_share" in metrics:
        definitions.append(_DISLIKE_SHARE_DEFINITION)
    if custom := _describe_custom_metrics(result):
        columns["Custom metrics"] = tuple(custom)
        definitions += [(get_metric_label(name), text) for name, text in custom.items()]
    tables = [
        Collapsible(
            format_scenario(scenario),
            [figures.build_table(scenario, names, title) for title, names in columns.items()],
        )
        for scenario in figures.means
    ]
    return [
        Section("Notes", [Paragraph(note) for note in result.notes]),
        Section("Every scenario", [Paragraph(TABLE_LEGEND), *tables]),
        Section("Method", [DefinitionList(_describe_method(result, data))]),
        Section("The metrics", [DefinitionList(definitions)]),
    ]


def _describe_method(result: ExperimentResult, data: Interactions | None) -> list[tuple[str, str]]:
    design = result.design
    models = dict.fromkeys(pair.model.format_full_spec() for pair in design.pairs)
    rules = dict.fromkeys(pair.rule.format_full_spec() for pair in design.pairs)
    selection = "the latest" if design.split == "time" else "a random"
    held_out = f"{selection} {design.test_share:.0%} of each user's history"
    if design.split == "global-time":
        held_out = "everything from one point in time onward"
    if design.is_co_rated:
        held_out = f"up to {MAX_POOL_SIZE} items that all of a group's members have rated"
    entries = [
        ("Models", "; ".join(models) + (", before tuning" if design.tune else "")),
        ("Rules", "; ".join(rules)),
        (
            "Splits",
            f"{design.split_count}, with {held_out} as the test part. The seed is {design.seed}.",
        ),
    ]
    if data is not None:
        scale = data.scale
        liked = "Any interaction" if scale.liked <= scale.low else f"{scale.liked:g} or more"
        entries.append(("Liked", liked))
        if "dislike_share" in design.metric_names and scale.disliked is not None:
            entries.append(("Disliked", f"{scale.disliked:g} or less"))
    if design.unit_scores:
        entries.append(("Scores", "Cut at 0 and at the highest rating, and divided by that"))
    if design.scale:
        entries.append(("Scaling", f"{design.scale}, for each member"))
    if not design.is_co_rated:
        entries += [
            ("Seen items", design.seen),
            ("Gain in nDCG", design.gain.capitalize()),
            ("Satisfaction", format_satisfaction(design.satisfaction).capitalize()),
        ]
    return [
        *entries,
        (
            "Significance",
            "Paired t-tests over groups at p < 0.05, with Bonferroni's correction for every pair "
            "of rules. Groups can share members, which makes tests and intervals too confident.",
        ),
    ]
