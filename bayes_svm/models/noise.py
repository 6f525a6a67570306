"""Label noise: a recorded label is the true one passed through a transition matrix."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_svm.arrays import Array

DEFAULT_PRIOR = (1.0, 5.0)  # A Beta's shapes: no noise is likeliest, and much is possible.
MOST_OWN_RATES = 4  # With more classes than this, a rate for each is poorly known and slow to sample.
RIDGE = 1e-9  # At its ceiling, a rate makes the labels' transition matrix singular.


@dataclass(frozen=True)
class Channel:
    """A noise form fitted to a set of classes.

    A label of class k is redrawn from `destination` with probability rateₖ / `ceiling`. At the ceiling the
    recorded label says nothing about the true one. `destination` may also have a row for each class.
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
        true_shares = np.linalg.solve(transition.mT + RIDGE * np.eye(len(recorded_shares)), recorded_shares)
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

    `rate` is one number, or one for each true class in sorted order. With no `rate`, it is inferred under
    Beta(*prior), stretched over 0 to 1 − 1/K for K classes. Each class has its own rate if `per_class` is True,
    or if it is None and there are at most four classes.
    """

    rate: float | Sequence[float] | None = None
    prior: tuple[float, float] = DEFAULT_PRIOR
    per_class: bool | None = None

    def __post_init__(self) -> None:
        _check("Flip", self.rate, self.prior)

    def channel(self, class_shares: Array) -> Channel:
        classes = len(class_shares)
        uniform, ceiling = np.full(classes, 1 / classes), 1 - 1 / classes
        if self.rate is None:
            per_class = classes <= MOST_OWN_RATES if self.per_class is None else self.per_class
            return Channel(uniform, ceiling, None, classes if per_class else 1, self.prior)
        rates = np.atleast_1d(np.asarray(self.rate, dtype=float))
        if np.ndim(self.rate) and len(rates) != classes:
            raise ValueError(f"Flip: rate has {len(rates)} entries, but there are {classes} classes.")
        if (rates.mean() if classes == 2 else rates.max()) >= ceiling:
            limit = "the two rates must sum to less than 1" if classes == 2 else f"stay below {ceiling:.3g}"
            raise ValueError(f"Flip: rate={self.rate!r} makes the classes indistinguishable; {limit}.")
        return Channel(uniform, ceiling, rates, 0, self.prior)


@dataclass(frozen=True)
class Annotators:
    """y is a table of votes, with a column for each annotator, and NaN or None where there is no vote.

    Each annotator has a confusion matrix, which is drawn towards the others'. `trusted` names a column of audited
    labels, which are taken to be true. Choose the rows to audit without regard to their labels' being wrong.
    """

    trusted: Hashable | None = None

    def channel(self, class_shares: Array) -> Channel:
        """For tuning, which sees only the one label that each row's votes favour."""
        return Flip(per_class=False).channel(class_shares)


type Noise = Relabel | Flip | Annotators


def named_rates(noise: Noise, rates: Any, count: int) -> dict[str, Any]:
    """Inferred rates, of shape (..., count), NumPy's or PyTensor's, by name. The last entry holds them all."""
    if isinstance(noise, Flip) and noise.per_class:
        return {"noise_rate": rates}
    return {"noise_rate": rates.mean(axis=-1)} | ({"class_rate": rates} if count > 1 else {})


def channel_for(noise: Noise | None, labels: Array, weights: Array | None = None, classes: int = 0) -> Channel | None:
    """Fit `noise` to integer labels from 0, of at least so many `classes`."""
    if noise is None:
        return None
    if not isinstance(noise, Relabel | Flip | Annotators):
        raise ValueError(f"noise must be None, Relabel(...), Flip(...) or Annotators(...), got {noise!r}.")
    totals = np.bincount(labels, weights, classes)
    return noise.channel(totals / totals.sum())
