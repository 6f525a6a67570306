"""Plots of predictions over one or two inputs."""

import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayes_svm.arrays import TINY, Array, Column, Table, by_class, row_blocks
from bayes_svm.data.checks import check_choice
from bayes_svm.data.encoding import needs_encoding
from bayes_svm.explaining.averages import DRAWS
from bayes_svm.mcmc.summaries import check_prob, hdi
from bayes_svm.regression.prediction import RegressionPrediction
from bayes_svm.reporting.deterministic import DeterministicSVM, ordinary_least_squares, sigmoid_counterparts
from bayes_svm.reporting.fitted import Fitted
from bayes_svm.reporting.plots.style import BLUE, COLOURS, GREEN, MARKERS, MOST_POINTS, RED, axes_for, plain
from bayes_svm.reporting.sampled import Sampled
from bayes_svm.reporting.subjects import Fit, Subject, class_draws, class_means, subject_of
from bayes_svm.svm.posterior import SVMPosterior

if TYPE_CHECKING:
    import pymc as pm

GRID = 120  # Points along each axis: smooth at a figure's size.


def boundary(
    svc: Fit,
    X: Table,
    y: Column,
    prob: float = 0.95,
    ax: Axes | None = None,
    extent: Sequence[float] | None = None,
    model: "pm.Model | None" = None,
) -> Axes:
    """The boundary of `predict` over two columns, the band where its side is in doubt, and the deterministic SVM's.

    Parameters
    ----------
    svc : a fitted classifier, a Pipeline that ends in one, or a DataTree
    X, y : the points to show, of shape (rows, 2) and (rows,)
    prob : the mass of the band
    ax : the axes to draw on, which are returned. None makes a new figure
    extent : (left, right, bottom, top). None is a little more than the rows span
    model : the PyMC model that a DataTree was sampled from
    """
    check_prob(prob)
    subject, points, names = subject_of(svc, model), _two_columns(X), getattr(X, "columns", None)
    if subject.classes is None:
        raise TypeError("A boundary needs a classifier.")
    lowest, highest = _corners(subject, points, extent)
    grid = np.meshgrid(*np.linspace(lowest, highest, GRID).T)
    flat = np.reshape(grid, (2, -1)).T
    rows = flat if names is None else pd.DataFrame(flat, columns=names)
    mean = class_means(subject, rows)
    blocks, called = row_blocks(len(flat), mean.shape[1] * DRAWS, 2**24), mean.argmax(axis=1)[:, None]
    doubt = np.concatenate([np.mean(class_draws(subject, rows[x]).argmax(axis=1) != called[x], axis=1) for x in blocks])
    ax = axes_for(ax)
    ax.contourf(*grid, doubt.reshape(GRID, GRID), [(1 - prob) / 2, 2], colors="0.87")
    ax.fill([], [], color="0.87", label=f"{prob:.0%} credible band")
    _draw_boundary(ax, grid, np.log(mean + TINY), "Predicted class changes", "k", "-")
    if isinstance(subject, Fitted) and isinstance(subject.posterior, SVMPosterior) and subject.posterior.training:
        values = DeterministicSVM(subject.posterior).values(subject.posterior.at(subject.transformed(rows)).inputs)
        _draw_boundary(ax, grid, by_class(values), "Deterministic SVM", RED, "--")
    codes = subject.codes(y, len(points))
    for k, label in enumerate(subject.classes):
        shown = points[codes == k][:MOST_POINTS]
        name = f"Class {plain(label)}" if len(subject.classes) <= len(COLOURS) else None
        ax.scatter(shown[:, 0], shown[:, 1], s=14, c=COLOURS[k % 6], marker=MARKERS[k % 5], label=name)
    ax.set(xlabel=plain("x₁" if names is None else names[0]), ylabel=plain("x₂" if names is None else names[1]))
    ax.legend(fontsize=8, loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=3, frameon=False)
    return ax


def _two_columns(X: Table) -> Array:
    if needs_encoding(X):
        raise ValueError("A boundary can be drawn only over columns of numbers, with no empty cells.")
    points = np.asarray(X, dtype=float)
    if points.shape[1] != 2:
        raise ValueError(f"X has {points.shape[1]} columns, and a boundary can be drawn over only 2.")
    return points


def _corners(subject: Subject, points: Array, extent: Sequence[float] | None) -> Array:
    if extent is not None:
        return np.reshape(extent, (2, 2)).T
    least, margins = points.min(axis=0), 0.15 * np.ptp(points, axis=0)
    lowest = least - margins
    if isinstance(subject, Fitted) and (subject.steps or callable(getattr(subject.estimator, "kernel", None))):
        lowest = np.where(least >= 0, np.maximum(lowest, least), lowest)  # The user's code may refuse lower values.
    return np.array([lowest, points.max(axis=0) + margins])


def _draw_boundary(ax: Axes, grid: Sequence[Array], values: Array, label: str, colour: str, style: str) -> None:
    """A class's boundary is where its lead over the best of the others is 0. The first's are all shared."""
    second, first = np.sort(values)[:, -2:].T[..., None]
    for leads in (values - np.where(values == first, second, first)).T[1:]:
        ax.contour(*grid, leads.reshape(GRID, GRID), [0], colors=colour, linestyles=style)
    ax.plot(
        [], [], color=colour, linestyle=style, label=label + " (one class here)" * (not np.ptp(values.argmax(axis=1)))
    )


