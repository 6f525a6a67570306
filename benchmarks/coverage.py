"""Do the intervals cover probabilities that are known?"""

import numpy as np
from scipy.special import expit

from bayes_svm import BayesianPlatt, BayesianSVC, Relabel, datasets
from bayes_svm.mcmc.summaries import hdi
from benchmarks.common import table


def _gaussians(rng, rows):
    X = datasets.make_two_gaussians(rows, random_state=rng)[0]
    return X, datasets.two_gaussians_posterior(X)


def _plane(rng, rows):
    X = rng.standard_normal((rows, 5))
    return X, expit(X @ [1.5, -1, 0.7, 0.4, 0] - 0.5)


def _wave(rng, rows):
    X = rng.uniform(-2, 2, (rows, 2))
    return X, expit(2 * np.sin(2 * X[:, 0]) + X[:, 1])


def _disc(rng, rows):
    X = rng.standard_normal((rows, 2))
    return X, expit(2 - 1.3 * (X**2).sum(axis=1))


def _saddle(rng, rows):
    X = rng.standard_normal((rows, 6))
    return X, expit(2 * X[:, 0] * X[:, 1] + X[:, 2] / 2)


def _bounded(rng, rows):
    X = rng.uniform(-1, 1, (rows, 3))
    return X, 0.5 + 0.4 * np.tanh(3 * X[:, 0] + 2 * X[:, 1] ** 2 - 0.7)


PROBLEMS = {
    "two Gaussians, 1 column": _gaussians,
    "plane, 5 columns": _plane,
    "wave, 2 columns": _wave,
    "disc, 2 columns": _disc,
    "saddle, 3 of 6 columns": _saddle,
    "bounded in 0.1–0.9, 2 of 3 columns": _bounded,
}


def coverage(options, inference="mh"):
    def one(make, rows, seed):
        rng = np.random.default_rng([options.seed, seed])
        (X, p), (new, truth) = make(rng, rows), make(rng, 200)
        svc = BayesianSVC(inference=inference, random_state=rng, progress=False).fit(X, rng.random(rows) < p)
        low, high = svc.predict_proba_interval(new)[:, 1].T
        return np.mean((low <= truth) & (truth <= high)), np.mean(high - low)

    def row(name, make):
        cells = {"Problem": name}
        for rows, repeats in ((100, 40), (500, 24), (3000, 12)):
            covered, width = np.mean([one(make, rows, seed) for seed in range(2 if options.quick else repeats)], 0)
            cells[f"{rows:,} rows"] = f"{covered:.1%} ({width:.2f})"
        return cells

    return table(row(name, make) for name, make in PROBLEMS.items())[1]


def rate_coverage(options):
    """Scores are exact logits, and the rate is drawn from its prior."""

    def row(rows, repeats):
        rng, covered = np.random.default_rng(options.seed), []
        for _ in range(repeats):
            scores, rate = rng.normal(0, 4, rows), rng.beta(*Relabel().prior)
            y = datasets.corrupt_labels(rng.random(rows) < expit(scores), Relabel(rate), rng)
            platt = BayesianPlatt(Relabel(), random_state=rng).fit(scores, y)
            low, high = hdi(platt.idata_.posterior["noise_rate"].values.ravel(), 0.95)
            covered.append(low <= rate <= high)
        error = np.sqrt(0.95 * 0.05 / repeats)
        return {"Rows": rows, "Data sets": repeats, "95% HDI covers the rate": f"{np.mean(covered):.1%} ± {error:.1%}"}

    return table(row(rows, 20 if options.quick else 300) for rows in (200, 2000, 20_000))[1]
