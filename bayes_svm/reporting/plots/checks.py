"""Plots of predictions against what happened: on (X, y), or else out of sample on the training rows."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from sklearn.metrics import confusion_matrix

from bayes_svm.arrays import TINY, Array, Column, Table
from bayes_svm.reporting.fitted import Fitted
from bayes_svm.reporting.forecasts import Forecasts
from bayes_svm.reporting.metrics import probability_scores, reliability_bins, share_interval
from bayes_svm.reporting.plots.style import BLUE, MOST_POINTS, axes_for, plain
from bayes_svm.reporting.subjects import Fit, forecasts_of, subject_of

if TYPE_CHECKING:
    import pymc as pm


def reliability(
    estimator: Fit,
    X: Table | None = None,
    y: Column | None = None,
    prob: float = 0.95,
    ax: Axes | None = None,
    model: "pm.Model | None" = None,
) -> Axes:
    """Observed frequency against forecast. A calibrated classifier lies on the diagonal.

    Parameters
    ----------
    estimator : a fitted estimator, a Pipeline that ends in one, or a DataTree
    X, y : held-out rows, of shape (rows, columns) and (rows,). None uses the training rows, each left out
    prob : the mass of each interval
    ax : the axes to draw on, which are returned. None makes a new figure
    model : the PyMC model that a DataTree was sampled from
    """
    return draw_reliability(*_class_forecasts(estimator, model, X, y), prob, ax)


def confusion(
    estimator: Fit,
    X: Table | None = None,
    y: Column | None = None,
    most: int = 12,
    ax: Axes | None = None,
    model: "pm.Model | None" = None,
) -> Axes:
    """Where each class's rows go, as counts and as shares of the class.

    Parameters
    ----------
    estimator : a fitted estimator, a Pipeline that ends in one, or a DataTree
    X, y : held-out rows, of shape (rows, columns) and (rows,). None uses the training rows, each left out
    most : how many classes to show, the most confused first
    ax : the axes to draw on, which are returned. None makes a new figure
    model : the PyMC model that a DataTree was sampled from
    """
    return draw_confusion(*_class_forecasts(estimator, model, X, y), most, ax)


def residuals(
    estimator: Fit,
    X: Table | None = None,
    y: Column | None = None,
    ax: Axes | None = None,
    model: "pm.Model | None" = None,
) -> Axes:
    """A regression's errors against its predictions.

    Parameters
    ----------
    estimator : a fitted estimator, a Pipeline that ends in one, or a DataTree
    X, y : held-out rows, of shape (rows, columns) and (rows,). None uses the training rows, each left out
    ax : the axes to draw on, which are returned. None makes a new figure
    model : the PyMC model that a DataTree was sampled from
    """
    subject = subject_of(estimator, model)
    if subject.classes is not None:
        raise TypeError("plots.residuals needs a regression. See plots.reliability.")
    return draw_residuals(forecasts_of(subject, X, y), subject.target, ax)


def _class_forecasts(fit: Fit, model: "pm.Model | None", X: Table | None, y: Column | None) -> tuple[Forecasts, Array]:
    subject = subject_of(fit, model)
    if subject.classes is None:
        raise TypeError("This plot needs a classifier. See plots.residuals.")
    return forecasts_of(subject, X, y), subject.classes


def draw_reliability(forecasts: Forecasts, classes: Array, prob: float, ax: Axes | None = None) -> Axes:
    predictions = forecasts[:3]
    forecast, hits, size = reliability_bins(*predictions)
    low, high = share_interval(hits, size, prob)
    ax = axes_for(ax)
    ax.plot([0, 1], [0, 1], ":", color="0.4", label="Perfect")
    ax.vlines(forecast, low, high, color=BLUE, alpha=0.6, label=f"{prob:.0%} interval")
    ax.scatter(forecast, hits / size, 12 + 150 * size / size.sum(), BLUE, label="Observed (area: rows)")
    of = plain(classes[1]) if len(classes) == 2 else "the likeliest class"
    ax.set(xlabel=f"Forecast probability of {of}", ylabel="Observed frequency", xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    ax.set_title(", ".join(f"{name} {value:.3f}" for name, value in probability_scores(*predictions).items()), size=10)
    ax.legend(fontsize=8, loc="upper left")
    return ax


def draw_confusion(forecasts: Forecasts, classes: Array, most: int = 12, ax: Axes | None = None) -> Axes:
    proba, labels, weights = forecasts[:3]
    counts = confusion_matrix(labels, proba.argmax(axis=1), labels=range(proba.shape[1]), sample_weight=weights)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), TINY)
    shown = np.sort(np.argsort(2 * counts.diagonal() - counts.sum(axis=0) - counts.sum(axis=1))[:most])
    shares, names = shares[np.ix_(shown, shown)], [plain(name) for name in classes[shown]]
    ax = axes_for(ax)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares):
        count = forecasts.copies * counts[shown[row], shown[column]]
        if count >= 0.5 or len(shown) <= 4:
            text, size = (f"{count:,.0f}\n{share:.1%}", 10) if len(shown) <= 4 else (f"{count:,.0f}", 7)
            ax.text(column, row, text, size=size, ha="center", va="center", color="w" if share > 0.6 else "k")
    ax.set_xticks(range(len(shown)), names, rotation=45 * (sum(map(len, names)) > 30), rotation_mode="xtick")
    ax.set_yticks(range(len(shown)), names)
    ax.set(xlabel="Predicted", ylabel="Label")
    ax.set_title(f"The {most} most confused of {len(counts)} classes" if len(counts) > most else "", size=10)
    return ax


def draw_residuals(forecasts: Forecasts, target: str | None, ax: Axes | None = None) -> Axes:
    shown = slice(None, None, len(forecasts.observed) // MOST_POINTS + 1)
    ax = axes_for(ax)
    ax.axhline(0, color="0.4", linestyle=":")
    ax.scatter(forecasts.predicted[shown], (forecasts.observed - forecasts.predicted)[shown], 10, BLUE, alpha=0.6)
    ax.set(xlabel=f"Predicted {plain(target or 'y')}", ylabel="Observed less predicted")
    return ax


def suspects(estimator: Fit, top: int = 20, ax: Axes | None = None) -> Axes:
    """The `top` training rows whose labels `estimator` finds most likely wrong, drawn on `ax` or a new figure."""
    table = Fitted.of(estimator).estimator.suspects(top)[::-1]
    ax = axes_for(ax, 1.2 + 0.2 * len(table))
    ax.barh(range(len(table)), table["error_proba"], color=BLUE)
    names = [f"{plain(row)}: {plain(label)} → {plain(other)}" for row, label, other, _ in table.itertuples()]
    ax.set_yticks(range(len(table)), names, fontsize=8)
    ax.set(xlabel="Probability that the label is wrong", ylabel="Row: label → alternative", xlim=(0, 1))
    return ax


def annotators(estimator: Fit, most: int = 30, prob: float = 0.95, ax: Axes | None = None) -> Axes:
    """Each annotator's accuracy and its HDI.

    Parameters
    ----------
    estimator : one that was fitted with `Annotators`
    most : how many to show, the busiest first
    prob : the mass of each interval
    ax : the axes to draw on, which are returned. None makes a new figure
    """
    fitted = Fitted.of(estimator)
    everyone = fitted.posterior.annotators(prob)
    table = everyone.nlargest(most, "votes").sort_values("accuracy")
    ax, rows = axes_for(ax, 1.6 + 0.2 * len(table)), range(len(table))
    ax.axvline(1 / len(fitted.estimator.classes_), color="0.4", linestyle=":", label="Guessing")
    ax.hlines(rows, table["low"], table["high"], color=BLUE, label=f"{prob:.0%} HDI")
    ax.plot(table["accuracy"], rows, "o", color=BLUE, markersize=4, label="Posterior mean")
    ax.set_yticks(rows, [f"{plain(name)} ({votes:,})" for name, votes in table["votes"].items()], fontsize=8)
    ax.set(xlabel="Accuracy", ylabel="Annotator (votes)", xlim=(0, 1), ylim=(-1, 1.1 * len(table) + 0.5))
    ax.set_title(f"The {most} busiest of {len(everyone):,} annotators" if len(everyone) > most else "", size=10)
    ax.legend(fontsize=8, loc="upper center", ncols=3)
    return ax
