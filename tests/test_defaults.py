"""Inputs on which a classifier can converge and still be confidently wrong."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from scipy.stats import sem
from sklearn.datasets import load_iris, load_wine, make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.svm import SVC

from bayes_svm import BayesianSVC
from bayes_svm.features.strays import StrayCellWarning, pull_in_strays
from tests.helpers import logistic_rows


def test_columns_that_do_not_decide_the_class_still_count(rng):
    """As on the Titanic, one column sets the likelier class, and the others only how likely it is."""

    def excess_loss():
        X = pd.DataFrame(
            {"sex": rng.random(4900) < 0.4, "class": rng.integers(1, 4, 4900), "age": rng.normal(size=4900)}
        )
        y = rng.random(4900) < expit(3.5 * X["sex"] - 0.8 * X["class"] - 0.6 * X["age"] - 0.2)
        svc = BayesianSVC("linear", random_state=rng).fit(X[:900], y[:900])
        weights = svc.summary().loc[["w[class]", "w[age]"]]
        assert (weights["mean"] < -2.5 * weights["sd"]).all()
        logistic = LogisticRegression().fit(X[:900], y[:900])
        return log_loss(y[900:], svc.predict_proba(X[900:])) / log_loss(y[900:], logistic.predict_proba(X[900:])) - 1

    excesses = [excess_loss() for _ in range(12)]
    assert np.mean(excesses) + 2 * np.std(excesses, ddof=1) / np.sqrt(12) < 0.015  # The truth is the peer's own model.


def test_rows_beyond_the_range_of_the_data_get_wide_intervals(rng):
    X, y = load_wine(return_X_y=True)
    bounds = BayesianSVC(random_state=rng).fit(X, y).predict_proba_interval([X[0] * ([1] * 12 + [10]), 0 * X[0], X[0]])
    assert np.ptp(bounds, axis=2)[:2].min() > 0.6
    assert bounds[2, 0, 0] > 0.9
    circles = BayesianSVC(random_state=rng).fit(*make_circles(300, noise=0.05, random_state=rng.integers(99)))
    assert np.ptp(circles.predict_proba_interval([[100, 100]])[0, 1]) > 0.8


@pytest.mark.parametrize(("kernel", "rows", "repeats"), [("linear", 6000, 12), ("auto", 600, 8)])
def test_intervals_cover_with_six_classes(rng, kernel, rows, repeats):
    def covered():
        X, weights = rng.standard_normal((rows + 40, 5)), rng.standard_normal((5, 6))
        truth = softmax(X @ weights, axis=1)
        y = (rng.random((len(X), 1)) > truth.cumsum(axis=1)).sum(axis=1)
        svc = BayesianSVC(kernel, inference="ep", draws=400, random_state=rng).fit(X[40:], y[40:])
        bounds = [np.moveaxis(svc.predict_proba_interval(X[:40], prob), 2, 0) for prob in (0.95, 0.5)]
        return [np.mean((low <= truth[:40]) & (truth[:40] <= high)) for low, high in bounds]

    results = np.array([covered() for _ in range(repeats)])
    (of_95, of_50), (error_95, error_50) = results.mean(axis=0), results.std(axis=0, ddof=1) / np.sqrt(repeats)
    assert of_95 - 2 * error_95 > 0.85
    assert 0.33 < of_50 - 2 * error_50 < of_50 + 2 * error_50 < 0.75


def test_a_class_between_others_is_not_masked(rng):
    def gain_in_accuracy():
        X = rng.standard_normal((4000, 2))
        y = np.digitize(X.sum(axis=1) + rng.normal(0, 0.2, 4000), [-1.2, -0.35, 0.35, 1.2])
        pair = BayesianSVC("linear", random_state=rng), SVC(kernel="linear")
        return np.subtract(*(model.fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) for model in pair))

    gains = [gain_in_accuracy() for _ in range(8)]
    assert np.mean(gains) - sem(gains) > -0.02


@pytest.mark.parametrize("label", [0, 1])
def test_a_mistyped_cell_is_named_and_does_no_harm(rng, label):
    X, y = logistic_rows(rng, 600)
    frame, y[17] = pd.DataFrame(X, index=np.arange(600) + 100, columns=["dose", "age", "mass"]), label
    clean = BayesianSVC("linear", inference="ep").fit(frame, y)
    frame.loc[117, "dose"] = 1000
    with pytest.warns(StrayCellWarning, match="1000 in column 'dose', row 117"):
        spoilt = BayesianSVC("linear", inference="ep").fit(frame, y)
    assert spoilt.map_["w"][0] == pytest.approx(clean.map_["w"][0], rel=0.12)
    assert frame.loc[117, "dose"] == 1000


def test_strays_are_told_from_long_tails(rng):
    counts, normal = rng.poisson(0.6, 200), rng.standard_normal(200)
    X = np.column_stack([counts, normal, rng.lognormal(0, 1.5, (200, 100))])
    X[3, 0], X[5:8, 1] = 1000, -1000
    strays = [(stray.row, stray.column) for stray in pull_in_strays(X)]
    assert strays[:4] == [(3, 0), (5, 1), (6, 1), (7, 1)]
    assert len(strays) < 4 + 6


@pytest.mark.parametrize("kernel", ["linear", "auto"])
def test_one_more_row_of_wide_data_is_no_cliff(rng, kernel):
    y = rng.integers(2, size=1300)
    X = rng.standard_normal((1300, 1200)) + 0.11 * y[:, None]
    fits = (BayesianSVC(kernel, inference="ep").fit(X[:rows], y[:rows]) for rows in (300, 301))
    below, above = (svc.score(X[301:], y[301:]) for svc in fits)
    assert min(below, above) > 0.85
    assert abs(below - above) < 0.02


def test_a_kernel_of_huge_values_is_sampled_in_few_steps(rng):
    X, y = load_iris(return_X_y=True)
    svc = BayesianSVC("poly", degree=7, gamma=4000, random_state=rng).fit(X, y)
    assert svc.score(X, y) > 0.8
    assert svc.idata_.sample_stats["n_steps"].mean() * svc.idata_.posterior.attrs["thinning"] < 300


def test_rounded_copies_are_sampled_in_few_steps(rng):
    X, y = logistic_rows(rng, 1400, 6)
    svc = BayesianSVC(random_state=rng).fit(np.vstack([X[:400], X[:400].round(2)]), np.tile(y[:400], 2))
    alone = BayesianSVC(inference="ep").fit(X[:400], y[:400])
    assert log_loss(y[400:], svc.predict_proba(X[400:])) < 1.08 * log_loss(y[400:], alone.predict_proba(X[400:]))
    assert svc.idata_.sample_stats["n_steps"].mean() * svc.idata_.posterior.attrs["thinning"] < 30
