"""The samplers that ours is measured against. Each gives a posterior and its seconds, on both cores."""

import copy
import os

import numpy as np
import nutpie
import pymc as pm

from benchmarks.common import timed

DRAWS, CHAINS = 2500, 4


def nutpie_compiled(model, adaptation="low_rank"):
    compiled = nutpie.compile_pymc_model(model)
    options = {"draws": DRAWS, "chains": CHAINS, "cores": os.cpu_count(), "progress_bar": False}
    idata, seconds = timed(nutpie.sample, compiled, adaptation=adaptation, save_warmup=False, seed=0, **options)
    return idata.posterior, seconds


def numpyro_dense(model, C=1.0, temperature=1.0, power=1):
    """The SVM, in JAX's fast single precision. Compilation is left out."""
    X = model["X"].get_value()
    return _numpyro(model, lambda jnp: jnp.asarray(X).dot, X.shape[1], C, temperature, power, dense_mass=True)


def numpyro_sparse(model, X, C, temperature):
    """The squared hinge on the sparse matrix X, with a diagonal mass matrix."""

    def product(jnp):
        from jax.experimental.sparse import BCOO

        matrix = BCOO.from_scipy_sparse(X.astype(np.float32))
        return lambda w: matrix @ w

    return _numpyro(model, product, X.shape[1], C, temperature, 2, dense_mass=False)


def _numpyro(model, product, columns, C, temperature, power, dense_mass):
    import numpyro

    numpyro.set_host_device_count(CHAINS)
    import jax
    import jax.numpy as jnp
    from numpyro.infer.hmc import hmc

    times, signs, weight = product(jnp), *(jnp.asarray(model[name].get_value()) for name in ("y", "weight"))
    precision = jnp.ones(columns + 1).at[-1].set(20.0**-2) / temperature

    def potential(theta):
        slack = jnp.maximum(1 - signs * (times(theta[:-1]) + theta[-1]), 0)
        return precision @ theta**2 / 2 + C / temperature * weight @ slack**power

    start, step = hmc(potential)

    def chain(key):
        state = start(0.1 * jax.random.normal(key, precision.shape), 1000, dense_mass=dense_mass, rng_key=key)
        return jax.lax.scan(lambda state, _: (new := step(state), new.z), state, length=1000 + DRAWS)[1][1000:]

    keys = jax.random.split(jax.random.PRNGKey(0), CHAINS)
    compiled = jax.pmap(chain).lower(keys).compile()
    theta, seconds = timed(lambda: np.asarray(compiled(keys)))
    return {"w": theta[..., :-1], "b": theta[..., -1]}, seconds


def _pymc(model, **options):
    options |= {"chains": CHAINS, "cores": os.cpu_count(), "quiet": True, "compute_convergence_checks": False}
    options["mp_ctx"] = "fork"  # The default would import PyMC again in each worker.
    with model:
        step = options.pop("step", lambda: None)
        pm.sample(100, tune=100, step=step(), **copy.deepcopy(options))  # Fills the compiler's cache.
        return timed(lambda: pm.sample(DRAWS, step=step(), random_seed=0, **options))


def pymc_nuts(model):
    idata, _ = _pymc(model, nuts_sampler="pymc")
    return idata.posterior, idata.posterior.attrs["sampling_time"]


def pymc_metropolis(model):
    idata, seconds = _pymc(model, step=pm.Metropolis)
    return idata.posterior, seconds


def nutpie_whole_call(model, adaptation):
    """As a user calls it, with the compilation that a warm cache leaves."""
    idata, seconds = _pymc(model, nuts_sampler="nutpie", nuts={"adaptation": adaptation})
    return idata.posterior, seconds
