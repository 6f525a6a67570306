"""Every sampler against quadrature, and the compiled density against PyMC's."""

import numpy as np
import pymc as pm
import pytest
from scipy.optimize import minimize
from scipy.special import softmax
from scipy.stats import norm

from bayes_svm import BayesianSVC, models, sample
from bayes_svm.mcmc.metropolis import _follow, accepts
from bayes_svm.svm import sampler
from bayes_svm.svm.ep import approximate
from bayes_svm.svm.losses import LOSSES
from bayes_svm.svm.whitened import Whitened
from tests.helpers import LIMIT, B, errors, hinge_problem, logistic_rows, marginals, worst_error

CASES = {"overlapping": (0.0, 1.0), "separable": (0.6, 1.0), "C=100": (0.0, 100.0), "separable, C=100": (0.6, 100.0)}


def one_column(rng, gap, rows=24):
    y = np.tile([-1, 1], rows // 2)
    x = y * (gap + np.abs(rng.standard_normal(rows))) if gap else 0.7 * y + rng.standard_normal(rows)
    return x[:, None], y


def against_quadrature(idata, reference):
    return max(worst_error(idata.posterior[name].squeeze(), *reference[name]) for name in reference)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("proposal", [None, "random_walk", "hamiltonian"])
def test_samplers_agree_with_quadrature(rng, case, proposal):
    gap, C = CASES[case]
    X, y = one_column(rng, gap)
    model = models.svm(X, y, C=C, intercept_scale=B)
    idata = sample(model, draws=1500 if proposal else 20_000, proposal=proposal, random_state=rng)
    assert against_quadrature(idata, marginals(X, y, C)) < LIMIT


def test_nutpie_agrees_with_quadrature_on_the_hardest_case(rng):
    gap, C = CASES["separable, C=100"]
    X, y = one_column(rng, gap)
    idata = sample(models.svm(X, y, C=C, intercept_scale=B), "nuts", draws=5000, target_accept=0.9, random_state=rng)
    assert against_quadrature(idata, marginals(X, y, C)) < LIMIT


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("proposal", [None, "hamiltonian"], ids=["tuned", "PyMC's density"])
def test_the_squared_hinge_agrees_with_quadrature(rng, case, proposal):
    gap, C = CASES[case]
    X, y = one_column(rng, gap)
    model = models.svm(X, y, loss="squared_hinge", C=C, intercept_scale=B)
    idata = sample(model, draws=1500 if proposal else 20_000, proposal=proposal, random_state=rng)
    assert against_quadrature(idata, marginals(X, y, C, power=2)) < LIMIT


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_sites_match_the_moments_of_quadrature(rng, loss):
    mean, variance, cost = rng.normal(1, 3, 300), rng.lognormal(-1, 1.5, 300), rng.lognormal(0, 1, 300)
    z = np.linspace(-40, 40, 40_001)
    margin = mean[:, None] + np.sqrt(variance)[:, None] * z
    mass = softmax(-(z**2) / 2 - cost[:, None] * loss(margin), axis=1)
    first, second = ((margin**power * mass).sum(axis=1) for power in (1, 2))
    tau, nu = loss.matched_sites(mean, variance, cost)
    np.testing.assert_allclose(1 / (1 / variance + tau), second - first**2, rtol=2e-3)
    np.testing.assert_allclose((mean / variance + nu) / (1 / variance + tau), first, atol=2e-3)


def test_pymcs_nuts_agrees_with_quadrature(rng):
    X, y = one_column(rng, 0)
    idata = sample(models.svm(X, y, intercept_scale=B), "nuts", nuts_sampler="pymc", random_state=rng, n_jobs=1)
    assert against_quadrature(idata, marginals(X, y, 1)) < LIMIT


@pytest.mark.parametrize(("loss", "power"), [("hinge", 1), ("squared_hinge", 2)])
def test_screening_out_most_rows_keeps_the_sampler_exact(rng, monkeypatch, loss, power):
    monkeypatch.setattr(sampler, "screening_radius", lambda fit: 2.0)
    monkeypatch.setattr(sampler, "KICK_RADIUS", 1.0)
    X, y = one_column(rng, 0, rows=600)
    idata = sample(models.svm(X, y, loss=loss, intercept_scale=B), draws=10_000, random_state=rng)
    assert against_quadrature(idata, marginals(X, y, 1, power=power)) < LIMIT


@pytest.mark.parametrize("inference", ["mh", "nuts"])
def test_the_estimator_agrees_with_quadrature(rng, inference):
    X, y = one_column(rng, 0)
    svc = BayesianSVC("linear", C=3, temperature=1, intercept_scale=B, standardize=False, inference=inference)
    assert against_quadrature(svc.set_params(random_state=rng).fit(X, y).idata_, marginals(X, y, 3)) < LIMIT


@pytest.mark.parametrize("sign", [1, -1], ids=["right", "inverted"])
def test_an_asymmetric_proposal_needs_the_right_hastings_ratio(rng, sign):
    def drifting(position, rng):
        step = rng.normal(0.15, 0.5, 2)
        return position + step, sign * np.sum((step - 0.15) ** 2 - (-step - 0.15) ** 2) / (2 * 0.5**2)

    X, y = one_column(rng, 0)
    idata = sample(models.svm(X, y, intercept_scale=B), proposal=drifting, draws=4000, random_state=rng)
    assert (against_quadrature(idata, marginals(X, y, 1)) < LIMIT) == (sign == 1)


def test_an_extended_model_is_sampled_as_extended(rng):
    X, y = one_column(rng, 0)
    with models.svm(X, y, intercept_scale=B) as model:
        pm.Potential("tilt", 5 * model["b"])
    assert against_quadrature(sample(model, random_state=rng), marginals(X, y, 1, shift=5)) < LIMIT


def test_the_tuned_path_reads_data_that_was_set_later(rng):
    X, y = one_column(rng, 0)
    model = models.svm(X, y, intercept_scale=B)
    pm.set_data({"X": -2 * X}, model)
    assert against_quadrature(sample(model, random_state=rng), marginals(-2 * X, y, 1)) < LIMIT


@pytest.mark.parametrize("radius", [np.inf, 3.0])
def test_the_screened_density_equals_pymcs(rng, radius):
    X, y = logistic_rows(rng, 900, 4)
    weights = rng.uniform(0.5, 2, len(y))
    problem = hinge_problem(X, y, weights, 3, 2, 5)
    whitened = Whitened.build(problem, approximate(problem), radius)
    z = rng.standard_normal((40, 5)) * np.geomspace(0.01, 1000, 40)[:, None]
    logp = models.svm(X, y, C=3, temperature=2, intercept_scale=5, sample_weight=weights).compile_logp()
    normaliser = norm.logpdf(0, 0, np.sqrt(2) * np.array([1, 1, 1, 1, 5])).sum()
    expected = [logp({"w": theta[:-1], "b": theta[-1]}) - normaliser for theta in whitened.theta(z)]
    np.testing.assert_allclose(whitened.log_density(z), expected, rtol=1e-9)
    np.testing.assert_allclose([whitened.log_density(point[None])[0] for point in z], expected, rtol=1e-9)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_to_pymc_is_the_model_that_was_sampled(rng, kernel):
    X, y = logistic_rows(rng, 60)
    svc = BayesianSVC(kernel, random_state=rng).fit(X * [1, 100, 0.01] + 7, y)
    logp, draws = svc.to_pymc().compile_logp(), svc.idata_.posterior.isel(chain=0, draw=slice(30))
    theirs = np.array([logp({"w": w, "b": b}) for w, b in zip(draws.w.values, draws.b.values, strict=True)])
    assert np.ptp(theirs - svc.idata_.sample_stats.lp.values[0, :30]) < 1e-6 < np.ptp(theirs)


def test_wide_data_keeps_the_prior_where_the_rows_do_not_reach(rng):
    X, y = logistic_rows(rng, 20, 90)
    w = BayesianSVC("linear", C=1, temperature=4, standardize=False, random_state=rng).fit(X, y).idata_.posterior.w
    unreached = np.linalg.svd(X)[2][-1]
    assert errors((w.values @ unreached) ** 2, 4) < LIMIT


@pytest.mark.parametrize("C", [0.01, 1, 100])
def test_the_mode_is_the_optimum(rng, C):
    X, y = logistic_rows(rng, 60)
    X *= [1, 10, 0.1]
    mode = BayesianSVC("linear", C=C, standardize=False, inference="ep").fit(X, y).map_
    signed = np.column_stack([X, np.full(len(y), 20.0)]) * (2 * y - 1)[:, None]
    objective = (mode["w"] @ mode["w"] + (mode["b"] / 20) ** 2) / 2
    objective += C * np.maximum(0, 1 - (2 * y - 1) * (X @ mode["w"] + mode["b"])).sum()
    # The primal programme in (weights, slacks), by an active-set method.
    constraints = np.hstack([signed, np.eye(len(y))])
    reference = minimize(
        lambda v: v[:4] @ v[:4] / (2 * C) + v[4:].sum(),
        np.r_[np.zeros(4), np.ones(len(y))],
        jac=lambda v: np.r_[v[:4] / C, np.ones(len(y))],
        bounds=[(None, None)] * 4 + [(0, None)] * len(y),
        constraints={"type": "ineq", "fun": lambda v: constraints @ v - 1, "jac": lambda v: constraints},
        method="SLSQP",
        options={"ftol": 1e-12, "maxiter": 2000},
    )
    assert objective == pytest.approx(C * reference.fun, rel=1e-6)


def test_cavities_match_refitting_without_the_row(rng):
    X, y = logistic_rows(rng, 40)
    fit = approximate(hinge_problem(X, y, np.ones(40), 1, 2, 20), tolerance=1e-4)
    refits = [approximate(hinge_problem(X, y, 1 + 1e-9 - np.eye(40)[i], 1, 2, 20), tolerance=1e-4) for i in range(40)]
    refitted = np.array([refit.margin[i] for i, refit in enumerate(refits)])
    assert np.abs(fit.loo_margin - refitted).mean() < np.abs(fit.margin - refitted).mean() / 5


def test_deciding_in_bulk_gives_the_sequential_path(rng):
    log_p, log_q, log_u = 2 * rng.standard_normal(500), rng.standard_normal(500), np.log(rng.random(500))
    path = [0]
    for i in range(1, 500):
        path.append(i if accepts(log_p[i] - log_p[path[-1]], log_q[path[-1]] - log_q[i], log_u[i]) else path[-1])
    assert _follow(log_p, log_q, log_u).tolist() == path
