"""A regression's data, standardised and reduced to the principal directions of its columns."""

from dataclasses import dataclass

import numpy as np

from bayes_svm.arrays import Array, row_blocks
from bayes_svm.data.training import hash_rows
from bayes_svm.runtime.parallel import thread_map

RANK_TOLERANCE = 1e-10  # Of the largest singular value. A direction with less is rounding error.
LEAST_VARIANCE = 1e-28  # Of y's. Without a floor at rounding error, the posterior of an exact fit would have no scale.
QR_BLOCK, QR_ROWS = 2**16, 8  # Least cells in a block, and rows for each column, so that reducing one shrinks it well.
AMPLE_ROWS = 100  # Distinct ones for each coefficient. With so many, how repeats count no longer matters.


@dataclass(frozen=True)
class Spectrum:
    """With columns and y in units of their sds, a normal likelihood sees only

    projectionsₖ ~ Normal(singularₖ · directionsₖ·coefficients, sigma), and a residual sum of squares.
    """

    intercept: bool
    x_centre: Array
    x_sd: Array
    y_centre: float
    y_sd: float
    singular: Array
    directions: Array
    projections: Array
    residual: float
    weights: Array  # As they count.
    distinct_rows: int

    @classmethod
    def of(cls, X: Array, y: Array, weights: Array, intercept: bool) -> Spectrum:
        weights, distinct = _counted_weights(X, y, weights, X.shape[1] + intercept)
        x_centre, x_sd = _spread(X, weights, intercept)
        (y_centre,), (y_sd,) = _spread(y[:, None], weights, intercept)
        if not y_sd:
            raise ValueError("y is constant (or there is only 1 sample), so there is nothing to regress.")
        x_sd[x_sd == 0] = 0.5  # That of an even category, for one that no row has yet.

        def reduce(block: slice) -> Array:
            rows = np.column_stack([(X[block] - x_centre) / x_sd, (y[block] - y_centre) / y_sd])
            rows *= np.sqrt(weights[block, None])
            # QR, not the normal equations, which would square the condition number.
            return np.linalg.qr(rows, mode="r") if len(rows) > rows.shape[1] else rows

        width = X.shape[1] + 1
        reduced = np.vstack(thread_map(reduce, row_blocks(len(y), width, max(QR_BLOCK, QR_ROWS * width**2))))
        left, singular, directions = np.linalg.svd(reduced[:, :-1], full_matrices=False)
        rank = np.count_nonzero(singular > RANK_TOLERANCE * singular[0])
        projections = reduced[:, -1] @ left[:, :rank]
        residual = np.sum((reduced[:, -1] - left[:, :rank] @ projections) ** 2) + LEAST_VARIANCE * weights.sum()
        reduction = singular[:rank], directions[:rank], projections, residual
        return cls(intercept, x_centre, x_sd, y_centre, y_sd, *reduction, weights, distinct)

    @property
    def units(self) -> Array:
        """Of each coefficient."""
        return self.y_sd / self.x_sd

    def coordinates(self, X: Array) -> Array:
        """Of rows, along the directions."""
        return (X - self.x_centre) / self.x_sd @ self.directions.T

    def in_users_units(self, level: Array, coefficients: Array, sigma: Array) -> Array:
        """(intercept, beta, sigma) for each draw. `level` is the mean response at `x_centre`."""
        beta = coefficients * self.units
        return np.column_stack([self.y_centre + level * self.y_sd - beta @ self.x_centre, beta, sigma * self.y_sd])


def _counted_weights(X: Array, y: Array, weights: Array, coefficients: int) -> tuple[Array, int]:
    """The weights, and the number of distinct rows.

    A row's copies agree exactly, so a line that can pass through every distinct row would be taken to have no noise.
    They therefore count once until there are as many distinct rows as coefficients, and in full from twice as many.
    They always count in full if the same columns come with different y, since they are then separate observations.
    """
    used = np.flatnonzero(weights)
    if len(np.unique(y[used[: 2 * AMPLE_ROWS * coefficients]])) >= AMPLE_ROWS * coefficients:
        return weights, len(used)
    places = hash_rows(X)[used]
    kinds = np.unique(places + hash_rows(y[used, None]) * np.uint64(3), return_inverse=True)[1]
    totals, counted = np.bincount(kinds, weights[used]), weights.copy()
    if len(np.unique(places)) < len(totals):
        return weights, max(len(totals), round(totals.sum()))
    counted[used] *= np.maximum(totals[kinds], 1) ** np.clip(len(totals) / coefficients - 2, -1, 0)
    return counted, len(totals)


def _spread(X: Array, weights: Array, centred: bool) -> tuple[Array, Array]:
    """Weighted means and sds of the columns; without centring, zeros and root mean squares."""
    shares, blocks, centre = weights / weights.sum(), row_blocks(*X.shape), np.zeros(X.shape[1])
    if centred:
        anchor = X[weights.argmax()]  # Measured from one of its own values, a constant column is exactly 0.
        centre = anchor + sum(shares[block] @ (X[block] - anchor) for block in blocks)
    return centre, np.sqrt(sum(shares[block] @ (X[block] - centre) ** 2 for block in blocks))
