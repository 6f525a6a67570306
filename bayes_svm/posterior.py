"""What every fitted posterior has."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayes_svm.arrays import Array, Table
from bayes_svm.data.encoding import Encoder
from bayes_svm.explaining.averages import DRAWS, Averages, Columns, Effects
from bayes_svm.mcmc.trace import Trace


@dataclass
class Checks:
    """What ArviZ's checks need. Every array but `observed` has the draws of all chains along its first axis."""

    observed: Array
    rows: Any  # Their index.
    log_likelihood: Array
    posterior_predictive: Array
    prior_predictive: Array
    prior: dict[str, Array]
    log_prior: dict[str, Array]


class MissingDataError(ValueError, AttributeError):
    """An AttributeError too, so that `hasattr` works on the properties that need the training data."""


@dataclass(kw_only=True, eq=False, repr=False)
class Posterior[Training]:
    """Everything about single training rows is in `training`, but for landmarks and the two samples of rows."""

    trace: Trace
    training: Training | None  # None once saved without the data.
    encoder: Encoder | None = None  # Of a model that was fitted to a frame.
    example_rows: Table | None = None  # They show `save` what the user's own code takes. They are never saved.
    typical_rows: Table | None = None  # A random sample of the rows as given, over which effects are averaged.
    target: str | None = None  # The name of y, if it had one.
    file_style: dict[str, Any] | None = None  # How the command line found the training file to be written.

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.trace.size} draws of {', '.join(self.trace.posterior)}>"

    @property
    def has_named_weights(self) -> bool:
        """Whether there are weights on the user's columns, which are worth showing."""
        return False

    @property
    def unreadable_weights(self) -> list[str]:
        """The features whose weights mean nothing to a reader: a basis's, and those that only keep their prior."""
        features = self.trace.coords.get("feature", [])
        if not self.has_named_weights:
            return features
        return [name for name in self.encoder.unseen_names if name in features] if self.encoder else []

    @property
    def outputs(self) -> list[str]:
        """The classes whose probabilities `means` and `draws` give: of two, only the second. None for a number."""
        return []

    def means(self, X: Table) -> Array:
        """The prediction, as (rows, outputs or 1)."""
        raise NotImplementedError

    def draws(self, X: Table, level_only: bool = False) -> Array:
        """Of the prediction, from `thinned`, as (rows, outputs or 1, draws)."""
        raise NotImplementedError

    @cached_property
    def thinned(self) -> Self:
        """For averages over many rows, which need fewer draws."""
        return self.thinned_to(DRAWS)

    def averages(self, X: Table | None) -> Averages:
        return Averages.over(self, self.typical_rows if X is None else X, self.encoder)

    @cached_property
    def typical_effects(self) -> Effects:
        return self.averages(None).effects()

    def effects(self, X: Table | None = None, columns: Columns = None) -> Effects:
        return self.typical_effects if X is None and columns is None else self.averages(X).effects(columns)

    def describe(self) -> str:
        """What is predicted, in a phrase."""
        raise NotImplementedError

    def notes(self) -> list[str]:
        """What a reader of the summary should beware of."""
        return []

    @property
    def n_observed(self) -> int:
        """The number of training rows that took part."""
        raise NotImplementedError

    def checks(self, chosen: Array, rng: np.random.Generator) -> Checks:
        """For the `chosen` ones of those rows."""
        raise NotImplementedError

    def thinned_to(self, most: int) -> Self:
        """The same posterior, with about `most` draws or fewer."""
        return replace(self, trace=self.trace.thinned_to(most))

    def encoded(self, X: Table) -> Table:
        return self.encoder.transform(X) if self.encoder else X

    def training_for(self, purpose: str) -> Training:
        if self.training is None:
            raise MissingDataError(
                f"{purpose} needs the training data, and this model was saved without it. Fit it again, "
                "and use save(path, data=True) or --keep-data."
            )
        return self.training
