"""Our Metropolis-Hastings on any continuous PyMC model."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_fn
from pymc.pytensorf import rewrite_pregrad
from pytensor.gradient import NullTypeGradError
from pytensor.graph import graph_inputs, graph_replace
from pytensor.tensor.sharedvar import TensorSharedVariable
from scipy.optimize import minimize

from bayes_svm.arrays import Array
from bayes_svm.mcmc.chains import Chain, Plan, run_chains
from bayes_svm.mcmc.hamiltonian import Density, HamiltonianChain
from bayes_svm.mcmc.metropolis import MarkovChain, State
from bayes_svm.mcmc.proposals import Custom, RandomWalk, UserProposal
from bayes_svm.mcmc.trace import Trace
from bayes_svm.models.graphs import at_each_draw, with_fixed_parts_computed

ADVICE = 'Raise draws or tune, reparametrise the model, or try method="nuts".'
PROPOSALS = ("hamiltonian", "random_walk")
TUNE = {"hamiltonian": 600, "random_walk": 1000}
START_ATTEMPTS, CLOSING_IN = 100, 0.9  # Each start that has no density is followed by one so much nearer the centre.


class FlatModel:
    """A model as functions of one vector: its free variables, unconstrained, in the order of `value_vars`."""

    def __init__(self, model: pm.Model) -> None:
        self.model = model
        with pytensor.config.change_flags(mode="FAST_COMPILE"):
            point = make_initial_point_fn(model=model, return_transformed=True)(0)
        self.point = {value: point[value.name] for value in model.value_vars}
        self.start = np.concatenate([np.ravel(values) for values in self.point.values()]).astype(float)

    def _parts(self, positions: Any) -> dict[Any, Any]:
        """Each value variable's part of (..., size) positions, which are an array or a tensor."""
        ends, leading = np.cumsum([x.size for x in self.point.values()]), positions.shape[: positions.ndim - 1]
        return {
            value: positions[..., end - x.size : end].reshape((*leading, *x.shape)).astype(value.dtype)
            for (value, x), end in zip(self.point.items(), ends.tolist(), strict=True)
        }

    def density(self, with_gradient: bool) -> tuple[Density, tuple]:
        """A compiled function of (position, *data), and that data."""
        position = pt.tensor("position", dtype="float64", shape=self.start.shape)
        log_density = graph_replace(self.model.logp(), self._parts(position), strict=False).astype("float64")
        outputs = [_with_one_buffer(*with_fixed_parts_computed([log_density], [position]))]
        if with_gradient:
            gradient: Any = pytensor.grad(rewrite_pregrad(outputs[0]), position, disconnected_inputs="ignore")
            outputs.append(gradient.astype("float64"))
        function: Any = pm.compile([position], outputs, mode="NUMBA", on_unused_input="ignore")
        return function.vm.jit_fn, tuple(cell.data for cell in function.input_storage[1:])

    def variables(self, positions: Array) -> dict[str, Array]:
        """The free variables and deterministics, on their own scales, at (chain, draw, size) positions."""
        parts, variables = self._parts(positions), [*self.model.free_RVs, *self.model.deterministics]
        outputs = self.model.replace_rvs_by_values(variables)
        derived = [output for output in outputs if output not in parts]
        if derived:
            parts |= dict(zip(derived, at_each_draw(derived, parts), strict=True))
        return {variable.name: parts[output] for variable, output in zip(variables, outputs, strict=True)}


def _with_one_buffer(output: Any) -> Any:
    """All its data in one vector. Every model then has the same signature, for which the moves are compiled once."""
    shared = [x for x in graph_inputs([output]) if isinstance(x, TensorSharedVariable)]
    values = [x.get_value(borrow=True) for x in shared]
    buffer = pytensor.shared(np.concatenate([[0.0], *map(np.ravel, values)]))
    ends = np.cumsum([1, *map(np.size, values)])
    parts = zip(shared, values, pairwise(ends.tolist()), strict=True)
    views: dict[Any, Any] = {
        x: buffer[start:end].reshape(value.shape).astype(x.dtype) for x, value, (start, end) in parts
    }
    return graph_replace(output, views, strict=False)


def sample_graph(model: pm.Model, plan: Plan, proposal: str | UserProposal | None) -> Trace:
    flat, hamiltonian = FlatModel(model), proposal in (None, "hamiltonian")
    try:
        density, data = flat.density(with_gradient=hamiltonian)
    except (NotImplementedError, NullTypeGradError) as error:
        if proposal is not None:
            raise ValueError('The model has no gradient. Use proposal="random_walk".') from error
        (density, data), hamiltonian = flat.density(with_gradient=False), False
    tune = TUNE["hamiltonian" if hamiltonian else "random_walk"] if plan.tune is None else plan.tune

    def chain(rng: np.random.Generator) -> Chain:
        start = _dispersed_start(lambda x: density(x, *data), flat.start, rng)
        if hamiltonian:
            return HamiltonianChain(density, data, start, tune, rng)
        move = Custom(proposal) if callable(proposal) else RandomWalk(len(start), tune)
        return MarkovChain(lambda x: State(x, float(density(x, *data)[0])), move, start, tune, rng)

    draws = run_chains([chain(rng) for rng in plan.streams()], plan.draws, parallel=hamiltonian)
    return Trace(flat.variables(draws.values), draws.stats, "mh", draws.verdict(ADVICE), draws.thinning)


def climbed_point(model: pm.Model, rng: np.random.Generator) -> dict[str, Array]:
    """Values of the free variables that are not far below the posterior."""
    flat = FlatModel(model)
    density, data = flat.density(with_gradient=True)
    values = flat.variables(_dispersed_start(lambda x: density(x, *data), flat.start, rng)[None, None])
    return {variable.name: values[variable.name][0, 0] for variable in model.free_RVs}


def _dispersed_start(density: Callable[[Array], Sequence[Array]], centre: Array, rng: np.random.Generator) -> Array:
    """`density` gives the log density, and perhaps its gradient."""
    for attempt in range(START_ATTEMPTS):
        start = centre + rng.uniform(-1, 1, len(centre)) * CLOSING_IN**attempt
        value, *gradient = density(start)
        if np.isfinite(value):
            return _climb(density, start, float(value)) if gradient else start
    raise ValueError("The model's log density is not finite near its initial point. See model.debug().")


def _climb(density: Callable[[Array], Sequence[Array]], start: Array, height: float) -> Array:
    """Go uphill only while each step gains much. Dynamics begun far down would be flung out the other side."""
    reached = State(start, height)

    def downhill(position: Array) -> tuple[float, Array]:
        value, gradient = density(position)
        return -float(value), -gradient

    def keep_or_stop(intermediate_result: Any) -> None:
        nonlocal reached
        if not -intermediate_result.fun - reached.log_density > 3 * len(start):
            raise StopIteration
        reached = State(intermediate_result.x.copy(), -intermediate_result.fun)

    with np.errstate(all="ignore"):
        minimize(downhill, start, jac=True, method="L-BFGS-B", callback=keep_or_stop)  # type: ignore[call-overload]
    return reached.position
