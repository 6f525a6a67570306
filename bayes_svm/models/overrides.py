"""Letting users replace a builder's priors."""

from collections.abc import Callable, Mapping
from typing import Any

type Priors = Mapping[str, Callable[..., Any]]


class Overrides:
    def __init__(self, priors: Priors | None, *names: str) -> None:
        self.priors = priors or {}
        for name, prior in self.priors.items():
            if name not in names:
                raise ValueError(f"priors has {name!r}, but this model's variables are {', '.join(names)}.")
            if not callable(prior):
                raise ValueError(f"priors[{name!r}] must be a callable, such as partial(pm.Normal, sigma=20).")

    def variable(self, name: str, default: Callable[..., Any], *arguments: Any, dims: tuple[str, ...] = ()) -> Any:
        shape = {"dims": dims[0] if len(dims) == 1 else dims} if dims else {}
        return self.priors[name](name, **shape) if name in self.priors else default(name, *arguments, **shape)
