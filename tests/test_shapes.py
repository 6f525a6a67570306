"""Thousands of columns, many classes, and the choice between exact sampling and EP."""

import warnings
from itertools import product

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.special import softmax
from scipy.stats import multivariate_t
from sklearn.metrics import log_loss

from bayes_svm import BayesianSVC, load
from bayes_svm.calibration.density import SigmoidDensity
from bayes_svm.calibration.sampler import approximate_sigmoid, sample_sigmoid
from bayes_svm.mcmc.chains import Plan
from bayes_svm.runtime import memory
from bayes_svm.svm import posterior
from bayes_svm.tuning import budget, search
from tests.helpers import LIMIT, answers, logistic_rows, word_rows


@pytest.mark.filterwarnings("ignore:Some cells")
@pytest.mark.parametrize("columns", [900, 3000])
def test_new_rows_of_wide_data_are_not_far_from_it(rng, tmp_path, columns):
    y = rng.integers(2, size=260)
    X = np.exp(rng.standard_normal((260, columns)) + 0.8 * y[:, None] * (np.arange(columns) < columns / 5))
    svc = BayesianSVC(inference="ep").fit(X[:60], y[:60])
    assert log_loss(y[60:], svc.predict_proba(X[60:])) < 0.25
    svc.save(tmp_path / "model.nc")
    np.testing.assert_allclose(answers(load(tmp_path / "model.nc"), X[-3:]), answers(svc, X[-3:]))


@pytest.mark.parametrize("rows", [3, 5])
def test_no_signal_is_found_in_a_few_rows_of_wide_noise(rng, rows):
    X, y = rng.standard_normal((200 + rows, 1500)), np.arange(200 + rows) % 2
    svc = BayesianSVC(random_state=rng).fit(X[:rows], y[:rows])
    assert log_loss(y[rows:], svc.predict_proba(X[rows:])) < 0.85
    landmarks, Z = svc.posterior_.functions.bases[0].landmarks, svc.posterior_.training.rows.Z
    assert np.abs(landmarks[:, None] - Z).max(axis=2).min() > 1  # A saved model would hold them.


@pytest.mark.parametrize("correlated", [False, True])
def test_no_cliff_where_dense_algebra_ends(rng, monkeypatch, correlated):
    monkeypatch.setattr(budget, "DENSE_LINEAR", 200)
    y = rng.integers(2, size=3000)
    X = rng.standard_normal((3000, 500)) + 0.13 * y[:, None]
    X += correlated * 0.3 * rng.standard_normal((3000, 10)) @ rng.standard_normal((10, 500))
    fits = [BayesianSVC("linear", inference="ep").fit(X[:rows], y[:rows]) for rows in (200, 201, 800)]
    below, above, beyond = (log_loss(y[800:], svc.predict_proba(X[800:])) for svc in fits)
    assert beyond < above < 1.06 * below


def test_a_curved_truth_in_wide_data_gets_a_kernel(rng):
    hidden = rng.standard_normal((700, 2))
    X = hidden @ rng.standard_normal((2, 1100)) + rng.standard_normal((700, 1100))
    y = hidden[:, 0] * hidden[:, 1] > 0
    assert BayesianSVC(inference="ep").fit(X[:250], y[:250]).score(X[250:], y[250:]) > 0.9


def softmax_rows(rng, rows, classes):
    scores = rng.standard_normal((rows, classes)) + 3 * np.eye(classes)[np.arange(rows) % classes]
    return scores, (rng.random((rows, 1)) > softmax(1.5 * scores, axis=1).cumsum(axis=1)).sum(axis=1)


@pytest.mark.parametrize("increasing", [False, True])
def test_the_fast_softmax_density_is_the_plain_one(rng, increasing):
    density = SigmoidDensity.build(*softmax_rows(rng, 200, 7), rng.random(200), np.zeros(200, bool), None, increasing)
    theta = rng.standard_normal((50, 8)) * np.geomspace(0.01, 3, 50)[:, None]
    plain = density.log_likelihoods(theta) @ density.weights + density.sigmoid.log_prior(theta)
    np.testing.assert_allclose(density.log_density(theta), plain, rtol=1e-5)


def assert_agrees_with_importance_sampling(density, draws, rng):
    """The draws only place a wider proposal, whose weights mend any error in them."""
    flat = draws.reshape(-1, draws.shape[2])
    proposal = multivariate_t(flat.mean(axis=0), np.cov(flat.T), df=8, seed=rng)
    points = proposal.rvs(30_000)
    weights = softmax(density.log_density(points) - proposal.logpdf(points))
    assert weights @ weights < 1 / 500
    for j, power in product((0, 3), (1, 2)):
        ours, theirs = ((x[..., j] - flat[:, j].mean()) ** power for x in (draws, points))
        their_error = np.linalg.norm(weights * (theirs - weights @ theirs))
        assert abs(ours.mean() - weights @ theirs) < LIMIT * np.hypot(array_stats.mcse(ours), their_error)


def test_a_softmax_of_classes_that_never_overlap(rng):
    y = np.tile(np.arange(6), 10)
    scores = 3 * np.eye(6)[y] + rng.normal(0, 0.3, (60, 6))
    density = SigmoidDensity.build(scores, y, np.ones(60), np.zeros(60, bool), None, True)
    assert_agrees_with_importance_sampling(density, sample_sigmoid(density, Plan(2000, 4, None, rng)).values, rng)


