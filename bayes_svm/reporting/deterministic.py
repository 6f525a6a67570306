"""The deterministic counterparts: scikit-learn's SVC and least squares, Platt's sigmoid and Chang's correction."""

from collections.abc import Iterator
from itertools import repeat
from typing import cast

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from sklearn.linear_model import LinearRegression
from sklearn.svm import SVC, LinearSVC

from bayes_svm.arrays import Array, Matrix, against_the_rest, dense, row_blocks, with_short_indices
from bayes_svm.calibration.posterior import ClassifierPosterior
from bayes_svm.features.basis import expand
from bayes_svm.features.kernels import Kernel
from bayes_svm.models.noise import Channel, Noise
from bayes_svm.regression.posterior import RegressionPosterior
from bayes_svm.svm.posterior import SVMPosterior
from bayes_svm.svm.problem import Hyperparameters

SVC_ROWS = 10_000  # libsvm's time grows with the square of the rows.
CLIP = 0.01  # Chang's correction leaves [0, 1], so it is held this far inside.
SVC_ITERATIONS = 5_000_000  # libsvm has no limit of its own, and at a huge C may never end.
BLOCK_KERNEL = 2**24  # 128 MB of kernel values at once.
# The peers' tolerances are tight, so that a difference from them is not their own error.
PLATT_TOLERANCE, LINEAR_SVC_TOLERANCE = 1e-9, 1e-6
RANK_TOLERANCE = 1e-14  # The default would drop columns whose scale is small beside the others'.


def fit_platt(scores: Array, y: Array, weights: Array | None = None) -> tuple[float, float]:
    """The maximum-likelihood A and B of P(y = 1) = 1 / (1 + exp(A·f + B)), by a trust-region method."""
    shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    centre, scale = np.mean(scores), np.std(scores) or 1.0
    design = np.where(y, -1, 1)[:, None] * np.column_stack([(scores - centre) / scale, np.ones(len(y))])
    A, B = minimize(  # type: ignore[call-overload]
        lambda theta: -shares @ log_expit(design @ theta),
        np.zeros(2),
        jac=lambda theta: -(shares * expit(-design @ theta)) @ design,
        hess=lambda theta: design.T * (shares * expit(design @ theta) * expit(-design @ theta)) @ design,
        method="trust-exact",
        options={"gtol": PLATT_TOLERANCE},
    ).x
    return A / scale, B - A * centre / scale


def prior_compensation(proba: Array, noise: Noise, class_shares: Array) -> Array:
    """Undo known noise in (rows, classes) probabilities of the recorded label. The result can leave [0, 1].

    For `Relabel` this is Chang's equation 18, (g − rate·π) / (1 − rate), where π is `class_shares`.
    """
    channel = noise.channel(np.asarray(class_shares, dtype=float))
    if channel.known_rates is None:
        raise ValueError("noise needs a rate to compensate for, such as Relabel(0.2).")
    return _before_noise(proba, channel, channel.known_rates)


def _before_noise(proba: Array, channel: Channel, rates: Array) -> Array:
    return proba @ np.linalg.pinv(channel.transition(rates))


def sigmoid_counterparts(posterior: ClassifierPosterior, scores: Array) -> tuple[dict[str, Array], dict[str, Array]]:
    """Plain Platt's probabilities (one class against the rest) and, with noise, Chang's; and Platt's A and B."""
    density, calibration = posterior.training_for("Fitting plain Platt").density, posterior.calibration
    pairs = zip(density.given_scores.T, range(calibration.n_classes)[-scores.shape[1] :], strict=True)
    A, B = np.transpose([fit_platt(column, density.labels == k, density.weights) for column, k in pairs])
    proba = {"Platt": against_the_rest(expit(-(A * scores + B)))}
    if channel := calibration.sigmoid.channel:
        rates = calibration.sigmoid.unpack(calibration.theta)[2].mean(axis=0)
        clipped = np.maximum(_before_noise(proba["Platt"], channel, rates), CLIP / len(A))
        proba["Chang"] = clipped / clipped.sum(axis=1, keepdims=True)
    return proba, {"A": A, "B": B} if len(A) == 1 else {}


