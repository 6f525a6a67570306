"""Do the intervals cover probabilities that are known?"""

import numpy as np
from scipy.special import expit, softmax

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


def _rare(rng, rows):
    X = rng.standard_normal((rows, 6))
    return X, expit(X @ [1, 0.8, -0.6, 0.3, 0, 0] - 3.5)


def _tilted(rng, rows):
    X = np.column_stack([rng.standard_normal((rows, 6)), rng.exponential(size=rows), rng.integers(2, size=rows)])
    return X, expit(X @ [0.9, -0.7, 0.5, 0.3, 0, 0, 0.6, -1] + 0.2)


def _six_planes(rng, rows):
    X = rng.standard_normal((rows, 7))
    return X, softmax(X @ np.random.default_rng(11).normal(0, 0.7, (7, 6)), axis=1)


def _six_hills(rng, rows):
    X, angles = rng.normal(0, 1.2, (rows, 3)), np.arange(6) * np.pi / 3
    distances = np.hypot(X[:, :1] - 1.5 * np.cos(angles), X[:, 1:2] - 1.5 * np.sin(angles))
    return X, softmax(-2 * distances, axis=1)


# The method's constants were set on the problems marked * and on others that are not listed.
PROBLEMS = [
    ("plane, 8 mixed columns", "linear", _tilted),
    ("6% positives, 6 columns", "linear", _rare),
    ("6 classes, planes", "linear", _six_planes),
    ("plane, 8 mixed columns", "auto", _tilted),
    ("6% positives, 6 columns", "auto", _rare),
    ("6 classes, planes", "auto", _six_planes),
    ("6 classes, hills", "auto", _six_hills),
    ("two Gaussians, 1 column", "auto", _gaussians),
    ("plane, 5 columns*", "auto", _plane),
    ("wave, 2 columns*", "auto", _wave),
    ("disc, 2 columns*", "auto", _disc),
    ("saddle, 3 of 6 columns*", "auto", _saddle),
    ("bounded in 0.1–0.9, 2 of 3 columns*", "auto", _bounded),
]
REPEATS = {150: 40, 1500: 16, 12_000: 6}


def covered_and_width(make, kernel, rows, rng):
    (X, p), (new, truth) = make(rng, rows), make(rng, 150)
    p, truth = (np.column_stack([1 - x, x]) if x.ndim == 1 else x for x in (p, truth))
    y = (rng.random((rows, 1)) > p.cumsum(axis=1)).sum(axis=1)
    bounds = BayesianSVC(kernel, random_state=rng, progress=False).fit(X, y).predict_proba_interval(new)
    return np.mean((bounds[..., 0] <= truth) & (truth <= bounds[..., 1])), np.ptp(bounds, axis=2).mean()


def coverage(options):
    def row(name, kernel, make):
        cells = {"Problem": name, "Kernel": kernel}
        for rows, repeats in REPEATS.items():
            seeds = range(2 if options.quick else repeats * (2 if kernel == "linear" else 1))
            runs = np.array(
                [covered_and_width(make, kernel, rows, np.random.default_rng([options.seed, x])) for x in seeds]
            )
            (covered, width), error = runs.mean(axis=0), runs[:, 0].std(ddof=1) / np.sqrt(len(runs))
            cells |= {
                f"{rows:,} rows": f"{100 * covered:.1f} ± {100 * error:.1f}%",
                f"Width at {rows:,}": f"{width:.3f}",
            }
        return cells

    return table(row(*problem) for problem in PROBLEMS)[1]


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
