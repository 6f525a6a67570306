"""What `BayesianSVC` promises beyond the posterior itself."""

import subprocess
import sys

import arviz as az
import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import load_iris, make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import laplacian_kernel, pairwise_kernels
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from bayes_svm import (
    BayesianCalibratedClassifier,
    BayesianRegression,
    BayesianSVC,
    compare,
    datasets,
    phi1,
    phi2,
)
from bayes_svm.data import preparation
from bayes_svm.features.basis import Basis, expand
from bayes_svm.features.kernels import Kernel
from bayes_svm.runtime import parallel as parallel_module
from tests.helpers import logistic_rows


@parametrize_with_checks([BayesianSVC(), BayesianRegression(), BayesianCalibratedClassifier(LogisticRegression())])
@pytest.mark.filterwarnings("ignore:lbfgs failed")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_in_a_pipeline_in_a_grid_search(rng):
    X, y = make_moons(150, noise=0.15, random_state=rng.integers(99))
    pipeline = make_pipeline(StandardScaler(), BayesianSVC(inference="ep"))
    search = GridSearchCV(pipeline, {"bayesiansvc__kernel": ["linear", "rbf"]}, scoring="neg_log_loss", cv=3)
    assert search.fit(X, y).best_params_ == {"bayesiansvc__kernel": "rbf"}


