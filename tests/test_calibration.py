"""The sigmoid, label noise, and the two calibrators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import approx_fprime
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, ShuffleSplit, TimeSeriesSplit, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from bayes_svm import BayesianCalibratedClassifier, BayesianPlatt, BayesianSVC, Flip, Relabel, compare, datasets, models
from bayes_svm.calibration import compiled, sampler
from bayes_svm.calibration.binning import compress, locate
from bayes_svm.calibration.density import SigmoidDensity
from bayes_svm.reporting.deterministic import fit_platt, prior_compensation
from tests.helpers import LIMIT, difference, logistic_rows, worst_error


def scored(rng, rows, noise=None, classes=2):
    """Scores that are the true logits, the true labels and the recorded ones."""
    logits = rng.normal(0, 3, (rows, classes))
    true = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)
    scores = logits[:, 1] - logits[:, 0] if classes == 2 else logits
    return scores, true, datasets.corrupt_labels(true, noise, rng) if noise else true


@pytest.mark.parametrize(
    ("classes", "noise"),
    [(2, None), (2, Relabel()), (2, Flip([0.1, 0.3])), (3, None), (3, Relabel(0.2)), (3, Flip(per_class=True))],
)
def test_the_array_density_equals_pymcs(rng, classes, noise):
    scores, _, y = scored(rng, 50, Flip(0.2), classes)
    weights, verified, increasing = rng.uniform(0.5, 2, 50), rng.random(50) < 0.3, classes == 3
    density = SigmoidDensity.build(scores.reshape(50, -1), y, weights, verified, noise, increasing)
    model = models.platt(scores, y, noise=noise, verified=verified, sample_weight=weights, increasing=increasing)
    logp, theta = model.compile_logp(), rng.normal(0, 0.7, (6, density.sigmoid.size))

    def theirs(x):
        parts = zip(model.initial_point().items(), np.split(x, [1, 1 + density.sigmoid.n_offsets]), strict=False)
        return logp({name: part.reshape(like.shape) for (name, like), part in parts})

    expected = np.array([theirs(x) for x in theta])
    assert np.ptp(expected - [density.derivatives(x)[0] for x in theta]) < 1e-6
    assert np.ptp(expected - density.log_density(theta)) < 1e-3
    numeric = approx_fprime(theta[0], lambda x: density.derivatives(x)[0], 1e-7)
    np.testing.assert_allclose(density.derivatives(theta[0])[1], numeric, atol=1e-3)
    density = density.subset(np.tile(np.arange(50), 7))  # More than one tile.
    for x in (*theta, 3 * theta[0]):
        found = compiled.log_density(x - 1, *compiled.arguments(density, np.ones(len(x)), np.eye(len(x))))
        np.testing.assert_allclose(np.hstack(found), np.hstack(density.derivatives(x)[:2]), rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize("route", ["independent", "hamiltonian", "nuts"])
def test_the_noisy_sigmoid_agrees_with_quadrature(rng, monkeypatch, route):
    scores, _, y = scored(rng, 150, Relabel(0.2))
    if route == "hamiltonian":
        monkeypatch.setattr(sampler, "LEAST_EFFICIENCY", 1)
    platt = BayesianPlatt(Relabel(prior=(2, 5)), inference="nuts" if route == "nuts" else "mh", random_state=rng)
    posterior = platt.fit(scores, y).idata_.posterior
    centre, scale = platt.posterior_.calibration.sigmoid.centre, platt.posterior_.calibration.sigmoid.scale
    raw, offset, rate = np.linspace(0, 7, 71), np.linspace(-1.5, 1.5, 61), np.linspace(0.005, 0.895, 90)
    true = expit(np.sinh(raw)[:, None, None] * (scores - centre) / scale + np.outer(np.cosh(raw), offset)[..., None])
    log_p = np.array([stats.bernoulli._logpmf(y, (1 - r) * true + r * y.mean()).sum(axis=2) for r in rate])
    log_p += stats.beta.logpdf(rate, 2, 5)[:, None, None] - (raw[:, None] / 1.5) ** 2 / 2 - (offset / 2.5) ** 2 / 2
    mass = np.exp(log_p - log_p.max())
    assert worst_error(posterior.noise_rate, rate, mass.sum(axis=(1, 2))) < LIMIT
    assert worst_error(np.arcsinh(-posterior.A * scale), raw, mass.sum(axis=(0, 2))) < LIMIT


def test_multiclass_samplers_agree(rng):
    scores, _, y = scored(rng, 200, Flip(0.15), classes=3)
    ours, nuts = (BayesianPlatt(Flip(), inference=i, random_state=rng).fit(scores, y).idata_ for i in ("mh", "nuts"))
    for name, draws in ours.posterior.isel({"class": 1}).items():
        assert difference(draws, nuts.posterior.isel({"class": 1})[name]) < LIMIT


@pytest.mark.parametrize(("rows", "steepness"), [(3000, 1), (200_000, 1), (200_000, 300)])
def test_binning_moves_the_posterior_far_less_than_its_sd(rng, monkeypatch, rows, steepness):
    scores = rng.standard_t(3, rows)
    y = datasets.corrupt_labels(rng.random(rows) < expit(3 * steepness * scores), Flip(0.1), rng).astype(int)
    used = []
    monkeypatch.setattr(sampler, "compress", lambda *arguments: used.append(compress(*arguments)) or used[-1])
    fitted = BayesianPlatt(Flip(), random_state=rng).fit(scores, y).posterior_
    theta = fitted.calibration.theta[::100]
    assert len(used[-1].labels) < rows / 5
    assert np.std(used[-1].log_density(theta) - fitted.training.density.log_density(theta)) < 0.03
    assert len(locate(fitted.training.density)[0].labels) <= min(rows, 10_000)


@pytest.mark.parametrize(
    ("classes", "truth", "assumed"),
    [
        (2, Relabel(0.3), Relabel()),
        (2, Flip([0.05, 0.25]), Flip(per_class=True)),
        (4, Flip(0.2), Flip()),
        (3, Relabel(0.3), Relabel()),
    ],
)
def test_rates_and_true_probabilities_are_recovered(rng, classes, truth, assumed):
    scores, true, y = scored(rng, 6000, truth, classes)
    platt = BayesianPlatt(assumed, random_state=rng).fit(scores, y)
    for name, expected in (("noise_rate", truth.rate), ("wrong_share", np.mean(true != y))):
        draws = platt.idata_.posterior[name].values
        assert (abs(draws.mean(axis=(0, 1)) - expected) < LIMIT * draws.std(axis=(0, 1))).all()
    exact = softmax(np.column_stack([0 * scores, scores]) if classes == 2 else scores, axis=1)
    assert np.abs(platt.predict_proba(scores) - exact).mean() < 0.025
    np.testing.assert_allclose(platt.predict_recorded_proba(scores).mean(axis=0), np.bincount(y) / 6000, atol=0.01)
    doubts = platt.label_error_proba_
    assert np.mean((true != y)[doubts > 0.5]) == pytest.approx(doubts[doubts > 0.5].mean(), abs=0.08)


def test_suspects_keep_the_index_and_spare_verified_rows(rng):
    X, true = logistic_rows(rng, 400, slope=12)
    y = pd.Series(datasets.corrupt_labels(true, Flip(0.12), rng), [f"row{i}" for i in range(400)])
    verified = (y == true).to_numpy() & (np.arange(400) < 100)
    svc = BayesianSVC(noise=Flip(), random_state=rng).fit(pd.DataFrame(X, y.index), y, verified=verified)
    assert svc.label_error_proba_.index.equals(y.index)
    assert (svc.label_error_proba_[verified] == 0).all()
    assert (y != true)[svc.suspects(20).index].mean() >= 0.9
    assert (svc.suspects()["alternative"] != svc.suspects()["label"]).all()
    assert svc.to_pymc()["weight"].get_value().min() < 0.2  # The noise reached the SVM too.
    assert not hasattr(BayesianSVC("linear").fit(X, y), "label_error_proba_")


def test_noise_corrects_changs_experiment(rng):
    X, y = datasets.make_two_gaussians(2000, random_state=rng)
    y, new = datasets.corrupt_labels(y, Relabel(0.3), rng), datasets.make_two_gaussians(random_state=rng)[0]
    fits = [BayesianSVC(noise=noise, inference="ep", random_state=rng).fit(X, y) for noise in (None, Relabel(0.3))]
    plain, corrected = (np.abs(f.predict_proba(new)[:, 1] - datasets.two_gaussians_posterior(new)).mean() for f in fits)
    assert corrected < 0.6 * plain
    assert {"Bayesian", "Platt", "Chang", "MAP", "SVC"} <= set(compare(fits[1], new).predictions)


def test_the_summary_says_when_overlap_could_be_noise(rng):
    scores = rng.normal(0, 0.7, 200)
    platt = BayesianPlatt(Relabel(), random_state=rng).fit(scores, rng.random(200) < expit(scores))
    assert "cannot tell" in platt.summary().attrs["notes"][0]


def test_the_deterministic_counterparts(rng):
    scores, _, y = scored(rng, 300)
    reference = LogisticRegression(alpha=0, tol=1e-10).fit(scores[:, None], y)
    np.testing.assert_allclose(fit_platt(scores, y), [-reference.coef_[0, 0], -reference.intercept_[0]], atol=1e-5)
    g = np.array([0.01, 0.5, 0.9])
    corrected = prior_compensation(np.column_stack([1 - g, g]), Relabel(0.2), [0.7, 0.3])
    np.testing.assert_allclose(corrected[:, 1], (g - 0.2 * 0.3) / 0.8)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Relabel(1.0), "below 1"),
        (lambda: Flip(-0.1), "at least 0"),
        (lambda: Flip(float("nan")), "at least 0"),
        (lambda: Relabel(prior=(0, 1)), "prior"),
        (lambda: Flip(0.5), "indistinguishable"),
        (lambda: Flip([0.7, 0.4]), "indistinguishable"),
        (lambda: Flip([0.1, 0.1, 0.1]), "2 classes"),
        (lambda: 0.1, "noise must be"),
    ],
)
def test_bad_noise_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        BayesianPlatt(make()).fit([-1, 1], [0, 1])


def test_platt_works_with_scikit_learns_tools(rng):
    scores, _, y = scored(rng, 200)
    platt = BayesianPlatt(Flip(0.1), random_state=0).fit(scores, y)
    for twin in (clone(platt).fit(scores, y), pickle.loads(pickle.dumps(platt))):
        np.testing.assert_array_equal(twin.predict_proba(scores), platt.predict_proba(scores))
    assert cross_val_score(make_pipeline(platt), scores[:, None], y, cv=2).min() > 0.75


@pytest.mark.parametrize("cv", [5, ShuffleSplit(3, test_size=0.3, random_state=0), TimeSeriesSplit(3)])
def test_an_overfitting_classifier_is_calibrated_out_of_fold(rng, cv):
    X, y = rng.standard_normal((300, 3)), rng.integers(2, size=300)
    calibrated = BayesianCalibratedClassifier(RandomForestClassifier(10), cv=cv, random_state=rng).fit(X, y)
    assert np.abs(calibrated.predict_proba(X)[:, 1] - 0.5).mean() < 0.25


@pytest.mark.parametrize("cv", [5, GroupKFold(4)])
def test_groups_keep_copies_out_of_each_others_folds(rng, cv):
    groups = np.repeat(np.arange(150), 3)
    X, y = rng.standard_normal((150, 3))[groups], rng.integers(2, size=150)[groups]
    calibrated = BayesianCalibratedClassifier(KNeighborsClassifier(1), cv=cv, random_state=rng).fit(X, y, groups=groups)
    assert calibrated.predict_proba(X).max() < 0.75


def test_frozen_and_text_classifiers(rng):
    y = rng.integers(2, size=80)
    texts = [f"a {'fine' if label else 'poor'} film" for label in y]
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression())
    assert BayesianCalibratedClassifier(pipeline).fit(texts, y, np.full(80, 2.0)).score(texts, y) == 1
    before = pipeline.fit(texts[:40], y[:40])[-1].coef_.copy()
    assert BayesianCalibratedClassifier(FrozenEstimator(pipeline)).fit(texts[40:], y[40:]).score(texts, y) == 1
    np.testing.assert_array_equal(pipeline[-1].coef_, before)