def test_a_softmax_of_ordered_classes_converges(rng):
    X = rng.uniform(0, 12, (900, 1))
    y = X[:, 0].astype(int)
    svc = BayesianSVC("linear", inference="ep", random_state=rng).fit(X[:700], y[:700])
    assert svc.convergence_ == "approximate"
    assert svc.score(X[700:], y[700:]) > 0.9


@pytest.mark.parametrize(("kernel", "twins"), [("linear", 0), ("linear", 3), ("auto", 0)])
def test_many_classes_far_apart_are_told_apart_with_confidence(rng, kernel, twins):
    """Apart from some `twins`, which overlap another class."""
    centres, y = 12 * np.eye(12), np.tile(np.arange(12), 40)
    centres[:twins] = centres[twins : 2 * twins] + 0.4
    X = centres[y] + rng.standard_normal((480, 12))
    svc = BayesianSVC(kernel, inference="ep", random_state=rng).fit(X[:360], y[:360])
    plain = np.flatnonzero((np.arange(480) >= 360) & (y >= 2 * twins))  # Their classes are certain.
    proba, lowest, _ = answers(svc, X[plain])[np.arange(len(plain)), y[plain]].T
    assert proba.mean() > 0.97
    assert np.median(lowest) > 0.9


def test_a_softmax_of_many_classes(rng):
    scores, y = softmax_rows(rng, 600, 20)
    density = SigmoidDensity.build(scores, y, np.ones(600), np.zeros(600, bool), None, True)
    near, exact = (f(density, Plan(2000, 4, None, rng)) for f in (approximate_sigmoid, sample_sigmoid))
    assert exact.stats["n_steps"].max() == 1
    near, exact = near.values, exact.values
    assert len(np.unique(near[..., 0])) == 8000  # So Laplace's approximation passed its check.
    assert_agrees_with_importance_sampling(density, exact, rng)
    slope, *offsets = np.abs((near.mean((0, 1)) - exact.mean((0, 1))) / exact.std((0, 1)))
    assert slope < 0.5
    assert max(offsets) < 0.15
    np.testing.assert_allclose(near.std((0, 1)), exact.std((0, 1)), rtol=0.1)


def test_loo_is_not_flattered_by_many_classes(rng):
    X = rng.standard_normal((3600, 6))
    y = (rng.random((3600, 1)) > softmax(X @ rng.normal(0, 1.5, (6, 25)), axis=1).cumsum(axis=1)).sum(axis=1)
    y = np.unique(y[:900]).searchsorted(y).clip(max=len(np.unique(y[:900])) - 1)
    svc = BayesianSVC("linear", inference="ep").fit(X[:900], y[:900])
    loo = svc.loo()
    assert abs(loo.elpd + 900 * log_loss(y[900:], svc.predict_proba(X[900:]), labels=svc.classes_)) < 3.5 * loo.se


def test_auto_is_exact_where_it_is_affordable_and_otherwise_says_so(rng, monkeypatch):
    X, y = logistic_rows(rng)
    auto, exact = (BayesianSVC(inference=x, random_state=0).fit(X, y) for x in ("auto", "mh"))
    assert auto.idata_.identical(exact.idata_)
    monkeypatch.setattr(posterior, "AFFORDABLE_SECONDS", 1e-9)
    auto, ep = (BayesianSVC(inference=x, random_state=0).fit(X, y) for x in ("auto", "ep"))
    np.testing.assert_array_equal(answers(auto, X), answers(ep, X))
    assert auto.convergence_ == "approximate"
    assert 'inference="mh"' in auto.verdict_


def test_a_long_exact_run_is_announced_before_the_search(rng, monkeypatch):
    monkeypatch.delattr(search.Search, "run")
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match='minutes.*inference="ep"'):
        BayesianSVC(inference="mh").fit(rng.standard_normal((20_000, 5)), np.arange(20_000) % 40)


def test_too_many_words_and_classes_are_refused_before_the_search(rng, monkeypatch):
    monkeypatch.delattr(search.Search, "run")
    monkeypatch.setattr(memory, "_available_memory", lambda: 1e9)
    with pytest.raises(MemoryError, match="non-zeros.*fewer columns"):
        BayesianSVC().fit(word_rows(rng, 400, 300_000)[0], np.arange(400) % 100)


@pytest.mark.parametrize("kernel", ["linear", "auto"])
def test_intervals_from_moments_hold_their_share_of_the_draws(rng, kernel):
    X, y = logistic_rows(rng, 1600, slope=1.5)
    svc = BayesianSVC(kernel, class_weight={1: 2}, random_state=rng).fit(X[100:], y[100:])
    assert svc.posterior_.has_normal_logits
    draws = svc.predict_proba_draws(X[:100])
    for prob in (0.8, 0.95):
        low, high = np.moveaxis(svc.predict_proba_interval(X[:100], prob), 2, 0)[..., None]
        held = np.mean((low <= draws) & (draws <= high), axis=2)
        assert np.abs(held - prob).max() < 1.5 * LIMIT * np.sqrt(prob * (1 - prob) / 4000)


def test_a_skewed_posterior_keeps_to_its_draws(rng):
    X = rng.standard_normal((20, 1))
    assert not BayesianSVC("linear", random_state=rng).fit(X, X[:, 0] > 0).posterior_.has_normal_logits
