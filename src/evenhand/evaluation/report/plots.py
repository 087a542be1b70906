"""Generic SVG plots of labelled numbers."""

import io
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from evenhand.utils.arrays import Floats
from evenhand.utils.escaping import escape_control_characters

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

INSTALL_HINT = (
    "There are no plots. To get them, run pip install '.[plots]' in the clone, then rerun."
)

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#333333")
_MARKERS = "os^vDPX*"
_STYLE: dict[Any, Any] = {
    "svg.hashsalt": "evenhand",  # The same results give the same bytes.
    "text.parse_math": False,  # A $ in a name is a $.
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8793a0",
    "axes.axisbelow": True,
    "grid.color": "#e6eaee",
    "legend.frameon": False,
}
_PANEL_WIDTH = 3.5  # inches


def has_matplotlib() -> bool:
    """Return whether the `plots` extra is installed."""
    return find_spec("matplotlib") is not None


def render_panels(
    titles: Sequence[str], draw_panel: Callable[[Axes, str], None], height: float = 3.2
) -> str | None:
    """Render a row of panels with a shared y axis and legend, each by `draw_panel(axes, title)`.

    Returns None without `titles` or without matplotlib.
    """
    if not (titles and has_matplotlib()):
        return None
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        width = max(6.5, _PANEL_WIDTH * len(titles))
        figure = Figure(figsize=(width, height), layout="constrained")
        row = figure.subplots(1, len(titles), sharey=True, squeeze=False)[0]
        for axes, title in zip(row, titles, strict=True):
            axes.set_title(escape_control_characters(title))
            draw_panel(axes, title)
        for axes in row[1:]:
            axes.set_ylabel("")
        _add_legend(figure)
        svg = io.StringIO()
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()


def _add_legend(figure: Figure) -> None:
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        labels = [_wrap_label(label) for label in entries]
        figure.legend(list(entries.values()), labels, loc="outside right center")


def _wrap_label(label: str) -> str:
    return textwrap.fill(escape_control_characters(label).strip(), 32, max_lines=2, placeholder="…")


def _get_series_style(index: int) -> dict[str, Any]:
    return {"color": _COLORS[index % len(_COLORS)], "marker": _MARKERS[index % len(_MARKERS)]}


def plot_lines(
    panels: Mapping[str, Mapping[str, Mapping[int, float]]], xlabel: str, ylabel: str
) -> str | None:
    """Plot a line per name, from `{panel: {name: {x: y}}}`."""

    def draw_panel(axes: Axes, title: str) -> None:
        for index, (name, points) in enumerate(panels[title].items()):
            # Without the space, a name that starts with _ would be left out of the legend.
            xs, ys = zip(*sorted(points.items()), strict=True)
            axes.plot(xs, ys, label=f" {name}", ms=4, **_get_series_style(index))
        axes.set_xticks(
            sorted({x_value for points in panels[title].values() for x_value in points})
        )
        axes.set(xlabel=xlabel, ylabel=ylabel)
        axes.grid(axis="y")

    legend_rows = max(map(len, panels.values()), default=0)
    return render_panels(list(panels), draw_panel, height=max(3.2, 0.3 * legend_rows))


def plot_calibration_curves(
    panels: Mapping[str, Mapping[str, Sequence[tuple[float, float]]]], xlabel: str, ylabel: str
) -> str | None:
    """Plot a curve per name, from `{panel: {name: [(x, y)]}}`, with the diagonal y = x."""
    names = list(dict.fromkeys(name for panel in panels.values() for name in panel))

    def draw_panel(axes: Axes, title: str) -> None:
        axes.plot([0, 1], [0, 1], color="#8793a0", lw=1, ls="--")
        for name, points in panels[title].items():
            xs, ys = zip(*points, strict=True)
            axes.plot(
                xs,
                ys,
                label=f" {name}",
                ms=4,
                clip_on=False,
                **_get_series_style(names.index(name)),
            )
        axes.set(xlabel=xlabel, ylabel=ylabel, xlim=(0, 1), ylim=(0, 1))
        axes.grid()

    return render_panels(list(panels), draw_panel, height=max(3.0, 0.3 * len(names)))


def plot_boxes(panels: Mapping[str, Mapping[int, Floats]], xlabel: str, ylabel: str) -> str | None:
    """Plot a box per sample, from `{panel: {x: sample}}`. Whiskers extend to the extremes."""

    def draw_panel(axes: Axes, title: str) -> None:
        samples = panels[title]
        axes.boxplot(
            list(samples.values()),
            tick_labels=[str(x_value) for x_value in samples],
            whis=(0, 100),
            widths=0.5,
            patch_artist=True,
            boxprops={"facecolor": "#cfe6f2", "edgecolor": _COLORS[0]},
            whiskerprops={"color": _COLORS[0]},
            capprops={"color": _COLORS[0]},
            medianprops={"color": "#1d2733"},
        )
        axes.set(xlabel=xlabel, ylabel=ylabel)
        axes.grid(axis="y")

    return render_panels(list(panels), draw_panel, height=2.8)


def plot_error_bars(panels: Mapping[str, Mapping[str, tuple[float, float, float]]]) -> str | None:
    """Plot an error bar per name, from `{panel: {name: (low, middle, high)}}`."""
    names = list(next(iter(panels.values()), ()))

    def draw_panel(axes: Axes, title: str) -> None:
        for index, name in enumerate(names):
            low, middle, high = panels[title][name]
            axes.plot(
                [low, high],
                [index, index],
                color=_get_series_style(index)["color"],
                lw=2,
                alpha=0.6,
            )
            axes.plot([middle], [index], ms=6, **_get_series_style(index))
        axes.set_yticks(range(len(names)), [_wrap_label(name) for name in names])
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.locator_params(axis="x", nbins=4)
        axes.grid(axis="x")

    return render_panels(list(panels), draw_panel, height=0.9 + 0.32 * len(names))
