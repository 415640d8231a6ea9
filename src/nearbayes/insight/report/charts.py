"""Charts as data URLs. They hold no text of the user's: the page sets that in HTML, where every
script is shaped rightly and nothing is read as mathtext."""

import base64
import io
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy import sparse

from nearbayes.auto.results.evaluation import CurvePoint, Evaluation
from nearbayes.auto.results.summary import TuningCurve
from nearbayes.insight.report.embedding_plot import EmbeddingPlot

INK, MUTED, RULE, BLUE, RED = "#1c2430", "#5b6675", "#e3e7ed", "#2563c9", "#c93b2b"
FAMILY_COLOURS = {"majority": "#9aa3af", "knn": "#0f9a85", "bayes": "#e08a00", "pool": BLUE}
FAMILY_COLOURS |= {"textbook knn": "#8fd0c6", "textbook bayes": "#f0c98a"}
CLASS_COLOURS = (
    *("#2f74d0", "#ee8a12", "#17a07c", "#d6455d", "#8a5fd0", "#8c6239"),
    *("#e377c2", "#38b6d8", "#a3ad1e", "#667085", "#1d3f8f", "#e6c229"),
)
_MAX_NUMBERED = 100  # classes whose numbers fit on the map
_MAX_CELLS = 200  # on a side of the confusion matrix
_MIN_POINT_ROWS = 30
_STYLE = {
    "font.size": 9,
    "text.color": INK,
    "axes.edgecolor": RULE,
    "axes.labelcolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": RULE,
    "lines.linewidth": 2,
    "lines.markersize": 4,
    "svg.hashsalt": "nearbayes",
    "xtick.color": RULE,
    "ytick.color": RULE,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
}


def chart(width: float, height: float, kind: str = "svg") -> Callable[..., Callable[..., str]]:
    """Turn a function that draws on axes into one that returns the picture."""

    def decorate(draw: Callable[..., None]) -> Callable[..., str]:
        @wraps(draw)
        def picture(*data: Any) -> str:
            content = io.BytesIO()
            with style.context(["default", _STYLE]):  # whatever the user's own settings are
                figure = Figure((width, height), dpi=160, layout="constrained")
                draw(figure.subplots(), *data)
                no_metadata = dict.fromkeys(("Date", "Creator") if kind == "svg" else ("Software",))
                figure.savefig(content, format=kind, metadata=no_metadata)
            media = "svg+xml" if kind == "svg" else kind
            return f"data:image/{media};base64,{base64.b64encode(content.getvalue()).decode()}"

        return picture

    return decorate


def class_colour(index: int) -> str:
    return CLASS_COLOURS[index % len(CLASS_COLOURS)]


@chart(4.6, 2.9)
def tuning(axes: Axes, curve: TuningCurve, colour: str) -> None:
    values = np.array(curve.values)
    axes.plot(values, curve.error, "o-", color=colour)
    axes.axvline(curve.chosen, color=INK, linewidth=1, linestyle=(0, (3, 3)))
    shown = np.append(values, curve.chosen)
    if shown.min() > 0:
        axes.set_xscale("log")
    axes.minorticks_off()
    ticks = values[:: len(values) // 8 + 1]
    axes.set_xticks(ticks, [f"{tick:.0f}" if tick >= 10 else f"{tick:.2g}" for tick in ticks])
    # At least two points of range, so that noise does not look like a trend.
    low, high = min(curve.error), max(curve.error)
    spare = max(0.02 - (high - low), 0.2 * (high - low)) / 2
    axes.set_ylim(max(low - spare, -0.001), high + spare)
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(lambda error, _: f"{100 * error:.3g}%")
    axes.set(xlabel=curve.setting, ylabel="Left-out error")


@chart(4.6, 3.6)
def reliability(axes: Axes, evaluations: dict[str, Evaluation]) -> None:
    axes.plot([0, 1], [0, 1], color=MUTED, linewidth=1, linestyle=(0, (3, 3)))
    lowest = 1.0
    for family, evaluation in evaluations.items():
        rows, x, y = _merged_bins(evaluation)
        sizes = 8 + 110 * np.sqrt(rows / rows.sum())
        colour, final = FAMILY_COLOURS[family], family == "pool"
        axes.plot(x, y, color=colour, linewidth=2.2 if final else 1.2, zorder=2 + final)
        axes.scatter(x, y, sizes, colour, edgecolors="white", linewidths=0.6, zorder=2.5 + final)
        lowest = min(lowest, *x, *y, 0.5)
    limits = np.floor(lowest * 10) / 10 - 0.03, 1.03
    axes.set(xlim=limits, ylim=limits, xlabel="Confidence", ylabel="Share that was right")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))


