"""Small synthetic data sets from the literature, and ways to make wrong labels."""

import numpy as np
import pandas as pd
from scipy.special import expit

from bayes_svm.arrays import Array, Column, Seed
from bayes_svm.data.checks import encode_labels, row_count
from bayes_svm.models.noise import Noise, channel_for

CHANG_SHARE, CHANG_VARIANCE = 0.2, 0.7


def make_line(rows: int = 50, sigma: float = 0.5, random_state: Seed = None) -> tuple[Array, Array]:
    """Cortez and Subedi's regression: y = x + 1 + Normal(0, sigma), with x evenly spaced on [0, 1].

    It returns X of shape (rows, 1) and y of shape (rows,). `random_state` is the seed.
    """
    x = np.linspace(0, 1, rows)
    return x[:, None], x + 1 + np.random.default_rng(random_state).normal(0, sigma, rows)


def make_circle(rows: int = 100, random_state: Seed = None) -> tuple[Array, Array]:
    """Cortez and Subedi's classes: normal points with variances 0.1 and 5, labelled 1 within 2 of the origin.

    It returns X of shape (rows, 2) and y, which is ±1, of shape (rows,). `random_state` is the seed.
    """
    X = np.random.default_rng(random_state).normal(0, np.sqrt([0.1, 5]), (rows, 2))
    return X, np.where(np.hypot(*X.T) <= 2, 1, -1)


def make_two_gaussians(
    rows: int = 1000, variance: float = CHANG_VARIANCE, random_state: Seed = None
) -> tuple[Array, Array]:
    """Chang's classes: 0 is centred at −1, and 1, which has a fifth of the rows, at +1.

    Each has that `variance`. It returns X of shape (rows, 1) and y of shape (rows,). `random_state` is the seed.
    """
    rng = np.random.default_rng(random_state)
    y = (rng.random(rows) < CHANG_SHARE).astype(int)
    return rng.normal(2 * y - 1, np.sqrt(variance))[:, None], y


def two_gaussians_posterior(X: Column, variance: float = CHANG_VARIANCE) -> Array:
    """The exact P(y = 1 | x) of `make_two_gaussians` with that `variance`, at each row of X, as (rows,)."""
    return expit(2 * np.asarray(X).ravel() / variance + np.log(CHANG_SHARE / (1 - CHANG_SHARE)))


def corrupt_labels(y: Column, noise: Noise, random_state: Seed = None) -> Array:
    """The labels y, of shape (rows,), passed through `noise`, which must have a rate. `random_state` is the seed."""
    classes, labels = encode_labels(y, np.ones(row_count(y)))
    channel = channel_for(noise, labels)
    if channel is None or channel.known_rates is None:
        raise ValueError("noise needs a rate to corrupt labels with, such as Relabel(0.2).")
    thresholds = np.cumsum(channel.transition(channel.known_rates), axis=1)[labels, :-1]
    return classes[(np.random.default_rng(random_state).random((len(labels), 1)) >= thresholds).sum(axis=1)]


def make_votes(y: Column, accuracies: Column, per_row: int = 3, random_state: Seed = None) -> pd.DataFrame:
    """Votes on the true labels y, as a frame of shape (rows, annotators) with NaN for no vote.

    `accuracies` has an entry for each annotator, and `per_row` of them vote on each row. `random_state` is the seed.
    """
    rng, (classes, labels) = np.random.default_rng(random_state), encode_labels(y, np.ones(row_count(y)))
    shape = len(labels), len(accuracies := np.asarray(accuracies))
    errors = (rng.random(shape) >= accuracies) * rng.integers(1, len(classes), shape)
    votes = pd.DataFrame(classes[(labels[:, None] + errors) % len(classes)]).add_prefix("annotator")
    return votes.where(rng.random(shape).argsort(axis=1) < per_row)
