"""Default priors, shared by the PyMC builders and the array forms of their densities."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_svm.arrays import Array, row_blocks

OFFSET_SD = 2.5
PRIOR_SCALE = 2.5


@dataclass(frozen=True)
class RegressionPrior:
    """betaⱼ ~ Normal(0, beta_sdⱼ), the mean response at `x_centre` ~ Normal(y_centre, intercept_sd),
    and sigma ~ HalfCauchy(sigma_scale)."""

    x_centre: Array
    y_centre: float
    beta_sd: Array
    intercept_sd: float
    sigma_scale: float

    @classmethod
    def scaled_to(
        cls, X: Array, y: Array, weights: Array, intercept: bool, scale: float = PRIOR_SCALE
    ) -> "RegressionPrior":
        """One sd of a column is expected to move y by up to `scale` sds."""
        x_centre, x_sd = _spread(X, weights, intercept)
        (y_centre,), (y_sd,) = _spread(y[:, None], weights, intercept)
        if not y_sd:
            raise ValueError("y is constant (or there is only 1 sample), so there is nothing to regress.")
        return cls(x_centre, y_centre, scale * y_sd / np.where(x_sd > 0, x_sd, 1), scale * y_sd, y_sd)


def _spread(X: Array, weights: Array, centred: bool) -> tuple[Array, Array]:
    """Weighted means and sds of the columns; without centring, zeros and root mean squares."""
    shares, blocks, centre = weights / weights.sum(), row_blocks(*X.shape), np.zeros(X.shape[1])
    if centred:
        anchor = X[weights.argmax()]  # Measured from one of its own values, a constant column is exactly 0.
        centre = anchor + sum(shares[block] @ (X[block] - anchor) for block in blocks)
    return centre, np.sqrt(sum(shares[block] @ (X[block] - centre) ** 2 for block in blocks))


def slope_prior(increasing: bool, noisy: bool) -> tuple[float, float]:
    """Mean and sd of the normal variable behind the sigmoid's slope on standardised scores.

    With label noise the likelihood never rules out a steep slope, so the prior has to be firmer.
    """
    return (0.0, 1.5) if not increasing else (0.25, 0.6) if noisy else (0.3, 0.9)


def slope_from(raw: Any, increasing: bool, math: Any) -> Any:
    """Both links are exponential in the tail, since well-separated classes need very steep sigmoids."""
    return math.exp(raw) if increasing else math.sinh(raw)


def offset_unit(slope: Any) -> Any:
    """Offsets grow with the slope, so that a steep sigmoid's threshold is as free to move as a gentle one's."""
    return (1 + slope**2) ** 0.5


def platt_parameters(slope: Any, offsets: Any, centre: float, scale: float, binary: bool) -> tuple[Any, Any]:
    """Chang's A and B, for the user's scores, from the slope and (..., classes) offsets on standardised ones."""
    A = -slope / scale
    if binary:
        return A, -A * centre - offsets[..., -1]
    return A, offsets.mean(axis=-1, keepdims=True) - offsets


def score_standardisation(scores: Array, labels: Array, weights: Array) -> tuple[float, float]:
    """The centre and scale that standardise scores of shape (rows, 1) or (rows, classes).

    They come from the quartiles of each side of the decision, so neither outliers nor imbalance move them.
    """
    positive = labels[:, None] == (1 if scores.shape[1] == 1 else np.arange(scores.shape[1]))
    weights = np.broadcast_to(weights[:, None], scores.shape)
    quartiles = np.concatenate([_quartiles(scores[side], weights[side]) for side in (positive, ~positive)])
    centre = quartiles.mean()
    return float(centre), float(np.abs(quartiles - centre).mean() or np.abs(scores - centre).max() or 1.0)


def _quartiles(values: Array, weights: Array) -> Array:
    order = np.argsort(values)
    mass = np.cumsum(weights[order])
    # Counting from both ends keeps the result the same when the classes are swapped.
    return values[order[[np.searchsorted(mass, 0.25 * mass[-1]), np.searchsorted(mass, 0.75 * mass[-1], "right")]]]
