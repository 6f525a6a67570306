"""Rows that are not independent: groups, near copies and large weights."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import sem
from sklearn.datasets import load_digits, load_iris, make_blobs
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale

from bayes_svm import BayesianSVC, load
from bayes_svm.data.copies import near_copies
from bayes_svm.data.training import merge_rows
from bayes_svm.svm.ep import approximate, given_sites
from bayes_svm.svm.scores import leave_groups_out
from tests.helpers import hinge_problem, logistic_rows


def patients(rng, count, visits=10):
    """A patient's visits share a label, and much of their measurements."""
    X, y = logistic_rows(rng, count, 8, slope=1.5)
    patient = np.repeat(np.arange(count), visits)
    return X[patient] + rng.normal(0, 0.6, (len(patient), 8)), y[patient], patient


def widths(svc, X):
    return np.ptp(svc.predict_proba_interval(X)[:, 1], axis=1).mean()


def test_leaving_a_group_out_is_refitting_without_its_sites(rng):
    X, y = logistic_rows(rng, 60)
    groups = rng.permutation(np.repeat([0, 2, 3, 4, 5, 6], [1, 2, 2, 4, 21, 30]))  # Both sides of the 4 weights.
    problem = hinge_problem(X, y, np.ones(60), 1.0, 2.0, 3.0)
    fit = approximate(problem)
    left_out = leave_groups_out(problem, fit, groups)
    for inside in groups == np.unique(groups)[:, None]:
        refit = given_sites(problem, tuple(part * ~inside for part in fit.sites), 1.0)
        np.testing.assert_allclose(left_out.loo_margin[inside], refit.margin[inside])
        np.testing.assert_allclose(left_out.loo_variance[inside], refit.variance[inside])


def test_with_groups_loo_is_the_loss_on_new_groups(rng, tmp_path):
    (X, y, patient), (new, truth, _) = patients(rng, 60), patients(rng, 2000, 1)
    told = BayesianSVC(random_state=rng).fit(X, y, groups=[f"P{number}" for number in patient])
    untold = BayesianSVC(inference="ep").fit(X, y)
    loo, (loss, untold_loss) = told.loo(), (log_loss(truth, svc.predict_proba(new)) for svc in (told, untold))
    assert abs(loo.elpd + 600 * loss) < 3 * loo.se
    assert abs(untold.loo().elpd + 600 * untold_loss) > 6 * untold.loo().se
    assert loss < untold_loss
    assert told.settings()["groups"].startswith("60")
    told.save(tmp_path / "model.nc", data=True)
    assert load(tmp_path / "model.nc").loo().se == pytest.approx(loo.se)
    np.testing.assert_allclose(load(tmp_path / "model.nc").to_pymc()["weight"].get_value(), 1)


@pytest.mark.parametrize("kernel", ["linear", "auto"])
@pytest.mark.parametrize("told", [False, True])
def test_near_copies_are_worth_their_originals(rng, kernel, told):
    def ratios():
        X, y = logistic_rows(rng, 3150, 5)
        original = np.repeat(np.arange(150), 4)
        copied = X[original] + rng.normal(0, 0.05, (600, 5))
        alone = BayesianSVC(kernel, inference="ep").fit(X[:150], y[:150])
        both = BayesianSVC(kernel, inference="ep").fit(copied, y[original], groups=original if told else None), alone
        return np.divide(*([log_loss(y[150:], x.predict_proba(X[150:])), widths(x, X[-99:])] for x in both))

    results = np.array([ratios() for _ in range(5)])
    (loss, width), (loss_error, width_error) = results.mean(axis=0), sem(results)
    assert loss + loss_error < 1.08
    assert 0.75 < width - width_error < width + width_error < 1.6  # Taken for independent rows, they would halve it.


def copies_in(X, y):
    count = len(y)
    return near_copies(merge_rows(X, y, np.ones(count), np.zeros(count, bool), np.ones(y.max() + 1), None)[0])


def test_copies_of_one_class_are_found(rng):
    X, y = logistic_rows(rng, 400, 8)
    extra = np.repeat(np.flatnonzero(y)[:80], 3)
    groups = copies_in(np.vstack([X, X[extra] + rng.normal(0, 0.05, (240, 8))]), np.r_[y, y[extra]])
    assert np.bincount(np.bincount(groups)).tolist() == [0, 320, 0, 0, 80]


def test_ordinary_data_has_no_copies(rng):
    lattice = rng.integers(12, size=(300, 2)).astype(float)
    clusters = rng.poisson(rng.exponential(0.7, 900))  # Rows that recur by chance recur in new data too.
    centres, labels = (np.repeat(part, clusters, axis=0) for part in logistic_rows(rng, 900, 8))
    level = rng.integers(20, size=300)
    sets = [
        (np.column_stack([np.eye(20)[level], rng.standard_normal(300)]), level % 2),
        *(logistic_rows(rng, 500, columns) for columns in (1, 2, 30)),
        (lattice, (lattice.sum(axis=1) > 11) * 1),
        make_blobs(60, 4, centers=3, cluster_std=0.1, random_state=rng.integers(99)),
        load_iris(return_X_y=True),
        load_digits(return_X_y=True),
        (centres + rng.normal(0, 0.05, centres.shape), labels),
    ]
    assert [copies_in(scale(X), y) for X, y in sets] == [None] * len(sets)


def test_a_column_that_names_the_group_cannot_predict_a_new_one(rng):
    site = rng.integers(20, size=300)
    frame = pd.DataFrame({"site": pd.Categorical(site), "dose": rng.standard_normal(300)})
    svc = BayesianSVC(inference="ep").fit(frame, site % 2, groups=list(zip(site // 5, site % 5, strict=True)))
    assert -svc.loo().elpd / 300 > 0.6


@pytest.mark.parametrize("weight", [20, 2000])
def test_large_weights_on_continuous_rows_are_not_more_data(rng, weight):
    X, y = logistic_rows(rng, 300)
    weights = rng.uniform(0.5, 1.5, 300)
    light, heavy = (BayesianSVC(inference="ep", random_state=0).fit(X, y, weights * w) for w in (1, weight))
    np.testing.assert_allclose(heavy.predict_proba(X), light.predict_proba(X), atol=0.01)
    assert widths(heavy, X) == pytest.approx(widths(light, X), rel=0.05)


def test_a_frequency_table_counts_in_full(rng):
    x, counts = np.arange(-2.0, 3), 2000
    hits = rng.binomial(counts, expit(x))
    svc = BayesianSVC("linear", random_state=rng)
    svc.fit(np.tile(x, 2)[:, None], np.repeat([1, 0], 5), np.r_[hits, counts - hits])
    binomial_width = 2 * 1.96 * np.sqrt(expit(x) * expit(-x) / counts).mean()
    assert 0.5 * binomial_width < widths(svc, x[:, None]) < 1.5 * binomial_width


@pytest.mark.parametrize(
    ("groups", "message"), [([1, 2], "groups has 2 rows"), ([None] + [1] * 119, "missing"), ([7] * 120, "1 group")]
)
def test_bad_groups(rng, groups, message):
    with pytest.raises(ValueError, match=message):
        BayesianSVC().fit(*logistic_rows(rng), groups=groups)
