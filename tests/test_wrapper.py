"""Other classifiers' scores: their columns, their fit parameters, and their own error."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit, softmax
from sklearn import config_context
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

from bayes_svm import BayesianCalibratedClassifier, BayesianPlatt, BayesianRegression, BayesianSVC, Flip, load
from bayes_svm.calibration.jackknife import variance_factor
from bayes_svm.datasets import corrupt_labels
from tests.helpers import LIMIT, answers, logistic_rows


def scored(rng, rows, classes=3):
    logits = rng.normal(0, 2, (rows, classes))
    return logits, np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)


@pytest.mark.parametrize(
    ("classifier", "repeats", "least"),
    [(LogisticRegression(), 30, 0.9), (SVC(), 12, 0.8), (RandomForestClassifier(30), 6, 0.8)],
)
def test_intervals_carry_the_classifiers_own_error(rng, classifier, repeats, least):
    def covered():
        X = rng.standard_normal((800, 5))
        truth = expit(X @ [1.2, -0.8, 0.5, 0.3, 0])
        model = BayesianCalibratedClassifier(classifier, random_state=rng).fit(X[200:], (rng.random(800) < truth)[200:])
        low, high = model.predict_proba_interval(X[:200])[:, 1].T
        return np.mean((low <= truth[:200]) & (truth[:200] <= high))

    shares = [covered() for _ in range(repeats)]
    error = np.std(shares, ddof=1) / np.sqrt(repeats)
    assert error < 0.03
    assert least - 2 * error < np.mean(shares) < 0.99 + error


def test_the_spread_of_folds_gives_a_means_variance(rng):
    trains = [rng.permutation(100)[:size] for size in (30, 50, 50, 80)]
    samples = rng.standard_normal((4000, 100))
    estimates = variance_factor(trains, 100) * np.var([samples[:, train].mean(axis=1) for train in trains], axis=0)
    assert abs(estimates.mean() - 1 / 100) < LIMIT * estimates.std() / np.sqrt(4000)


def test_a_file_keeps_that_error_and_given_scores_say_that_they_lack_it(rng, tmp_path):
    X, y = logistic_rows(rng, 300, 10)
    model = BayesianCalibratedClassifier(LogisticRegression(), random_state=rng).fit(X, y)
    model.save(tmp_path / "model.nc")
    np.testing.assert_array_equal(
        answers(load(tmp_path / "model.nc", estimator=model.estimator_), X), answers(model, X)
    )
    frozen = BayesianCalibratedClassifier(FrozenEstimator(model.estimator_)).fit(X, y)
    said = [
        "P(class | score)" in " ".join(x.posterior_.notes()) for x in (model, frozen, BayesianPlatt().fit(X[:, 0], y))
    ]
    assert said == [False, True, True]


@pytest.mark.parametrize(
    ("classes", "names"),
    [([1.0, 2.0, 3.0], ["1", "2", "3"]), (["ant", "bee", "cat"], ["p_ant", "p_bee", "p_cat"]), ([10, 11, 12], "abc")],
)
def test_score_columns_are_matched_by_name(rng, classes, names):
    (scores, y), names = scored(rng, 300), list(names)
    frame, y = pd.DataFrame(scores, columns=names), np.array(classes)[y]
    expected, shuffled = BayesianPlatt(random_state=0).fit(scores, y).predict_proba(scores), frame.iloc[:, [2, 0, 1]]
    if names == ["a", "b", "c"]:
        for sign in (1, -1):
            with pytest.raises(ValueError, match="predicts that class"):
                BayesianPlatt().fit(sign * shuffled, y)
        shuffled = frame
    for given in (shuffled, pl.DataFrame(shuffled.to_dict("list"))):
        platt = BayesianPlatt(random_state=0).fit(given, y)
        np.testing.assert_allclose(platt.predict_proba(pl.DataFrame(frame.iloc[:, ::-1].to_dict("list"))), expected)


def test_useless_or_falling_scores_are_not_taken_for_misplaced_ones(rng):
    scores, y = scored(rng, 2000, 12)
    assert BayesianPlatt(random_state=rng).fit(-scores, y).score(-scores, y) > 0.4
    assert BayesianPlatt(random_state=rng).fit(scores, rng.permutation(y)).predict_proba(scores).max() < 0.2


def test_a_frozen_model_keeps_a_class_that_the_rows_lack(rng):
    X, y = scored(rng, 600, 4)
    frozen, kept = FrozenEstimator(LogisticRegression().fit(X[:300], y[:300])), (np.arange(600) >= 300) & (y != 1)
    model = BayesianCalibratedClassifier(frozen, random_state=rng).fit(X[kept], y[kept])
    assert model.classes_.tolist() == [0, 1, 2, 3]
    assert model.predict_proba(X).shape == (600, 4)
    assert model.score(X[kept], y[kept]) > 0.6
    assert model.to_pymc().coords["class"] == ("0", "1", "2", "3")
    with pytest.raises(ValueError, match="the class 7"):
        model.fit(X, np.where(y == 1, 7, y))


@pytest.mark.parametrize("routing", [False, True])
def test_weights_and_groups_pass_through_a_search(rng, routing):
    (X, y), weights = logistic_rows(rng, 200), rng.uniform(0.2, 3, 200)
    with config_context(enable_metadata_routing=routing):
        scaler, logistic = StandardScaler(), LogisticRegression()
        if routing:
            scaler.set_fit_request(sample_weight=False)
            logistic.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        search = GridSearchCV(
            make_pipeline(scaler, logistic), {"logisticregression__max_iter": [100]}, cv=GroupKFold(2)
        )
        model = BayesianCalibratedClassifier(search).fit(X, y, weights, groups=np.arange(200) // 4)
    expected = LogisticRegression().fit(StandardScaler().fit_transform(X), y, weights).coef_
    np.testing.assert_allclose(model.estimator_.best_estimator_[-1].coef_, expected, rtol=1e-6)


def test_other_fit_parameters_are_passed_on(rng):
    X, y = logistic_rows(rng, 200)
    still = SGDClassifier(learning_rate="constant", eta0=1e-12)
    model = BayesianCalibratedClassifier(still).fit(X, y, coef_init=np.array([[2.0, -1, 0]]))
    np.testing.assert_allclose(model.estimator_.coef_, [[2, -1, 0]], atol=1e-6)


def test_workers_keep_scikit_learns_settings(rng):
    X, y = logistic_rows(rng, 600)
    by_name = make_pipeline(StandardScaler(), FunctionTransformer(lambda frame: frame[["x0"]]), LogisticRegression())
    with config_context(transform_output="pandas"):
        assert BayesianCalibratedClassifier(by_name, n_jobs=2).fit(X, y).score(X, y) > 0.7


@pytest.mark.parametrize("model", [BayesianPlatt(), BayesianSVC("linear"), BayesianRegression()])
def test_loo_counts_a_weight_as_copies(rng, model):
    X, y = logistic_rows(rng, 100, 1)
    y, model = y + X[:, 0] if isinstance(model, BayesianRegression) else y, model.set_params(random_state=0)
    weighted, copied = model.fit(X, y, np.full(100, 9)).loo(), model.fit(X.repeat(9, 0), y.repeat(9)).loo()
    assert (weighted.elpd, weighted.se) == pytest.approx((copied.elpd, copied.se), rel=0.02)


def test_flip_allows_for_one_sided_noise(rng):
    def miss():
        scores = rng.normal(0, 3, 2000)
        true = (rng.random(2000) < expit(scores)).astype(int)
        y = corrupt_labels(true, Flip([0.0, 0.3]), rng)
        posterior = BayesianPlatt(Flip(), random_state=rng).fit(scores, y).idata_.posterior
        assert posterior["noise_rate"].ndim == 2
        return (posterior["wrong_share"].mean() - np.mean(y != true)) / posterior["wrong_share"].std()

    assert abs(np.mean([miss() for _ in range(6)])) < LIMIT / np.sqrt(6)


def test_flip_claims_nothing_of_errors_that_follow_the_features(rng):
    """Labels that are drawn afresh from the probabilities are often not the first draw, yet look clean."""
    scores, y = scored(rng, 3000, 6)
    notes = " ".join(BayesianPlatt(Flip(), "probability").fit(softmax(scores, axis=1), y).summary().attrs["notes"])
    assert "cannot be seen from one label" in notes
    assert "no label noise" not in notes
