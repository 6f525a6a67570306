"""From the SVMs' scores to ones whose logits are linear, with the uncertainty of that step."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from bayes_svm.arrays import Array, even_normals, row_blocks, squared_norms
from bayes_svm.calibration.binning import locate
from bayes_svm.calibration.density import SigmoidDensity
from bayes_svm.calibration.dilution import error_scale
from bayes_svm.linalg import covariance_root
from bayes_svm.runtime.parallel import thread_map

MOST_ROWS, ROUNDS = 20_000, 3  # The link has few parameters, which more rows or rounds hardly move.
DILUTION_ROWS = 2000  # Enough for the one number that they give.
KNOTS = np.array([-2.0, -1.4, -0.8, -0.25, 0.25, 0.8, 1.4, 2.0])  # In standardised scores.
SOFTNESS = 0.25  # Of the bend at each knot.
# The prior sds of a mixing weight and of a change in slope are learned, starting from these with this much weight.
TYPICAL_SDS, TYPICAL_WEIGHT = np.array([0.1, 0.25]), np.array([1.0, 6.0])
LEAST_SLOPE = 0.1  # So that a class's probability always rises with its score.
REMOVED_PULL = 0.5  # Set by experiment: all of the first-order estimate leaves many classes' probabilities too timid.
LEAST_KEPT = 0.5  # Of the curvature once a row is gone. Below that a first-order estimate means little.
NEGLIGIBLE_CURVATURE = 1e-3  # Of a row, beside the greatest for that class.
NEGLIGIBLE_RESIDUAL = 1e-3
# The loss is flat beyond the margin, so flexible SVMs, one against the rest, say little of how unlikely a class is.
BLIND_SHARE = 0.3
OFFSET_PRECISION = 1e-3  # Nearly flat, since the sigmoid's own prior covers the offsets.
AT_MODE = 0.05  # In sds.
THREADED_SCORES = 1e5  # Fewer are quicker done in turn.


@dataclass(frozen=True)
class Link:
    """linkedₖ = scoreₖ + weightsₖ·(1, every SVM's score, scoreₖ bent at each knot), on standardised scores.

    A flexible SVM's score tends to 2p − 1, which is no logit: hence the bends. A class that lies between others
    cannot be told from the rest by its own SVM, but can by theirs: hence the other scores.
    """

    centre: float
    scale: float
    weights: Array  # (SVMs, features)
    roots: Array  # (SVMs, features, any): of the weights' covariance, less what the sigmoid's own draws carry.
    blind_share: float = 0.0  # Of how far a class is behind the likeliest, beyond one unit: it is added as an sd.
    error_scale: float = 1.0  # It multiplies the scores' errors; see `undiluted`.

    @classmethod
    def identity(cls, svms: int) -> Link:
        features = 1 + svms + len(KNOTS)
        return cls(0.0, 1.0, np.zeros((svms, features)), np.zeros((svms, features, 1)))

    @classmethod
    def fit(cls, density: SigmoidDensity, flexible: bool) -> Link:
        """Laplace's approximation, class by class, under normal priors whose sds follow MacKay's evidence updates."""
        density = density.subset(slice(MOST_ROWS))
        scores, svms, theta = density.given_scores, density.sigmoid.n_offsets, None
        link = replace(cls.identity(svms), centre=density.sigmoid.centre, scale=density.sigmoid.scale)
        kinds = np.repeat(np.eye(3, 2, -1), [1, svms, len(KNOTS)], axis=0)  # Each weight is an offset, mixing or bend.
        variances = typical = TYPICAL_SDS**2
        for _ in range(ROUNDS):
            theta = locate(density.with_scores(link(scores)), theta)[1]
            precision = kinds @ (1 / variances) + OFFSET_PRECISION
            link = link.at_mode(density, theta, precision)
            determined = (1 - precision * np.square(link.roots).sum(axis=2)).sum(axis=0) @ kinds
            sizes = np.square(link.weights).sum(axis=0) @ kinds
            variances = (sizes + TYPICAL_WEIGHT * typical) / (determined + TYPICAL_WEIGHT)
        carried = 2 if svms == 1 else 1  # The sigmoid's draws have each class's offset, and a single SVM's slope.
        blind_share = BLIND_SHARE if flexible and svms > 1 else 0.0
        return replace(link, roots=link.roots[..., carried:], blind_share=blind_share).rising()

    def __call__(self, scores: Array) -> Array:
        def of_block(block: slice) -> Array:
            standard = self._standardised(scores[block])
            return scores[block] + self.scale * _combined(self.weights, standard, _bent(standard))

        return np.concatenate(thread_map(of_block, row_blocks(len(scores), 4 * len(self.weights) * len(KNOTS))))

    def with_errors(self, scores: Array, errors: Array) -> tuple[Array, Array]:
        """The linked scores and, to first order, their errors, from errors of shape (SVMs, rows, draws)."""
        means, jacobians, own_sds = self._linearised(scores)
        by_row = errors.transpose(1, 0, 2)
        linked = (jacobians @ by_row if len(errors) > 1 else jacobians * by_row).transpose(1, 0, 2)
        for k, own_sd in enumerate(own_sds):
            linked[k] += own_sd[:, None] * even_normals(errors.shape[2], len(errors) + k)
        return means, linked

    def with_variances(self, scores: Array, variances: Array) -> tuple[Array, Array]:
        """The same for one SVM, with variances of shape (1, rows) in place of draws."""
        means, jacobians, own_sds = self._linearised(scores)
        return means, jacobians[:, 0, 0] ** 2 * variances + own_sds**2

    def _linearised(self, scores: Array) -> tuple[Array, Array, Array]:
        """The linked scores; their slopes in the scores, as (rows, SVMs, SVMs); and the link's own sds (SVMs, rows)."""
        means, standard, (_, mixing, bends) = self(scores), self._standardised(scores), _parts(self.weights)
        slopes = 1 + np.einsum("ikj,kj->ik", _bent_slopes(standard), bends)
        blind_sds = self.blind_share * np.maximum(means.max(axis=1) - means.T - self.scale, 0)
        sds = self.scale * np.sqrt([squared_norms(_features(standard, k) @ root) for k, root in enumerate(self.roots)])
        return means, self.error_scale * (mixing + slopes[..., None] * np.eye(len(mixing))), np.hypot(sds, blind_sds)

    def left_out(self, density: SigmoidDensity, share: Array) -> Array:
        """The linked scores of the rows that it was fitted to, less each row's own pull on the weights.

        With many classes there are enough weights to flatter those rows, and so to steepen the sigmoid.
        """
        linked, fitted = self(density.given_scores), density.subset(slice(MOST_ROWS))
        if not self.weights.any():
            return linked
        standard, fitted = self._standardised(fitted.given_scores), fitted.with_scores(linked[:MOST_ROWS])
        theta, weights = locate(fitted)[1], fitted.weights * share[:MOST_ROWS]
        slope, svms = fitted.sigmoid.unpack(theta[None])[0][0], len(self.weights)
        residuals, proba = (part[-svms:] for part in fitted.residuals(theta)[1:])
        for k in range(svms):
            rows = np.flatnonzero(np.abs(residuals[k]) > NEGLIGIBLE_RESIDUAL)
            leverage = weights[rows] * squared_norms(_features(standard[rows], k) @ self.roots[k])
            kept = np.maximum(1 - leverage * slope**2 * (proba[k] * (1 - proba[k]))[rows], LEAST_KEPT)
            linked[rows, k] -= REMOVED_PULL * self.scale * leverage * slope * residuals[k, rows] / kept
        return linked

    def undiluted(self, density: SigmoidDensity, variances: Array) -> Link:
        """With the scale that turns errors in the scores, of `variances` (rows, SVMs), into errors in true logits."""
        density = density.subset(slice(DILUTION_ROWS))
        linked, jacobians, _ = self._linearised(density.given_scores)
        density = density.with_scores(linked)
        _, theta, root = locate(density)
        return replace(self, error_scale=error_scale(density, theta, root, jacobians, variances[:DILUTION_ROWS]))

    def _standardised(self, scores: Array) -> Array:
        return (scores - self.centre) / self.scale

    def at_mode(self, density: SigmoidDensity, theta: Array, precision: Array) -> Link:
        """Given the sigmoid's θ. The search runs in each class's whitened weights, where it needs few steps."""
        scores, svms = density.given_scores, len(self.weights)
        standard, slope = self._standardised(scores), density.sigmoid.unpack(theta[None])[0][0]
        proba, bent = density.with_scores(self(scores)).residuals(theta)[2][-svms:], _bent(standard)
        curvatures = slope**2 * density.weights * proba * (1 - proba)

        def root_of(k: int) -> Array:
            rows = np.flatnonzero(curvatures[k] > NEGLIGIBLE_CURVATURE * curvatures[k].max())
            features = _features(standard[rows], k) * np.sqrt(curvatures[k, rows, None])
            return covariance_root(features.T @ features + np.diag(precision))

        roots = np.array(thread_map(root_of, range(svms), parallel=standard.size > THREADED_SCORES))

        def weights_at(step: Array) -> Array:
            return self.weights + (roots @ step.reshape(svms, -1, 1))[..., 0]

        def loss(step: Array) -> tuple[float, Array]:
            weights = weights_at(step)
            linked = density.with_scores(scores + self.scale * _combined(weights, standard, bent))
            log_likelihood, residual, _ = linked.residuals(theta)
            forces = slope * density.weights * residual[-svms:]
            pull = np.column_stack([forces.sum(axis=1), forces @ standard, np.einsum("ki,ikj->kj", forces, bent)])
            value = np.sum(precision * weights**2) / 2 - log_likelihood @ density.weights
            return value, ((precision * weights - pull)[:, None] @ roots).ravel()

        step = minimize(loss, np.zeros(self.weights.size), jac=True, method="L-BFGS-B", options={"gtol": AT_MODE}).x
        return replace(self, weights=weights_at(step), roots=roots)

    def rising(self) -> Link:
        """A class must gain from its own score. Leaving a row out lowers that, which must not pass for a signal."""
        weights = self.weights.copy()
        _, mixing, bends = _parts(weights)
        rivals = (mixing.sum(axis=0) - mixing.diagonal()) / max(len(mixing) - 1, 1)
        middle = 1 + mixing.diagonal() - rivals
        if middle.mean() < LEAST_SLOPE:
            return replace(self, weights=0 * weights)
        if len(mixing) == 1:
            for outwards in (np.flatnonzero(KNOTS > 0), np.flatnonzero(KNOTS < 0)[::-1]):
                changes = np.maximum(np.cumsum(bends[0, outwards]), LEAST_SLOPE - middle[0])
                bends[0, outwards] = np.diff(changes, prepend=0)
        return replace(self, weights=weights)


def _parts(weights: Array) -> tuple[Array, Array, Array]:
    """Views of the offsets, the mixing matrix and the bends."""
    return weights[:, 0], weights[:, 1 : -len(KNOTS)], weights[:, -len(KNOTS) :]


def _combined(weights: Array, standard: Array, bent: Array) -> Array:
    offsets, mixing, bends = _parts(weights)
    return offsets + standard @ mixing.T + np.einsum("ikj,kj->ik", bent, bends)


def _bent(standard: Array) -> Array:
    """Nearly 0 on the side of each knot that is nearer 0, and with slope 1 on the other: a hyperbola."""
    gaps = standard[..., None] - KNOTS
    return (gaps + np.sign(KNOTS) * np.sqrt(gaps**2 + SOFTNESS**2)) / 2


def _bent_slopes(standard: Array) -> Array:
    gaps = standard[..., None] - KNOTS
    return (1 + np.sign(KNOTS) * gaps / np.sqrt(gaps**2 + SOFTNESS**2)) / 2


def _features(standard: Array, k: int) -> Array:
    return np.column_stack([np.ones(len(standard)), standard, _bent(standard[:, k])])
