"""The search's objective: EP's evidence, which is the pseudo-likelihood averaged over the prior."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayes_svm.arrays import Array, row_blocks
from bayes_svm.data.training import TrainingRows
from bayes_svm.features.basis import Basis, whitening
from bayes_svm.features.design import DenseDesign
from bayes_svm.features.kernels import Kernel
from bayes_svm.runtime.parallel import thread_map
from bayes_svm.svm.ep import Approximation, given_sites, matched_sites
from bayes_svm.svm.expansion import Expansion
from bayes_svm.svm.losses import Sites
from bayes_svm.svm.problem import Hyperparameters, Problem

DAMPING = 0.7  # Sites that all move at once would overshoot at full steps.
THREAD_WORTHY_FLOPS = 1e7


class KernelExpansion(Expansion):
    """A shared basis on some of the rows themselves, which keeps the kernel's values for its gradient."""

    def __init__(self, rows: TrainingRows, kernel: Kernel, landmark_rows: Array) -> None:
        landmarks, blocks = rows.Z[landmark_rows], row_blocks(len(rows), len(landmark_rows))
        values = np.concatenate(thread_map(lambda block: kernel(rows.Z[block], landmarks), blocks))
        kept, projection = whitening(values[landmark_rows])
        self.basis, self.landmark_rows = Basis(kernel, landmarks[kept], projection), landmark_rows[kept]
        self.values, self.design = values.take(kept, axis=1), np.ones((len(rows), len(kept) + 1))
        thread_map(lambda block: np.matmul(self.values[block], projection, out=self.design[block, :-1]), blocks)
        shared = DenseDesign(self.design), np.zeros(len(rows))
        super().__init__(rows, [self.basis] * len(rows.positives), shared=shared)


@dataclass(frozen=True)
class Evidence:
    """Every SVM's Gaussian at given sites, in one shared basis.

    At EP's fixed point the evidence is flat in the sites, so its gradient may hold them fixed.
    """

    expansion: Expansion
    problems: Sequence[Problem]
    fits: Sequence[Approximation]

    @classmethod
    def of(cls, expansion: Expansion, hyperparameters: Hyperparameters, sites: Sequence[Sites]) -> Evidence:
        problems = [expansion.problem(k, hyperparameters)[0] for k in range(len(sites))]
        fits = thread_map(
            lambda k: given_sites(problems[k], sites[k], expansion.rows.share),
            range(len(sites)),
            parallel=expansion.flops > THREAD_WORTHY_FLOPS * len(sites),
        )
        return cls(expansion, problems, fits)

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
        if not isinstance(expansion := self.expansion, KernelExpansion):
            return np.zeros((2, 1))
        Z, basis, design = expansion.rows.Z, expansion.basis, expansion.design
        forces = np.column_stack([p.signs * fit.forces for p, fit in zip(self.problems, self.fits, strict=True)])
        means = np.array([fit.mean[:-1] for fit in self.fits]) @ basis.projection.T
        covariances = [fit.root @ (basis.projection @ fit.root[:-1]).T for fit in self.fits]
        by_value, blocks = forces @ means, row_blocks(*design.shape)

        def complete(block: slice) -> Array:
            for fit, covariance in zip(self.fits, covariances, strict=True):
                by_value[block] -= fit.sites[0][block, None] * (design[block] @ covariance)
            return design[block, :-1].T @ by_value[block]

        def of_block(block: slice) -> Array:
            return basis.kernel.gradient(Z[block], basis.landmarks, expansion.values[block], by_value[block])

        crossed = np.sum(thread_map(complete, blocks), axis=0)
        by_value[expansion.landmark_rows] -= basis.projection @ crossed / 2
        return np.sum(thread_map(of_block, blocks), axis=0)
