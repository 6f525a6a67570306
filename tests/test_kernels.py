"""The classical SVM on request, and kernels that the user brings."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.metrics.pairwise import additive_chi2_kernel, rbf_kernel, sigmoid_kernel
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC, LinearSVC

from bayes_svm import BayesianSVC, compare, load
from tests.helpers import answers, logistic_rows


def intersection(A, B):
    return (A.sum(axis=1)[:, None] + B.sum(axis=1) - cdist(A, B, "cityblock")) / 2


@pytest.mark.parametrize(
    ("options", "form", "loss"),
    [
        ({}, "learned", "squared_hinge"),
        ({"C": 1}, "rbf", "hinge"),
        ({"gamma": "scale"}, "rbf", "hinge"),
        ({"C": 1, "loss": "squared_hinge"}, "rbf", "squared_hinge"),
        ({"loss": "hinge"}, "learned", "hinge"),
        ({"kernel": "linear"}, "linear", "squared_hinge"),
    ],
)
def test_what_is_chosen(rng, options, form, loss):
    X, y = logistic_rows(rng)
    svc = BayesianSVC(**options, inference="ep").fit(X, y)
    assert (svc.posterior_.functions.kernel.form, svc.loss_) == (form, loss)
    assert compare(svc).predictions.eval("MAP == SVC").mean() > 0.97


def test_c_and_gamma_give_scikit_learns_svm(rng):
    X, y = logistic_rows(rng)
    X = X * [1, 2, 3] + 1
    ours = BayesianSVC(C=2, gamma="scale", standardize=False, intercept_scale=1e3, inference="ep").fit(X, y)
    theirs = SVC(C=2, gamma="scale", tol=1e-9).fit(X, y)
    np.testing.assert_allclose(ours.posterior_.at(X).decision_mode()[:, 0], theirs.decision_function(X), atol=1e-3)


@pytest.mark.parametrize("C", [0.01, 1, 100])
def test_the_squared_hinges_mode_is_linear_svc(rng, C):
    X, y = logistic_rows(rng)
    mode = BayesianSVC("linear", loss="squared_hinge", C=C, standardize=False, inference="ep").fit(X, y).map_
    theirs = LinearSVC(C=C, intercept_scaling=20, tol=1e-10).fit(X, y)
    np.testing.assert_allclose(np.r_[mode["w"], mode["b"]], np.r_[theirs.coef_[0], theirs.intercept_], atol=1e-4)


@pytest.mark.parametrize("precomputed", [False, True])
@pytest.mark.parametrize("kernel", [intersection, additive_chi2_kernel])
def test_own_kernels_see_the_users_values(rng, tmp_path, kernel, precomputed):
    X, y = load_digits(n_class=4, return_X_y=True)
    order = rng.permutation(len(y))
    (X, new), (y, truth) = np.split(X[order], [280]), np.split(y[order], [280])
    if precomputed:
        X, new = kernel(X, X), kernel(new, X)
    form = "precomputed" if precomputed else kernel
    svc = BayesianSVC(form, inference="ep").fit(X, y)
    assert svc.score(new, truth) > SVC(kernel=form).fit(X, y).score(new, truth) - 0.02
    assert compare(svc, new).predictions.eval("MAP == SVC").mean() > 0.97
    svc.save(tmp_path / "model.nc")
    np.testing.assert_allclose(answers(load(tmp_path / "model.nc", kernel=kernel), new[:5]), answers(svc, new[:5]))


def test_a_precomputed_kernel_gives_the_named_ones_fit(rng):
    X, y = logistic_rows(rng, 150)
    X[:5], y[:5], weights = X[5:10], y[5:10], rng.integers(3, size=150)
    new, options = rng.normal(0, 2, (20, 3)), {"C": 1, "temperature": 2, "standardize": False, "inference": "ep"}
    named = BayesianSVC("rbf", gamma=0.3, **options).fit(X, y, weights).posterior_.at(new)
    given = BayesianSVC("precomputed", **options).fit(rbf_kernel(X, gamma=0.3), y, weights)
    moments = given.posterior_.at(rbf_kernel(new, X, gamma=0.3)).decision_moments
    np.testing.assert_allclose(moments, named.decision_moments, atol=0.03)
    assert cross_val_score(given, rbf_kernel(X, gamma=0.3), y, cv=3).mean() > 0.65


@pytest.mark.parametrize(
    ("kernel", "message"),
    [(sigmoid_kernel, "not a covariance"), (lambda A, B: A @ B.T + A[:, :1], "symmetric"), ("precomputed", "square")],
)
def test_what_is_no_kernel_is_refused(rng, kernel, message):
    with pytest.raises(ValueError, match=message):
        BayesianSVC(kernel).fit(*logistic_rows(rng))
