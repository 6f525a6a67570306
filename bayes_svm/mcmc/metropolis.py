"""Metropolis-Hastings: the accept rule, and the two kinds of chain that apply it from Python."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from bayes_svm.arrays import Array
from bayes_svm.mcmc.chains import Block
from bayes_svm.runtime.scope import report

BURN_IN = 50  # Independent proposals forget the start at the first one that is accepted.


def accepts(log_target_ratio: Any, log_proposal_ratio: Any, log_uniform: Any) -> Any:
    """Move from x to x′ with probability min(1, p(x′) q(x | x′) / (p(x) q(x′ | x))).

    `log_proposal_ratio` is log q(x | x′) − log q(x′ | x). A NaN ratio rejects.
    """
    return log_uniform < log_target_ratio + log_proposal_ratio


class State(NamedTuple):
    position: Array
    log_density: float


type Target = Callable[[Array], State]


class Proposal(Protocol):
    def propose(self, state: State, target: Target, rng: np.random.Generator) -> tuple[State, float]:
        """A candidate, and log q(state | candidate) − log q(candidate | state)."""

    def adapt(self, state: State, acceptance: float) -> None:
        """Learn from one warm-up step. Never called afterwards, so the kept draws are a Markov chain."""


class MarkovChain:
    """Each proposal starts from the current state."""

    block = 100

    def __init__(self, target: Target, proposal: Proposal, start: Array, tune: int, rng: np.random.Generator):
        self.target, self.proposal, self.tune, self.rng = target, proposal, tune, rng
        self.state = target(start)

    def warm_up(self) -> None:
        with np.errstate(all="ignore"):
            for _ in range(self.tune):
                acceptance = self._step()
                self.proposal.adapt(self.state, acceptance)
                report("Sampling")

    def advance(self, draws: int) -> Block:
        values, (lp, acceptance) = np.empty((draws, len(self.state.position))), np.empty((2, draws))
        with np.errstate(all="ignore"):
            for i in range(draws):
                acceptance[i] = self._step()
                values[i], lp[i] = self.state
                report("Sampling", done=1)
        return Block(values, {"lp": lp, "acceptance_rate": acceptance, "n_steps": np.ones(draws)})

    def _step(self) -> float:
        candidate, log_proposal_ratio = self.proposal.propose(self.state, self.target, self.rng)
        log_target_ratio = candidate.log_density - self.state.log_density
        if accepts(log_target_ratio, log_proposal_ratio, -self.rng.standard_exponential()):
            self.state = candidate
        log_ratio = log_target_ratio + log_proposal_ratio
        return float(np.exp(min(log_ratio, 0))) if log_ratio > -np.inf else 0.0


type Independent = Callable[[int, np.random.Generator], tuple[Array, Array]]  # Points and their log q.


class IndependenceChain:
    """Proposals ignore the current state, so a whole block of them is drawn and evaluated at once."""

    def __init__(
        self, log_density: Callable[[Array], Array], proposal: Independent, rng: np.random.Generator, block: int
    ):
        self.log_density, self.proposal, self.rng, self.block = log_density, proposal, rng, block
        self.current: tuple[Array, float, float] | None = None

    def warm_up(self) -> None:
        """Nothing to tune. The first block discards its first steps."""

    def advance(self, draws: int) -> Block:
        discarded = BURN_IN if self.current is None else 1
        points, log_q = self.proposal(draws + discarded, self.rng)
        log_p = self.log_density(points)
        if self.current is not None:
            points[0], log_p[0], log_q[0] = self.current
        log_uniforms = -self.rng.standard_exponential(len(points))
        path = _follow(log_p, log_q, log_uniforms)
        self.current = points[path[-1]].copy(), log_p[path[-1]], log_q[path[-1]]
        visited, weights = path[discarded - 1 :], log_p - log_q
        acceptance = np.exp(np.minimum(weights[discarded:] - weights[visited[:-1]], 0))
        report("Sampling", done=draws)
        stats = {"lp": log_p[visited[1:]], "acceptance_rate": acceptance, "n_steps": np.ones(draws)}
        return Block(points[visited[1:]], stats)


def _follow(log_p: Array, log_q: Array, log_uniforms: Array) -> Array:
    """The point that the chain is at after each proposal, starting at point 0.

    Guess that every proposal is accepted, then redo the decisions whose starting point turned out wrong. That
    ends with the very path that deciding them in turn would give, in a few array operations.
    """
    steps = np.arange(len(log_p))
    path, accepted, redo = steps, np.ones(len(steps), dtype=bool), steps[1:]
    while len(redo):
        start = path[redo - 1]
        accepted[redo] = accepts(log_p[redo] - log_p[start], log_q[start] - log_q[redo], log_uniforms[redo])
        before, path = path, np.maximum.accumulate(steps * accepted)
        redo = np.flatnonzero(path[:-1] != before[:-1]) + 1
    return path


def importance(log_p: Array, log_q: Array) -> tuple[Array, float]:
    """Normalised importance weights, and the share of the points that they are worth."""
    weights = np.exp(log_p - log_q - np.max(log_p - log_q))
    weights /= weights.sum()
    return weights, float(1 / (weights @ weights) / len(weights))
