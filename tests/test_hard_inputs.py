"""Inputs that have broken other classifiers and calibrators."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.svm import SVC

from bayes_svm import BayesianCalibratedClassifier, BayesianPlatt, BayesianRegression, BayesianSVC, Relabel
from bayes_svm.mcmc.summaries import hdi
from tests.helpers import logistic_rows

SCORES, LABELS = np.array([-3, -2, -1, 0.5, -0.5, 1, 2, 3]), np.repeat([0, 1], 4)
each_kernel = pytest.mark.parametrize("kernel", ["rbf", "linear"])
each_classifier = pytest.mark.parametrize(
    "make",
    [
        lambda: BayesianSVC(random_state=0),
        lambda: BayesianPlatt(random_state=0),
        lambda: BayesianCalibratedClassifier(LogisticRegression(), random_state=0),
    ],
    ids=["svc", "platt", "calibrated"],
)


@each_classifier
def test_predict_is_the_most_probable_class(rng, make):
    model, new = make().fit(*logistic_rows(rng, 60, 1, slope=1)), rng.standard_normal((1000, 1))
    np.testing.assert_array_equal(model.predict(new), model.predict_proba(new).argmax(axis=1))


@pytest.mark.parametrize("model", [BayesianSVC(), BayesianSVC("linear"), BayesianPlatt()], ids=repr)
def test_two_rows(rng, model):
    X = [[-2], [2]]
    model.set_params(random_state=rng).fit(X, [0, 1])
    assert model.predict_proba(X)[0, 1] < 0.5 < model.predict_proba(X)[1, 1]
    assert np.ptp(model.predict_proba_interval(X), axis=2).min() > 0.5


@each_classifier
def test_the_global_generator_plays_no_part(rng, make):
    X, y = logistic_rows(rng, 40, 1)
    results = []
    for seed in (1, 2):
        np.random.seed(seed)  # noqa: NPY002
        results.append(make().fit(X, y).predict_proba_interval(X))
        assert np.random.random() == np.random.RandomState(seed).random()  # noqa: NPY002
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize(
    "change",
    [lambda s: s * 1e8, lambda s: s * 1e-8, lambda s: s + 1e4, np.float32, list, lambda s: s[:, None], pd.Series],
)
def test_the_scores_units_and_container_do_not_matter(change):
    expected = BayesianPlatt(random_state=0).fit(SCORES, LABELS).predict_proba(SCORES)
    changed = BayesianPlatt(random_state=0).fit(change(SCORES), LABELS).predict_proba(change(SCORES))
    np.testing.assert_allclose(changed, expected, atol=1e-5)


def test_calibrated_probabilities_come_back_nearly_unchanged(rng):
    p = np.r_[0, 1, 1.00001, rng.random(20_000)]
    platt = BayesianPlatt(score_type="probability", random_state=rng).fit(p, rng.random(len(p)) < p)
    np.testing.assert_allclose(platt.predict_proba(p)[:, 1], p, atol=0.025)
    with pytest.raises(ValueError, match="not probabilities"):
        platt.predict_proba([1.5])


@pytest.mark.parametrize("kind", [BayesianSVC, BayesianPlatt, BayesianRegression])
def test_weights_are_repeats_and_zero_is_absence(rng, kind):
    X, y = logistic_rows(rng, 40, 1)
    weighted = kind(random_state=0).fit(np.r_[X, [[1e9]]], np.r_[y, 0], np.r_[2, np.ones(39), 0])
    repeated = kind(random_state=0).fit(np.r_[X, X[:1]], np.r_[y, y[0]])
    method = "predict" if kind is BayesianRegression else "predict_proba"
    np.testing.assert_allclose(getattr(weighted, method)(X), getattr(repeated, method)(X), atol=1e-5)
    np.testing.assert_allclose(weighted.summary()["sd"], repeated.summary()["sd"], rtol=1e-3)


@each_classifier
@pytest.mark.parametrize(("classes", "each"), [(2, 3), (3, 4)])
def test_a_few_rows_sorted_by_class(rng, make, classes, each):
    y = np.repeat(np.arange(classes), each)
    X = 3 * np.eye(classes)[y] + rng.normal(0, 0.5, (len(y), classes))
    model = make().fit(X, y)
    assert model.predict_proba(3 * np.eye(classes)).diagonal().min() > 0.6
    between_the_classes = np.full((1, classes), 3 / classes)
    assert np.ptp(model.predict_proba_interval(between_the_classes), axis=2).max() > 0.4


def test_clean_labels_are_not_called_wrong(rng):
    p = rng.random(2000)
    platt = BayesianPlatt(Relabel(), "probability", random_state=rng).fit(p, rng.random(2000) < p)
    assert hdi(platt.idata_.posterior.noise_rate.values.ravel(), 0.95)[0] < 0.02
    assert np.mean(platt.label_error_proba_ > 0.5) < 0.005


@each_classifier
def test_label_types(rng, make):
    X, y = logistic_rows(rng, 40, 1)
    expected, words = make().fit(X, y), np.array(["no", "yes"])[y]
    for labels in (y + 1, 2 * y - 1, words, y == 1, pd.Series(words, dtype="category"), pd.array(y, "Int64")):
        model = make().fit(X, labels)
        np.testing.assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
        np.testing.assert_array_equal(model.predict(X), np.unique(np.asarray(labels))[expected.predict(X)])
        assert model.predict(X).dtype == np.asarray(labels).dtype


@each_classifier
def test_a_rows_result_does_not_depend_on_its_batch(rng, make):
    X, y = logistic_rows(rng, 30, 1)
    model = make().fit(X, y)
    for method in (model.predict_proba, model.predict_proba_interval):
        for rows in (1, 7):
            np.testing.assert_allclose(method(X[:rows]), method(X)[:rows], atol=1e-9)


@each_kernel
def test_redundant_rows_and_columns(rng, kernel):
    X, y = logistic_rows(rng, 1080)
    (X, new), (y, truth) = np.split(X, [80]), np.split(y, [80])

    def loss(change, rows=slice(None)):
        model = BayesianSVC(kernel, random_state=rng).fit(change(X)[rows], y[rows])
        assert np.isfinite(model.summary()).all().all()
        return log_loss(truth, model.predict_proba(change(new)))

    plain = loss(lambda X: X)
    assert loss(lambda X: X, np.tile(np.arange(80), 2)) < 1.25 * plain
    assert loss(lambda X: X[:, [0, 1, 2, 0]]) < 1.2 * plain
    assert loss(lambda X: np.column_stack([X, np.full(len(X), 0.1)])) == pytest.approx(plain, rel=0.03)
    assert loss(lambda X: np.tile(X, 60)) < 1.2 * plain
    assert loss(lambda X: X * [1e-12, 1e12, 1] + [0, 0, 1e9]) == pytest.approx(plain, rel=0.03)


@each_classifier
def test_the_interval_is_of_the_probability(rng, make):
    X, y = logistic_rows(rng, 2000, 1)
    model = make().fit(X, y)
    row = X[[np.abs(model.predict_proba(X)[:, 1] - 0.97).argmin()]]
    low, high = model.predict_proba_interval(row)[0, 1]
    assert 0.8 < low < 0.97 < high < 1


@each_kernel
def test_one_positive_in_ten_thousand(rng, kernel):
    X, y = rng.standard_normal((10_000, 3)), np.arange(10_000) == 0
    assert 1e-5 < BayesianSVC(kernel, random_state=rng).fit(X, y).predict_proba(X)[:, 1].mean() < 2e-3


def test_a_class_with_one_row(rng):
    X, y = logistic_rows(rng, 60)
    y[0] = 2
    assert BayesianSVC(random_state=rng).fit(X, y).predict_proba(X)[:, 2].mean() < 0.1
    with pytest.raises(ValueError, match="only 1 sample of class 2"):
        BayesianCalibratedClassifier(LogisticRegression()).fit(X, y)


@pytest.mark.filterwarnings("ignore:Some cells")
@pytest.mark.parametrize("label", [0, 1])
def test_a_gross_outlier_does_not_spoil_the_rest(rng, label):
    X, y = logistic_rows(rng, 1200)
    dirty, y[0] = np.r_[[[1e9, 0, 0]], X[1:200]], label
    clean, spoilt = (BayesianSVC(random_state=rng).fit(data, y[:200]) for data in (X[:200], dirty))
    assert log_loss(y[200:], spoilt.predict_proba(X[200:])) < 1.1 * log_loss(y[200:], clean.predict_proba(X[200:]))


@each_kernel
def test_contradictory_duplicates_give_their_frequencies(rng, kernel):
    X = np.repeat([[0.0], [1.0]], 200, axis=0)
    y = np.r_[np.arange(200) < 40, np.arange(200) < 150]
    proba = BayesianSVC(kernel, random_state=rng).fit(X, y).predict_proba([[0], [1]])
    np.testing.assert_allclose(proba[:, 1], [0.2, 0.75], atol=0.04)


@each_kernel
@pytest.mark.parametrize("C", [1e-6, 1e6])
def test_extreme_C(rng, kernel, C):
    X, y = logistic_rows(rng, 80)
    svc = BayesianSVC(kernel, C=C, random_state=rng).fit(X, y)
    assert np.isfinite(svc.predict_proba_interval(X)).all()
    assert np.isfinite(svc.map_["w"]).all()


def test_a_wall_too_steep_to_sample_is_reported(rng):
    X = rng.standard_normal((30, 10))
    svc = BayesianSVC("linear", C=1e9, temperature=1, inference="mh", draws=400, random_state=rng)
    with pytest.warns(ConvergenceWarning, match="temperature"):
        svc.fit(X, X[:, 0] > 0)
    assert svc.convergence_ == "not converged"


@pytest.mark.parametrize("kind", [BayesianSVC, BayesianRegression])
def test_memory_layout_and_nullable_types(rng, kind):
    X, y = logistic_rows(rng, 50)
    frozen = np.repeat(X, 2, axis=1)[:, ::2]
    frozen.flags.writeable = False
    expected = kind(random_state=0).fit(X, y).summary()["mean"].to_numpy()
    for data in (frozen, np.asfortranarray(X), pd.DataFrame(X).astype("Float64")):
        np.testing.assert_allclose(kind(random_state=0).fit(data, y).summary()["mean"], expected, atol=1e-9)


@pytest.mark.parametrize("kind", [BayesianSVC, BayesianRegression])
def test_bad_data_is_named(rng, kind):
    X, y = logistic_rows(rng, 20)
    table = pd.DataFrame(X, columns=["age", "dose", "mass"])
    cases = [
        (np.where(X[4, 1] == X, np.nan, X), y, r"X contains NaN \(column 1, row 4\)"),
        (table.assign(mass=np.inf), y, "infinity.*'mass'"),
        (table.assign(mass=["heavy", *range(19)]), y, "'mass' should hold numbers, but has 'heavy' in row 0"),
        (table, y[1:], "y has 19 rows"),
        (table, np.where(y, 1, np.nan), "y contains NaN"),
        (table, np.ones(20), "y has only one class|y is constant"),
    ]
    for data, labels, message in cases:
        with pytest.raises(ValueError, match=message):
            kind().fit(data, labels)
    with pytest.raises(ValueError, match="sample_weight"):
        kind().fit(X, y, -np.ones(20))


@pytest.mark.parametrize(
    "bad",
    [
        {"C": 0},
        {"C": -1},
        {"gamma": "auto"},
        {"loss": "log"},
        {"temperature": np.inf},
        {"kernel": "tanh"},
        {"draws": 0},
    ],
)
def test_bad_parameters_are_named(rng, bad):
    with pytest.raises(ValueError, match=f"^{next(iter(bad))} must"):
        BayesianSVC(**bad).fit(*logistic_rows(rng))


def test_separable_and_constant_scores(rng):
    scores = rng.standard_normal(20_000)
    steep = BayesianPlatt(random_state=rng).fit(scores, scores > 0.5).predict_proba([0.45, 0.55])[:, 1]
    np.testing.assert_allclose(steep, [0, 1], atol=1e-3)
    flat = BayesianPlatt(random_state=rng).fit(np.zeros(1000), np.arange(1000) < 300).predict_proba([0])
    assert flat[0, 1] == pytest.approx(0.3, abs=0.02)
    reversed_scores = BayesianPlatt(random_state=rng).fit(scores, rng.random(20_000) < expit(-scores))
    assert reversed_scores.predict_proba([2])[0, 1] == pytest.approx(expit(-2), abs=0.02)


@pytest.mark.parametrize("levels", [20, 60])
def test_recurring_discrete_rows_are_learnt(rng, levels):
    level = np.repeat(np.arange(levels), 20)
    svc = BayesianSVC(inference="ep", random_state=rng).fit(np.eye(levels)[level], level % 2)
    assert log_loss(np.arange(levels) % 2, svc.predict_proba(np.eye(levels))) < 0.05


def test_score_columns_are_matched_by_name(rng):
    y = rng.integers(3, size=200)
    scores = pd.DataFrame(3 * np.eye(3)[y] + rng.standard_normal((200, 3)), columns=["low", "medium", "high"])
    platt = BayesianPlatt(random_state=rng).fit(scores, scores.columns[y])
    assert platt.score(scores[["high", "low", "medium"]], scores.columns[y]) > 0.9


def test_what_would_silently_mislead_is_refused(rng):
    X, y = logistic_rows(rng, 30)
    with pytest.raises(ValueError, match="leak"):
        BayesianSVC(feature_map=SelectKBest(k=1)).fit(X, y)
    with pytest.raises(ValueError, match="ovr"):
        BayesianCalibratedClassifier(SVC(decision_function_shape="ovo")).fit(X, np.arange(30) % 3)
    with pytest.raises(ValueError, match="missing label"):
        BayesianSVC().fit(X, ["a", "b", np.nan] * 10)
    with pytest.warns(UserWarning, match=r"both '>50K' and '>50K\.'"):
        BayesianSVC("linear", inference="ep").fit(X, [">50K", ">50K.", "<=50K"] * 10)


@pytest.mark.parametrize("model", [BayesianRegression(random_state=0), BayesianSVC(inference="ep", random_state=0)])
def test_weights_that_sum_to_one_are_shares(rng, model):
    X, y = logistic_rows(rng, 64, 2)
    weights = np.tile([0.5, 1.5], 32)
    expected = model.fit(X, y, weights).summary()
    pd.testing.assert_frame_equal(model.fit(X, y, weights / 64).summary(), expected)
