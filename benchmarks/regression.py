"""The regression's learned prior, beside least squares and BayesianRidge."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.linear_model import BayesianRidge, LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from bayes_svm import BayesianRegression
from benchmarks.common import table

NEW_ROWS = 1000


def _made_up(columns, signal=1.0, correlation=0.0, useful=None):
    def make(rng, rows):
        X = np.sqrt(1 - correlation) * rng.standard_normal((rows, columns))
        X += np.sqrt(correlation) * rng.standard_normal((rows, 1))
        count = useful or columns
        return X, X[:, :count] @ rng.normal(0, np.sqrt(signal / count), count), 1.0

    return make


def _years(others):
    def make(rng, rows):
        year = rng.integers(1980, 2020, rows).astype(float)
        return (
            np.column_stack([year, year**2, rng.standard_normal((rows, others))]),
            (year - 2000) ** 2,
            12.0 * (1 + others / 4),
        )

    return make


def _durations(rng, rows):
    start, duration = rng.uniform(1.6e9, 1.7e9, rows), rng.exponential(3600, rows)
    return np.column_stack([start, start + duration]), duration, 500.0


def _real(X, y):
    def make(rng, rows):
        order = rng.permutation(len(y))[:rows]
        return np.asarray(X, float)[order], np.asarray(y, float)[order], 0.0

    return make


def _problems(options):
    yield "year and year²", 40, _years(0)
    yield "the same, and 20 useless columns", 100, _years(20)
    yield "start and end times", 100, _durations
    yield "3 columns", 20, _made_up(3)
    yield "3 useless columns", 20, _made_up(3, 0)
    yield "10 weak columns", 30, _made_up(10, 0.2)
    yield "20 useless columns", 100, _made_up(20, 0)
    yield "50 correlated columns", 100, _made_up(50, 1, 0.9)
    yield "50 columns, 2 useful", 100, _made_up(50, 4, 0.3, 2)
    yield "95 columns", 100, _made_up(95, 1.5)
    yield "500 columns", 100, _made_up(500, 3, 0.2)
    concrete, insurance = (
        pd.read_csv(options.data / "regression" / f"{name}.csv") for name in ("concrete", "insurance")
    )
    strength, diabetes = concrete.pop("target"), load_diabetes(return_X_y=True)
    yield "concrete", 50, _real(concrete, strength)
    yield (
        "concrete, with products",
        150,
        _real(PolynomialFeatures(include_bias=False).fit_transform(concrete), strength),
    )
    yield "insurance", 100, _real(pd.get_dummies(insurance.drop(columns="target")), insurance["target"])
    yield "diabetes", 50, _real(*diabetes)
    yield (
        "diabetes, with products",
        150,
        _real(PolynomialFeatures(include_bias=False).fit_transform(diabetes[0]), diabetes[1]),
    )


def regression_prior(options):
    rng = np.random.default_rng(options.seed)
    peers = {
        "Least squares": [make_pipeline(StandardScaler(), LinearRegression(tol=1e-10))],
        "BayesianRidge": [BayesianRidge(), make_pipeline(StandardScaler(), BayesianRidge())],
    }

    def trial(rows, make):
        X, mean, sigma = make(rng, rows + NEW_ROWS)
        y = rng.normal(mean, sigma)
        ours = BayesianRegression(random_state=rng, progress=False)
        fits = [ours, *(fit for settings in peers.values() for fit in settings)]
        errors = [np.mean((fit.fit(X[:rows], y[:rows]).predict(X[rows:]) - y[rows:]) ** 2) for fit in fits]
        new = slice(rows, rows + 100)
        bounds = (
            (ours.predict_interval(X[new], of=of).T, truth[new]) for of, truth in (("observation", y), ("mean", mean))
        )
        return [*np.log(errors), *(np.mean((low < truth) & (truth < high)) for (low, high), truth in bounds), sigma]

    def row(name, rows, make):
        *errors, of_new, of_mean, sigma = np.mean(
            [trial(rows, make) for _ in range(5 if options.quick else 60)], axis=0
        )
        ours, squares, *ridges = np.exp(errors)
        ratios = {"Over least squares": ours / squares, "Over BayesianRidge": ours / min(ridges)}
        return {
            "Problem": name,
            "Rows": rows,
            **ratios,
            "New y covered": f"{of_new:.0%}",
            "True mean covered": f"{of_mean:.0%}" if sigma else "",
        }

    return table(row(*problem) for problem in _problems(options))[1]
