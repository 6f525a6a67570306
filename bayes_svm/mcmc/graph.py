"""Our Metropolis-Hastings on any continuous PyMC model."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.initial_point import make_initial_point_fn
from pymc.pytensorf import join_nonshared_inputs, rewrite_pregrad
from pytensor.gradient import NullTypeGradError
from scipy.optimize import minimize

from bayes_svm.arrays import Array
from bayes_svm.mcmc.chains import Plan, run_chains
from bayes_svm.mcmc.metropolis import MarkovChain, Proposal, State, Target
from bayes_svm.mcmc.proposals import Custom, Hamiltonian, RandomWalk, UserProposal
from bayes_svm.mcmc.trace import Trace

ADVICE = 'Raise draws or tune, reparametrise the model, or try method="nuts".'
PROPOSALS: dict[str, Callable[[int, int], Proposal]] = {"hamiltonian": Hamiltonian, "random_walk": RandomWalk}
TUNE = 1000


class FlatModel:
    """A model as functions of one vector: its free variables, unconstrained, in the order of `value_vars`."""

    def __init__(self, model: pm.Model) -> None:
        self.model = model
        point = make_initial_point_fn(model=model, return_transformed=True)(0)
        self.point = {value.name: point[value.name] for value in model.value_vars}
        self.start = np.concatenate([np.ravel(values) for values in self.point.values()]).astype(float)

    def _joined(self, outputs: Sequence[Any]) -> tuple[list[Any], Any]:
        return join_nonshared_inputs(self.point, outputs, self.model.value_vars)

    def target(self, with_gradient: bool) -> Target:
        (log_density,), position = self._joined([self.model.logp()])
        outputs = (
            [log_density, pytensor.grad(rewrite_pregrad(log_density), position)] if with_gradient else [log_density]
        )
        function = pm.compile([position], outputs, trust_input=True)

        def evaluate(x: Array) -> State:
            value, *gradient = function(x)
            return State(x, float(value), *gradient)

        return evaluate

    def variables(self, positions: Array) -> dict[str, Array]:
        """The free variables and deterministics, on their own scales, at (chain, draw, size) positions."""
        variables = [*self.model.free_RVs, *self.model.deterministics]
        outputs, position = self._joined(self.model.replace_rvs_by_values(variables))
        function = pm.compile([position], outputs, trust_input=True, on_unused_input="ignore")
        columns = zip(*map(function, positions.reshape(-1, positions.shape[-1])), strict=True)
        return {
            variable.name: np.reshape(column, (*positions.shape[:2], *np.shape(column[0])))
            for variable, column in zip(variables, columns, strict=True)
        }


def sample_graph(model: pm.Model, plan: Plan, proposal: str | UserProposal | None) -> Trace:
    flat, tune = FlatModel(model), TUNE if plan.tune is None else plan.tune
    try:
        target = flat.target(with_gradient=proposal in (None, "hamiltonian"))
    except (NotImplementedError, NullTypeGradError) as error:
        if proposal is not None:
            raise ValueError('The model has no gradient. Use proposal="random_walk".') from error
        target, proposal = flat.target(with_gradient=False), "random_walk"

    def chain(rng: np.random.Generator) -> MarkovChain:
        move = Custom(proposal) if callable(proposal) else PROPOSALS[proposal or "hamiltonian"](len(flat.start), tune)
        return MarkovChain(target, move, _dispersed_start(target, flat.start, rng), tune, rng)

    # A PyTensor function holds the GIL and its own buffers, so the chains take turns.
    draws = run_chains([chain(rng) for rng in plan.streams()], plan.draws, parallel=False)
    return Trace(flat.variables(draws.values), draws.stats, "mh", draws.verdict(ADVICE), draws.thinning)


def climbed_point(model: pm.Model, rng: np.random.Generator) -> dict[str, Array]:
    """Values of the free variables that are not far below the posterior."""
    flat = FlatModel(model)
    values = flat.variables(_dispersed_start(flat.target(with_gradient=True), flat.start, rng)[None, None])
    return {variable.name: values[variable.name][0, 0] for variable in model.free_RVs}


def _dispersed_start(target: Target, centre: Array, rng: np.random.Generator) -> Array:
    for attempt in range(100):
        start = centre + rng.uniform(-1, 1, len(centre)) * 0.9**attempt
        if np.isfinite((state := target(start)).log_density):
            return start if state.gradient is None else _climb(target, state)
    raise ValueError("The model's log density is not finite near its initial point. See model.debug().")


def _climb(target: Target, state: State) -> Array:
    """Go uphill only while each step gains much. Dynamics begun far down would be flung out the other side."""
    reached = [state]

    def downhill(position: Array) -> tuple[float, Array]:
        _, value, gradient = target(position)
        assert gradient is not None
        return -value, -gradient

    def keep_or_stop(position: Array) -> None:
        reached.append(target(position.copy()))
        if not reached[-1].log_density - reached[-2].log_density > 3 * len(position):
            reached.pop()
            raise StopIteration

    with np.errstate(all="ignore"):
        minimize(downhill, state.position, jac=True, method="L-BFGS-B", callback=keep_or_stop)  # type: ignore[call-overload]
    return reached[-1].position