def regression(
    estimator: Fit, column: int | str = 0, prob: float = 0.95, ax: Axes | None = None, model: "pm.Model | None" = None
) -> Axes:
    """The fit along one column beside OLS. The other columns are held at their means, and so are the points.

    Parameters
    ----------
    estimator : a fitted estimator, a Pipeline that ends in one, or a DataTree
    column : its name or number
    prob : the mass of each interval
    ax : the axes to draw on, which are returned. None makes a new figure
    model : the PyMC model that a DataTree was sampled from
    """
    subject = subject_of(estimator, model)
    if subject.classes is not None:
        raise TypeError("plots.regression needs a regression. See plots.effects.")
    if isinstance(subject, Sampled):
        X, y = subject.training_data("X"), subject.training_data("y")
        names = list(subject.model.coords["feature"] or ())
    else:
        training = subject.posterior.training_for("plots.regression")
        X, y, names = training.X, training.y, subject.posterior.column_names
    if isinstance(column, str):
        check_choice(names, column=column)
    j, shown = names.index(column) if isinstance(column, str) else column, slice(None, None, len(y) // MOST_POINTS + 1)
    x = np.linspace(X[:, j].min(), X[:, j].max(), 100)
    grid = np.tile(X.mean(axis=0), (len(x), 1))
    grid[:, j] = x
    ax = axes_for(ax)
    if isinstance(subject, Sampled):
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # These rows lack the columns' names.
            draws, fitted = subject.draws(grid)[:, 0], subject.means(X[shown])[:, 0]
        line, bands = draws.mean(axis=1), {"the mean": hdi(draws, prob)}
    else:
        rows = RegressionPrediction(subject.posterior, grid)
        fitted = RegressionPrediction(subject.posterior, X[shown]).mean()
        line, bands = rows.mean(), {"a new observation": rows.interval(prob), "the mean": rows.interval(prob, "mean")}
        ax.plot(x, ordinary_least_squares(subject.posterior).predict(grid), "--", color=RED, label="OLS", zorder=3)
    for of, band in bands.items():
        alpha = 0.3 if of == "the mean" else 0.12
        ax.fill_between(x, *band.T, color=BLUE, alpha=alpha, linewidth=0, label=f"{prob:.0%} HDI of {of}")
    ax.scatter(X[shown, j], y[shown] - fitted + np.interp(X[shown, j], x, line), 10, "0.3")
    ax.plot(x, line, color=BLUE, label="Posterior mean")
    ax.set(
        xlabel=plain(names[j]),
        ylabel=plain(subject.target or "y") + ", adjusted for the other columns" * (len(names) > 1),
    )
    ax.legend(fontsize=8)
    return ax


def sigmoid(
    estimator: Fit,
    truth: Callable[[Array], Array] | None = None,
    prob: float = 0.95,
    ax: Axes | None = None,
    model: "pm.Model | None" = None,
) -> Axes:
    """The sigmoid of a two-class fit and its HDI, beside plain Platt and Chang's correction.

    Parameters
    ----------
    estimator : a fitted estimator, a Pipeline that ends in one, or a DataTree
    truth : a function from scores to their true probabilities, where those are known
    prob : the mass of each interval
    ax : the axes to draw on, which are returned. None makes a new figure
    model : the PyMC model that a DataTree was sampled from
    """
    subject = subject_of(estimator, model)
    if subject.classes is None or len(subject.classes) != 2:
        raise ValueError("The sigmoid can be drawn for two classes only.")
    counterparts: dict[str, Any] = {}
    if isinstance(subject, Sampled):
        if "scores" not in subject.model.named_vars:
            raise ValueError("Of the builders, only models.platt has a sigmoid.")
        scores = _spanning(subject.training_data("scores"))
        draws = subject.draws(scores)[:, 0]
        mean = draws.mean(axis=1)
    else:
        posterior = subject.posterior
        scores = _spanning(posterior.training_for("plots.sigmoid").density.given_scores)
        draws, mean = posterior.calibration.draws.proba(scores, None)[:, 1], posterior.calibration.proba(scores)[:, 1]
        counterparts = sigmoid_counterparts(posterior, scores)[0]
    ax, x = axes_for(ax), scores[:, 0]
    ax.fill_between(x, *hdi(draws, prob).T, color=BLUE, alpha=0.25, linewidth=0, label=f"{prob:.0%} HDI")
    ax.plot(x, mean, color=BLUE, label="Bayesian")
    styles = {"Platt": ("--", RED, "Plain Platt"), "Chang": ("-.", GREEN, "Chang's correction, clipped")}
    for method, proba in counterparts.items():
        style, colour, label = styles[method]
        ax.plot(x, proba[:, 1], style, color=colour, label=label)
    if truth is not None:
        ax.plot(x, truth(x), ":", color="k", label="Truth")
    ax.set(xlabel="Score", ylabel=f"P({plain(subject.classes[1])})", ylim=(-0.02, 1.02))
    ax.legend(fontsize=8)
    return ax


def _spanning(scores: Array) -> Array:
    return np.linspace(np.quantile(scores, 0.002), np.quantile(scores, 0.998), 200)[:, None]
