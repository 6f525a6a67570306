"""The files in format_2/ and their answers were written by releases 0.2.0 and 0.3.0. Never regenerate them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

from bayes_svm import compare, load
from tests.helpers import answers

FIXTURES = Path(__file__).parent / "format_2"


@pytest.mark.parametrize("name", ["learned", "linear", "regression", "platt"])
def test_each_file_opens_whole(name):
    rows, expected = pd.read_csv(FIXTURES / "rows.csv"), np.load(FIXTURES / "answers.npz")
    model = load(FIXTURES / f"{name}.nc")
    np.testing.assert_allclose(answers(model, rows[["x"]] if name == "platt" else rows), expected[name], atol=1e-4)
    if name == "learned":
        assert model.loo().se == pytest.approx(expected["loo"], rel=1e-4)
    if name != "linear":  # It was saved without its data.
        assert len(compare(model).predictions) == len(rows)


@pytest.mark.parametrize("inference", ["ep", "mh"])
def test_a_model_on_words_opens_whole(inference):
    model, expected = load(FIXTURES / f"words_{inference}.nc"), np.load(FIXTURES / "words.npz")
    np.testing.assert_allclose(answers(model, expected["X"]), expected[inference], atol=1e-4)
    np.testing.assert_allclose(model.summary()["mean"], expected[f"{inference}_summary"], atol=1e-6)


def test_a_student_t_regression_opens_whole():
    model, expected = load(FIXTURES / "student.nc"), np.load(FIXTURES / "student.npz")
    np.testing.assert_allclose(answers(model, pd.read_csv(FIXTURES / "rows.csv")), expected["answers"], atol=1e-6)
    np.testing.assert_allclose(model.effects()["mean"], expected["effects"], atol=1e-6)
    assert (model.loo().elpd, model.posterior_.target) == (pytest.approx(expected["loo"]), "size")


def test_a_model_of_audited_votes_opens_whole():
    model, expected = load(FIXTURES / "votes.nc"), np.load(FIXTURES / "votes.npz")
    np.testing.assert_allclose(answers(model, pd.read_csv(FIXTURES / "rows.csv")), expected["answers"], atol=1e-6)
    np.testing.assert_allclose(model.annotators_, expected["annotators"])
    np.testing.assert_allclose(model.consensus_proba_, expected["consensus"])


def test_a_wrapped_classifiers_error_opens_whole():
    rows, expected = pd.read_csv(FIXTURES / "rows.csv")[["x"]], np.load(FIXTURES / "votes.npz")
    model = load(FIXTURES / "wrapped.nc", estimator=GaussianNB().fit(rows, expected["labels"]))
    np.testing.assert_allclose(answers(model, rows), expected["wrapped"], atol=1e-6)


def test_a_model_of_a_text_column_opens_whole():
    model, rows = load(FIXTURES / "text.nc"), {"note": ["fever w1", "rested", "unheard"], "dose": [0.5, 0.5, 2.0]}
    np.testing.assert_allclose(answers(model, pd.DataFrame(rows)), np.load(FIXTURES / "text.npz")["answers"], atol=1e-4)
    assert model.posterior_.file_style["decimal_marks"] == {"dose": ","}
