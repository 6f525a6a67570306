"""Running several chains until they have converged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from bayes_svm.arrays import Array, Seed
from bayes_svm.data.checks import check_count
from bayes_svm.mcmc.convergence import CONVERGED, MIN_ESS, Shortfall, Verdict, find_shortfall
from bayes_svm.runtime.parallel import thread_map
from bayes_svm.runtime.scope import report

MOST_THINNING = 32


class Block(NamedTuple):
    """Draws and their statistics, under ArviZ's names: one chain's, or stacked as (chain, draw, ...)."""

    values: Array
    lp: Array
    acceptance_rate: Array
    n_steps: Array


class Chain(Protocol):
    rng: np.random.Generator

    @property
    def block(self) -> int:
        """The most steps to ask for at once."""

    def warm_up(self) -> None: ...

    def advance(self, draws: int) -> Block:
        """It reports the draws as done."""


@dataclass(frozen=True)
class Plan:
    """What the user asked of a sampler. `tune` is the warm-up length, or None for the sampler's own."""

    draws: int
    chains: int
    tune: int | None
    rng: np.random.Generator

    @classmethod
    def checked(cls, draws: int, chains: int, tune: int | None, random_state: Seed) -> "Plan":
        check_count(1, draws=draws, chains=chains)
        check_count(0, tune=tune or 0)
        if isinstance(random_state, int):
            check_count(0, random_state=random_state)
        # A new generator, since the user's may be unable to spawn.
        return cls(draws, chains, tune, np.random.default_rng(np.random.default_rng(random_state).integers(2**63)))

    def split(self, count: int) -> list["Plan"]:
        return [replace(self, rng=rng) for rng in self.rng.spawn(count)]

    def streams(self) -> list[np.random.Generator]:
        return self.rng.spawn(self.chains)


@dataclass(frozen=True)
class Draws:
    values: Array  # (chain, draw, parameter)
    stats: dict[str, Array]
    thinning: int = 1
    shortfall: Shortfall | None = None

    def verdict(self, advice: str) -> Verdict:
        """`advice` says what to change if the run fell short."""
        return self.shortfall.verdict(self.values[..., 0].size, advice) if self.shortfall else CONVERGED


type Transform = Callable[[Array, np.random.Generator], Array]


def run_chains(
    chains: Sequence[Chain],
    draws: int,
    transform: Transform | None = None,
    parallel: bool = True,
    most_thinning: int = MOST_THINNING,
) -> Draws:
    """Keep `draws` from each chain. While autocorrelation fails the checks, run twice as long and thin.

    `transform` takes a block of draws to the parameters that are reported, and checked.
    """

    def extend(index: int) -> None:
        chain = chains[index]
        if thinning == 1:
            chain.warm_up()
        size = max(chain.block // thinning, 1)
        for start in range(held, draws, size):
            count = min(size, draws - start)
            values, *stats = (part[thinning - 1 :: thinning] for part in chain.advance(count * thinning))
            blocks[index].append(Block(transform(values, chain.rng) if transform else values, *stats))

    blocks: list[list[Block]] = [[] for _ in chains]
    thinning, held = 1, 0
    while True:
        report("Sampling", expected=len(chains) * (draws - held) * thinning)
        thread_map(extend, range(len(chains)), parallel)
        whole = _joined(blocks, draws)
        shortfall = find_shortfall(whole.values)
        if shortfall is None or thinning >= most_thinning or not _thinning_helps(shortfall, whole.lp.size):
            stats = {name: getattr(whole, name) for name in Block._fields[1:]}
            return Draws(whole.values, stats, thinning, shortfall)
        held, thinning = draws // 2, 2 * thinning
        blocks = [[Block(*(part[i, draws % 2 + 1 :: 2] for part in whole))] for i in range(len(chains))]


def _joined(blocks: list[list[Block]], draws: int) -> Block:
    """As (chain, draw, ...). Many draws take longer to copy than to check, so threads share the work."""
    whole = Block(*(np.empty((len(blocks), draws, *part.shape[1:]), part.dtype) for part in blocks[0][0]))

    def fill(index: int) -> None:
        for out, parts in zip(whole, zip(*blocks[index], strict=True), strict=True):
            np.concatenate(parts, out=out[index])

    thread_map(fill, range(len(blocks)), parallel=whole.values.size > 1e6)
    return whole


def _thinning_helps(shortfall: Shortfall, total: int) -> bool:
    """A run too short to pass even with independent draws is only thinned to a fair efficiency."""
    return total >= 4 * MIN_ESS or shortfall.ess < total / 8
