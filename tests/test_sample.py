"""`sample` and the builders, as a PyMC user meets them."""

import warnings
from functools import partial

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

from bayes_svm import Relabel, datasets, models, sample, summary
from bayes_svm.mcmc import chains, nuts
from bayes_svm.mcmc.chains import Block
from bayes_svm.mcmc.convergence import Shortfall, find_shortfall
from bayes_svm.mcmc.summaries import clearest, hdi
from tests.helpers import LIMIT, errors, logistic_rows


def test_transformed_variables_get_their_jacobians(rng):
    with pm.Model() as model:
        rate = pm.Gamma("rate", 3, 2)
        pm.Dirichlet("shares", [2, 3, 5])
        pm.Uniform("bounded", -1, 3)
        pm.Deterministic("twice", 2 * rate)
    posterior = sample(model, random_state=rng).posterior
    assert set(posterior) == {"rate", "shares", "bounded", "twice"}
    assert errors(posterior.twice, 3) < LIMIT
    assert errors(posterior.shares[..., 0], 0.2) < LIMIT
    assert errors((posterior.bounded - 1) ** 2, 16 / 12) < LIMIT


@pytest.mark.parametrize("method", ["mh", "nuts"])
def test_a_start_far_from_a_badly_scaled_posterior(rng, method):
    height = rng.normal(67, 4, 500)
    pay = rng.normal(1200 * height - 60_000, 19_000)
    flat = {"intercept": pm.Flat, "beta": pm.Flat, "sigma": pm.HalfFlat}
    posterior = sample(
        models.regression(height[:, None], pay, priors=flat), method, draws=2000, random_state=rng
    ).posterior
    assert errors(posterior.beta[..., 0], stats.linregress(height, pay).slope) < LIMIT


def test_both_methods_give_one_shape_and_the_slides_regression(rng):
    X, y = datasets.make_line(random_state=rng)
    wide = partial(pm.Normal, sigma=20)
    model = models.regression(pd.DataFrame(X, columns=["x"]), y, priors={"beta": wide, "intercept": wide})
    ours, theirs = (sample(model, method, log_likelihood=True, random_state=rng) for method in ("mh", "nuts"))
    assert set(ours.children) == set(theirs.children)
    assert ours.posterior.sizes == theirs.posterior.sizes
    assert {"lp", "acceptance_rate", "n_steps", "diverging"} <= set(ours.sample_stats) & set(theirs.sample_stats)
    ols = stats.linregress(X[:, 0], y)
    for idata in (ours, theirs):
        assert idata.log_likelihood.y.dims == ("chain", "draw", "row")
        assert errors(idata.posterior.beta.sel(feature="x"), ols.slope) < LIMIT
        table = summary(idata).loc[["intercept", "beta[x]", "sigma"]]
        widths = (table["hdi95_ub"] - table["hdi95_lb"]) / table["mean"]["sigma"]
        np.testing.assert_allclose(widths, np.array([0.520, 0.888, 0.195]) / 0.478, rtol=0.12)  # Their Table 1.


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_the_hinge_has_a_pointwise_likelihood(rng):
    X, y = logistic_rows(rng, 40)
    idata = sample(models.svm(X, y, C=0.5), log_likelihood=True, random_state=rng)
    margin = (2 * y - 1) * (X @ idata.posterior.w.values[0, 0] + idata.posterior.b.values[0, 0])
    own, other = (np.exp(-0.5 * np.maximum(0, 1 - side * margin)) for side in (1, -1))
    np.testing.assert_allclose(idata.log_likelihood.hinge[0, 0], np.log(own / (own + other)))
    assert np.isfinite(az.loo(idata).elpd)


def test_draws_do_not_depend_on_the_thread_count(rng):
    model = models.svm(*logistic_rows(rng))
    one, two, other = (sample(model, random_state=s, n_jobs=n).posterior.w for s, n in ((1, 1), (1, 2), (2, 2)))
    assert one.equals(two)
    assert not one.equals(other)
    assert not np.array_equal(one[0], one[1])


