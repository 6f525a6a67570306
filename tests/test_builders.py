"""The builders' kernels, classes and extensions, and `models.predict`."""

from functools import partial

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import expit, softmax
from scipy.stats import binomtest
from sklearn.metrics.pairwise import laplacian_kernel, pairwise_kernels

from bayes_svm import BayesianPlatt, BayesianRegression, Flip, datasets, models, phi2, sample
from tests.helpers import LIMIT, difference, errors, logistic_rows, word_rows

pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter")


def prior_as_posterior(model, draws, rng):
    values = pm.draw(model.free_RVs, draws, random_seed=rng)
    values = values if len(model.free_RVs) > 1 else [values]
    return az.from_dict({"posterior": {x.name: v[None] for x, v in zip(model.free_RVs, values, strict=True)}})


@pytest.mark.parametrize(
    ("kernel", "priors"),
    [
        ("rbf", {}),
        ("poly", {}),
        (laplacian_kernel, {}),
        ("rbf", {"gamma": partial(pm.Uniform, lower=0.5, upper=0.5001)}),
    ],
    ids=["rbf", "poly", "own", "inferred gamma"],
)
def test_the_prior_on_f_has_the_kernel_as_its_covariance(rng, kernel, priors):
    X, y = logistic_rows(rng, 12, 2)
    model = models.svm(X, y, kernel=kernel, gamma=0.5, temperature=2, intercept_scale=1, priors=priors)
    rows = np.vstack([X[:2], [[4, -4]]])
    f = models.predict(model, prior_as_posterior(model, 4000, rng), rows).f.values
    expected = 2 * (1 + (kernel(rows) if callable(kernel) else pairwise_kernels(rows, metric=kernel, gamma=0.5)))
    for i, j in ((0, 0), (0, 1), (2, 2)):  # The last is far from every landmark.
        assert errors(f[..., i] * f[..., j], expected[i, j]) < LIMIT


def test_a_kernel_with_three_classes_is_sampled_alike_by_both_routes(rng):
    X = rng.standard_normal((45, 2))
    y = np.array(["a", "b", "c"])[np.digitize(X[:, 0] + rng.normal(0, 0.4, 45), [-0.5, 0.5])]
    model = models.svm(X, y, kernel="rbf", loss="squared_hinge", basis_size=6, intercept_scale=2)
    tuned, general = (
        models.predict(model, sample(model, proposal=x, random_state=rng), X[:1]) for x in (None, "hamiltonian")
    )
    assert tuned.p.dims == ("chain", "draw", "row", "class")
    for name in "abc":
        assert difference(*(x.f.sel({"class": name})[..., 0] for x in (tuned, general))) < LIMIT
    f = tuned.f.values
    np.testing.assert_allclose(tuned.p, softmax(np.maximum(1 + f, 0) ** 2 - np.maximum(1 - f, 0) ** 2, axis=-1))


def test_a_group_effect_is_added_and_predicted(rng):
    X, group = rng.standard_normal((300, 2)), rng.integers(3, size=300)
    y = rng.random(300) < expit(2 * X[:, 0] + 2 * (group - 1))

    def with_groups(f):
        return f + pm.Normal("shift", shape=3)[pm.Data("group", group, dims="row")]

    model = models.svm(X, y, normalized=True, intercept_scale=1, extend=with_groups)
    idata = sample(model, random_state=rng)
    draws, found = idata.posterior, models.predict(model, idata, X[:2], data={"group": [0, 2]})
    np.testing.assert_allclose(found.f[..., 1], draws.w.values @ X[1] + draws.b + draws["shift"][..., 2])
    assert (draws["shift"][..., 2] > draws["shift"][..., 0]).mean() > 0.99
    with pytest.raises(ValueError, match="'group' has a value for each row"):
        models.predict(model, idata, X)
    with pytest.raises(ValueError, match="group that the model lacks"):
        models.predict(model, idata, X[:1], data={"group": [3]})
    np.testing.assert_allclose(models.predict(model, idata, pd.DataFrame(X[:2]).assign(group=[0, 2])).f, found.f)
    assert len(model["X"].get_value()) == 300
    with pytest.raises(ValueError, match="Wrap it"):
        models.predict(models.svm(X, y, extend=lambda f: f + pm.Normal("shift", shape=3)[group]), idata, X)


