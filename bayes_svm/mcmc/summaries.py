"""Intervals and tables from draws."""

import warnings
from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_svm.arrays import TINY, Array

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from arviz_stats.utils import ELPDData

RANKING_DRAWS = 250  # Of each chain: enough to rank the weights, and quick.
GOOD_PARETO_K = 0.7  # ArviZ's usual limit, which its result must state.


def check_prob(prob: float) -> None:
    if not 0 < prob < 1:
        raise ValueError(f"prob must be between 0 and 1, such as 0.95, got {prob!r}.")


def hdi(draws: Array, prob: float) -> Array:
    """The shortest interval that holds `prob` of the last axis, as (..., 2)."""
    # ArviZ finds the same interval, but in a Python loop over the rows.
    return shortest(*tails(np.array(draws, order="C"), prob))


def tails(draws: Array, prob: float) -> tuple[Array, Array]:
    """The lower and upper ends of each interval that holds `prob` of the last axis. It sorts `draws` in place."""
    check_prob(prob)
    draws.sort()
    span = int(prob * draws.shape[-1])
    return draws[..., : draws.shape[-1] - span], draws[..., span:]


def shortest(lows: Array, highs: Array) -> Array:
    best = np.argmin(highs - lows, axis=-1)[..., None]
    return np.concatenate([np.take_along_axis(ends, best, axis=-1) for ends in (lows, highs)], axis=-1)


def summary(idata: "xr.DataTree", prob: float = 0.95, var_names: Sequence[str] | None = None) -> "pd.DataFrame":
    """A row for each parameter of `idata`, or of its `var_names`: mean, sd, `prob` HDI, ESS, R-hat and MCSE.

    `attrs` holds `convergence` and `verdict`.
    """
    import arviz_stats

    check_prob(prob)
    posterior = idata["posterior"]
    kind = "stats" if posterior.attrs.get("inference") == "ep" else "all"
    names = None if var_names is None else list(var_names)
    table = arviz_stats.summary(idata, names, kind=kind, ci_kind="hdi", ci_prob=prob, round_to="none")
    table.attrs = {key: posterior.attrs[key] for key in ("convergence", "verdict") if key in posterior.attrs}
    return table


def elpd_data(
    left_out: Array,
    fitted: Array,
    weights: Array,
    draws: int,
    units: Array,
    observations: Array | float,
    unreliable_rows: int = 0,
) -> "ELPDData":
    """ArviZ's result, from each row's log density when it is left out and when it is fitted.

    Rows of one of the `units` err together, unless that unit stands for several independent `observations`.
    """
    import xarray as xr
    from arviz_stats.utils import ELPDDataLOO

    if unreliable_rows:
        warnings.warn(f"{unreliable_rows} row(s) sway the fit too much to be left out reliably.", stacklevel=5)
    pointwise, deviations = weights * left_out, weights * (left_out - np.average(left_out, weights=weights))
    return ELPDDataLOO(
        elpd=pointwise.sum(),
        se=np.linalg.norm(np.bincount(units, deviations) / np.sqrt(observations)),
        p=weights @ (fitted - left_out),
        n_samples=draws,
        n_data_points=len(pointwise),
        scale="log",
        warning=bool(unreliable_rows),
        good_k=GOOD_PARETO_K,
        elpd_i=xr.DataArray(pointwise, dims="row"),
    )


def element_names(name: str, coords: Sequence[Sequence[Any]]) -> list[str]:
    """Such as w[cat, age], in the order of the flattened variable."""
    return [f"{name}[{', '.join(map(str, at))}]" if at else name for at in product(*coords)]


def clearest(means: Array, spreads: Array, most: int) -> Array:
    """The positions, in order, of the `most` weights that are furthest from 0 for their spread.

    Weights of shape (classes, features) give features, each judged by its clearest class.
    """
    clarity = np.atleast_2d(np.abs(means) / (spreads + TINY)).max(axis=0)
    return np.sort(np.argsort(-clarity, kind="stable")[:most])


def with_clearest_weights(idata: "xr.DataTree", most: int | None, hidden: Sequence[str] = ()) -> "xr.DataTree":
    """The posterior with at most `most` weights, none of the `hidden` features', and no annotator's accuracy."""
    import xarray as xr

    posterior = idata["posterior"].to_dataset()
    if "annotator" in posterior.dims:
        posterior = posterior.drop_dims("annotator")
    if len(hidden):
        shown = np.flatnonzero(~np.isin(posterior["feature"], hidden))
        posterior = posterior.isel(feature=shown) if len(shown) else posterior.drop_dims("feature")
    weights = next((values for values in posterior.values() if "feature" in values.dims), None)
    if most is not None and weights is not None and weights[0, 0].size > most:
        size = weights.sizes["feature"]
        draws = weights[:, :RANKING_DRAWS].transpose(..., "feature").values
        means, sds = draws.mean((0, 1)).reshape(-1, size), draws.std((0, 1)).reshape(-1, size)
        kept = clearest(means, sds, most // len(means))
        posterior = posterior.isel(feature=kept) if len(kept) else posterior.drop_dims("feature")
    return xr.DataTree(children={"posterior": xr.DataTree(posterior)})
