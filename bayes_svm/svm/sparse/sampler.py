"""Exact Metropolis-Hastings on the sparse matrix. It keeps some weights' draws, and a summary of all the others."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayes_svm.arrays import Array
from bayes_svm.features.design import SparseDesign
from bayes_svm.mcmc.chains import Draws, Plan, run_chains
from bayes_svm.mcmc.walkers import MOST_THINNING, Walkers
from bayes_svm.svm.cost import likely_steps
from bayes_svm.svm.ep import Approximation
from bayes_svm.svm.problem import Problem
from bayes_svm.svm.sparse import lanes
from bayes_svm.svm.sparse.head import Head
from bayes_svm.svm.sparse.lanes import WALKERS

HEAD = 128  # So many of the commonest weights, and of the clearest, are whitened together.


class SparseDraws(NamedTuple):
    read: Draws  # Of readout·θ.
    mean: Array  # Of θ.
    deviations: Array  # (weights, a few draws): of θ from its mean.


def sample_sparse(
    problem: Problem[SparseDesign], fit: Approximation, plan: Plan, readout: sparse.csr_array, whole_draws: int
) -> SparseDraws:
    """Draws of readout·θ, and `whole_draws` of θ itself at most."""
    landscape = Landscape.build(problem, Head.of(problem, fit, HEAD), readout)
    wanted = -(-whole_draws // (plan.chains * WALKERS))
    tallies = [Tally(wanted, spacing=max(plan.draws // WALKERS // max(wanted, 1), 1)) for _ in range(plan.chains)]
    chains = [
        Walkers(replace(landscape, tally=x), plan.tune, rng) for x, rng in zip(tallies, plan.streams(), strict=True)
    ]
    read = run_chains(chains, plan.draws, most_thinning=MOST_THINNING)
    shift = sum(tally.total for tally in tallies) / sum(tally.moves for tally in tallies)
    kept = np.hstack([np.empty((len(fit.mean), 0), np.float32), *(z for tally in tallies for z in tally.kept)])
    shift = np.mean(shift, axis=1, keepdims=True)
    deviations = landscape.deviations(kept[:, :whole_draws] - shift.astype(np.float32))
    return SparseDraws(read, fit.mean + landscape.deviations(shift)[:, 0], deviations)


@dataclass
class Tally:
    """One chain's sum of all its draws, and `wanted` of its moves, evenly spaced."""

    wanted: int = 0
    spacing: int = 1
    moves: int = 0
    total: Array | float = 0.0
    kept: list[Array] = field(default_factory=list)

    def add(self, z: Array) -> None:
        self.moves += 1
        self.total += z
        if self.moves % self.spacing == 0 and len(self.kept) < self.wanted:
            self.kept.append(z)


@dataclass(frozen=True)
class Landscape:
    """θ = mean + scale·u, where u is z with its head multiplied by a root, and the weights are put in `order`.

    The walkers lie side by side in memory, so each non-zero is read once for all of them. It is in single precision,
    whose rounding moves the log density by under 0.001.
    """

    steps: float
    order: Array
    scale: Array
    root: Array
    matrix: tuple[Array, ...]  # CSR: from u to the change in the margins.
    transposed: tuple[Array, ...]
    rows: Array  # For each: its slack at the mean, its loss's two coefficients, and how sharp its kink is.
    prior: Array  # For each weight: the prior's slope and curvature in u.
    constant: float
    readout: sparse.csr_array  # Of u.
    read_mean: Array
    tally: Tally

    @classmethod
    def build(cls, problem: Problem[SparseDesign], head: Head, readout: sparse.csr_array) -> Landscape:
        fit, loss = head.fit, problem.loss
        # Loops of one length, taken together, spare the processor from guessing where each ends.
        values, counts = problem.design.values, np.bincount(problem.design.values.indices, minlength=len(fit.mean))
        counts[head.columns] = -1
        order, by_length = np.argsort(counts, kind="stable"), np.argsort(np.diff(values.indptr))
        scale, mean, precision = fit.root[order], fit.mean[order], problem.precision[order]
        scaling = sparse.diags_array(scale)
        X = sparse.csr_array(sparse.diags_array(problem.signs) @ values[:, order] @ scaling)[by_length]
        rows = 1 - problem.margins(fit.mean), loss.linear * problem.cost, loss.quadratic * problem.cost
        return cls(
            likely_steps(loss, problem.cost, fit),
            order,
            scale,
            np.ascontiguousarray(head.root / scale[: len(head.root), None], np.float32),
            _single(X),
            _single(X.T.tocsr()),
            np.column_stack([*rows, fit.variance**-0.5])[by_length].astype(np.float32),
            np.column_stack([-precision * mean * scale, precision * scale**2]).astype(np.float32),
            -0.5 * precision @ mean**2,
            sparse.csr_array(readout[:, order] @ scaling, dtype=np.float32),
            readout @ fit.mean,
            Tally(),
        )

    @property
    def recorded(self) -> int:
        return len(self.read_mean)

    def normals(self, rng: np.random.Generator) -> Array:
        return rng.standard_normal((len(self.order), WALKERS), np.float32).T

    def log_density(self, z: Array) -> Array:
        u = self._unwhitened(z.T)
        return self.constant + lanes.log_density(u, lanes.product(self.matrix, u), self.rows, self.prior)

    def force(self, z: Array, step: float) -> Array:
        u, head = z.T, slice(len(self.root))
        whitened = u[head].copy()
        u[head] = self.root @ whitened  # In place, and undone below, since a copy of all would cost a tenth more.
        force = lanes.gradient(u, lanes.product(self.matrix, u), self.transposed, self.rows, self.prior, step)
        force[head], u[head] = self.root.T @ (force[head] - u[head]) + whitened, whitened
        return force.T

    def record(self, z: Array) -> Array:
        self.tally.add(z.T)
        return self.read_mean + np.ascontiguousarray((self.readout @ self._unwhitened(z.T)).T)

    def deviations(self, z: Array) -> Array:
        """θ − mean, for z as (weights, any)."""
        deviations = np.empty_like(z)
        deviations[self.order] = self._unwhitened(z) * self.scale[:, None].astype(z.dtype)
        return deviations

    def _unwhitened(self, z: Array) -> Array:
        u = z.copy()
        u[: len(self.root)] = self.root @ z[: len(self.root)]
        return u


def _single(X: sparse.csr_array) -> tuple[Array, ...]:
    return X.data.astype(np.float32), X.indices.astype(np.int32), X.indptr.astype(np.intp)
