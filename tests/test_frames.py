"""Frames as they come: categories, booleans, dates and empty cells."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from bayes_svm import BayesianCalibratedClassifier, BayesianRegression, BayesianSVC, load, report
from bayes_svm.data.encoding import Encoder
from tests.helpers import answers


def customers(rng, rows=400):
    """Every column matters, the income through being empty and the date through falling on a weekend."""
    frame = pd.DataFrame(
        {
            "plan": rng.choice(["basic", "plus", "pro"], rows),
            "member": rng.random(rows) < 0.5,
            "joined": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(500, size=rows), unit="D"),
            "income": np.where(rng.random(rows) < 0.3, np.nan, rng.lognormal(size=rows)),
        }
    )
    signs = [frame["plan"] == "plus", frame["member"], frame["joined"].dt.day_of_week > 4, frame["income"].isna()]
    logits = 2.5 * np.sum(signs, axis=0) - 3.6
    return frame, logits, rng.random(rows) < expit(logits)


ESTIMATORS = {
    "learned": lambda: BayesianSVC(inference="ep", random_state=0),
    "linear": lambda: BayesianSVC("linear", inference="ep", random_state=0),
    "wrapper": lambda: BayesianCalibratedClassifier(LogisticRegression(solver="newton-cholesky"), random_state=0),
    "regression": lambda: BayesianRegression(random_state=0),
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_kind_of_column_is_used_and_saved(rng, tmp_path, name):
    (frame, logits, y), (new, truth, _) = customers(rng, 900), customers(rng)
    model = ESTIMATORS[name]().fit(frame, logits if name == "regression" else y)
    found = model.predict(new) if name == "regression" else model.decision_function(new)
    assert np.corrcoef(found, truth)[0, 1] > 0.9  # Without any one column it would be at most 0.89.
    assert model.feature_names_in_.tolist() == list(frame)
    model.save(tmp_path / "model.nc")
    loaded = load(tmp_path / "model.nc", estimator=getattr(model, "estimator_", None))
    np.testing.assert_allclose(answers(loaded, new[:9]), answers(model, new[:9]))


def test_polars_and_other_dtypes_give_the_same_numbers(rng):
    frame = customers(rng, 60)[0]
    expected = Encoder.fit(frame).transform(frame)
    polars = pl.DataFrame(
        {
            "plan": pl.Series(frame["plan"].tolist(), dtype=pl.Categorical),
            "member": frame["member"].tolist(),
            "joined": frame["joined"].dt.date.tolist(),
            "income": pl.Series(frame["income"].to_numpy(), nan_to_null=True),
        }
    )
    zoned = frame.assign(joined=frame["joined"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    as_text = frame.assign(joined=frame["joined"].astype(str), income=frame["income"].astype(str).fillna(" "))
    for other in (polars, frame.convert_dtypes(), frame.astype(object), zoned, as_text):
        pd.testing.assert_frame_equal(Encoder.fit(other).transform(other), expected)
    reordered = frame.iloc[:, ::-1].assign(extra="ignored")
    for other in (reordered, frame.to_numpy(), frame.astype(str)):
        pd.testing.assert_frame_equal(Encoder.fit(frame).transform(other), expected)


def test_an_arrow_table_gives_its_names(rng):
    X = pd.DataFrame({"dose": rng.normal(size=40), "town": rng.choice(["Oslo", "Bergen"], 40)})
    model = BayesianRegression(random_state=0).fit(pa.table(X), X["dose"] + rng.normal(size=40))
    assert model.feature_names_in_.tolist() == ["dose", "town"]
    np.testing.assert_array_equal(model.predict(pa.table(X[["town", "dose"]])), model.predict(X))


@pytest.mark.parametrize("form", ["%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y %H:%M", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"])
def test_dates_in_any_form_that_the_column_settles(form):
    dates = pd.DataFrame({"seen": pd.to_datetime(["2025-03-04", "2025-03-29", None])})
    written = dates.apply(lambda cells: cells.dt.strftime(form))
    expected, encoder = Encoder.fit(dates).transform(dates), Encoder.fit(written)
    pd.testing.assert_frame_equal(encoder.transform(written), expected)
    pd.testing.assert_frame_equal(encoder.transform(written[:1]), expected[:1])  # It could not show its order alone.


def test_rarer_columns(rng):
    frame = pd.DataFrame(
        {
            "stay": pd.to_timedelta([12, 36, None], unit="h"),
            "month": pd.period_range("1970-01", periods=3, freq="M"),
            "day": [dt.date(1970, 1, 3), None, dt.date(1970, 1, 5)],
            "smokes": pd.array([True, None, False], "boolean"),
            "children": ["0", "1", "3+"],
            "ward": pd.Categorical([7, 7, None]),
        }
    )
    assert Encoder.fit(frame).transform(frame).iloc[1].to_dict() == {
        **{"stay": 1.5, "stay is empty": 0, "month": 31, "month: cos of week": pytest.approx(np.cos(6 * np.pi / 7))},
        **{"month: sin of week": pytest.approx(np.sin(6 * np.pi / 7)), "day": 3, "day is empty": 1},
        **{"smokes": 0.5, "smokes is empty": 1, "children=0": 0, "children=1": 1, "children=3+": 0},
        **{"children is unseen": 0, "ward=": 0, "ward=7.0": 1, "ward is unseen": 0},
    }


@pytest.mark.parametrize("name", ["learned", "linear", "regression"])
def test_an_unseen_category_widens_the_interval(rng, name):
    frame, logits, y = customers(rng, 900)
    model = ESTIMATORS[name]().fit(frame, logits + rng.normal(size=900) if name == "regression" else y)

    def width(plan):
        bounds = answers(model, frame[:60].assign(plan=plan))[..., -2:]
        return np.ptp(bounds, axis=-1).mean()

    assert width("gold") > 1.2 * max(map(width, ["basic", "plus", "pro"]))


@pytest.mark.parametrize("estimator", [BayesianSVC(), BayesianRegression()])
def test_every_id_and_free_text_is_named_at_once(rng, estimator):
    frame, _, y = customers(rng, 50)
    frame = frame.assign(customer_id=rng.permutation(50), comment=[f"Said {x}" for x in rng.random(50)])
    with pytest.raises(ValueError, match=r"'customer_id' looks like an ID.*'comment' has 50 different texts"):
        estimator.fit(frame, y)


def test_a_linear_models_weights_are_differences_from_the_commonest_category(rng):
    frame = pd.DataFrame({"plan": rng.choice(["basic", "plus", "pro"], 500, p=[0.2, 0.5, 0.3])})
    y = frame["plan"].map({"basic": 1.0, "plus": 3.0, "pro": 7.0}) + rng.standard_normal(500)
    weights = BayesianRegression(random_state=rng).fit(frame, y).summary().loc[["beta[plan=basic]", "beta[plan=pro]"]]
    assert (abs(weights["mean"] - [-2, 4]) < 4 * weights["sd"]).all()
    assert weights["sd"].max() < 0.2


def test_without_an_intercept_every_category_has_a_weight(rng):
    frame = pd.DataFrame({"plan": rng.choice(["basic", "plus", "pro"], 300)})
    means = frame["plan"].map({"basic": 10.0, "plus": 20.0, "pro": 30.0})
    model = BayesianRegression(fit_intercept=False, random_state=rng).fit(frame, means + rng.standard_normal(300))
    np.testing.assert_allclose(model.predict(frame), means, atol=0.5)


def test_rows_in_another_form_are_read_alike():
    frame = pd.DataFrame({"seen": pd.date_range("2024-01-01", periods=4, unit="ns")})
    for other in (frame.to_numpy(), pd.DataFrame(frame.to_numpy())):
        pd.testing.assert_frame_equal(Encoder.fit(frame).transform(other), Encoder.fit(frame).transform(frame))
    empty, spelt = (pd.DataFrame({"town": ["a", "b", missing]}) for missing in (None, "NA"))
    for encoder in map(Encoder.fit, (empty, spelt)):
        pd.testing.assert_frame_equal(encoder.transform(empty), encoder.transform(spelt))
    with pytest.raises(ValueError, match="should hold dates"):
        Encoder.fit(pd.DataFrame({"seen": ["03/04/2024", "04/04/2024"] * 9}))


def test_a_cell_that_is_first_empty_at_prediction(rng, caplog):
    frame, _, y = customers(rng, 100)
    frame = frame.fillna(1.0)
    svc = ESTIMATORS["linear"]().fit(frame, y)
    filled = svc.predict_proba(frame.assign(income=frame["income"].median()))
    np.testing.assert_array_equal(svc.predict_proba(frame.assign(income=np.nan)), filled)
    assert "'income': 100 empty" in caplog.text
    with pytest.raises(ValueError, match="'plan'"):
        svc.predict(frame.drop(columns="plan"))


def test_a_wrapped_pipeline_gets_the_frame_as_it_is(rng):
    frame, _, y = customers(rng)
    own = make_pipeline(make_column_transformer((OneHotEncoder(), ["plan", "member"])), LogisticRegression())
    model = BayesianCalibratedClassifier(own, random_state=rng).fit(frame, y)
    assert model.estimator_.feature_names_in_.tolist() == list(frame)
    assert log_loss(y, model.predict_proba(frame)) < 0.95 * log_loss(y, np.full(len(y), y.mean()))


@pytest.mark.parametrize("name", ["learned", "linear", "regression"])
def test_results_carry_the_users_names(rng, tmp_path, name):
    frame, logits, y = customers(rng, 200)
    model = ESTIMATORS[name]().fit(frame, logits + rng.normal(size=200) if name == "regression" else y)
    report(model, tmp_path / "report.html", frame, logits if name == "regression" else y)
    assert ("plan " if name == "learned" else "plan=p") in (tmp_path / "report.html").read_text()
