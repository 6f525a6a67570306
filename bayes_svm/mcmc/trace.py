"""Named draws, and the ArviZ DataTree that users get."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_svm.arrays import Array
from bayes_svm.mcmc.convergence import Convergence, Verdict

if TYPE_CHECKING:
    import xarray as xr


@dataclass
class Trace:
    """Arrays of shape (chain, draw, *dims[name]). xarray is imported only when `tree` is asked for."""

    posterior: dict[str, Array]
    sample_stats: dict[str, Array]
    inference: str
    verdict: Verdict
    thinning: int = 1
    dims: dict[str, Sequence[str]] = field(default_factory=dict)
    coords: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of_tree(cls, tree: "xr.DataTree") -> Trace:
        posterior = tree["posterior"].to_dataset()
        stats = tree["sample_stats"].to_dataset() if "sample_stats" in tree.children else {}
        dims = {str(name): values.dims[2:] for name, values in (*posterior.items(), *stats.items())}
        trace = cls(
            {str(name): values.values for name, values in posterior.items()},
            {str(name): values.values for name, values in stats.items()},
            posterior.attrs["inference"],
            Verdict(Convergence(posterior.attrs["convergence"]), posterior.attrs["verdict"]),
            int(posterior.attrs["thinning"]),
            {name: list(map(str, names)) for name, names in dims.items()},
            {str(dim): posterior[dim].values.tolist() for dim in posterior.dims if dim not in ("chain", "draw")},
        )
        trace.tree = tree
        return trace

    @property
    def shape(self) -> tuple[int, int]:
        """The chains, and the draws of each."""
        return next(iter(self.posterior.values())).shape[:2]

    @property
    def size(self) -> int:
        """The number of draws, over all chains."""
        return int(np.prod(self.shape))

    def thinned_to(self, most: int) -> Trace:
        """With about `most` draws in all, or fewer."""
        every = -(-self.size // most)
        posterior = {name: x[:, ::every] for name, x in self.posterior.items()}
        stats = {name: x[:, ::every] for name, x in self.sample_stats.items()}
        return replace(self, posterior=posterior, sample_stats=stats, thinning=self.thinning * every)

    def flat(self, name: str) -> Array:
        values = self.posterior[name]
        return values.reshape(-1, *values.shape[2:])

    @cached_property
    def tree(self) -> "xr.DataTree":
        import xarray as xr

        attrs = {
            "inference": self.inference,
            "thinning": self.thinning,
            "convergence": self.verdict.convergence.value,
            "verdict": self.verdict.text,
        }
        groups = {"posterior": xr.DataTree(self.dataset(self.posterior, attrs))}
        if self.sample_stats:
            groups["sample_stats"] = xr.DataTree(self.dataset(self.sample_stats))
        return xr.DataTree(children=groups)

    def data(self, arrays: dict[str, Array]) -> "xr.Dataset":
        """As `dataset`, for values that have no chains or draws."""
        return self.dataset({name: np.asarray(x)[None, None] for name, x in arrays.items()}).isel(
            chain=0, draw=0, drop=True
        )

    def dataset(self, arrays: dict[str, Array], attrs: dict[str, Any] | None = None) -> "xr.Dataset":
        import xarray as xr

        variables, coords = {}, dict[str, Any]()
        for name, values in arrays.items():
            given = [*self.dims.get(name, ()), *[None] * values.ndim][: values.ndim - 2]
            dims = ["chain", "draw", *(dim or f"{name}_dim_{i}" for i, dim in enumerate(given))]
            variables[name] = dims, values
            coords |= {dim: self.coords.get(dim, np.arange(n)) for dim, n in zip(dims, values.shape, strict=True)}
        return xr.Dataset(variables, coords, attrs)
