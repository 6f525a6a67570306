"""The files in format_1/ and their answers were written by release 0.1.0. Never regenerate them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from bayes_svm import compare, load
from tests.helpers import answers

FIXTURES = Path(__file__).parent / "format_1"


def opened_and_saved_again(name, tmp_path, **code):
    model = load(FIXTURES / f"{name}.nc", **code)
    for data in (True, False):
        model.save(tmp_path / f"{data}.nc", data=data)
    return model, load(tmp_path / "True.nc", **code), load(tmp_path / "False.nc", **code)


@pytest.mark.parametrize("name", ["svc", "linear", "platt", "regression", "calibrated"])
def test_each_estimator_opens_whole(name, tmp_path):
    rows = pd.read_csv(FIXTURES / "rows.csv")
    wrapped = LogisticRegression(tol=1e-12).fit(rows[["x"]], rows["label"])
    models = opened_and_saved_again(name, tmp_path, estimator=wrapped)
    X = rows[["x"]] if name == "calibrated" else rows
    for model in models:
        np.testing.assert_allclose(answers(model, X), np.load(FIXTURES / "answers.npz")[name], atol=1e-6)
    for model in models[:2]:
        assert len(compare(model).predictions) == len(rows)
        assert model.to_pymc().free_RVs


@pytest.mark.parametrize(("name", "convergence"), [("three_classes", "approximate"), ("wide", "not converged")])
def test_bases_weights_and_noise_open_whole(name, convergence, tmp_path):
    expected = np.load(FIXTURES / f"{name}.npz")
    models = opened_and_saved_again(name, tmp_path)
    for model in models:
        np.testing.assert_allclose(answers(model, expected["X"]), expected["answers"], atol=1e-6)
        np.testing.assert_allclose(model.map_["w"], expected["mode"], atol=1e-5)
        settings = model.settings()
        assert settings.pop("loss") == "hinge"
        assert (model.convergence_, repr(settings)) == (convergence, expected["settings"])
    for model in models[:2]:
        np.testing.assert_allclose(model.loo().elpd_i, expected["loo"], atol=1e-6)
        np.testing.assert_allclose(model.label_error_proba_, expected["wrong"], atol=1e-6)


def test_a_file_that_its_own_release_called_damaged_opens():
    """Its index has a dateutil time zone, and its five stored rows a nullable boolean column."""
    expected = np.load(FIXTURES / "zoned.npz")
    index = pd.date_range("2020-03-25", periods=12, tz="dateutil/Europe/London")
    X = pd.DataFrame({"x": expected["x"], "flag": pd.array(expected["x"] > 0, "boolean")}, index)
    model = load(FIXTURES / "zoned.nc")
    np.testing.assert_allclose(answers(model, X), expected["answers"], atol=1e-6)
    pd.testing.assert_index_equal(model.label_error_proba_.index, pd.DatetimeIndex(index, freq=None))