def ordinary_least_squares(posterior: RegressionPosterior) -> LinearRegression:
    rows = posterior.training_for("Fitting least squares")
    return LinearRegression(fit_intercept=posterior.has_intercept, tol=RANK_TOLERANCE).fit(rows.X, rows.y, rows.weights)


class DeterministicSVM:
    """scikit-learn's SVC, or for the squared hinge its LinearSVC, with the rows, kernel and C of each of our SVMs."""

    def __init__(self, posterior: SVMPosterior) -> None:
        all_rows, functions = posterior.training_for("Fitting the deterministic SVM").rows, posterior.functions
        self.kernel, self.bases, self.scaler = functions.kernel, functions.bases, functions.scaler
        self.squared, self.named = posterior.hyperparameters.loss.name == "squared_hinge", type(self.kernel) is Kernel
        self.rows = rows = all_rows.head(SVC_ROWS if self.named else SVC_ROWS // 2)
        self.n_rows, self.is_sample = len(rows), len(rows) < len(all_rows)
        # The sample's rows stand for all of them, class by class.
        everyone = np.bincount(all_rows.labels, all_rows.loss_weights)
        weights = rows.loss_weights * (everyone / np.bincount(rows.labels, rows.loss_weights))[rows.labels]
        self.fits = [
            self._unfitted(posterior.hyperparameters).fit(inputs, rows.signs(positive), weights)
            for positive, inputs in zip(rows.positives, self._inputs(rows.Z), strict=False)
        ]

    def _unfitted(self, hyperparameters: Hyperparameters) -> SVC | LinearSVC:
        C, kernel = hyperparameters.C, self.kernel
        if self.squared:
            return LinearSVC(
                C=C, dual=False, intercept_scaling=hyperparameters.prior.intercept_scale, tol=LINEAR_SVC_TOLERANCE
            )
        options = (
            {"gamma": kernel.gamma, "degree": kernel.degree, "coef0": kernel.coef0} if kernel.form == "poly" else {}
        )
        form = kernel.form if self.named else "precomputed"
        return SVC(C=C, kernel=form, max_iter=SVC_ITERATIONS, **{"gamma": 1.0} | options)

    def _inputs(self, Z: Matrix) -> Iterator[Matrix]:
        """For each SVM in turn. LinearSVC has no kernels, so it gets our basis."""
        if self.squared and self.kernel.form != "linear":
            return (expand(basis, Z)[0][:, :-1] for basis in self.bases)
        if not self.named:
            return repeat(self.kernel(Z, self.kernel.as_landmarks(self.rows.Z)))
        stretched = cast(Matrix, Z * np.sqrt(self.kernel.gamma)) if self.kernel.form == "rbf" else Z
        if not sparse.issparse(self.rows.Z):
            return repeat(dense(stretched))
        return repeat(with_short_indices(sparse.csr_array(stretched)))

    def values(self, Z: Matrix) -> Array:
        """Decision values, as (rows, SVMs)."""

        def of_block(block: slice) -> Array:
            pairs = zip(self.fits, self._inputs(Z[block]), strict=False)
            return np.column_stack([fit.decision_function(inputs) for fit, inputs in pairs])

        return np.concatenate([of_block(block) for block in row_blocks(Z.shape[0], self.n_rows, BLOCK_KERNEL)])

    def weights(self) -> dict[str, Array]:
        """A linear SVM's w and b, on the user's columns."""
        w = np.vstack([dense(fit.coef_) for fit in self.fits]) / self.scaler.scale
        return {"w": w, "b": np.ravel([fit.intercept_ for fit in self.fits]) - w @ self.scaler.centre}
