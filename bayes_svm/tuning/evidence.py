"""The search's objective: EP's evidence, which is the pseudo-likelihood averaged over the prior."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayes_svm.arrays import Array, row_blocks
from bayes_svm.data.training import TrainingRows
from bayes_svm.features.basis import Basis
from bayes_svm.runtime.parallel import thread_map
from bayes_svm.svm.ep import Approximation, given_sites, matched_sites
from bayes_svm.svm.expansion import Expansion
from bayes_svm.svm.losses import Sites
from bayes_svm.svm.problem import Hyperparameters, Problem

DAMPING = 0.7
THREAD_WORTHY_FLOPS = 1e7


@dataclass(frozen=True)
class Evidence:
    """Every SVM's Gaussian at given sites, in one shared basis.

    At EP's fixed point the evidence is flat in the sites, so its gradient may hold them fixed.
    """

    expansion: Expansion
    problems: Sequence[Problem]
    fits: Sequence[Approximation]
    values: Array | None  # Of the kernel, between the rows and the landmarks, if its gradient is wanted.

    @classmethod
    def of_kernel(
        cls, rows: TrainingRows, basis: Basis, hyperparameters: Hyperparameters, sites: Sequence[Sites]
    ) -> "Evidence":
        values, design = np.empty((len(rows), basis.landmarks.shape[0])), np.ones((len(rows), basis.size + 1))

        def fill(block: slice) -> None:
            values[block] = basis.kernel(rows.Z[block], basis.landmarks)
            np.matmul(values[block], basis.projection, out=design[block, :-1])

        thread_map(fill, row_blocks(len(rows), basis.size + rows.Z.shape[1]))
        expansion = Expansion(rows, [basis] * len(sites), shared=(design, np.zeros(len(rows))))
        return cls.of(expansion, hyperparameters, sites, values)

    @classmethod
    def of(
        cls, expansion: Expansion, hyperparameters: Hyperparameters, sites: Sequence[Sites], values: Array | None = None
    ) -> "Evidence":
        problems = [expansion.problem(k, hyperparameters)[0] for k in range(len(sites))]
        fits = thread_map(
            lambda k: given_sites(problems[k], sites[k], expansion.rows.share),
            range(len(sites)),
            parallel=expansion.flops > THREAD_WORTHY_FLOPS * len(sites),
        )
        return cls(expansion, problems, fits, values)

    @property
    def value(self) -> float:
        """The log evidence, less terms that depend on the sites alone."""
        return sum(
            fit.sites[1] @ fit.margin / 2 + np.log(fit.root.diagonal() * np.sqrt(problem.precision)).sum()
            for problem, fit in zip(self.problems, self.fits, strict=True)
        )

    def next_sites(self) -> list[Sites]:
        """One damped sweep of EP."""
        moved = []
        for problem, fit in zip(self.problems, self.fits, strict=True):
            (tau, nu), (new_tau, new_nu) = fit.sites, matched_sites(problem, fit, self.expansion.rows.share)
            moved.append((tau + DAMPING * (new_tau - tau), nu + DAMPING * (new_nu - nu)))
        return moved

    def amplitude_gradient(self) -> float:
        """In the logarithm of the prior's variance."""
        return sum(
            (problem.precision * (fit.mean**2 + (fit.root**2).sum(axis=1)) - 1).sum() / 2
            for problem, fit in zip(self.problems, self.fits, strict=True)
        )

    def kernel_gradient(self) -> Array:
        """As `Kernel.gradient` lays it out, or 0 for a fixed kernel.

        With G the gradient in the rows' Gram matrix ΦΦᵀ, GΦ = ½ Σ (force·meanᵀ − τΦ·covariance) over the SVMs.
        The chain rule then runs through ΦΦᵀ = k(rows, landmarks)·k(landmarks, landmarks)⁻¹·k(landmarks, rows).
        """
        basis, Z, values = self.expansion.bases[0], self.expansion.rows.Z, self.values
        if basis is None or values is None or self.expansion.shared is None:
            return np.zeros((2, 1))
        design, kernel, landmarks = self.expansion.shared[0], basis.kernel, basis.landmarks
        forces = np.column_stack([p.signs * fit.forces for p, fit in zip(self.problems, self.fits, strict=True)])
        means = np.array([fit.mean[:-1] for fit in self.fits]) @ basis.projection.T
        covariances = [fit.root @ (basis.projection @ fit.root[:-1]).T for fit in self.fits]

        def of_block(block: slice) -> tuple[Array, Array]:
            by_value = forces[block] @ means
            for fit, covariance in zip(self.fits, covariances, strict=True):
                by_value -= fit.sites[0][block, None] * (design[block] @ covariance)
            return kernel.gradient(Z[block], landmarks, values[block], by_value), design[block, :-1].T @ by_value

        by_rows, crossed = map(sum, zip(*thread_map(of_block, row_blocks(len(design), design.shape[1])), strict=True))
        by_gram = -basis.projection @ crossed / 2
        return by_rows + kernel.gradient(landmarks, landmarks, kernel(landmarks, landmarks), by_gram)
