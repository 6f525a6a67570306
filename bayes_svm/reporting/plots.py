"""Plots of a fitted estimator. All but `trace` draw on `ax`, or on a new figure, and return the axes."""

from collections.abc import Callable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import betaincinv, ndtri
from sklearn.metrics import confusion_matrix
from sklearn.utils.validation import check_is_fitted

from bayes_svm.arrays import Array, Column, Table, by_class
from bayes_svm.data.checks import check_choice
from bayes_svm.data.encoding import needs_encoding
from bayes_svm.estimators.base import BayesianEstimator, fitted_posterior
from bayes_svm.estimators.classifier import SigmoidClassifier
from bayes_svm.estimators.regression import BayesianRegression
from bayes_svm.estimators.svc import BayesianSVC
from bayes_svm.mcmc.summaries import clearest, hdi, with_clearest_weights
from bayes_svm.regression.prediction import RegressionPrediction
from bayes_svm.reporting.deterministic import DeterministicSVM, ordinary_least_squares, sigmoid_counterparts
from bayes_svm.reporting.metrics import held_out, label_codes, probability_scores, reliability_bins

# Okabe and Ito's colour-blind safe palette. Series differ in line style or marker too.
BLUE, ORANGE, GREEN, RED, PINK, SKY = COLOURS = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
MARKERS: Any = "o^sDv"
MOST_POINTS = 2000


def _axes(ax: Axes | None, height: float = 4.2) -> Axes:
    return ax or plt.subplots(figsize=(6, height), layout="constrained")[1]


def _text(value: object) -> str:
    """Short, and never read as a formula."""
    text = str(value)
    return (text if len(text) <= 32 else text[:31] + "…").replace("$", r"\$")


def trace(
    fitted: BayesianEstimator | xr.DataTree, var_names: list[str] | None = None, prob: float = 0.95, most: int = 8
) -> Figure:
    """Each parameter's posterior and HDI beside its chains, for an estimator or a DataTree: `most` at most."""
    import arviz as az

    idata = fitted if isinstance(fitted, xr.DataTree) else fitted.idata_
    posterior = with_clearest_weights(idata, most)["posterior"].to_dataset()
    # The variables take turns, so that a long one does not crowd out the others.
    candidates = [
        (turn, order, name, at)
        for order, name in enumerate(var_names or posterior)
        for turn, (_, at, _) in enumerate(az.xarray_sel_iter(posterior[[name]], skip_dims={"chain", "draw"}))
    ]
    chosen = {}
    for _, _, name, at in sorted(sorted(candidates)[:most], key=lambda candidate: candidate[1]):
        label = f"{name}[{', '.join(map(_text, at.values()))}]" if at else _text(name)
        chosen[label.replace("/", "∕")] = posterior[name].sel(at, drop=True)  # A DataTree reads "/" as a path.
    with plt.rc_context({"axes.prop_cycle": plt.cycler(color=COLOURS), "axes.titlesize": 10}):
        collection = az.combine_plots(
            xr.DataTree.from_dict({"posterior": xr.Dataset(chosen)}),
            [
                (az.plot_dist, {"ci_kind": "hdi", "ci_prob": prob, "visuals": {"point_estimate_text": False}}),
                (az.plot_trace, {"visuals": {"trace": {"width": 0.4}}}),
            ],
            backend="matplotlib",
            figure_kwargs={"figsize": (10, 1.5 * len(chosen) + 0.6), "layout": "constrained"},
        )
    figure = collection.viz["figure"].item()
    figure.suptitle(f"Posteriors with their means and {prob:.0%} HDIs, beside the chains", size=11)
    return figure


def forest(
    estimator: BayesianSVC | BayesianRegression, prob: float = 0.95, most: int = 30, ax: Axes | None = None
) -> Axes:
    """The clearest coefficients, with their HDIs and the MAP. Each is per sd of its column, so they compare."""
    check_is_fitted(estimator)
    posterior: Any = estimator.posterior_
    trace, label = posterior.trace, "Weight"
    if isinstance(estimator, BayesianRegression):
        name, unit, mode = "beta", posterior.column_sds, estimator.map_["beta"]
        label = "Change in y for one sd of the column"
    else:
        name, unit, mode = "w", np.ones_like(estimator.map_["w"]), posterior.functions.kept(estimator.map_["w"])
        if posterior.has_named_weights and posterior.functions.scaler.changes_most:
            unit, label = unit * posterior.functions.scaler.scale, "Weight for one sd of the column"
        unit = posterior.functions.kept(unit)
    names, draws = trace.coords["feature"], trace.flat(name)
    if draws.ndim == 3:
        names = [f"{label}: {feature}" for label in trace.coords["class"] for feature in names]
    draws, mode = draws.reshape(len(draws), -1) * unit, mode * unit
    mean = draws.mean(axis=0)
    shown = clearest(mean, draws.std(axis=0), most)
    shown, rows = shown[np.argsort(mean[shown])], np.arange(len(shown))
    ax = _axes(ax, 1.5 + 0.2 * len(shown))
    ax.axvline(0, color="0.7", linewidth=1)
    ax.hlines(rows, *hdi(draws[:, shown].T, prob).T, color=BLUE, label=f"{prob:.0%} HDI")
    ax.plot(mean[shown], rows, "o", color=BLUE, markersize=4, label="Posterior mean")
    ax.plot(mode[shown], rows, "x", color=RED, label="MAP")
    ax.set_yticks(rows, [_text(names[j]) for j in shown], fontsize=8)
    ax.set(
        xlabel=label, title=f"The {most} clearest of {len(mean)}" if len(mean) > most else "", ylim=(-1, len(rows) + 1)
    )
    ax.legend(fontsize=8, loc="upper center", ncols=3, frameon=False)
    return ax


