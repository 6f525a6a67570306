"""From the SVM's parameters to scaled rows, and the searches for whatever the user left open."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_svm.arrays import Array
from bayes_svm.data.checks import check_choice, check_positive
from bayes_svm.data.training import RowMap, TrainingRows
from bayes_svm.features.choice import WIDE, first_kernel
from bayes_svm.features.kernels import NAMES, check_kernel_options
from bayes_svm.features.own import PrecomputedKernel
from bayes_svm.features.scaling import Scaler
from bayes_svm.features.strays import pull_in_strays, warn_of_strays
from bayes_svm.models.noise import Noise
from bayes_svm.svm.losses import LOSSES
from bayes_svm.svm.problem import Prior
from bayes_svm.tuning.budget import Budget
from bayes_svm.tuning.scales import Scales
from bayes_svm.tuning.search import Search


@dataclass(frozen=True)
class Request:
    """The parameters of `BayesianSVC` that shape the posterior, checked."""

    kernel: Any
    loss: str | None
    feature_map: Any
    C: float | None
    gamma: float | str | None
    temperature: float | None
    degree: int
    coef0: float
    basis_size: int | None
    intercept_scale: float
    standardize: bool | None
    noise: Noise | None

    @property
    def classical(self) -> bool:
        return self.C is not None or self.gamma is not None

    @property
    def form(self) -> Any:
        return "rbf" if self.kernel == "auto" and self.classical else self.kernel

    @property
    def standardizes(self) -> bool:
        is_own = callable(self.kernel) or self.kernel == "precomputed"
        return not is_own if self.standardize is None else self.standardize

    @property
    def may_take_words(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel != "precomputed" and not self.standardize

    def _forms(self, rows: TrainingRows, words: bool) -> list[Any]:
        if self.form != "auto" or (rows.Z.shape[1] <= WIDE and not words):
            return [self.form]
        return ["linear"] if words else ["linear", "auto"]

    def __post_init__(self) -> None:
        if not callable(self.kernel):
            check_choice(NAMES, kernel=self.kernel)
        if self.loss is not None:
            check_choice(tuple(LOSSES), loss=self.loss)
        given = {"C": self.C, "temperature": self.temperature}
        check_positive(intercept_scale=self.intercept_scale, **{k: v for k, v in given.items() if v is not None})
        check_kernel_options(self.gamma, self.degree, self.coef0, self.basis_size)
        if self.kernel == "precomputed" and (self.standardize or self.feature_map is not None):
            raise ValueError('kernel="precomputed" takes neither standardize=True nor a feature_map.')

    def scaled(self, rows: TrainingRows, names: list[str], row_map: RowMap, words: bool) -> tuple[TrainingRows, Scaler]:
        scaler = Scaler.identity(len(names))
        if self.standardizes and words and not isinstance(rows.Z, np.ndarray):
            scaler = Scaler.of_words(rows.Z, rows.weights)
        elif self.standardizes:
            wide = len(names) > max(len(rows), WIDE)
            if not self.classical and not wide and isinstance(rows.Z, np.ndarray):
                warn_of_strays(pull_in_strays(rows.Z), names, row_map)
            scaler = Scaler.fit(rows.Z, rows.weights)
            if not self.classical and wide:
                scaler = scaler.pooled()
        return replace(rows, Z=scaler.transform(rows.Z, overwrite=True)), scaler

    def searches(self, rows: TrainingRows, row_map: RowMap, scale_owners: Array, words: bool) -> list[Search]:
        """The rivals, with the one that is preferred first."""
        forms = self._forms(rows, words)
        return [search for form in forms for search in self._searches(form, rows, row_map, scale_owners, words)]

    def _searches(
        self, form: Any, rows: TrainingRows, row_map: RowMap, scale_owners: Array, words: bool
    ) -> list[Search]:
        columns, kernel = rows.Z.shape[1], None
        if form == "precomputed":
            kernel, Z = PrecomputedKernel.with_rows(rows.Z, row_map)
            rows, columns = replace(rows, Z=Z), 1
        used = kernel or first_kernel(form, self.gamma, self.degree, self.coef0, rows, self.standardizes)
        scales = Scales.about(
            used, rows.Z, scale_owners, self.C is None, self.gamma is None and form in ("auto", "rbf", "poly")
        )
        loss = LOSSES[self.loss or ("hinge" if self.classical else "squared_hinge")]
        grouped = rows.groups is not None
        budget = Budget(len(rows), columns, len(rows.positives), form == "linear", grouped, words, self.basis_size)
        # Centred rows sum to 0, so unless the intercept is freer than all the weights together, a left-out row's
        # score gives its label away.
        crowding = columns / len(rows) if form == "linear" and self.C is None and not words else 1
        prior = Prior(self.intercept_scale * max(crowding, 1) ** 0.5)
        return [Search(rows, scales, self.C, self.temperature, prior, loss, x, self.noise) for x in budget.rivals]
