import numpy as np
import pytest
from scipy import stats

from bayes_svm import BayesianRegression, compare, datasets
from tests.helpers import LIMIT, difference, errors


def salaries(rng, rows=40):
    X = np.column_stack([rng.integers(1990, 2025, rows), rng.normal(0, 1e-3, rows)])
    return X, 5e4 + 900 * (X[:, 0] - 2000) + 4e6 * X[:, 1] + rng.normal(0, 3000, rows)


@pytest.mark.parametrize("intercept", [True, False])
def test_the_collapsed_sampler_agrees_with_nuts_on_the_pymc_model(rng, intercept):
    X, y = salaries(rng, 12)
    weights = rng.uniform(0.5, 2, 12)
    ours, nuts = (
        BayesianRegression(fit_intercept=intercept, inference=inference, random_state=rng).fit(X, y, weights)
        for inference in ("mh", "nuts")
    )
    for name, draws in ours.idata_.posterior.isel(feature=0).items():
        theirs, centre = nuts.idata_.posterior.isel(feature=0)[name], draws.mean()
        assert difference(draws, theirs) < LIMIT
        assert difference(abs(draws - centre), abs(theirs - centre)) < LIMIT
    assert errors(nuts.idata_.posterior.beta[..., 1], ours.coef_[1]) < LIMIT


def test_the_mode_is_a_maximum_of_pymcs_density(rng):
    fit = BayesianRegression().fit(*salaries(rng))
    logp, mode = fit.to_pymc().compile_logp(jacobian=False), fit.map_
    point = {"intercept": mode["intercept"], "beta": mode["beta"], "sigma_log__": np.log(mode["sigma"])}
    for name in point:
        assert all(logp(point | {name: point[name] * factor}) < logp(point) for factor in (1 - 1e-5, 1 + 1e-5))


def test_intervals_match_the_classical_ones_whatever_the_units(rng):
    X, y = salaries(rng, 300)
    fit = BayesianRegression(draws=10_000, random_state=rng).fit(X, y)
    design = np.column_stack([np.ones(300), stats.zscore(X)])
    hat = design @ np.linalg.pinv(design)
    reach = stats.t.ppf(0.975, 297) * np.sqrt(np.sum((y - hat @ y) ** 2) / 297)
    for of, extra in (("mean", 0), ("observation", 1)):
        widths = np.ptp(fit.predict_interval(X[:9], of=of), axis=1)
        np.testing.assert_allclose(widths, 2 * reach * np.sqrt(hat.diagonal()[:9] + extra), rtol=0.03)


def test_the_posterior_gives_draws_at_new_rows(rng):
    X, y = salaries(rng)
    fit = BayesianRegression(random_state=rng).fit(X, y)
    rows, draws = fit.posterior_.at(X[:3]), fit.idata_.posterior
    means = rows.draws("mean")
    np.testing.assert_allclose(means[1], np.ravel(draws.beta.values @ X[1] + draws.intercept.values))
    assert errors((rows.draws("observation") - means)[1].reshape(4, -1) ** 2, np.mean(draws.sigma.values**2)) < LIMIT


def test_the_slides_map_is_close_to_ols(rng):
    comparison = compare(BayesianRegression(random_state=rng).fit(*datasets.make_line(random_state=rng)))
    lines = comparison.parameters.loc[["intercept", "beta[x0]"]]
    np.testing.assert_allclose(lines["MAP"], lines["OLS"], atol=0.01)
    assert comparison.disagreements.empty


def test_degenerate_data(rng):
    X, y = salaries(rng)
    with pytest.raises(ValueError, match="y is constant"):
        BayesianRegression().fit(X, np.full(40, 0.1))
    exact = BayesianRegression(random_state=rng).fit(X, 2 * X[:, 0] + 1)
    np.testing.assert_allclose(exact.predict_interval(X), np.transpose([2 * X[:, 0] + 1] * 2))
    padded = np.column_stack([X, X[:, 0], np.full(40, 0.1)])
    plain = BayesianRegression().fit(X, y).predict(X)
    np.testing.assert_allclose(BayesianRegression().fit(padded, y).predict(padded), plain, rtol=0.01)
    wide = rng.standard_normal((10, 50))
    assert np.isfinite(BayesianRegression(random_state=rng).fit(wide, y[:10]).predict_interval(wide)).all()
