"""What the search may spend. Nothing here is about statistics."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayes_svm.svm.expansion import fit_flops

EXACT_ROWS, DENSE_LINEAR = 300, 2048  # Up to these sizes, a full basis and dense algebra are affordable.
FIRST_BASIS, LARGEST_BASIS = 128, 1024  # A fit's cost goes as the square of its basis.
DESIGN_FLOATS = 2.6e8  # Caps the automatic basis, so that rows × basis size stays near 2 GB.
LARGEST_FIT_FLOPS = 1.5e12  # Caps the automatic basis by time.
# What each doubling of the basis must save, since it slows sampling severalfold: in all, and as a share of the loss.
LEAST_GAIN, LEAST_SHARE = 2.0, 0.006
COSTLY_FLOPS, MANY_SVMS = 2e11, 5  # Beyond either, the share that must be saved grows in proportion.
FIRST_ROWS, ROWS_PER_SVM, MOST_ROWS = 1000, 60, 20_000  # Of the search. More rows hardly move the scales.
STEPS, GROUP_STEPS = (20, 10, 6), 8  # Of the climb in each stage, which starts from where the last one ended.
WORTHY_GROWTH = 1.2  # In the rows, for another stage to be run.
ROWS_PER_LANDMARK, LANDMARKS = 16, (64, 256)  # A basis that is small beside its rows is cheap to try.


class Stage(NamedTuple):
    rows: int
    landmarks: int
    steps: int


@dataclass(frozen=True)
class Budget:
    rows: int
    columns: int
    svms: int
    linear: bool
    grouped: bool
    words: bool
    basis_size: int | None  # The user's choice.

    @property
    def exact_linear(self) -> bool:
        """Whether the weights are on the columns or the rows' span, and so need no landmarks."""
        return self.linear and not self.basis_size

    @property
    def factorised(self) -> bool:
        """Whether they are too many for dense algebra."""
        return self.exact_linear and (self.words or min(self.rows, self.columns) > DENSE_LINEAR)

    @property
    def rivals(self) -> list[Budget]:
        """Factorising suits many weak columns, and a basis suits correlated ones. Only trying tells which these are."""
        return [self, replace(self, basis_size=DENSE_LINEAR)] if self.factorised and not self.words else [self]

    @property
    def stages(self) -> list[Stage]:
        """Most steps are taken where they are cheap, and a few more as rows are added."""
        if self.factorised:
            return [Stage(self.rows, 0, 0)] * (1 + 2 * self.grouped)
        first = max(FIRST_ROWS, ROWS_PER_SVM * self.svms, 4 * self.columns * self.exact_linear)
        sizes = min(self.rows, first), min(self.rows, 4 * first), min(self.rows // 4, MOST_ROWS)
        stages: list[Stage] = []
        for rows, steps in zip(sizes, STEPS, strict=True):
            if not stages or rows > WORTHY_GROWTH * stages[-1].rows:
                landmarks = int(np.clip(max(rows // ROWS_PER_LANDMARK, self.columns), *LANDMARKS))
                stages.append(Stage(rows, min(landmarks, self.basis_sizes[-1]), steps))
        # Each stage learns more of what a row in a group is worth, which the next one needs.
        return stages + [stages[-1]._replace(steps=GROUP_STEPS)] * (2 * self.grouped)

    @property
    def basis_sizes(self) -> list[int]:
        """The sizes to try, in order. A function that is linear in the columns needs as many landmarks."""
        if self.exact_linear:
            return [min(self.rows, self.columns)]
        if self.basis_size or self.rows <= EXACT_ROWS:
            return [min(self.basis_size or self.rows, self.rows)]
        by_time = np.sqrt(LARGEST_FIT_FLOPS / fit_flops(self.rows, 1, self.svms))
        largest = min(max(int(min(LARGEST_BASIS, DESIGN_FLOATS / self.rows, by_time)), FIRST_BASIS), self.rows)
        sizes = [min(max(FIRST_BASIS, self.columns), largest)]
        while sizes[-1] < largest:
            sizes.append(min(2 * sizes[-1], largest))
        return sizes

    @property
    def sizing_rows(self) -> int:
        """The rows on which the sizes are compared."""
        return min(self.rows, MOST_ROWS)

    def price(self, size: int, larger: int, loss: float) -> float:
        """How much of the total left-out log `loss` a larger basis must save."""
        share = LEAST_SHARE * max(fit_flops(self.sizing_rows, larger, self.svms) / COSTLY_FLOPS, 1)
        share *= max(self.svms / MANY_SVMS, 1)
        return float(np.log2(max(larger / size, 2))) * max(LEAST_GAIN, share * loss)

    def looks_past(self, size: int) -> bool:
        """Whether to try the next size though this one did not pay. With many rows, gains can come late."""
        is_cheap = fit_flops(self.sizing_rows, size, self.svms) < COSTLY_FLOPS
        return is_cheap and ROWS_PER_LANDMARK * size <= self.rows
