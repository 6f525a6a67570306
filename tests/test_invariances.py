"""Seeded property tests: changes to the data that must not change the answer."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bayes_svm import BayesianPlatt, BayesianRegression, BayesianSVC, Relabel
from tests.helpers import LIMIT, difference, logistic_rows

generators = st.integers(0, 2**32).map(np.random.default_rng)
kernels = st.sampled_from(["rbf", "linear", "poly"])


def fit(kernel, X, y, weights=None):
    return BayesianSVC(kernel, random_state=0).fit(X, y, weights)


def assert_same_forecasts(first, second):
    """Two (rows, draws) arrays of probabilities have the same means, to Monte Carlo error."""
    for one, other in zip(first, second, strict=True):
        assert difference(one.reshape(4, -1), other.reshape(4, -1)) < LIMIT


@given(generators, kernels)
def test_reordering_rows(rng, kernel):
    X, y = logistic_rows(rng, 50)
    order = rng.permutation(50)
    np.testing.assert_array_equal(fit(kernel, X[order], y[order]).predict_proba(X), fit(kernel, X, y).predict_proba(X))


@given(generators, kernels)
def test_weights_against_repeats(rng, kernel):
    X, y = logistic_rows(rng, 50)
    counts = rng.integers(0, 4, 50)
    repeated = fit(kernel, np.repeat(X, counts, axis=0), np.repeat(y, counts))
    np.testing.assert_array_equal(fit(kernel, X, y, counts).predict_proba(X), repeated.predict_proba(X))


@given(generators, kernels)
def test_swapping_labels(rng, kernel):
    X, y = logistic_rows(rng, 50)
    draws = [fit(kernel, X, labels).predict_proba_draws(X[:3]) for labels in (y, 1 - y)]
    assert_same_forecasts(draws[0][:, 1], draws[1][:, 0])


@given(generators, kernels)
def test_rescaling_columns(rng, kernel):
    X, y = logistic_rows(rng, 50)
    moved = (X + rng.normal(0, 100, 3)) * 10 ** rng.uniform(-9, 9, 3)
    assert_same_forecasts(*(fit(kernel, data, y).predict_proba_draws(data[:3])[:, 1] for data in (X, moved)))


@given(generators)
def test_swapping_the_labels_of_noisy_scores(rng):
    X, y = logistic_rows(rng, 200, 1)
    fits = [BayesianPlatt(Relabel(), random_state=rng).fit(X, labels) for labels in (y, 1 - y)]
    assert_same_forecasts(fits[0].predict_proba_draws(X[:3])[:, 1], fits[1].predict_proba_draws(X[:3])[:, 0])


@given(generators)
def test_regression_follows_its_units_and_ignores_row_order(rng):
    X, y, order = rng.standard_normal((15, 3)), rng.standard_normal(15), rng.permutation(15)
    moved = (X + 50) * 10 ** rng.uniform(-9, 9, 3)
    plain, changed = BayesianRegression().fit(X, y), BayesianRegression().fit(moved[order], 1e6 * y[order] + 3)
    np.testing.assert_allclose(changed.predict(moved), 1e6 * plain.predict(X) + 3, atol=1)
