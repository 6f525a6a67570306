"""`to_arviz`, through the calls that ArviZ's users make."""

import arviz as az
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from bayes_svm import BayesianCalibratedClassifier, BayesianPlatt, BayesianRegression, BayesianSVC, Flip
from tests.helpers import LIMIT, errors, logistic_rows, word_rows

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:arviz")


def fitted(kind, rng):
    X, y = logistic_rows(rng, 150)
    options = {"random_state": rng}
    match kind:
        case "svc":
            return BayesianSVC(**options).fit(X, y, sample_weight=rng.integers(3, size=150))
        case "three classes":
            return BayesianSVC("linear", inference="ep", **options).fit(X, y + (X[:, 1] > 1) * (2 - y))
        case "words":
            return BayesianSVC(**options).fit(*word_rows(rng, 300, 600))
        case "platt":
            return BayesianPlatt(Flip(), **options).fit(X[:, 0], y)
        case "wrapper":
            return BayesianCalibratedClassifier(LogisticRegression(), **options).fit(X, y)
    return BayesianRegression(likelihood=kind, **options).fit(X, X[:, 0] + rng.standard_normal(150))


@pytest.mark.parametrize("kind", ["svc", "three classes", "words", "platt", "wrapper", "normal", "student_t"])
def test_arvizs_checks_run_and_its_loo_agrees(rng, kind):
    model = fitted(kind, rng)
    tree, number = model.to_arviz(), isinstance(model, BayesianRegression)
    theirs, ours = az.loo(tree, pointwise=True), model.loo()
    # Of a weighted row, ArviZ leaves the whole weight out of the sigmoid, and loo() one copy.
    assert theirs.warning or abs(theirs.elpd - ours.elpd) < (0.5 if kind == "svc" else 0.2) * ours.se
    assert set(tree.prior) == set(tree.posterior)
    observed, replicated = tree.observed_data.y, tree.posterior_predictive.y.mean("row")
    assert abs(replicated.mean() - observed.mean()) < 2 * replicated.std()
    assert tree.prior_predictive.y.mean("row").std() > 2 * replicated.std()
    name = "sigma" if number else "A"
    assert az.psense_summary(tree, var_names=[name])["likelihood"].iloc[0] > 0.02
    if kind in ("svc", "three classes", "normal"):
        predictive = az.plot_ppc_dist if number else az.plot_ppc_pava
        options = {"data_type": "categorical"} if kind == "three classes" else {}
        drawn = predictive(tree, **options), az.plot_loo_pit(tree), az.plot_prior_posterior(tree, var_names=[name])
        assert all(x.viz["figure"].item().axes[0].has_data() for x in drawn)


def test_compare_prefers_the_model_with_the_telling_column(rng):
    X, y = logistic_rows(rng, 200)
    trees = {name: BayesianSVC(random_state=rng).fit(X[:, j], y).to_arviz() for name, j in (("b", [2]), ("a", [0]))}
    assert az.compare(trees).index[0] == "a"


def test_power_scaling_feels_the_svms_likelihood_and_prior(rng):
    X, y = logistic_rows(rng, 300)
    weak, strong = (
        az.psense_summary(
            BayesianSVC("linear", C=C, temperature=C, random_state=rng).fit(X, y).to_arviz(), var_names="w"
        )
        for C in (10, 0.003)
    )
    assert weak["prior"].max() < 0.05 < weak["likelihood"].min()
    assert strong["prior"].iloc[0] > 0.2


def test_the_prior_is_the_builders(rng):
    X, y = logistic_rows(rng)
    prior = BayesianSVC("linear", C=1, temperature=4, random_state=rng).fit(3 * X + 100, y).to_arviz().prior
    assert errors(prior.w[..., 0] ** 2, 4 / np.var(3 * X[:, 0])) < LIMIT
    assert errors((prior.b + prior.w.values @ (3 * X + 100).mean(axis=0)) ** 2, 4 * 20**2) < LIMIT


def test_many_rows_are_held_within_the_limit(rng):
    X, y = logistic_rows(rng, 3000)
    platt = BayesianPlatt(random_state=rng).fit(X[:, 0], y)
    assert platt.to_arviz(6_000_000).log_likelihood.y.shape == (4, 500, 3000)
    with pytest.warns(UserWarning, match="1,000 of the 3,000"):
        tree = platt.to_arviz(1_000_000)
    np.testing.assert_array_equal(tree.observed_data.y, y[tree.observed_data.row])
    np.testing.assert_allclose(
        az.loo(tree, pointwise=True).elpd_i, platt.loo().elpd_i[tree.observed_data.row.values], atol=0.03
    )