@pytest.mark.parametrize("normalized", [False, True])
def test_pymcs_own_workflow_runs(rng, normalized):
    X, y = datasets.make_circle(80, rng)
    model = models.svm(X, y, kernel="rbf", basis_size=12, normalized=normalized, C=2)
    idata, name = sample(model, log_likelihood=True, random_state=rng), "y" if normalized else "hinge"
    assert az.loo(idata).elpd > 80 * np.log(0.5) / 1.5
    with model:
        assert pm.sample_prior_predictive(5, random_seed=rng).prior_predictive[name].shape == (1, 5, 80)
        pm.set_data({"X": np.array([[0.0, 0], [0, 3]])})
        drawn = pm.sample_posterior_predictive(idata, predictions=True, progressbar=False, random_seed=rng)
    inside = drawn.predictions[name][..., 0] == 1
    p = float(models.predict(model, idata).p[..., 0].mean())
    assert binomtest(int(inside.sum()), inside.size, p).pvalue > 1e-5
    assert inside.mean() > 0.5 > (drawn.predictions[name][..., 1] == 1).mean()


def test_a_prior_on_c_needs_the_normalised_likelihood(rng):
    with pytest.raises(ValueError, match=r"normalized=True.*pull C to 0"):
        models.svm(*logistic_rows(rng), priors={"C": pm.HalfNormal})


def test_a_copy_has_the_same_likelihood_and_reads_rows_alike(rng):
    X, y = datasets.make_circle(40, rng)
    model = models.svm(X, y, feature_map=phi2, C=0.3)
    for other in (model.copy(), pm.do(model, {"b": 1.0})):
        idata = sample(other, log_likelihood=True, random_state=rng)
        found = models.predict(other, idata, X)
        np.testing.assert_allclose(
            found.f[0, 0], phi2(X) @ idata.posterior.w.values[0, 0] + np.ravel(idata.posterior.get("b", 1))[0]
        )
        np.testing.assert_allclose(
            np.exp(idata.log_likelihood.hinge), np.where(y > 0, found.p, 1 - found.p), atol=1e-12
        )


def test_words_stay_sparse_in_prediction(rng):
    X, y = word_rows(rng, 150, 400)
    model = models.svm(X, y, loss="squared_hinge")
    idata = sample(model, random_state=rng)
    f = models.predict(model, idata, X[:3]).f
    np.testing.assert_allclose(f[1, 2], X[:3] @ idata.posterior.w.values[1, 2] + float(idata.posterior.b[1, 2]))


def test_the_other_builders_predict_as_their_estimators_do(rng):
    X, y = logistic_rows(rng, 200)
    X = pd.DataFrame(X, np.arange(200) + 50, ["a", "b", "c"])
    line, platt = BayesianRegression(random_state=rng).fit(X, y), BayesianPlatt(Flip(), random_state=rng).fit(X["a"], y)
    f = models.predict(line.to_pymc(), line.idata_, X[:4]).f
    assert f.row.values.tolist() == [50, 51, 52, 53]
    np.testing.assert_allclose(f.values.reshape(-1, 4).T, line.posterior_.at(X[:4]).draws("mean"))
    p = models.predict(platt.to_pymc(), platt.idata_, X["a"][:4]).p
    np.testing.assert_allclose(p.values.reshape(-1, 4).T, platt.predict_proba_draws(X["a"][:4])[:, 1])
    with pytest.raises(ValueError, match="feature names"):
        models.predict(line.to_pymc(), line.idata_, X[["b", "a", "c"]])
    with pytest.raises(ValueError, match="no draws of"):
        models.predict(line.to_pymc(), platt.idata_, X)