@chart(4.6, 3.2)
def precision_recall(axes: Axes, curve: list[CurvePoint]) -> None:
    recalls, precisions = [p.recall for p in curve], [p.precision for p in curve]
    axes.plot([0, *recalls], precisions[:1] + precisions, color=BLUE, drawstyle="steps-pre")
    guessing = curve[-1].precision / curve[-1].lift
    axes.axhline(guessing, color=MUTED, linewidth=1, linestyle=(0, (3, 3)))
    axes.set(xlim=(0, 1.01), ylim=(0, 1.03), xlabel="Recall", ylabel="Precision")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))


@chart(4.6, 3.2)
def lift(axes: Axes, curve: list[CurvePoint]) -> None:
    flagged, lifts = [p.flagged for p in curve], [p.lift for p in curve]
    rest = np.geomspace(flagged[-1], 1, 30)  # the whole class is found, so lift is 1 / share
    axes.plot([*flagged, *rest[1:]], [*lifts, *(1 / rest[1:])], color=BLUE)
    axes.axhline(1, color=MUTED, linewidth=1, linestyle=(0, (3, 3)))
    axes.set(xlim=(0, 1.01), ylim=(0, None), xlabel="Rows flagged, likeliest first", ylabel="Lift")
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))


def _merged_bins(evaluation: Evaluation) -> np.ndarray:
    """Rows, confidence and accuracy. A bin too thin to mean anything joins the next."""
    lowest, merged = min(_MIN_POINT_ROWS, evaluation.rows / 20), [np.zeros(3)]
    for bin_ in evaluation.reliability:
        if merged[-1][0] >= lowest:
            merged.append(np.zeros(3))
        merged[-1] += max(bin_.rows, 1) * np.array([1, bin_.confidence, bin_.accuracy])
    totals = np.transpose(merged)
    totals[1:] /= totals[0]
    return totals


@chart(5.2, 5.2, "png")
def confusion(axes: Axes, counts: np.ndarray) -> None:
    """Each cell as a share of its row. With very many classes, a cell is the worst of a block."""
    classes, filled = counts.shape[0], sparse.coo_array(counts)
    step = -(-classes // _MAX_CELLS)
    shares = filled.data / np.maximum(counts.sum(axis=1), 1)[filled.row]
    wrong, right = blocks = np.zeros((2, *[-(-classes // step)] * 2))
    is_right = (filled.row == filled.col).astype(int)
    np.maximum.at(blocks, (is_right, filled.row // step, filled.col // step), shares)
    extent = 0.5, classes + 0.5, classes + 0.5, 0.5
    for cells, colour, limit in ((wrong, RED, max(wrong.max(), 0.05)), (right, BLUE, 1.0)):
        shades = LinearSegmentedColormap.from_list("", ["white", colour])
        image, norm = np.ma.masked_equal(cells, 0), PowerNorm(0.5, 0, limit)
        axes.imshow(image, shades, norm, extent=extent, interpolation="nearest")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(9, integer=True, steps=[1, 2, 5, 10]))
    axes.set(xlabel="Predicted class, by number", ylabel="True class, by number")
    axes.spines[:].set_visible(True)
    axes.grid(False)


@chart(8.2, 5.2, "png")
def row_map(axes: Axes, rows: EmbeddingPlot, classes: int) -> None:
    palette = to_rgba_array([class_colour(index) for index in range(classes)])
    size = float(np.clip(12000 / len(rows.labels), 20, 50))
    axes.grid(False)
    if regions := rows.regions:
        shades = palette[regions.predictions]
        shades[..., 3] = 0.04 + 0.26 * np.clip(
            (regions.confidence * classes - 1) / (classes - 1), 0, 1
        )
        axes.imshow(shades, extent=regions.extent, origin="lower", aspect="auto")
    else:
        axes.set_axis_off()
        axes.margins(0.02)
    for chosen, edge, width in ((~rows.wrong, "white", 0.3), (rows.wrong, INK, 0.9)):
        colours = palette[rows.labels[chosen]]
        across, up = rows.positions[chosen].T
        axes.scatter(across, up, size, colours, edgecolors=edge, linewidths=width)
    if len(CLASS_COLOURS) < classes <= _MAX_NUMBERED:
        halo = [withStroke(linewidth=2.5, foreground="white")]
        for label in np.unique(rows.labels):
            own = rows.positions[rows.labels == label]
            middle = own[np.abs(own - np.median(own, axis=0)).sum(axis=1).argmin()]
            text = axes.annotate(f"#{label + 1}", middle, (5, 4), textcoords="offset points")
            text.set(size=9, weight="bold", path_effects=halo)