def boundary(svc: BayesianSVC, X: Table, y: Column, prob: float = 0.95, ax: Axes | None = None) -> Axes:
    """The SVM's boundary over two columns, the band where its side is in doubt, and the deterministic SVM's."""
    if needs_encoding(X):
        raise ValueError("A boundary can be drawn only over columns of numbers, with no empty cells.")
    points = np.asarray(X, dtype=float)
    if points.shape[1] != 2:
        raise ValueError(f"X has {points.shape[1]} columns, and a boundary can be drawn over only 2.")
    margins = 0.15 * np.ptp(points, axis=0)
    lowest = points.min(axis=0) - margins
    if callable(svc.kernel):  # It may refuse negative values.
        lowest = np.where(points.min(axis=0) >= 0, np.maximum(lowest, 0), lowest)
    grid = np.meshgrid(*np.linspace(lowest, points.max(axis=0) + margins, 160).T)
    flat, names = np.reshape(grid, (2, -1)).T, getattr(X, "columns", None)
    rows = fitted_posterior(svc).at(flat if names is None else pd.DataFrame(flat, columns=names))
    mean, variance = map(by_class, rows.decision_moments)
    # A class's boundary is where its lead over the best of the others is 0.
    variance = np.take_along_axis(variance, np.argsort(mean)[:, -2:], 1).sum(axis=1, keepdims=True)
    mean, classic = _leads(mean), _leads(by_class(DeterministicSVM(svc.posterior_).values(rows.inputs)))
    doubt = (np.abs(mean) / np.sqrt(variance)).min(axis=1).reshape(grid[0].shape)
    ax = _axes(ax)
    ax.contourf(*grid, doubt, [-1, ndtri(0.5 + prob / 2)], colors="0.87")
    ax.fill([], [], color="0.87", label=f"{prob:.0%} credible band")
    for values, label, colour, style in ((mean, "Posterior mean", "k", "-"), (classic, "Deterministic SVM", RED, "--")):
        for column in values.T[1:]:  # The first class's boundaries are all shared with others.
            ax.contour(*grid, column.reshape(doubt.shape), [0], colors=colour, linestyles=style)
        ax.plot([], [], color=colour, linestyle=style, label=label)
    codes = label_codes(svc.classes_, y, len(points))
    for k, label in enumerate(svc.classes_):
        shown = points[codes == k][:MOST_POINTS]
        name = f"Class {_text(label)}" if len(svc.classes_) <= len(COLOURS) else None
        ax.scatter(shown[:, 0], shown[:, 1], s=14, c=COLOURS[k % 6], marker=MARKERS[k % 5], label=name)
    ax.set(xlabel=_text("x₁" if names is None else names[0]), ylabel=_text("x₂" if names is None else names[1]))
    ax.legend(fontsize=8, loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=3, frameon=False)
    return ax


def _leads(values: Array) -> Array:
    second, first = np.sort(values)[:, -2:].T[..., None]
    return values - np.where(values == first, second, first)


