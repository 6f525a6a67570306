"""What every fitted posterior has."""

from dataclasses import dataclass

from bayes_svm.arrays import Table
from bayes_svm.data.encoding import Encoder
from bayes_svm.mcmc.trace import Trace


class MissingDataError(ValueError, AttributeError):
    """An AttributeError too, so that `hasattr` works on the properties that need the training data."""


@dataclass(kw_only=True, eq=False, repr=False)
class Posterior[Training]:
    """Everything about single training rows is in `training`, apart from a kernel's landmarks and `example_rows`."""

    trace: Trace
    training: Training | None  # None once saved without the data.
    encoder: Encoder | None = None  # Of a model that was fitted to a frame.
    example_rows: Table | None = None  # They show `save` what the user's own code takes. They are never saved.

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.trace.size} draws of {', '.join(self.trace.posterior)}>"

    @property
    def has_named_weights(self) -> bool:
        """Whether there are weights on the user's columns, which are worth showing."""
        return False

    def notes(self) -> list[str]:
        """What a reader of the summary should beware of."""
        return []

    def encoded(self, X: Table) -> Table:
        return self.encoder.transform(X) if self.encoder else X

    def training_for(self, purpose: str) -> Training:
        if self.training is None:
            raise MissingDataError(
                f"{purpose} needs the training data, and this model was saved without it. Fit it again, "
                "and use save(path, data=True) or --keep-data."
            )
        return self.training
