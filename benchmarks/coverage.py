"""Do the intervals cover probabilities that are known?"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax
from sklearn.preprocessing import normalize

from bayes_svm import BayesianPlatt, BayesianSVC, Relabel, datasets
from bayes_svm.mcmc.summaries import hdi
from benchmarks.common import table


@dataclass(frozen=True)
class Problem:
    rows: Callable  # Of a generator and a count.
    truth: Callable  # Of rows: the probability of the second of two classes, or of every class.

    def proba(self, X):
        p = self.truth(X)
        return np.column_stack([1 - p, p]) if p.ndim == 1 else p


def _normal(columns, sd=1.0):
    return lambda rng, rows: sd * rng.standard_normal((rows, columns))


def _uniform(columns, reach):
    return lambda rng, rows: rng.uniform(-reach, reach, (rows, columns))


def _words(count):
    def rows(rng, size):
        frequencies = 1 / np.arange(5, count + 5)
        return normalize(rng.multinomial(10, frequencies / frequencies.sum(), size))

    return rows


def _mixed(rng, rows):
    return np.column_stack([rng.standard_normal((rows, 6)), rng.exponential(size=rows), rng.integers(2, size=rows)])


def _hills(X):
    angles = np.arange(6) * np.pi / 3
    return softmax(-2 * np.hypot(X[:, :1] - 1.5 * np.cos(angles), X[:, 1:2] - 1.5 * np.sin(angles)), axis=1)


_gaussians = Problem(
    lambda rng, rows: datasets.make_two_gaussians(rows, random_state=rng)[0], datasets.two_gaussians_posterior
)
_plane = Problem(_normal(5), lambda X: expit(X @ [1.5, -1, 0.7, 0.4, 0] - 0.5))
_wave = Problem(_uniform(2, 2), lambda X: expit(2 * np.sin(2 * X[:, 0]) + X[:, 1]))
_disc = Problem(_normal(2), lambda X: expit(2 - 1.3 * (X**2).sum(axis=1)))
_saddle = Problem(_normal(6), lambda X: expit(2 * X[:, 0] * X[:, 1] + X[:, 2] / 2))
_bounded = Problem(_uniform(3, 1), lambda X: 0.5 + 0.4 * np.tanh(3 * X[:, 0] + 2 * X[:, 1] ** 2 - 0.7))
_rare = Problem(_normal(6), lambda X: expit(X @ [1, 0.8, -0.6, 0.3, 0, 0] - 3.5))
_tilted = Problem(_mixed, lambda X: expit(X @ [0.9, -0.7, 0.5, 0.3, 0, 0, 0.6, -1] + 0.2))
_six_planes = Problem(_normal(7), lambda X: softmax(X @ np.random.default_rng(11).normal(0, 0.7, (7, 6)), axis=1))
_six_hills = Problem(_normal(3, 1.2), _hills)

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
WEIGHTS = np.random.default_rng(12).standard_normal((3000, 4))
# Linear truths with few rows for each weight.
WIDE_PROBLEMS = [
    ("600 words", Problem(_words(600), lambda X: expit(X @ WEIGHTS[:600, 0] * 2.5))),
    ("600 words, weak signal", Problem(_words(600), lambda X: expit(X @ WEIGHTS[:600, 0] * 0.7))),
    ("3,000 words", Problem(_words(3000), lambda X: expit(X @ WEIGHTS[:, 0] * 3))),
    ("600 words, 4 classes", Problem(_words(600), lambda X: softmax(X @ WEIGHTS[:600] * 2.5, axis=1))),
    ("100 dense columns", Problem(_normal(100), lambda X: expit(X @ WEIGHTS[:100, 0] / 4))),
    ("1,000 dense columns", Problem(_normal(1000), lambda X: expit(X @ WEIGHTS[:1000, 0] / 10))),
]
REPEATS = {150: 40, 1500: 16, 12_000: 6}


def covered_and_width(problem, model, rows, rng):
    X, new = problem.rows(rng, rows), problem.rows(rng, 150)
    p, truth = problem.proba(X), problem.proba(new)
    y = (rng.random((rows, 1)) > p.cumsum(axis=1)).sum(axis=1)
    bounds = model.set_params(random_state=rng, progress=False).fit(X, y).predict_proba_interval(new)
    return np.mean((bounds[..., 0] <= truth) & (truth <= bounds[..., 1])), np.ptp(bounds, axis=2).mean()


def coverage(options, problems=PROBLEMS, sizes=REPEATS):
    def row(name, kernel, make):
        cells = {"Problem": name, "Kernel": kernel}
        for rows, repeats in sizes.items():
            seeds = range(2 if options.quick else repeats * (2 if kernel == "linear" else 1))
            runs = np.array(
                [
                    covered_and_width(make, BayesianSVC(kernel), rows, np.random.default_rng([options.seed, x]))
                    for x in seeds
                ]
            )
            (covered, width), error = runs.mean(axis=0), runs[:, 0].std(ddof=1) / np.sqrt(len(runs))
            cells |= {
                f"{rows:,} rows": f"{100 * covered:.1f} ± {100 * error:.1f}%",
                f"Width at {rows:,}": f"{width:.3f}",
            }
        return cells

    return table(row(*problem) for problem in problems)[1]


def wide_coverage(options):
    return coverage(options, [(name, "linear", problem) for name, problem in WIDE_PROBLEMS], {300: 10, 2000: 5})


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


# For each problem: the kernel, and the columns that play no part.
EFFECT_PROBLEMS = [
    ("plane, 8 mixed columns", "linear", _tilted, [4, 5]),
    ("plane, 8 mixed columns", "auto", _tilted, [4, 5]),
    ("6% positives, 6 columns", "auto", _rare, [4, 5]),
    ("6 classes, hills", "auto", _six_hills, [2]),
    ("wave, 2 columns", "auto", _wave, []),
    ("saddle, 3 of 6 columns", "auto", _saddle, [3, 4, 5]),
    ("bounded in 0.1–0.9, 2 of 3 columns", "auto", _bounded, [2]),
]


def _held_effects(problem, kernel, rows, rng):
    """For each column: how often the interval holds the effect of going from its 20th to its 70th percentile."""
    X, population = problem.rows(rng, rows), problem.rows(rng, 20_000)
    y = (rng.random((rows, 1)) > problem.proba(X).cumsum(axis=1)).sum(axis=1)
    changes = {f"x{j}": tuple(pair) for j, pair in enumerate(np.quantile(population, [0.2, 0.7], axis=0).T)}
    found, held = BayesianSVC(kernel, random_state=rng, progress=False).fit(X, y).effects(columns=changes), []
    for chosen, (name, values) in zip(np.eye(X.shape[1]), changes.items(), strict=True):
        start, end = (problem.proba(np.where(chosen, value, population)).mean(axis=0) for value in values)
        low, high = found.loc[[name], ["low", "high"]].to_numpy().T
        truth = (end - start)[-len(low) :]
        held.append(np.mean((low <= truth) & (truth <= high)))
    return held


def effect_coverage(options):
    def row(name, kernel, problem, useless):
        cells = {"Problem": name, "Kernel": kernel}
        for rows, repeats in ((200, 60), (2000, 25)):
            generators = [np.random.default_rng([options.seed, x]) for x in range(2 if options.quick else repeats)]
            held = np.array([_held_effects(problem, kernel, rows, rng) for rng in generators])
            useful = np.delete(held, useless, axis=1).mean(axis=1)
            cells[f"{rows:,} rows"] = f"{useful.mean():.1%} ± {useful.std(ddof=1) / np.sqrt(len(held)):.1%}"
            cells[f"Useless at {rows:,}"] = f"{held[:, useless].mean():.0%}" if useless else ""
        return cells

    return table(row(*problem) for problem in EFFECT_PROBLEMS)[1]
