"""`effects`, and the summary that leads with them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from bayes_svm import BayesianCalibratedClassifier, BayesianRegression, BayesianSVC, datasets, load, phi2, plots
from bayes_svm.explaining.changes import Change
from tests.helpers import LIMIT, logistic_rows, word_rows


def mixed(rng, rows=400):
    X = pd.DataFrame(
        {
            "age": rng.integers(20, 70, rows),
            "city": pd.Categorical(rng.choice(["Oslo", "Rome", "Lima"], rows, p=[0.5, 0.3, 0.2])),
            "member": rng.random(rows) < 0.15,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=rows), "D"),
            "income": np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(10, 1, rows)),
        }
    )
    return X, (X["age"] - 45) / 10 + 1.5 * (X["city"] == "Rome") + X["member"]


def test_each_effect_is_the_change_in_predict_proba(rng):
    X, logits = mixed(rng)
    svc = BayesianSVC(random_state=rng).fit(X, rng.random(400) < expit(logits))
    table = svc.effects()
    assert set(table.index) == {"age", "city=Rome", "city=Lima", "member", "joined", "income", "income is empty"}
    assert (table.index[0], table["change"]["member"]) == ("age", "False → True")
    ends = X["age"].quantile([0.1, 0.9], interpolation="nearest")
    for label, column, values in (("age", "age", ends), ("city=Rome", "city", ("Oslo", "Rome"))):
        start, end = (svc.predict_proba(X.assign(**{column: value}))[:, 1].mean() for value in values)
        assert table["mean"][label] == pytest.approx(end - start, abs=1e-4)
        assert 0 < table["low"][label] < end - start < table["high"][label]
    assert svc.effects(columns={"city": ("Rome", "Oslo")})["mean"].item() == pytest.approx(-table["mean"]["city=Rome"])
    for columns, message in ((["town"], "no column 'town'"), ({"city": ("Rome", "Bern")}, "no category 'Bern'")):
        with pytest.raises(ValueError, match=message):
            svc.effects(columns=columns)
    assert [x.get_text() for x in plots.effects(svc, "city").get_xticklabels()] == ["Oslo", "Rome", "Lima"]
    assert plots.effects(svc, "joined").lines[0].get_xdata()[-1] <= X["joined"].max()
    assert np.ptp(plots.effects(svc, "age").lines[0].get_ydata()) > 0.9 * table["mean"]["age"]


def test_a_change_is_written_with_enough_digits():
    pairs = (40.681, 40.722), (2002.0, 2018.0), (0.123456, 9.87654), (False, True), (3.0, np.nan)
    written = ["40.681 → 40.722", "2002 → 2018", "0.123 → 9.88", "False → True", "3 → empty"]
    assert [str(Change("x", *pair)) for pair in pairs] == written


def test_a_regressions_effects_are_its_coefficients(rng):
    X, mean = mixed(rng)
    line = BayesianRegression(random_state=rng).fit(X, rng.normal(mean))
    table, beta = line.effects(columns={"age": (30, 40.5), "city": None}), line.summary()
    assert table["mean"]["age"] == pytest.approx(10.5 * line.coef_[0], abs=1e-4)
    assert table["sd"]["city=Rome"] == pytest.approx(beta["sd"]["beta[city=Rome]"], rel=LIMIT / np.sqrt(2000))
    assert not beta.index.str.contains("unseen").any()


def test_intervals_cover_and_a_useless_column_holds_0(rng):
    def proba(X):
        return expit(1.5 * X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] ** 2 / 2 - 0.5)

    population, held = rng.standard_normal((100_000, 4)), []
    truths = [np.diff([proba(np.where(np.eye(4)[j], x, population)).mean() for x in (-0.5, 1)])[0] for j in range(4)]
    for _ in range(30):
        X = rng.standard_normal((300, 4))
        svc = BayesianSVC(inference="ep", draws=500, random_state=rng).fit(X, rng.random(300) < proba(X))
        table = svc.effects(columns={f"x{j}": (-0.5, 1) for j in range(4)}, prob=0.8).sort_index()
        held.append((table["low"] < truths) & (truths < table["high"]))
    assert abs(np.mean(held, axis=0)[:3].mean() - 0.8) < LIMIT * np.sqrt(0.8 * 0.2 / 90)
    assert np.mean(held, axis=0)[3] > 0.8 - LIMIT * np.sqrt(0.8 * 0.2 / 30)


def test_strength_shows_a_column_whose_effect_rises_and_falls(rng):
    table = BayesianSVC("linear", feature_map=phi2, random_state=rng).fit(*datasets.make_circle(300, rng)).effects()
    assert table.index.tolist() == ["x1", "x0"]
    assert table["strength"]["x1"] > 0.3


def test_many_classes_and_wrapped_classifiers(rng):
    X, logits = mixed(rng)
    X, y = X.drop(columns="joined"), np.digitize(logits + rng.normal(0, 0.5, 400), [-0.5, 1])
    wrapper = BayesianCalibratedClassifier(HistGradientBoostingClassifier(max_iter=10), random_state=rng)
    for model in (BayesianSVC(inference="ep", random_state=rng), wrapper):
        means = model.fit(X, y).effects()["mean"]
        assert means["age", "0"] < -0.2 < 0.2 < means["age", "2"]
        np.testing.assert_allclose(means.groupby(level=0).sum(), 0, atol=1e-3)


def test_an_id_that_a_pipeline_drops_has_no_effects(rng):
    X, y = logistic_rows(rng, 100, 1)
    X = pd.DataFrame({"x": X[:, 0], "id": [f"row {i}" for i in range(100)]})
    steps = make_pipeline(make_column_transformer(("passthrough", ["x"])), LogisticRegression())
    table = BayesianCalibratedClassifier(steps, random_state=rng).fit(X, y).effects()
    assert table.index.tolist() == ["x", "id"]
    assert table["strength"]["id"] == 0 < table["low"]["x"]


def test_the_summary_leads_with_effects_which_a_file_keeps_only_with_its_data(rng, tmp_path):
    X, logits = mixed(rng)
    svc = BayesianSVC(random_state=rng).fit(X, pd.Series(rng.random(400) < expit(logits), name="bought"))
    assert svc.summary().index[0].startswith("age: ")
    assert [svc.summary(max_weights=x).index.str.contains("basis").sum() for x in ("auto", 5)] == [0, 5]
    assert "bought" in svc._repr_mimebundle_()["text/html"]
    svc.save(tmp_path / "whole.nc", data=True)
    svc.save(tmp_path / "bare.nc")
    pd.testing.assert_frame_equal(load(tmp_path / "whole.nc").effects(), svc.effects(), atol=1e-6)
    pd.testing.assert_frame_equal(load(tmp_path / "bare.nc").effects(X), svc.effects(), atol=1e-6)
    with pytest.raises(ValueError, match="Effects need X"):
        load(tmp_path / "bare.nc").effects()


@pytest.mark.parametrize("shape", ["tall", "wide", "words"])
def test_a_linear_fit_has_coef_and_intercept(rng, shape):
    X, y = word_rows(rng, 200, 500) if shape == "words" else logistic_rows(rng, 100, 3 if shape == "tall" else 200)
    X = X if shape == "words" else 3 * X + 7
    svc = BayesianSVC("linear", random_state=rng).fit(X, y)
    np.testing.assert_allclose(X @ svc.coef_.T + svc.intercept_, svc.posterior_.at(X).decision_moments[0], atol=1e-6)
    np.testing.assert_allclose(np.exp(svc.predict_log_proba(X)), svc.predict_proba(X))
    assert not hasattr(BayesianSVC("rbf", inference="ep").fit(X[:60], y[:60]), "coef_")
