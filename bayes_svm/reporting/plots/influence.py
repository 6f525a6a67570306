"""Plots of what the columns do to the prediction."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter

from bayes_svm.arrays import Table
from bayes_svm.explaining.averages import Averages, leading
from bayes_svm.explaining.changes import Category, in_words
from bayes_svm.mcmc.summaries import hdi
from bayes_svm.reporting.plots.style import BLUE, COLOURS, MARKERS, axes_for, plain
from bayes_svm.reporting.subjects import Fit, effects_of, subject_of

if TYPE_CHECKING:
    import pymc as pm

LINE_STYLES = "-", "--", "-.", ":"


def effects(
    estimator: Fit,
    column: str | int | None = None,
    X: Table | None = None,
    prob: float = 0.95,
    ax: Axes | None = None,
    model: "pm.Model | None" = None,
) -> Axes:
    """The average prediction, with its HDI, as one column is set to each value.

    Parameters
    ----------
    estimator : a fitted estimator, a Pipeline that ends in one, or a DataTree
    column : its name or number. None draws the `effects` table instead
    X : the rows to average over, of shape (rows, columns). None uses the training rows
    prob : the mass of each interval
    ax : the axes to draw on, which are returned. None makes a new figure
    model : the PyMC model that a DataTree was sampled from
    """
    subject = subject_of(estimator, model)
    if column is None:
        return draw_effects(effects_of(subject, X).table(prob), subject.outputs, subject.target, prob, ax)
    return draw_curve(subject.averages(X), column, subject.target, prob, ax)


def predicted_quantity(outputs: list[str], target: str | None) -> str:
    if not outputs:
        return plain(target or "y")
    return "probability" if len(outputs) > 1 else f"P({f'{plain(target)} = ' * bool(target)}{plain(outputs[0])})"


def draw_effects(
    table: pd.DataFrame, outputs: list[str], target: str | None, prob: float, ax: Axes | None = None
) -> Axes:
    shown = leading(table)[::-1]
    names = [f"{plain(row.column)}: {plain(row.change)}" for row in shown.itertuples()]
    if "class" in shown:
        names = [f"{name}, on P({plain(label)})" for name, label in zip(names, shown["class"], strict=True)]
    ax, rows = axes_for(ax, 1.2 + 0.24 * len(shown), 7.5), np.arange(len(shown))
    ax.axvline(0, color="0.7", linewidth=1)
    ax.hlines(rows, shown["low"], shown["high"], color=BLUE)
    ax.plot(shown["mean"], rows, "o", color=BLUE, markersize=4)
    ax.set_yticks(rows, names, fontsize=8)
    ax.set(xlabel=f"Change in {predicted_quantity(outputs, target)}, with {prob:.0%} HDI", ylim=(-0.7, len(rows) - 0.3))
    return ax


def draw_curve(averages: Averages, column: str | int, target: str | None, prob: float, ax: Axes | None = None) -> Axes:
    feature, outputs, ax = averages.feature(column), averages.predictor.outputs, axes_for(ax)
    places, draws = averages.curve(column)
    means, bounds = draws.mean(axis=2), np.clip(hdi(draws, prob), *((0, 1) if outputs else (None, None)))
    shown = np.sort(np.argsort(-np.ptp(means, axis=0))[: len(COLOURS)])
    for turn, k in enumerate(shown):
        colour, label = COLOURS[turn], plain(outputs[k]) if len(outputs) > 1 else None
        if isinstance(feature, Category) or len(places) <= 2:
            x = np.arange(len(places)) + 0.1 * (turn - (len(shown) - 1) / 2)
            ax.vlines(x, *bounds[:, k].T, color=colour)
            ax.plot(x, means[:, k], MARKERS[turn % len(MARKERS)], color=colour, label=label)
        else:
            ax.fill_between(places, *bounds[:, k].T, color=colour, alpha=0.2, linewidth=0)
            ax.plot(places, means[:, k], color=colour, linestyle=LINE_STYLES[turn % len(LINE_STYLES)], label=label)
    if isinstance(feature, Category) or len(places) <= 2:
        names = [plain(in_words(value)) for value in feature.curve()[0]]
        ax.set_xticks(range(len(names)), names, rotation=45 * (sum(map(len, names)) > 35), rotation_mode="xtick")
        ax.set_xlim(-0.5, len(names) - 0.5)
    elif places.dtype.kind == "M":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    ax.set(xlabel=plain(feature.name), ylabel=f"Average {predicted_quantity(outputs, target)}")
    if len(outputs) > 1:
        ax.legend(fontsize=8)
    return ax
