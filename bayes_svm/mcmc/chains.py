"""Running several chains until they have converged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from bayes_svm.arrays import Array, Seed
from bayes_svm.data.checks import check_count
from bayes_svm.mcmc.convergence import CONVERGED, ENOUGH_DRAWS, MIN_ESS, Shortfall, Verdict, find_shortfall
from bayes_svm.runtime.parallel import thread_map
from bayes_svm.runtime.scope import report

MOST_THINNING = 32  # Bounds the time of a second run.
GOAL_ESS = 2000  # With so many, chance alone fails R-hat for about one parameter in 5,000.
PILOT_GROWTH, TRUSTED_SHARE = 4, 1 / 20  # An ESS below that share of the goal is too rough to plan a run by.
# Between spells of at most so many steps, or steps times cells read, the progress bar moves and Ctrl-C is heard.
STEPS_AT_ONCE, CELLS_AT_ONCE = 1000, 2e7
THREADED_VALUES = 1e6  # Fewer are quicker to copy than to share among threads.
FAIR_EFFICIENCY = 1 / 8  # Effective draws for each draw.


class Block(NamedTuple):
    """One chain's draws, and their statistics under ArviZ's names."""

    values: Array
    stats: dict[str, Array]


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
    def checked(cls, draws: int, chains: int, tune: int | None, random_state: Seed) -> Plan:
        check_count(1, draws=draws, chains=chains)
        check_count(0, tune=tune or 0)
        if isinstance(random_state, int):
            check_count(0, random_state=random_state)
        # A new generator, since the user's may be unable to spawn.
        return cls(draws, chains, tune, np.random.default_rng(np.random.default_rng(random_state).integers(2**63)))

    def split(self, count: int) -> list[Plan]:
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
        if self.shortfall:
            return self.shortfall.verdict(self.values[..., 0].size, advice)
        diverged = np.count_nonzero(self.stats.get("diverging", ()))
        return CONVERGED._replace(text=CONVERGED.text + f" {diverged} step(s) diverged." * bool(diverged))


type Transform = Callable[[Array, np.random.Generator], Array]


def steps_at_once(cells: float) -> int:
    """A `Chain.block`, for steps that each read so many cells."""
    return int(np.clip(CELLS_AT_ONCE / cells, 1, STEPS_AT_ONCE))


def run_chains(
    chains: Sequence[Chain],
    draws: int,
    transform: Transform | None = None,
    parallel: bool = True,
    most_thinning: int = MOST_THINNING,
) -> Draws:
    """Keep `draws` from each chain. If autocorrelation fails the checks, plan a longer, thinned run.

    That run starts afresh and is judged once, since a check that is repeated until it passes proves nothing.
    `transform` takes a block of draws to the parameters that are reported, and checked.
    """

    def blocks_of(chain: Chain, thinning: int) -> list[Block]:
        if thinning == 1:
            chain.warm_up()
        blocks, size, kept = [], max(chain.block // thinning, 1), slice(thinning - 1, None, thinning)
        for start in range(0, draws, size):
            values, stats = chain.advance(min(size, draws - start) * thinning)
            values = np.ascontiguousarray(values[kept])
            blocks.append(
                Block(transform(values, chain.rng) if transform else values, {k: x[kept] for k, x in stats.items()})
            )
        return blocks

    def run(thinning: int) -> Draws:
        report("Sampling", expected=len(chains) * draws * thinning)
        values, stats = _joined(thread_map(lambda chain: blocks_of(chain, thinning), chains, parallel), draws)
        return Draws(values, stats, thinning, find_shortfall(values, stats.get("diverging")))

    pilot, total = run(1), len(chains) * draws
    if pilot.shortfall is None or not more_steps_help(pilot.shortfall, total):
        return pilot
    goal = min(GOAL_ESS, total / 2)
    while pilot.shortfall and pilot.shortfall.ess < TRUSTED_SHARE * goal:
        if pilot.thinning > 1 and pilot.shortfall.ess * most_thinning / pilot.thinning < min(MIN_ESS, goal) / 2:
            return pilot  # Even the longest run would fall far short.
        if PILOT_GROWTH * pilot.thinning >= most_thinning:
            break
        pilot = run(PILOT_GROWTH * pilot.thinning)
    factor = np.fmax(goal / (pilot.shortfall.ess + 1) if pilot.shortfall else 0, 2)
    return run(min(int(np.ceil(factor * pilot.thinning)), most_thinning))


def _joined(blocks: list[list[Block]], draws: int) -> Block:
    """As (chain, draw, ...). Many draws take longer to copy than to check, so threads share the work."""
    first = blocks[0][0]
    values = np.empty((len(blocks), draws, first.values.shape[1]), first.values.dtype)

    def fill(index: int) -> None:
        np.concatenate([block.values for block in blocks[index]], out=values[index])

    thread_map(fill, range(len(blocks)), parallel=values.size > THREADED_VALUES)
    return Block(
        values, {k: np.array([np.concatenate([x.stats[k] for x in chain]) for chain in blocks]) for k in first.stats}
    )


def more_steps_help(shortfall: Shortfall, total: int) -> bool:
    """A run too short to pass even with independent draws is only thinned to a fair efficiency."""
    return not shortfall.divergences and (total >= ENOUGH_DRAWS or shortfall.ess < FAIR_EFFICIENCY * total)
