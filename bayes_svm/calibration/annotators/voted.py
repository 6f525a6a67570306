"""From a table of votes to one label for each row, on which a classifier can be trained."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayes_svm.arrays import Array, Column, Table
from bayes_svm.calibration.density import SigmoidDensity
from bayes_svm.data.checks import class_numbers, row_count
from bayes_svm.data.votes import PIVOT, Votes, refuse_beside_votes
from bayes_svm.models.noise import Annotators, Flip

QUICK_WARM_UP, QUICK_STEPS = 30, 60  # This short run only picks each row's likeliest label.
LEAST_ROWS = 2  # Of each class, where it has votes on as many.
LEAST_PROBA = 1e-9  # So that a class with a vote always beats one with none.


@dataclass(frozen=True)
class Voted:
    """Every array has one entry for each of the user's rows."""

    votes: Votes
    labels: Array  # From the votes alone. They count as the recorded labels.
    consensus: Array | None = None  # (rows, classes), once the posterior is known.

    @classmethod
    def read(
        cls,
        X: Table,
        y: Table,
        noise: Annotators,
        sample_weight: Column | None,
        verified: Column | None,
        rng: np.random.Generator,
    ) -> Voted:
        refuse_beside_votes(sample_weight, verified)
        votes = Votes.read(y, noise.trusted, row_count(X))
        _check_order(X, y)
        voted = cls(votes, likeliest(votes.by_class))
        rows = np.flatnonzero(votes.by_row)
        proba = np.zeros(votes.by_class.shape)
        proba[rows] = voted.quick_impressions(rows, np.zeros((len(rows), len(votes.classes))), rng)
        # Where the votes cannot show the error rates, the prior alone could explain a rare class away.
        return replace(voted, labels=likeliest((proba + LEAST_PROBA) * (votes.by_class > 0)))

    @property
    def y(self) -> Array:
        return self.votes.classes[self.labels]

    @property
    def weights(self) -> Array:
        """A row with no vote takes no part."""
        return 1.0 * (self.votes.by_row > 0)

    def among(self, classes: Array) -> Voted:
        return Voted(self.votes.among(classes), class_numbers(self.y, classes))

    def quick_impressions(self, rows: Array, scores: Array, rng: np.random.Generator) -> Array:
        """Roughly, the probability that each of the `rows` appears to be of each class, given its scores and votes."""
        from bayes_svm.calibration.annotators.chain import VotesChain  # Numba is slow to import.

        scores, ones = scores[:, -1:] if scores.shape[1] == 2 else scores, np.ones(len(rows))
        density = SigmoidDensity.build(scores, self.labels[rows], ones, ones == 0, Flip(0.0), True)
        chain = VotesChain(self.votes.of_rows(rows), density, density.mode()[0], QUICK_WARM_UP, rng)
        chain.warm_up()
        return chain.mean_impressions(QUICK_STEPS).T


def likeliest(weights: Array) -> Array:
    """Each row's class, except that a class that would be left with too few rows gets its best ones."""
    labels, used = weights.argmax(axis=1), weights.any(axis=1)
    counts = np.bincount(labels[used], minlength=weights.shape[1])
    for k in np.flatnonzero(counts < LEAST_ROWS):
        for i in np.argsort(-weights[:, k])[: np.count_nonzero(weights[:, k])]:
            if counts[k] >= LEAST_ROWS:
                break
            if counts[labels[i]] > (LEAST_ROWS if counts[k] else 1):
                counts[[labels[i], k]] += -1, 1
                labels[i] = k
    return labels


def _check_order(X: Table, y: Table) -> None:
    """A pivot sorts its rows, and rows are matched by position."""
    if isinstance(X, pd.DataFrame | pd.Series) and isinstance(y, pd.DataFrame):
        is_labelled = y.index.name is not None or not isinstance(y.index, pd.RangeIndex)
        if is_labelled and not X.index.equals(y.index) and X.index.isin(y.index).all():
            raise ValueError(f"X and y have the same index, but in different orders. {PIVOT}")
