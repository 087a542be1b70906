"""The report's sections on probability calibration and rating prediction."""

import math

import polars as pl

from evenhand.evaluation.design import Design
from evenhand.evaluation.reliability import LIST_EVENTS, RATING_EVENTS
from evenhand.evaluation.report import plots
from evenhand.evaluation.report.blocks import Cell, Paragraph, Plot, Row, Section, Table
from evenhand.evaluation.report.figures import format_number
from evenhand.evaluation.result import ExperimentResult
from evenhand.models.calibration import HOLDOUT_FRACTION

_EVENT_TITLES = {
    "item": "An item in the list is a hit",
    "member": "A member gets some hit",
    "like": "P(like)",
    "dislike": "P(dislike)",
}
_MIN_BIN_CASE_COUNT = 30
_PROBABILITY_DEFINITION = (
    "A probability p is the chance that the item is among those that the member goes on to rate "
    "and like, if their history grows by a quarter. An item that they would like but never get to "
    "counts as a miss. A member's chance of finding something in a list is 1 − Π(1 − p) over the "
    "items that they have not seen. That takes hits as independent, so it is too high where a "
    "member's hits come together."
)
_PREDICTION_DEFINITION = (
    "Each model's predictions for all of the members' held-out ratings, listed or not. Plays count "
    "as log₂(1 + plays), and a like is then an item played more than the member's typical item."
)


def build_reliability_section(result: ExperimentResult) -> Section:
    """Build the calibration section, which is empty unless some model is calibrated."""
    title = "Do the probabilities come true?"
    bins = result.reliability().filter(pl.col("event").is_in(LIST_EVENTS))
    if bins.is_empty():
        return Section(title, [])
    paragraphs = map(Paragraph, [_PROBABILITY_DEFINITION, *_list_caveats(result.design)])
    plot = _plot_reliability(bins, " Members with no liked test item count too, as misses.")
    return Section(title, [*paragraphs, plot, _build_overall_table(bins, LIST_EVENTS, "Lists of")])


def build_prediction_section(result: ExperimentResult) -> Section:
    """Build the section on predicted ratings, which is empty unless some model has them."""
    title = "Predicted ratings"
    bins = result.reliability().filter(pl.col("event").is_in(RATING_EVENTS))
    if bins.is_empty():
        return Section(title, [])
    # Predictions depend on the model alone, so one contender represents each model.
    by_model = {
        pair.model_name: (contender, rmse)
        for pair, contender, rmse in zip(
            result.design.pairs, result.contenders, result.rmse, strict=True
        )
        if rmse is not None
    }
    bins = pl.concat(
        bins.filter(contender=contender).with_columns(contender=pl.lit(model))
        for model, (contender, _) in by_model.items()
    )
    rows = [Row(model, [Cell(format_number(rmse))]) for model, (_, rmse) in by_model.items()]
    return Section(
        title,
        [
            Paragraph(_PREDICTION_DEFINITION),
            Table("Root mean squared error", "Model", [("", "RMSE")], rows),
            _plot_reliability(bins),
            _build_overall_table(bins, RATING_EVENTS, "Model"),
        ],
    )


def _list_caveats(design: Design) -> list[str]:
    caveats = []
    share = design.test_share
    if design.split == "global-time":
        caveats.append("The split is at one point in time, so histories grow by unequal shares.")
    elif not math.isclose(share, HOLDOUT_FRACTION):
        caveats.append(
            f"The test part is {100 * share:g}% of each history, not a fifth, so histories grow by "
            f"{share / (1 - share):.0%} here. Expect observed shares "
            f"{'above' if share > HOLDOUT_FRACTION else 'below'} the predicted ones."
        )
    if design.is_temporal:
        caveats.append(
            "The model learns its probabilities from ratings hidden at random. The latest ratings "
            "are usually harder to foresee, so expect observed shares below the predicted ones."
        )
    return caveats


def _plot_reliability(bins: pl.DataFrame, caveat: str = "") -> Plot:
    points: dict[str, dict[str, list[tuple[float, float]]]] = {}
    for name, event, cases, predicted, observed in bins.iter_rows():
        if cases >= _MIN_BIN_CASE_COUNT:
            panel = points.setdefault(_EVENT_TITLES[event], {})
            panel.setdefault(name, []).append((predicted, observed))
    caption = (
        f"Each point is a band of predicted chances with {_MIN_BIN_CASE_COUNT} cases or more, "
        "over all groups and splits. Under the dashed line the model overestimates, and above it "
        f"underestimates.{caveat}"
    )
    svg = plots.plot_calibration_curves(points, "Predicted chance", "Observed share")
    return Plot(caption, svg)


def _build_overall_table(bins: pl.DataFrame, events: tuple[str, ...], row_header: str) -> Table:
    cases = pl.col("cases")
    means = (pl.col("predicted", "observed") * cases).sum() / cases.sum()
    rows = []
    for (name,), contender_bins in bins.group_by("contender", maintain_order=True):
        cells = [
            Cell("–" if math.isnan(fraction) else f"{fraction:.1%}")
            for event in events
            for fraction in contender_bins.filter(event=event).select(means).row(0)
        ]
        rows.append(Row(str(name), cells))
    columns = [
        (_EVENT_TITLES[event], name) for event in events for name in ("predicted", "observed")
    ]
    return Table("Over all cases", row_header, columns, rows)
