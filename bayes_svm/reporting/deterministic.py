"""The deterministic counterparts: scikit-learn's SVC, Platt's sigmoid and Chang's correction."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from sklearn.svm import SVC

from bayes_svm.arrays import Array, Table, dense
from bayes_svm.estimators.machines import Machines
from bayes_svm.features.kernels import Kernel
from bayes_svm.noise import Noise

SVC_ROWS = 10_000  # libsvm's time grows with the square of the rows.


def fit_platt(scores: Array, y: Array, weights: Array | None = None) -> tuple[float, float]:
    """The maximum-likelihood A and B of P(y = 1) = 1 / (1 + exp(A·f + B)), by a trust-region method."""
    shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    centre, scale = np.mean(scores), np.std(scores) or 1.0
    design = np.where(y, -1, 1)[:, None] * np.column_stack([(scores - centre) / scale, np.ones(len(y))])
    A, B = minimize(
        lambda theta: -shares @ log_expit(design @ theta),
        np.zeros(2),
        jac=lambda theta: -(shares * expit(-design @ theta)) @ design,
        hess=lambda theta: design.T * (shares * expit(design @ theta) * expit(-design @ theta)) @ design,
        method="trust-exact",
        options={"gtol": 1e-9},
    ).x
    return A / scale, B - A * centre / scale


def prior_compensation(proba: Array, noise: Noise, class_shares: Array) -> Array:
    """Undo known noise in (rows, classes) probabilities of the recorded label. The result can leave [0, 1].

    For `Relabel` this is Chang's equation 18, (g − rate·π) / (1 − rate), where π is `class_shares`.
    """
    channel = noise.channel(np.asarray(class_shares, dtype=float))
    if channel.known_rates is None:
        raise ValueError("noise needs a rate to compensate for, such as Relabel(0.2).")
    return proba @ np.linalg.inv(channel.transition(channel.known_rates))


@dataclass
class DeterministicSVM:
    """scikit-learn's SVC with the same rows, kernel and C as each of our SVMs."""

    machines: Machines

    def __post_init__(self) -> None:
        basis, rows = self.machines.bases[0], self.machines.rows.head(SVC_ROWS)
        self.kernel, self.n_rows = basis.kernel if basis else Kernel("linear"), len(rows)
        gamma = 1.0 if self.kernel.form == "rbf" else self.kernel.gamma
        options = {"kernel": self.kernel.form, "gamma": gamma, "degree": self.kernel.degree, "coef0": self.kernel.coef0}
        # The sample's rows stand for all of them, class by class.
        everyone = np.bincount(self.machines.rows.labels, self.machines.rows.hinge_weights)
        weights = rows.hinge_weights * (everyone / np.bincount(rows.labels, rows.hinge_weights))[rows.labels]
        self.sparse = sparse.issparse(rows.Z)
        self.fits = [
            SVC(C=self.machines.setting.C, max_iter=5_000_000, **options).fit(
                self._inputs(rows.Z), rows.signs(k), weights
            )
            for k in rows.positives
        ]

    def _inputs(self, Z: Table) -> Table:
        Z = Z * np.sqrt(self.kernel.gamma) if self.kernel.form == "rbf" else Z
        if not self.sparse:
            return dense(Z)
        Z = sparse.csr_array(Z)
        return sparse.csr_array((Z.data, *sparse.safely_cast_index_arrays(Z, np.int32)), Z.shape)

    def values(self, Z: Table) -> Array:
        """Decision values, as (rows, SVMs)."""
        return np.column_stack([fit.decision_function(self._inputs(Z)) for fit in self.fits])

    def weights(self) -> dict[str, Array]:
        """A linear SVM's w and b, on the user's columns."""
        w = np.vstack([dense(fit.coef_) for fit in self.fits]) / self.machines.scaler.scale
        return {"w": w, "b": np.ravel([fit.intercept_ for fit in self.fits]) - w @ self.machines.scaler.centre}
