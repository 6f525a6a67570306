"""A fit with every group that ArviZ's checks read."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_svm.arrays import Array
from bayes_svm.data.checks import check_count
from bayes_svm.posterior import Posterior
from bayes_svm.runtime.memory import require_memory

if TYPE_CHECKING:
    import xarray as xr

MOST_CELLS = 20_000_000  # Draws × rows, in each of three groups.
LEAST_DRAWS = 1000  # Importance sampling is unreliable with fewer.
FLOATS_PER_CELL = 6  # Those groups, and a working copy of each.


def arviz_tree(posterior: Posterior, max_cells: int) -> "xr.DataTree":
    import xarray as xr

    check_count(LEAST_DRAWS, max_cells=max_cells)
    rng, count = np.random.default_rng(0), posterior.n_observed
    posterior = posterior.thinned_to(max(max_cells // count, LEAST_DRAWS))
    chosen = np.sort(rng.permutation(count)[: max(max_cells // posterior.trace.size, 1)])
    if len(chosen) < count:
        warnings.warn(
            f"The groups by row hold a random {len(chosen):,} of the {count:,} rows, so az.loo and psense see only "
            "those. loo() uses them all, as does a larger max_cells.",
            stacklevel=3,
        )
    require_memory(FLOATS_PER_CELL * len(chosen) * posterior.trace.size, "These groups", "Lower max_cells.")
    checks, trace = posterior.checks(chosen, rng), posterior.trace
    rows = pd.Index(checks.rows)
    rows = rows if rows.is_unique and rows.nlevels == 1 else pd.Index(chosen)
    trace = replace(trace, dims=trace.dims | {"y": ["row"]}, coords=trace.coords | {"row": rows.to_numpy()})

    def group(arrays: dict[str, Array], shape: tuple[int, int]) -> xr.Dataset:
        return trace.dataset({name: x.reshape(*shape, *x.shape[1:]) for name, x in arrays.items()})

    one_chain = 1, trace.size
    groups = {name: node.to_dataset() for name, node in trace.tree.children.items()} | {
        "observed_data": trace.data({"y": checks.observed}),
        "log_likelihood": group({"y": checks.log_likelihood}, trace.shape),
        "posterior_predictive": group({"y": checks.posterior_predictive}, trace.shape),
        "log_prior": group(checks.log_prior, trace.shape),
        "prior": group(checks.prior, one_chain),
        "prior_predictive": group({"y": checks.prior_predictive}, one_chain),
    }
    return xr.DataTree.from_dict(groups)
