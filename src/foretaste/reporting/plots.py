"""The report's plots as inline SVG. They contain only aggregates, and no user-supplied text."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator
from sklearn import metrics

from foretaste.inference.summary import FitSummary
from foretaste.learners.registry import LEARNERS
from foretaste.reporting.learning_curves import compute_cumulative_seconds
from foretaste.utils.arrays import Array

_PRIMARY_COLOR, _REFERENCE_COLOR = "#c2410c", "#94a3b8"
_MAX_CURVE_POINTS = 200
_MIN_CALIBRATION_BIN_SIZE = 5


@dataclass
class Plot:
    caption: str
    svg: str = ""


def plot_search_history(summary: FitSummary) -> Plot:
    plot = Plot(
        "Validation score of each trial. Marker size shows the number of training rows; "
        "hollow markers are successive halving trials on a subsample."
    )
    scored_trials = [trial for trial in summary.trials if trial.score is not None]
    seconds = compute_cumulative_seconds(summary)
    max_rows = max(1, *(trial.rows for trial in summary.trials))
    with _open_axes(plot, "cumulative training time (s)", summary.metric, 5.2) as axes:
        for index, learner in enumerate(LEARNERS):
            if trials := [trial for trial in scored_trials if trial.learner == learner]:
                color = f"C{index}"
                axes.scatter(
                    [seconds[trial.trial] for trial in trials],
                    np.array([trial.score for trial in trials]),
                    s=[12 + 70 * trial.rows / max_rows for trial in trials],
                    facecolors=["none" if trial.stage == "race" else color for trial in trials],
                    edgecolors=color,
                    label=learner,
                )
        ensemble_score = summary.scores.get(summary.search_kind, summary.score)
        axes.axhline(ensemble_score, color="black", linewidth=0.8, label="ensemble")
        axes.set_position((0.14, 0.17, 0.62, 0.76))
        axes.set_xlim(left=0)
        axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5), handletextpad=0.3)
    return plot


def plot_partial_dependence(grid_values: Array, mean_predictions: Array) -> Plot:
    """Plot without labels: the template writes the feature's name, which needs escaping."""
    with _open_axes(plot := Plot(""), "", "") as axes:
        axes.plot(grid_values, mean_predictions, "o-", color=_PRIMARY_COLOR, markersize=3)
        if grid_values.dtype.kind == "M":
            locator = AutoDateLocator(minticks=2, maxticks=5)  # type: ignore[no-untyped-call]
            formatter = ConciseDateFormatter(locator)  # type: ignore[no-untyped-call]
            axes.xaxis.set(major_locator=locator, major_formatter=formatter)
    return plot


def plot_learning_curve(relative_losses: dict[int, float]) -> Plot:
    plot = Plot("Learning curve of a small LightGBM model, on subsamples of the report's data.")
    row_counts = list(relative_losses)
    with _open_axes(plot, "training rows", "loss / baseline loss") as axes:
        axes.semilogx(row_counts, list(relative_losses.values()), "o-", color=_PRIMARY_COLOR)
        axes.set_xticks(row_counts, [f"{row_count:,}" for row_count in row_counts])
        axes.xaxis.set_minor_locator(NullLocator())
    return plot


def plot_classification_curves(y_true: Array, probabilities: Array) -> list[Plot]:
    """Plot the ROC, precision-recall and calibration curves for a 0/1 vector `y_true`."""
    false_positive_rates, true_positive_rates, _ = metrics.roc_curve(y_true, probabilities)
    roc_plot = Plot("ROC curve. The dashed line is a random classifier.")
    with _open_axes(roc_plot, "false positive rate", "true positive rate") as axes:
        _draw_curve(axes, false_positive_rates, true_positive_rates, reference_y=[0, 1])

    precision, recall, _ = metrics.precision_recall_curve(y_true, probabilities)
    precision_recall_plot = Plot("Precision-recall curve. The dashed line is the base rate.")
    with _open_axes(precision_recall_plot, "recall", "precision") as axes:
        _draw_curve(axes, recall, precision, reference_y=[y_true.mean()] * 2)

    bin_indices = np.minimum(probabilities * 10, 9).astype(int)
    bin_sizes = np.bincount(bin_indices)
    is_plotted = bin_sizes >= _MIN_CALIBRATION_BIN_SIZE
    mean_probabilities, positive_fractions = (
        np.bincount(bin_indices, values)[is_plotted] / bin_sizes[is_plotted]
        for values in (probabilities, y_true)
    )
    calibration_plot = Plot("Calibration curve. The dashed line is perfect calibration.")
    with _open_axes(calibration_plot, "predicted probability", "fraction of positives") as axes:
        _draw_curve(axes, mean_probabilities, positive_fractions, reference_y=[0, 1])
    return [roc_plot, precision_recall_plot, calibration_plot]


def plot_residuals(y_true: Array, predictions: Array) -> list[Plot]:
    """Plot residual quantiles against the prediction, and a histogram of the residuals."""
    residuals, order = y_true - predictions, np.argsort(predictions)
    bins = np.array_split(order, min(max(len(order) // 20, 1), 15))
    bin_centers = [predictions[indices].mean() for indices in bins]
    lower, median, upper = np.transpose(
        [np.quantile(residuals[indices], [0.1, 0.5, 0.9]) for indices in bins]
    )
    quantile_plot = Plot("Residuals against predictions: median, and 10th to 90th percentile.")
    with _open_axes(quantile_plot, "prediction", "residual (actual - predicted)") as axes:
        axes.fill_between(bin_centers, lower, upper, color=_PRIMARY_COLOR, alpha=0.2, linewidth=0)
        axes.plot(bin_centers, median, color=_PRIMARY_COLOR)
        axes.axhline(0, color=_REFERENCE_COLOR, linestyle="--", linewidth=0.8)

    histogram = Plot("Histogram of the central 99% of residuals.")
    with _open_axes(histogram, "residual (actual - predicted)", "rows") as axes:
        counts, edges = np.histogram(residuals, 30, tuple(np.quantile(residuals, [0.005, 0.995])))
        axes.stairs(counts, edges, fill=True, color=_PRIMARY_COLOR)
    return [quantile_plot, histogram]


@contextmanager
def _open_axes(plot: Plot, x_label: str, y_label: str, width_inches: float = 3.6) -> Iterator[Axes]:
    """Yield the axes of a new figure, and render it to `plot.svg` on exit."""
    with matplotlib.style.context(["default", {"svg.fonttype": "none", "font.size": 9}]):
        figure = Figure(figsize=(width_inches, 2.7))
        # The margins are fixed because a layout engine takes longer than the rendering.
        axes = figure.add_axes((0.72 / width_inches, 0.17, 1 - 0.85 / width_inches, 0.76))
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.yaxis.set_major_locator(MaxNLocator(4))
        axes.spines[["top", "right"]].set_visible(False)
        yield axes
        buffer = io.StringIO()
        figure.savefig(
            buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type", "Format"))
        )
    document = buffer.getvalue()
    plot.svg = document[document.index("<svg") :]


def _draw_curve(axes: Axes, x: Array, y: Array, reference_y: list[float]) -> None:
    """Draw a downsampled curve, and a dashed line through `reference_y` at x=0 and x=1."""
    axes.plot([0, 1], reference_y, "--", color=_REFERENCE_COLOR, linewidth=0.8)
    indices = np.linspace(0, len(x) - 1, min(len(x), _MAX_CURVE_POINTS)).astype(int)
    axes.plot(x[indices], y[indices], color=_PRIMARY_COLOR, marker="o" if len(x) <= 10 else None)
    axes.set(ylim=(-0.02, 1.02))
