import numpy as np
import pandas as pd
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import stats
from sklearn.linear_model import BayesianRidge, LinearRegression

from bayes_svm import BayesianRegression, compare, datasets, load
from tests.helpers import LIMIT, difference, errors


def salaries(rng, rows=40):
    X = np.column_stack([rng.integers(1990, 2025, rows), rng.normal(0, 1e-3, rows)])
    return X, 5e4 + 900 * (X[:, 0] - 2000) + 4e6 * X[:, 1] + rng.normal(0, 3000, rows)


@pytest.mark.parametrize(
    "options", [{}, {"fit_intercept": False, "prior_scale": 2.5}, {"likelihood": "student_t"}], ids=str
)
def test_the_tuned_samplers_agree_with_nuts_on_the_pymc_model(rng, options):
    X, y = salaries(rng, 12)
    weights = rng.uniform(0.5, 2, 12)
    ours, nuts = (
        BayesianRegression(**options, inference=inference, random_state=rng).fit(X, y, weights)
        for inference in ("mh", "nuts")
    )
    for name, draws in ours.idata_.posterior.isel(feature=0).items():
        theirs = nuts.idata_.posterior.isel(feature=0)[name]
        for quantile in np.quantile(draws, [0.1, 0.5, 0.9]):
            assert difference(draws < quantile, theirs < quantile) < LIMIT
    assert errors(nuts.idata_.posterior.beta[..., 1], ours.coef_[1]) < LIMIT * np.sqrt(2)


@pytest.mark.parametrize("likelihood", ["normal", "student_t"])
def test_the_mode_and_log_prior_are_those_of_pymcs_density(rng, likelihood):
    X, y = salaries(rng)
    fit = BayesianRegression(likelihood=likelihood, random_state=rng).fit(np.column_stack([X, 2 * X[:, 0]]), y)
    model, tree = remove_value_transforms(fit.to_pymc()), fit.to_arviz()
    logp = model.compile_logp(mode="FAST_COMPILE")
    point = {name: np.median(draws) for name, draws in tree.posterior.items()} | fit.map_
    for name in fit.map_:
        assert all(logp(point | {name: point[name] * factor}) < logp(point) for factor in (1 - 1e-4, 1 + 1e-4))
    first = {name: draws.values[0, 0] for name, draws in tree.posterior.items()}
    ours = sum(float(x[0, 0].sum()) for group in ("log_prior", "log_likelihood") for x in tree[group].values())
    assert ours == pytest.approx(logp(first))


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
    for degenerate in (2 * X[:, 0] + 1, y * (np.arange(40) < 15)):
        with pytest.raises(ValueError, match="exactly on one line"):
            BayesianRegression(likelihood="student_t").fit(X, degenerate)
    exact = BayesianRegression(random_state=rng).fit(X, 2 * X[:, 0] + 1)
    np.testing.assert_allclose(exact.predict_interval(X), np.transpose([2 * X[:, 0] + 1] * 2))
    padded = np.column_stack([X, X[:, 0], np.full(40, 0.1)])
    plain = BayesianRegression().fit(X, y).predict(X)
    np.testing.assert_allclose(BayesianRegression().fit(padded, y).predict(padded), plain, rtol=0.01)
    wide = rng.standard_normal((10, 50))
    assert np.isfinite(BayesianRegression(random_state=rng).fit(wide, y[:10]).predict_interval(wide)).all()


def years(rng, rows):
    year = rng.integers(1980, 2020, rows).astype(float)
    return np.column_stack([year, year**2]), (year - 2000) ** 2 + rng.normal(0, 10, rows)


def durations(rng, rows):
    start, duration = rng.uniform(1.6e9, 1.7e9, rows), rng.exponential(3600, rows)
    return np.column_stack([start, start + duration, rng.normal(size=(rows, 10))]), rng.normal(duration, 500)


def crowded(rng, rows):
    X = rng.standard_normal((rows, 95))
    return X, X @ rng.normal(0, 0.12, 95) + rng.standard_normal(rows)


@pytest.mark.parametrize("likelihood", ["normal", "student_t"])
@pytest.mark.parametrize("problem", [years, durations, crowded])
def test_the_prior_keeps_up_with_least_squares_and_with_ridge(rng, problem, likelihood):
    X, y = problem(rng, 2100)
    fits = [x.fit(X[:100], y[:100]) for x in (LinearRegression(tol=1e-14), BayesianRidge())]
    ours = BayesianRegression(likelihood=likelihood, random_state=rng).fit(X[:100], y[:100])
    allowed = 1.15 if likelihood == "normal" else 1.3  # The noise is normal, so the Student-t pays for its caution.
    assert 1 - ours.score(X[100:], y[100:]) < allowed * min(1 - fit.score(X[100:], y[100:]) for fit in fits)
    low, high = ours.predict_interval(X[100:]).T
    assert 0.85 < np.mean((low < y[100:]) & (y[100:] < high)) < 0.995


def test_repeated_rows_do_not_pass_for_a_perfect_fit(rng):
    X = rng.standard_normal((60, 200))
    y, rows = X[:, 0] + rng.standard_normal(60), np.r_[:60, 0, 1]
    once, repeated = (BayesianRegression(random_state=0).fit(X[x], y[x]) for x in (slice(None), rows))
    assert 0.5 < float(repeated.idata_.posterior.sigma.median()) < 1.6
    np.testing.assert_allclose(repeated.coef_, once.coef_, atol=1e-6)


def test_repeats_of_a_discrete_outcome_count_in_full(rng):
    level = rng.integers(5, size=2000)
    y = (rng.random(2000) < 0.2 + level / 10) * 1.0
    fit = BayesianRegression(random_state=rng).fit(pd.DataFrame({"level": pd.Categorical(level)}), y)
    assert fit.effects()["sd"].mean() == pytest.approx(np.sqrt(0.22 * 2 / 400), rel=0.1)


@pytest.mark.parametrize(("likelihood", "columns"), [("normal", 2), ("normal", 30), ("student_t", 2)])
def test_loo_agrees_with_refitting(rng, likelihood, columns):
    X = rng.standard_normal((25, columns))
    y = X[:, 0] + rng.standard_t(4, 25) / 2
    model, refitted = BayesianRegression(likelihood=likelihood, random_state=rng), []
    for i in range(len(y)):
        draws = model.fit(np.delete(X, i, 0), np.delete(y, i)).idata_.posterior
        mean = draws.intercept + draws.beta.values @ X[i]
        refitted.append(np.log(stats.t.pdf(y[i], draws.get("nu", 1e6), mean, draws.sigma).mean()))
    assert np.median(np.abs(model.fit(X, y).loo().elpd_i - refitted)) < 0.05
    assert model.loo().elpd == pytest.approx(sum(refitted), abs=0.2 * model.loo().se + 0.5)


def test_student_t_ignores_outliers_and_names_them(rng, tmp_path):
    X = rng.standard_normal((200, 3))
    y = pd.Series(X @ [1, 2, 0] + rng.normal(0, 0.3, 200), index=np.arange(200) + 1000)
    y.iloc[[5, 50, 150]] = 1e6, -40, 25
    fit = BayesianRegression(likelihood="student_t", random_state=rng).fit(X, y)
    np.testing.assert_allclose(fit.coef_, [1, 2, 0], atol=0.12)
    assert fit.outliers(3).index.tolist() == [1005, 1050, 1150]
    fit.save(tmp_path / "model.nc")
    np.testing.assert_allclose(load(tmp_path / "model.nc").predict_interval(X), fit.predict_interval(X))
