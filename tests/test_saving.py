import os
import subprocess
import sys
from pathlib import Path

import arviz as az
import h5netcdf
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import KFold
from sklearn.preprocessing import PolynomialFeatures

from bayes_svm import (
    BayesianCalibratedClassifier,
    BayesianPlatt,
    BayesianRegression,
    BayesianSVC,
    Flip,
    Relabel,
    compare,
    load,
    phi2,
)
from bayes_svm.estimators import svc as svc_module
from tests.helpers import logistic_rows

FIXTURES = Path(__file__).parent / "format_1"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.nc"


def labelled(rng, classes=2):
    X, y = logistic_rows(rng, 60)
    index = pd.MultiIndex.from_arrays(
        [pd.date_range("2020", periods=60, tz="UTC"), list("abc") * 20], names=["at", None]
    )
    y[: 20 * (classes - 2)] = 2
    return pd.DataFrame(X, index, ["größe", "a/b", "<c>"]), np.array(["no", "yes", "?"])[y]


def answers(model, X):
    if isinstance(model, BayesianRegression):
        return np.column_stack([model.predict(X), model.predict_interval(X)])
    return np.dstack([model.predict_proba(X), model.predict_proba_interval(X)])


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (BayesianSVC(noise=Relabel()), 2),
        (BayesianSVC("linear", feature_map=phi2, class_weight={"no": 2}), 2),
        (BayesianSVC("poly", inference="ep", noise=Flip([0.1, 0.0, 0.2])), 3),
        (BayesianPlatt(Flip(0.1)), 3),
        (BayesianRegression(), 2),
    ],
)
def test_a_model_comes_back_whole(rng, path, model, classes):
    X, y = labelled(rng, classes)
    model.set_params(random_state=0).fit(X, X.sum(axis=1) + (y == "no") if isinstance(model, BayesianRegression) else y)
    model.save(path)
    loaded = load(path)
    np.testing.assert_array_equal(answers(loaded, X), answers(model, X))
    assert loaded.get_params() == model.get_params()
    assert loaded.idata_.identical(model.idata_)
    assert repr(compare(loaded)) == repr(compare(model))
    if getattr(model, "noise", None):
        pd.testing.assert_frame_equal(loaded.suspects(), model.suspects())
    assert az.from_netcdf(path).posterior.equals(model.idata_.posterior)


def test_predictions_are_identical_in_a_new_process(rng, path, tmp_path):
    X, y = labelled(rng)
    model = BayesianSVC().fit(X, y)
    model.save(path)
    X.to_pickle(tmp_path / "X.pkl")
    program = "import bayes_svm, pandas; m = bayes_svm.load('model.nc'); X = pandas.read_pickle('X.pkl'); "
    program += "print(m.predict(X).tolist(), m.predict_proba_interval(X).tolist())"
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert output == f"{model.predict(X).tolist()} {model.predict_proba_interval(X).tolist()}\n"


def test_sparse_rows(rng, path, monkeypatch):
    monkeypatch.setattr(svc_module, "DENSE_FLOATS", 0)
    X = sparse.random_array((30, 200), density=0.1, rng=rng).tocsr()
    model = BayesianSVC(inference="ep").fit(X, np.arange(30) % 2 == 0)
    model.save(path)
    np.testing.assert_array_equal(answers(load(path), X), answers(model, X))


@pytest.mark.parametrize(
    ("model", "argument", "attribute"),
    [
        (BayesianSVC(laplacian_kernel), "kernel", "kernel"),
        (BayesianSVC("linear", feature_map=PolynomialFeatures()), "feature_map", "feature_map_"),
        (BayesianCalibratedClassifier(LogisticRegression(), cv=KFold(3)), "estimator", "estimator_"),
    ],
)
def test_the_users_code_is_passed_again(rng, path, model, argument, attribute):
    X, y = labelled(rng)
    model.fit(X, y).save(path)
    for wrong in (None, np.sin):
        with pytest.raises(ValueError, match=f"load.path, {argument}="):
            load(path, **{argument: wrong})
    np.testing.assert_array_equal(answers(load(path, **{argument: getattr(model, attribute)}), X), answers(model, X))


def test_other_code_of_the_same_name_is_refused(rng, path):
    X, y = labelled(rng)
    BayesianSVC("linear", feature_map=lambda X: X**2).fit(X.set_axis(pd.interval_range(0, 60)), y).save(path)
    assert len(load(path, feature_map=lambda X: X * X).predict(X)) == 60
    with pytest.raises(ValueError, match="predicts differently"):
        load(path, feature_map=lambda X: X**3)


def test_bad_files_get_clear_errors(rng, path):
    model = BayesianSVC("linear").fit(*labelled(rng))
    model.save(path)
    whole = path.read_bytes()
    flipped = whole.replace(model.idata_.posterior.A.values[0, :2].tobytes(), bytes(16))
    for content in (whole[: len(whole) // 2], whole[:-10], flipped, b"", b"a,b\n1,2\n"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="truncated or damaged"):
            load(path)
    model.idata_.to_netcdf(path)
    with pytest.raises(ValueError, match="not a model saved by bayes_svm"):
        load(path)
    path.write_bytes(whole)
    with h5netcdf.File(path, "a") as file:
        file["bayes_svm"].attrs["format_version"] = 99
    with pytest.raises(ValueError, match="version 99.*Upgrade"):
        load(path)


def test_a_full_disk_leaves_the_old_file_whole(rng, path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space.*model.nc"):
        BayesianSVC("linear").fit(*labelled(rng)).save(path)
    assert path.read_bytes() == b"old"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("name", ["svc", "linear", "platt", "regression", "calibrated"])
def test_version_1_files_still_open(name):
    """These files and answers were written by release 0.1.0. Never regenerate them."""
    rows = pd.read_csv(FIXTURES / "rows.csv")
    wrapped = LogisticRegression(tol=1e-12).fit(rows[["x"]], rows["label"])
    model = load(FIXTURES / f"{name}.nc", estimator=wrapped)
    X = rows[["x"]] if name == "calibrated" else rows
    np.testing.assert_allclose(answers(model, X), np.load(FIXTURES / "answers.npz")[name], atol=1e-6)
    assert len(compare(model).predictions) == len(rows)
    assert model.to_pymc().free_RVs