def regression(
    estimator: BayesianRegression, column: int | str = 0, prob: float = 0.95, ax: Axes | None = None
) -> Axes:
    """The fit along one column beside OLS. The other columns are held at their means, and so are the points."""
    posterior = fitted_posterior(estimator)
    training = posterior.training_for("plots.regression")
    if isinstance(column, str):
        check_choice(posterior.column_names, column=column)
    j = posterior.column_names.index(column) if isinstance(column, str) else column
    X, y, centre = training.X, training.y, training.X.mean(axis=0)
    grid = np.tile(centre, (100, 1))
    grid[:, j] = x = np.linspace(X[:, j].min(), X[:, j].max(), 100)
    shown = slice(None, None, len(y) // MOST_POINTS + 1)
    others = np.delete(X[shown] - centre, j, axis=1) @ np.delete(estimator.coef_, j)
    ax = _axes(ax)
    for of, alpha, label in (("observation", 0.12, "a new observation"), ("mean", 0.3, "the mean")):
        band = RegressionPrediction(posterior, grid).interval(prob, of).T
        ax.fill_between(x, *band, color=BLUE, alpha=alpha, linewidth=0, label=f"{prob:.0%} HDI of {label}")
    ax.scatter(X[shown, j], y[shown] - others, 10, "0.3")
    ax.plot(x, grid @ estimator.coef_ + estimator.intercept_, color=BLUE, label="Posterior mean")
    ax.plot(x, ordinary_least_squares(posterior).predict(grid), "--", color=RED, label="OLS")
    ax.set(
        xlabel=_text(posterior.column_names[j]), ylabel="y" if X.shape[1] == 1 else "y, adjusted for the other columns"
    )
    ax.legend(fontsize=8)
    return ax


def sigmoid(
    estimator: SigmoidClassifier,
    truth: Callable[[Array], Array] | None = None,
    prob: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The sigmoid and its HDI beside plain Platt, Chang's correction, and `truth(score)` where that is known."""
    posterior = fitted_posterior(estimator)
    calibration = posterior.calibration
    if calibration.n_classes != 2:
        raise ValueError("The sigmoid can be drawn for two classes only.")
    low, high = np.quantile(posterior.training_for("plots.sigmoid").density.given_scores, [0.002, 0.998])
    scores = np.linspace(low, high, 200)
    ax = _axes(ax)
    band = hdi(calibration.draws.proba(scores[:, None], None)[:, 1], prob).T
    ax.fill_between(scores, *band, color=BLUE, alpha=0.25, linewidth=0, label=f"{prob:.0%} HDI")
    ax.plot(scores, calibration.proba(scores[:, None])[:, 1], color=BLUE, label="Bayesian")
    styles = {"Platt": ("--", RED, "Plain Platt"), "Chang": ("-.", GREEN, "Chang's correction, clipped")}
    for method, proba in sigmoid_counterparts(posterior, scores[:, None])[0].items():
        style, colour, label = styles[method]
        ax.plot(scores, proba[:, 1], style, color=colour, label=label)
    if truth is not None:
        ax.plot(scores, truth(scores), ":", color="k", label="Truth")
    ax.set(xlabel="Score", ylabel=f"P({_text(estimator.classes_[1])})", ylim=(-0.02, 1.02))
    ax.legend(fontsize=8)
    return ax


def reliability(
    estimator: SigmoidClassifier,
    X: Table | None = None,
    y: Column | None = None,
    prob: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Observed frequency against forecast, on (X, y) or else out of sample on the training rows."""
    predictions = held_out(estimator, X, y)
    forecast, hits, size = reliability_bins(*predictions)
    low, high = (betaincinv(hits + 0.5, size - hits + 0.5, 0.5 + side * prob / 2) for side in (-1, 1))
    ax = _axes(ax)
    ax.plot([0, 1], [0, 1], ":", color="0.4", label="Perfect")
    ax.vlines(forecast, low, high, color=BLUE, alpha=0.6, label=f"{prob:.0%} interval")
    ax.scatter(forecast, hits / size, 12 + 150 * size / size.sum(), BLUE, label="Observed (area: rows)")
    of = _text(estimator.classes_[1]) if len(estimator.classes_) == 2 else "the likeliest class"
    ax.set(xlabel=f"Forecast probability of {of}", ylabel="Observed frequency", xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    ax.set_title(", ".join(f"{name} {value:.3f}" for name, value in probability_scores(*predictions).items()), size=10)
    ax.legend(fontsize=8, loc="upper left")
    return ax


def confusion(
    estimator: SigmoidClassifier,
    X: Table | None = None,
    y: Column | None = None,
    most: int = 12,
    ax: Axes | None = None,
) -> Axes:
    """Where each class's rows go, on (X, y) or else out of sample. Of many classes, the most confused."""
    proba, labels, weights = held_out(estimator, X, y)
    counts = confusion_matrix(labels, proba.argmax(axis=1), labels=range(proba.shape[1]), sample_weight=weights)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    shown = np.sort(np.argsort(2 * counts.diagonal() - counts.sum(axis=0) - counts.sum(axis=1))[:most])
    shares, names = shares[np.ix_(shown, shown)], [_text(name) for name in estimator.classes_[shown]]
    ax = _axes(ax)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares):
        if share >= 0.005 or len(shown) <= 4:
            text, size = (f"{share:.1%}", 10) if len(shown) <= 4 else (f"{share:.0%}", 7)
            ax.text(column, row, text, size=size, ha="center", va="center", color="w" if share > 0.6 else "k")
    ax.set_xticks(range(len(shown)), names, rotation=45 * (sum(map(len, names)) > 30), rotation_mode="xtick")
    ax.set_yticks(range(len(shown)), names)
    ax.set(xlabel="Predicted", ylabel="Label")
    ax.set_title(f"The {most} most confused of {len(counts)} classes" if len(counts) > most else "", size=10)
    return ax


def suspects(estimator: SigmoidClassifier, top: int = 20, ax: Axes | None = None) -> Axes:
    """The training rows whose labels are most likely wrong."""
    table = estimator.suspects(top)[::-1]
    ax = _axes(ax, 1.2 + 0.2 * len(table))
    ax.barh(range(len(table)), table["error_proba"], color=BLUE)
    names = [f"{_text(row)}: {_text(label)} → {_text(other)}" for row, label, other, _ in table.itertuples()]
    ax.set_yticks(range(len(table)), names, fontsize=8)
    ax.set(xlabel="Probability that the label is wrong", ylabel="Row: label → alternative", xlim=(0, 1))
    return ax