@pytest.mark.parametrize("form", ["rbf", "poly", "linear"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_full_basis_reproduces_the_kernel(rng, form, container):
    X = rng.standard_normal((40, 3))
    design, residual = expand(Basis.on(Kernel(form, 0.4), container(X)), container(X))
    expected = pairwise_kernels(X, metric=form, filter_params=True, gamma=0.4)
    np.testing.assert_allclose(design[:, :-1] @ design[:, :-1].T, expected, atol=1e-6)
    assert residual.max() < 1e-6


@pytest.mark.parametrize(("feature_map", "least"), [(phi1, 0.85), (phi2, 0.97)])
def test_the_slides_circle(rng, feature_map, least):
    X, y = datasets.make_circle(random_state=rng)
    svc = BayesianSVC("linear", feature_map=feature_map, C=10, temperature=1, standardize=False, random_state=rng)
    rows = compare(svc.fit(X, y), X, y).predictions
    mean = svc.idata_.posterior.mean(["chain", "draw"])
    assert (np.sign(feature_map(X) @ mean.w.values + mean.b.values) == rows["SVC"]).mean() >= 0.9
    assert (rows["MAP"] == rows["SVC"]).mean() >= 0.99
    assert (rows["Bayesian"] == y).mean() >= least


@pytest.mark.parametrize(
    ("options", "features"),
    [
        ({}, range(11, 201)),
        ({"kernel": "poly"}, [10]),  # The monomials of two columns up to degree 3.
        ({"kernel": laplacian_kernel}, [200]),
        ({"kernel": "linear", "feature_map": PolynomialFeatures(2)}, [6]),
        ({"basis_size": 15}, [15]),
    ],
)
def test_curved_models_beat_the_linear_one_by_leave_one_out(rng, options, features):
    X = rng.standard_normal((200, 2))
    y = rng.random(200) < expit(5 * X[:, 0] * X[:, 1])
    curved, linear = BayesianSVC(**options, random_state=rng).fit(X, y), BayesianSVC("linear").fit(X, y)
    gains = (curved.loo().elpd_i - linear.loo().elpd_i).values
    assert gains.mean() > 3 * gains.std() / np.sqrt(200)
    assert az.compare({"linear": linear.loo(), "curved": curved.loo()}).index[0] == "curved"
    assert curved.basis_size_ in features


def test_leave_one_out_predicts_the_loss_on_new_rows(rng):
    X, y = logistic_rows(rng, 5400, 8)
    svc = BayesianSVC(random_state=rng).fit(X[:400], y[:400])
    loo = svc.loo()
    assert abs(loo.elpd + 400 * log_loss(y[400:], svc.predict_proba(X[400:]))) < 4 * loo.se
    assert loo.p > 0


def test_far_from_the_data_the_model_is_unsure(rng):
    X, y = make_moons(300, noise=0.2, random_state=rng.integers(99))
    svc = BayesianSVC(random_state=rng).fit(X, y)
    near, far = np.ptp(svc.predict_proba_interval([[0, 1], [40, -30]])[:, 1], axis=1)
    assert near < 0.1
    assert far > 0.8
    assert 0.1 < svc.predict_proba([[40, -30]])[0, 1] < 0.9


def test_intervals_cover_the_truth_and_narrow(rng):
    """Each bound must be cleared by two standard errors, so noise can only make this harder to pass."""

    def measure(rows):
        X, y = logistic_rows(rng, rows + 50)
        svc = BayesianSVC(inference="ep", draws=500, random_state=rng).fit(X[50:], y[50:])
        truth = expit(2.5 * X[:50, 0] - X[:50, 1] / 2)
        wide, narrow = (svc.predict_proba_interval(X[:50], prob)[:, 1].T for prob in (0.95, 0.5))
        return [np.mean((low <= truth) & (truth <= high)) for low, high in (wide, narrow)] + [np.ptp(wide, 0).mean()]

    small, large = (np.array([measure(rows) for _ in range(40)]) for rows in (100, 800))
    for results in (small, large):
        (of_95, of_50, _), (error_95, error_50, _) = results.mean(axis=0), results.std(axis=0, ddof=1) / np.sqrt(40)
        assert of_95 - 2 * error_95 > 0.87
        assert 0.33 < of_50 - 2 * error_50 < of_50 + 2 * error_50 < 0.8
    assert large[:, 2].mean() < 0.7 * small[:, 2].mean()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_posterior_gives_draws_at_new_rows(rng, kernel, classes):
    X, y = load_iris(return_X_y=True, as_frame=True)
    svc = BayesianSVC(kernel, feature_map=np.log, random_state=rng).fit(X, y % classes)
    new = X[::30] * 1.1
    rows = svc.posterior_.at(new)
    f, (mean, variance) = rows.decision_draws(), rows.decision_moments
    assert f.shape == (5, 1 if classes == 2 else 3, 4000)
    np.testing.assert_allclose(f.mean(axis=2), mean, atol=1e-6)
    np.testing.assert_allclose(f.var(axis=2), variance, rtol=0.1)
    np.testing.assert_allclose(rows.proba_draws(), svc.predict_proba_draws(new))
    if kernel == "linear":
        w, b = svc.map_["w"], svc.map_["b"]
        np.testing.assert_allclose(rows.decision_mode().ravel(), np.ravel(np.log(new).to_numpy() @ w.T + b))
    with pytest.raises(ValueError, match="feature names"):
        svc.posterior_.at(new.iloc[:, ::-1])


@pytest.mark.parametrize("classes", [2, 3])
def test_the_draws_average_to_the_probabilities(rng, classes):
    X, y = load_iris(return_X_y=True)
    X, y = X[y >= 3 - classes], y[y >= 3 - classes]
    svc = BayesianSVC(random_state=rng).fit(X, y)
    proba, bounds = svc.predict_proba(X), svc.predict_proba_interval(X)
    np.testing.assert_allclose(svc.predict_proba_draws(X).mean(axis=2), proba, atol=0.04)
    assert ((bounds[..., 0] <= proba) & (proba <= bounds[..., 1])).all()
    assert svc.classes_[svc.predict_pseudo_proba(X).argmax(axis=1)].tolist().count(2) in range(45, 56)


def test_the_pseudo_likelihood_reading(rng):
    X, y = logistic_rows(rng)
    svc = BayesianSVC("linear", C=2, temperature=3, random_state=rng).fit(X, y)
    f = svc.idata_.posterior.w.values @ X[0] + svc.idata_.posterior.b.values
    plus, minus = (np.exp(-2 / 3 * np.maximum(0, 1 - label * f)) for label in (1, -1))
    assert svc.predict_pseudo_proba(X[:1])[0, 1] == pytest.approx(np.mean(plus / (plus + minus)))


def test_ep_is_close_to_exact_and_claims_no_convergence(rng):
    X, y = logistic_rows(rng)
    exact, ep = (BayesianSVC(inference=inference, random_state=rng).fit(X, y) for inference in ("mh", "ep"))
    np.testing.assert_allclose(ep.predict_proba(X), exact.predict_proba(X), atol=0.03)
    assert "r_hat" in exact.summary()
    assert not {"r_hat", "ess_bulk"} & set(ep.summary())
    assert (exact.convergence_, ep.convergence_) == ("converged", "approximate")
    assert "approximation" in ep.verdict_
    assert ep.idata_.posterior.sizes["chain"] == 1


def test_class_weight_multiplies_the_odds(rng):
    X, y = logistic_rows(rng, 1500)
    plain, weighted = (BayesianSVC("linear", class_weight=w, random_state=rng).fit(X, y) for w in (None, {1: 3}))
    assert np.median(weighted.decision_function(X) - plain.decision_function(X)) == pytest.approx(np.log(3), abs=0.15)


def test_weights_are_named_and_in_the_users_units(rng):
    X, y = logistic_rows(rng)
    plain = BayesianSVC("linear", C=1, inference="ep").fit(X, y)
    named = BayesianSVC("linear", C=1, inference="ep").fit(pd.DataFrame(X * [10, 1, 1], columns=["a", "b", "c"]), y)
    np.testing.assert_allclose(named.map_["w"] * [10, 1, 1], plain.map_["w"], atol=1e-4)
    assert "w[a]" in named.summary().index
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    np.testing.assert_allclose(named.predict_proba(frame[["b", "a", "c"]]), named.predict_proba(frame))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_data_that_stays_sparse_gives_the_dense_answer(rng, monkeypatch, kernel):
    monkeypatch.setattr(preparation, "DENSE_FLOATS", 0)
    X = sparse.random_array((80, 300), density=0.1, rng=rng).tocsr()
    y = X[:, :150].sum(axis=1) > X[:, 150:].sum(axis=1)
    options = {"C": 1, "gamma": 0.05, "standardize": False, "inference": "ep", "random_state": 0}
    thin, full = (BayesianSVC(kernel, **options).fit(data, y) for data in (X, X.toarray()))
    assert sparse.issparse(thin.posterior_.training.rows.Z)
    np.testing.assert_allclose(thin.predict_proba(X), full.predict_proba(X), atol=1e-3)
    np.testing.assert_allclose(thin.predict_proba_interval(X.toarray()), thin.predict_proba_interval(X), atol=1e-9)
    assert (compare(thin).predictions.eval("MAP == SVC")).mean() > 0.95


def test_worker_processes_give_the_serial_result(monkeypatch):
    monkeypatch.setattr(parallel_module, "JOBLIB_WORTHY_FLOPS", 0)
    X, y = load_iris(return_X_y=True)
    serial = BayesianSVC(n_jobs=1, random_state=0).fit(X, y)
    with joblib.parallel_config("loky"):
        parallel = BayesianSVC(n_jobs=2, random_state=0).fit(X, y)
    np.testing.assert_array_equal(parallel.predict_proba(X), serial.predict_proba(X))
    pd.testing.assert_frame_equal(parallel.search_, serial.search_)


def test_a_default_fit_does_not_import_pymc():
    program = (
        "import sys, bayes_svm; bayes_svm.BayesianSVC().fit([[0], [1]], [0, 1]); assert 'pytensor' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
