"""Named draws, and the ArviZ DataTree that users get."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_svm.arrays import Array
from bayes_svm.diagnostics import CONVERGED
from bayes_svm.inference.chains import Draws

if TYPE_CHECKING:
    import xarray as xr


@dataclass
class Trace:
    """Arrays of shape (chain, draw, *dims[name]). xarray is imported only when `tree` is asked for."""

    posterior: dict[str, Array]
    sample_stats: dict[str, Array]
    dims: dict[str, Sequence[str]] = field(default_factory=dict)
    coords: dict[str, Any] = field(default_factory=dict)
    attrs: dict[str, Any] = field(default_factory=dict)

    def flat(self, name: str) -> Array:
        values = self.posterior[name]
        return values.reshape(-1, *values.shape[2:])

    @cached_property
    def tree(self) -> "xr.DataTree":
        import xarray as xr

        groups = {"posterior": self.dataset(self.posterior).assign_attrs(self.attrs)}
        if self.sample_stats:
            groups["sample_stats"] = self.dataset(self.sample_stats)
        return xr.DataTree.from_dict(groups)

    def dataset(self, arrays: dict[str, Array]) -> "xr.Dataset":
        import xarray as xr

        variables, coords = {}, dict[str, Any]()
        for name, values in arrays.items():
            given = [*self.dims.get(name, ()), *[None] * values.ndim][: values.ndim - 2]
            dims = ["chain", "draw", *(dim or f"{name}_dim_{i}" for i, dim in enumerate(given))]
            variables[name] = dims, values
            coords |= {dim: self.coords.get(dim, np.arange(n)) for dim, n in zip(dims, values.shape, strict=True)}
        return xr.Dataset(variables, coords)


def describe(inference: str, *parts: tuple[Draws, str]) -> dict[str, Any]:
    """A posterior's attributes, from each run behind it and the advice to give if that run fell short."""
    failures = [
        draws.shortfall.describe(draws.values[..., 0].size, advice) for draws, advice in parts if draws.shortfall
    ]
    return {
        "inference": inference,
        "thinning": max(draws.thinning for draws, _ in parts),
        "verdict": failures[0] if failures else CONVERGED,
    }