def test_builders_draw_from_the_prior_and_predict_new_rows(rng):
    X, y = logistic_rows(rng, 30)
    prior = pm.draw(models.svm(X, y, temperature=4)["w"], 2000, random_seed=rng)
    assert errors(prior.T**2, 4) < LIMIT
    cases = (
        (models.regression(X, X[:, 0] + y), {"X": X[:7]}),
        (models.platt(X[:, 0], y, noise=Relabel()), {"scores": X[:7, 0], "verified": np.ones(7, dtype=int)}),
    )
    for model, new in cases:
        with model:
            draws = pm.sample_prior_predictive(20, random_seed=rng)
            draws["posterior"] = draws["prior"]
            pm.set_data(new, coords={"row": range(7)})
            predicted = pm.sample_posterior_predictive(draws, predictions=True, progressbar=False)
        assert predicted.predictions.y.shape == (1, 20, 7)


def test_a_short_run_says_that_it_has_not_converged(rng):
    with pytest.warns(ConvergenceWarning, match="draws=1000"):
        idata = sample(models.svm(*logistic_rows(rng)), draws=30, chains=2)
    assert summary(idata).attrs["convergence"] == "not converged"
    assert summary(idata).attrs["verdict"].startswith("Not converged")


@pytest.mark.parametrize(
    ("faults", "runs", "convergence"),
    [
        ([], [(1000, False)], "converged"),
        (["slow"], [(1000, False), (4000, False)], "converged"),
        (["lost", "slow"], [(1000, False), (1000, True), (4000, True)], "converged"),
        (["lost"] * 3, [(1000, False), (1000, True), (4000, True)], "not converged"),
        (["diverging"], [(1000, False)], "not converged"),
    ],
)
def test_nuts_is_retried_only_for_what_a_retry_mends(rng, monkeypatch, faults, runs, convergence):
    seen, faults = [], iter(faults)

    def run(model, plan, sampler, target_accept, start):
        seen.append((plan.draws, start is not None))
        fault, x = next(faults, None), rng.standard_normal((4, plan.draws))
        x = np.repeat(x[:, ::25], 25, axis=1) if fault == "slow" else x + 5 * (fault == "lost") * np.eye(4, 1)
        return {"x": x}, {"lp": x, "diverging": np.full(x.shape, fault == "diverging")}

    monkeypatch.setattr(nuts, "_run", run)
    monkeypatch.setattr(nuts, "climbed_point", lambda model, rng: {})
    with pm.Model() as model, warnings.catch_warnings(action="ignore"):
        pm.Normal("x")
        assert sample(model, "nuts").posterior.attrs["convergence"] == convergence
    assert seen == runs


def test_the_clearest_weights():
    assert clearest(np.array([9, -3, 0.1, 2]), np.array([9, 1, 0.01, 1]), 2).tolist() == [1, 2]
    assert clearest(np.array([[1, 0, 2], [1, -5, 0]]), np.ones((2, 3)), 2).tolist() == [1, 2]


def test_the_quick_screen_never_passes_what_arviz_fails(rng):
    failures = 0
    for correlation in np.linspace(0, 0.95, 40):
        x = rng.standard_normal((4, 1000))
        for t in range(1, 1000):
            x[:, t] = correlation * x[:, t - 1] + np.sqrt(1 - correlation**2) * x[:, t]
        x[0] *= rng.choice([1, 1, 1.6])
        x[1] += rng.choice([0, 0, 0.4])
        bad = az.rhat(x) > 1.01 or min(az.ess(x), az.ess(x, method="tail", prob=(0.05, 0.95))) < 400
        assert (find_shortfall(x[..., None]) is not None) == bad
        failures += bad
    assert 0 < failures < 40


def test_the_hdi_is_arvizs(rng):
    draws = rng.gamma(2, size=(5, 999))
    np.testing.assert_array_equal(hdi(draws, 0.9), az.hdi(draws, prob=0.9))


def test_unsupported_requests_are_named(rng):
    with pm.Model() as discrete:
        pm.Poisson("count", 3)
    with pytest.raises(ValueError, match="count"):
        sample(discrete)
    with pytest.raises(ValueError, match="method"):
        sample(discrete, "gibbs")
    with pytest.raises(ValueError, match="'slope'"):
        models.regression(*datasets.make_line(), priors={"slope": pm.Flat})
    with pytest.raises(ValueError, match="C must be"):
        models.svm(*logistic_rows(rng), C=0)


