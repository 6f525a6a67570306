"""Label noise: a recorded label is the true one passed through a transition matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_svm.arrays import Array

DEFAULT_PRIOR = (1.0, 5.0)


@dataclass(frozen=True)
class Channel:
    """A noise form fitted to a set of classes.

    A label of class k is redrawn from `destination` with probability rateₖ / `ceiling`. At the ceiling the
    recorded label says nothing about the true one.
    """

    destination: Array
    ceiling: float
    known_rates: Array | None
    n_free: int
    prior: tuple[float, float]

    def transition(self, rates: Any) -> Any:
        """P(recorded | true) as (..., true, recorded), from NumPy or PyTensor rates of shape (..., 1 or K)."""
        redrawn = rates[..., None] / self.ceiling
        return (1 - redrawn) * np.eye(len(self.destination)) + redrawn * self.destination

    def wrong_share(self, rates: Array, recorded_shares: Array) -> Array:
        """The share of labels that are wrong, for each row of `rates`."""
        transition = self.transition(rates)
        true_shares = np.linalg.solve(transition.mT + 1e-9 * np.eye(len(recorded_shares)), recorded_shares)
        true_shares = np.maximum(true_shares, 0)
        return 1 - np.einsum("...kk,...k->...", transition, true_shares) / true_shares.sum(axis=-1)


def _check(name: str, rate: Any, prior: Any) -> None:
    if np.shape(prior) != (2,) or not all(0 < shape < np.inf for shape in prior):
        raise ValueError(f"{name}: prior must be the two positive shapes of a Beta distribution, got {prior!r}.")
    if rate is not None:
        rates = np.asarray(rate)
        if rates.dtype.kind not in "fiu" or rates.ndim > 1 or not ((rates >= 0) & (rates < 1)).all():
            raise ValueError(f"{name}: rate must be at least 0 and below 1, got {rate!r}.")


@dataclass(frozen=True)
class Relabel:
    """A share `rate` of the labels was redrawn from the class frequencies, so some came out right by chance.

    With no `rate`, it is inferred under a Beta(*prior) distribution.
    """

    rate: float | None = None
    prior: tuple[float, float] = DEFAULT_PRIOR

    def __post_init__(self) -> None:
        _check("Relabel", self.rate, self.prior)
        if np.asarray(self.rate).ndim:
            raise ValueError("Relabel: rate must be one number. Flip takes a rate for each class.")

    def channel(self, class_shares: Array) -> Channel:
        # Redrawing leaves the class frequencies as they were, so the recorded ones estimate them.
        known = None if self.rate is None else np.array([float(self.rate)])
        return Channel(class_shares, 1.0, known, int(known is None), self.prior)


@dataclass(frozen=True)
class Flip:
    """A share `rate` of the labels is wrong, each moved to one of the other classes with equal probability.

    `rate` is one number, or one for each true class in sorted order. With no `rate`, it is inferred (for
    each class if `per_class`) under Beta(*prior), stretched over 0 to 1 − 1/K for K classes.
    """

    rate: float | Sequence[float] | None = None
    prior: tuple[float, float] = DEFAULT_PRIOR
    per_class: bool = False

    def __post_init__(self) -> None:
        _check("Flip", self.rate, self.prior)

    def channel(self, class_shares: Array) -> Channel:
        classes = len(class_shares)
        uniform, ceiling = np.full(classes, 1 / classes), 1 - 1 / classes
        if self.rate is None:
            return Channel(uniform, ceiling, None, classes if self.per_class else 1, self.prior)
        rates = np.atleast_1d(np.asarray(self.rate, dtype=float))
        if np.ndim(self.rate) and len(rates) != classes:
            raise ValueError(f"Flip: rate has {len(rates)} entries, but there are {classes} classes.")
        if (rates.mean() if classes == 2 else rates.max()) >= ceiling:
            limit = "the two rates must sum to less than 1" if classes == 2 else f"stay below {ceiling:.3g}"
            raise ValueError(f"Flip: rate={self.rate!r} makes the classes indistinguishable; {limit}.")
        return Channel(uniform, ceiling, rates, 0, self.prior)


type Noise = Relabel | Flip


def channel_for(noise: Noise | None, labels: Array, weights: Array | None = None) -> Channel | None:
    """Fit `noise` to integer labels 0 … K − 1."""
    if noise is None:
        return None
    if not isinstance(noise, Relabel | Flip):
        raise ValueError(f"noise must be None, Relabel(...) or Flip(...), got {noise!r}.")
    totals = np.bincount(labels, weights)
    return noise.channel(totals / totals.sum())
