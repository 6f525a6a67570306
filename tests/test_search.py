"""The learned kernel, and the evidence that it is learned by."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from scipy.stats import multivariate_normal, rankdata
from sklearn.metrics import log_loss

from bayes_svm import BayesianSVC
from bayes_svm.data.training import TrainingRows
from bayes_svm.features.basis import Basis
from bayes_svm.features.design import DenseDesign
from bayes_svm.features.kernels import Kernel
from bayes_svm.features.learned import LearnedKernel
from bayes_svm.svm.ep import approximate, given_sites
from bayes_svm.svm.expansion import Expansion
from bayes_svm.svm.losses import SquaredHinge
from bayes_svm.svm.problem import Hyperparameters, Prior
from bayes_svm.svm.scores import loo_scores, shrinkage
from bayes_svm.tuning.evidence import Evidence, KernelExpansion
from bayes_svm.tuning.scales import Scales
from tests.helpers import logistic_rows


def test_the_learned_kernel_is_its_formula(rng):
    Z = np.column_stack([rng.lognormal(size=65), rng.integers(5, size=65), rng.integers(2, size=65)]).astype(float)
    kernel = LearnedKernel.for_rows(Z).scaled(np.array([1, 2, 3]), np.array([3, 2, 1]))
    ranks = rankdata(Z, "dense", axis=0) - 1.0
    ranks /= ranks.max(axis=0)
    distances = (Z[:, None] - Z) ** 2 @ kernel.gamma + np.sqrt(np.abs(ranks[:, None] - ranks)) @ kernel.roughness
    np.testing.assert_allclose(kernel(Z, Z), np.exp(-distances), rtol=1e-5)
    assert np.linalg.eigvalsh(kernel(Z, Z)).min() > -1e-6


@pytest.mark.parametrize("form", ["learned", "by column", "sparse", "poly"])
def test_the_evidence_and_its_gradient(rng, form):
    """With the sites fixed the model is a Gaussian regression, whose evidence is a normal density."""
    Z, positive = rng.standard_normal((50, 3)), rng.random(50) < 0.5
    kernels = {"learned": LearnedKernel.for_rows(Z), "by column": Kernel("rbf", np.full(3, 0.3))}
    kernel = kernels.get(form, Kernel("poly" if form == "poly" else "rbf", 0.3))
    rows = TrainingRows.unmerged(sparse.csr_array(Z) if form == "sparse" else Z, positive, np.ones(50))
    scales, (tau, nu) = Scales.about(kernel, rows.Z, np.array([0, 1, 1]), True, True), rng.uniform(0.2, 2, (2, 50))

    def ours(position):
        hyperparameters = Hyperparameters(1.0, scales.amplitude_at(position), Prior(3.0), SquaredHinge())
        return Evidence.of(
            KernelExpansion(rows, scales.kernel_at(position), np.arange(8)), hyperparameters, [(tau, nu)]
        )

    def reference(position):
        values = scales.kernel_at(position)(rows.Z, rows.Z[:8])
        prior = scales.amplitude_at(position) * (values @ np.linalg.solve(values[:8], values.T) + 9)
        return multivariate_normal(cov=prior + np.diag(1 / tau)).logpdf(rows.signs(1) * nu / tau)

    here, there = rng.normal(0, 0.3, (2, len(scales.sds)))
    assert ours(here).value - ours(there).value == pytest.approx(reference(here) - reference(there), abs=1e-5)
    slopes = [(reference(here + step) - reference(here - step)) / 0.02 for step in 0.01 * np.eye(len(here))]
    gradient = scales.gradient(ours(here).amplitude_gradient(), ours(here).kernel_gradient())
    np.testing.assert_allclose(gradient, slopes, atol=2e-3, rtol=2e-3)


def test_a_left_out_landmark_leaves_the_basis_too(rng):
    X, y = logistic_rows(rng, 60)
    rows, kernel = TrainingRows.unmerged(X, y, np.ones(60)), Kernel("rbf", 0.5)
    hyperparameters, basis = Hyperparameters(1.0, 2.0, Prior(3.0), SquaredHinge()), Basis.on(kernel, X[:12])
    problem, residual = Expansion(rows, [basis]).problem(0, hyperparameters)
    fit = approximate(problem)
    values = loo_scores(problem, fit, basis, residual)[0] / shrinkage(fit.loo_variance + residual)
    for row in range(14):
        others = Basis.on(kernel, X[np.setdiff1d(range(12), row)])
        without = Expansion(rows, [others]).problem(0, hyperparameters)[0]
        refit = given_sites(without, tuple(part * (np.arange(60) != row) for part in fit.sites), 1.0)
        assert values[row] == pytest.approx(without.signs[row] * refit.margin[row])


@pytest.mark.parametrize("collinear", [False, True])
def test_single_precision_is_used_only_where_it_is_close(rng, collinear):
    values, weights = rng.standard_normal((900, 300)), rng.random(900)
    values[:, 0] += collinear * 1e5 * values[:, 1]
    whitened = np.linalg.qr(np.vstack([values * np.sqrt(weights[:, None]), np.eye(300)]))[0][:900]
    variances = DenseDesign(values).spread(weights, np.ones(300))[1]
    np.testing.assert_allclose(variances, np.sum(whitened**2, axis=1) / weights, rtol=1e-4)


def test_columns_that_are_alike_keep_like_scales(rng):
    y = rng.integers(2, size=900)
    X = rng.standard_normal((900, 16)) * (1 + y[:, None])
    assert np.log(BayesianSVC(inference="ep").fit(X, y).gamma_).std() < 0.15


def test_fine_structure_is_found(rng):
    X = rng.uniform(0, 5, (1600, 2))
    y = np.floor(X).sum(axis=1) % 2
    assert BayesianSVC(inference="ep").fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.85


@pytest.mark.parametrize("kernel", ["auto", "rbf"])
def test_irrelevant_columns_are_scaled_down(rng, kernel):
    X = rng.standard_normal((1500, 14))
    y = rng.random(1500) < expit(4 - 3 * (X[:, :2] ** 2).sum(axis=1))
    noisy, clean = (BayesianSVC(kernel, inference="ep").fit(X[:500, :width], y[:500]) for width in (14, 2))
    assert noisy.gamma_[:2].min() > 5 * noisy.gamma_[2:].max()
    assert log_loss(y[500:], noisy.predict_proba(X[500:])) < 1.2 * log_loss(y[500:], clean.predict_proba(X[500:, :2]))
    if kernel == "auto":
        assert noisy.settings()["learned"].startswith(("x0", "x1"))


@pytest.mark.filterwarnings("ignore:Some cells")
@pytest.mark.parametrize("truth", ["skewed", "steps"])
def test_the_learned_kernel_beats_the_rbf_where_it_should(rng, truth):
    U = rng.standard_normal((5000, 6))
    X = np.exp(2 * U) if truth == "skewed" else U
    logits = 1.5 * U[:, :4].sum(axis=1) if truth == "skewed" else 2 * np.sign(np.sin(3 * U[:, :3])).sum(axis=1)
    y = rng.random(5000) < expit(logits)
    fits = [BayesianSVC(kernel, inference="ep").fit(X[:900], y[:900]) for kernel in ("auto", "rbf")]
    learned, plain = (np.log(fit.predict_proba(X[900:])[np.arange(4100), y[900:] * 1]) for fit in fits)
    assert np.mean(learned - plain) > 3 * np.std(learned - plain) / np.sqrt(4100)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("kernel", ["auto", "linear"])
def test_no_signal_is_found_in_noise(rng, kernel, classes):
    """Leaving a row out tilts the fit against its label, which a calibration could turn into a false signal."""
    X, y = rng.integers(2, size=(1300, 1)) + rng.normal(0, 1e-3, (1300, 1)), rng.integers(classes, size=1300)
    svc = BayesianSVC(kernel, inference="ep").fit(X[:300], y[:300], groups=np.arange(300) // 6)
    assert -svc.loo().elpd / 300 > 0.96 * np.log(classes)
    assert log_loss(y[300:], svc.predict_proba(X[300:])) < 1.04 * np.log(classes)


def test_c_suits_the_signal_with_few_rows_for_each_weight(rng):
    """At the right C the posterior's sd of f is its error, in the units in which f is the true logit."""

    def error_over_sd():
        X = rng.standard_normal((1100, 300))
        logits = X @ rng.normal(0, 3 / np.sqrt(300), 300)
        y = rng.random(1100) < expit(logits)
        svc = BayesianSVC("linear", inference="ep", random_state=rng).fit(X[500:], y[500:])
        mean, variance = svc.posterior_.at(X[:500]).decision_moments[..., 0]
        line = np.polyfit(mean, logits[:500], 1)
        return np.std(logits[:500] - np.polyval(line, mean)) / line[0] / np.sqrt(variance.mean())

    ratios = [error_over_sd() for _ in range(10)]
    assert abs(np.mean(ratios) - 1) < 0.05 + 3 * np.std(ratios, ddof=1) / np.sqrt(10)
