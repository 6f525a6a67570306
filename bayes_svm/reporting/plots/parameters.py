"""Plots of the parameters' draws."""

from itertools import compress
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_svm.arrays import Array
from bayes_svm.mcmc.summaries import clearest, element_names, hdi, with_clearest_weights
from bayes_svm.regression.posterior import RegressionPosterior
from bayes_svm.reporting.fitted import Fitted
from bayes_svm.reporting.plots.style import BLUE, COLOURS, RED, axes_for, plain
from bayes_svm.reporting.subjects import Fit
from bayes_svm.svm.posterior import SVMPosterior


def trace(fitted: Fit, var_names: list[str] | None = None, prob: float = 0.95, most: int = 8) -> Figure:
    """Each parameter's posterior and HDI beside its chains, as a new figure.

    Parameters
    ----------
    fitted : a fitted estimator, a Pipeline that ends in one, or a DataTree
    var_names : the variables to show. Weights on a kernel's basis are shown only if named
    prob : the mass of each interval
    most : how many parameters to show
    """
    import arviz as az

    idata, hidden = (fitted, []) if isinstance(fitted, xr.DataTree) else _readable(Fitted.of(fitted))
    posterior = with_clearest_weights(idata, most, () if var_names else hidden)["posterior"].to_dataset()
    # The variables take turns, so that a long one does not crowd out the others.
    candidates = [
        (turn, order, name, at)
        for order, name in enumerate(var_names or posterior)
        for turn, (_, at, _) in enumerate(az.xarray_sel_iter(posterior[[name]], skip_dims={"chain", "draw"}))
    ]
    chosen = {}
    for _, _, name, at in sorted(sorted(candidates)[:most], key=lambda candidate: candidate[1]):
        label = f"{name}[{', '.join(map(plain, at.values()))}]" if at else plain(name)
        chosen[label.replace("/", "∕")] = posterior[name].sel(at, drop=True)  # A DataTree reads "/" as a path.
    collection = az.combine_plots(
        xr.DataTree.from_dict({"posterior": xr.Dataset(chosen)}),
        [
            (az.plot_dist, {"ci_kind": "hdi", "ci_prob": prob, "visuals": {"point_estimate_text": False}}),
            (az.plot_trace, {"visuals": {"trace": {"width": 0.4}}}),
        ],
        expand="column",
        backend="matplotlib",
        figure_kwargs={"figsize": (10, 1.5 * len(chosen) + 0.6), "layout": "constrained"},
    )
    # Styled afterwards: leaving an rc_context would undo a notebook's set-up, if this were its first figure.
    figure = collection.viz["figure"].item()
    for ax in figure.axes:
        ax.title.set_size(10)
        for number, line in enumerate(ax.lines):
            line.set_color(COLOURS[number % len(COLOURS)] if ax.get_subplotspec().is_last_col() else BLUE)
    figure.suptitle(f"Posteriors with their means and {prob:.0%} HDIs, beside the chains", size=11)
    return figure


def _readable(fitted: Fitted) -> tuple[xr.DataTree, list[str]]:
    return fitted.estimator.idata_, fitted.posterior.unreadable_weights


def forest(
    estimator: Fit, prob: float = 0.95, most: int = 30, ax: Axes | None = None, var_names: list[str] | None = None
) -> Axes:
    """The clearest coefficients, with their HDIs. An estimator's are per sd of the column, and have their MAP.

    Parameters
    ----------
    estimator : a fitted estimator, a Pipeline that ends in one, or a DataTree
    prob : the mass of each interval
    most : how many to show
    ax : the axes to draw on, which are returned. None makes a new figure
    var_names : of a DataTree. None shows `w` or `beta`, or failing those every variable
    """
    if isinstance(estimator, xr.DataTree):
        (names, draws), mode, label = _named_draws(estimator, var_names), None, "Value"
    else:
        names, draws, mode, label = _weights(Fitted.of(estimator))
    mean = draws.mean(axis=0)
    shown = clearest(mean, draws.std(axis=0), most)
    shown, rows = shown[np.argsort(mean[shown])], np.arange(len(shown))
    ax = axes_for(ax, 1.5 + 0.2 * len(shown))
    ax.axvline(0, color="0.7", linewidth=1)
    ax.hlines(rows, *hdi(draws[:, shown].T, prob).T, color=BLUE, label=f"{prob:.0%} HDI")
    ax.plot(mean[shown], rows, "o", color=BLUE, markersize=4, label="Posterior mean")
    if mode is not None:
        ax.plot(mode[shown], rows, "x", color=RED, label="MAP")
    ax.set_yticks(rows, [plain(names[j]) for j in shown], fontsize=8)
    ax.set(
        xlabel=label, title=f"The {most} clearest of {len(mean)}" if len(mean) > most else "", ylim=(-1, len(rows) + 1)
    )
    ax.legend(fontsize=8, loc="upper center", ncols=3, frameon=False)
    return ax


def _named_draws(idata: xr.DataTree, var_names: list[str] | None) -> tuple[list[str], Array]:
    posterior = idata["posterior"].to_dataset()
    chosen = var_names or [name for name in ("w", "beta") if name in posterior] or list(map(str, posterior))
    coords = {name: [posterior[dim].values.tolist() for dim in posterior[name].dims[2:]] for name in chosen}
    names = [element for name in chosen for element in element_names(name, coords[name])]
    if len(chosen) == 1 and coords[chosen[0]]:  # The variable's own name would only repeat.
        names = [element[len(chosen[0]) + 1 : -1] for element in names]
    size = posterior.sizes["chain"] * posterior.sizes["draw"]
    return names, np.hstack([posterior[name].values.reshape(size, -1) for name in chosen])


def _weights(fitted: Fitted) -> tuple[list[str], Array, Array, str]:
    """Their names, draws and mode, and the unit that those are in."""
    posterior: Any = fitted.posterior
    if isinstance(posterior, RegressionPosterior):
        name, unit, mode = "beta", posterior.column_sds, fitted.estimator.map_["beta"]
        label = "Change in y for one sd of the column"
    elif isinstance(posterior, SVMPosterior):
        functions, mode = posterior.functions, fitted.estimator.map_["w"]
        scaled = posterior.has_named_weights and functions.scaler.changes_most
        name, label = "w", "Weight" + " for one sd of the column" * scaled
        unit = functions.kept(np.ones_like(mode) * (functions.scaler.scale if scaled else 1))
        mode = functions.kept(mode)
    else:
        raise TypeError(f"{type(fitted.estimator).__name__} has no weights. See plots.effects or plots.sigmoid.")
    names, draws = _named_draws(fitted.estimator.idata_, [name])
    features, hidden = posterior.trace.coords["feature"], posterior.unreadable_weights * posterior.has_named_weights
    kept = np.tile(~np.isin(features, hidden), len(names) // len(features))
    return list(compress(names, kept)), (draws * unit)[:, kept], (mode * unit)[kept], label