def test_a_sticky_tail_is_not_called_converged(rng):
    """Its draws are close together, as against a wall, so the mean and the spread mix well."""
    values = rng.exponential(size=(4, 1000, 1)) + 0.05
    for chain in values:
        for start in rng.choice(np.arange(0, 1000, 25), 2, replace=False):
            chain[start : start + 25] = rng.uniform(0, 0.05)
    assert find_shortfall(values).ess < 400


def test_a_longer_run_is_judged_once_on_fresh_draws(rng, monkeypatch):
    checked = []

    class Counting:
        block, made = 10**6, 0

        def warm_up(self):
            self.rng = rng

        def advance(self, draws):
            self.made += draws
            return Block(np.arange(self.made - draws, self.made, dtype=float)[:, None], {})

    def check(values, diverging):
        checked.append(values[0, :, 0])
        return Shortfall(1.02, 390) if len(checked) <= 2 else None  # A third try would pass.

    monkeypatch.setattr(chains, "find_shortfall", check)
    assert chains.run_chains([Counting() for _ in range(4)], 1000).shortfall
    assert len(checked) == 2
    assert checked[1].min() > checked[0].max()


def test_the_neck_of_eight_schools_is_explored(rng):
    y, sd = np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
        pm.Normal("y", theta, sd, observed=y)
    taus = np.arange(0.005, 60, 0.01)
    mass = [stats.multivariate_normal.pdf(y, 0 * y, np.diag(sd**2 + tau**2) + 25) / (25 + tau**2) for tau in taus]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        below = sample(model, draws=2000, random_state=rng).posterior.tau < 0.5
    assert errors(below, np.sum(mass[:50]) / np.sum(mass)) < LIMIT
    assert below.mean() > 0.04


@pytest.mark.parametrize("drop", [1000, np.inf], ids=["cliff", "wall"])
def test_a_cliff_diverges_and_a_wall_only_rejects(rng, drop):
    with pm.Model() as model, warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        pm.Potential(
            "edge", pm.math.switch(pm.Normal("x", initval=1) > 0, 0, -pm.Data("drop", np.full(9, drop))).mean()
        )
        idata = sample(model, tune=0 if drop < np.inf else None, random_state=rng)
    diverged = int(idata.sample_stats.diverging.sum())
    assert (
        bool(diverged) == (f"{diverged} of 4000 steps diverged" in idata.posterior.attrs["verdict"]) == (drop < np.inf)
    )
    if not diverged:
        assert errors(idata.posterior.x, np.sqrt(2 / np.pi)) < LIMIT


def test_single_precision_models_sample(rng):
    X, y = logistic_rows(rng, 60)
    with pytensor.config.change_flags(floatX="float32"), pm.Model() as model:
        pm.Normal("y", pm.math.dot(pm.Data("X", X), pm.Normal("c", shape=3)), observed=y)
        posterior = sample(model, random_state=rng).posterior
    assert errors(posterior.c[..., 0], np.linalg.solve(X.T @ X + np.eye(3), X.T @ y)[0]) < LIMIT


def test_constant_entries_do_not_fail_nuts(rng):
    """As on the diagonal of LKJCorr, which is 1 to rounding."""
    values = np.stack([rng.standard_normal((4, 1000)), np.ones((4, 1000)), 1 + 2e-16 * np.eye(4, 1000)], axis=-1)
    stats = dict.fromkeys(["lp", "diverging"], np.zeros((4, 1000)))
    assert nuts._checked({"x": values}, stats, ["x"]).shortfall is None
    assert nuts._checked({"x": values[..., 1:]}, stats, ["x"]).shortfall


def test_ctrl_c_after_one_chain_has_ended_stops_nuts(monkeypatch):
    values = np.zeros((4, 1000))
    values[1:, 400:] = np.nan
    cut_short = az.from_dict({"posterior": {"x": values}, "sample_stats": dict.fromkeys(nuts.KEPT, values)})
    monkeypatch.setattr(pm, "sample", lambda *_, **__: cut_short)
    with pm.Model() as model, pytest.raises(KeyboardInterrupt):
        pm.Normal("x")
        sample(model, "nuts")
