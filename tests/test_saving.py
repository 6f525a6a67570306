import datetime as dt
import enum
import os
import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import arviz as az
import h5netcdf
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures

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
    plots,
    report,
)
from bayes_svm.data import preparation
from bayes_svm.persistence import container
from bayes_svm.svm import expansion
from bayes_svm.svm.mode import ModeNotFoundError
from tests.helpers import answers, logistic_rows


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


each_model = pytest.mark.parametrize(
    ("model", "classes"),
    [
        (BayesianSVC(noise=Relabel(), basis_size=12), 2),
        (BayesianSVC("linear", feature_map=phi2, class_weight={"no": 2}), 2),
        (BayesianSVC("poly", inference="ep", basis_size=8, noise=Flip([0.1, 0.0, 0.2])), 3),
        (BayesianPlatt(Flip(0.1)), 3),
        (BayesianRegression(), 2),
    ],
)


def fitted(rng, model, classes):
    X, y = labelled(rng, classes)
    y = X.sum(axis=1) + (y == "no") if isinstance(model, BayesianRegression) else y
    return model.set_params(random_state=0).fit(X, y, rng.uniform(0.5, 2, 60)), X, y


def stored_arrays(path):
    return {
        f"{node.path}/{name}": x.values for node in xr.load_datatree(path).subtree for name, x in node.variables.items()
    }


def rewrite(path, changes):
    idata, fields = container.unpack(container.read(path)[0])
    container.write(path, idata, fields | changes)


@each_model
def test_a_model_comes_back_whole(rng, path, model, classes):
    model, X, _ = fitted(rng, model, classes)
    model.save(path, data=True)
    loaded = load(path)
    np.testing.assert_array_equal(answers(loaded, X), answers(model, X))
    assert loaded.get_params() == model.get_params()
    assert loaded.idata_.identical(model.idata_)
    assert repr(compare(loaded)) == repr(compare(model))
    if getattr(model, "noise", None):
        pd.testing.assert_frame_equal(loaded.suspects(), model.suspects())
        assert loaded.loo().elpd == pytest.approx(model.loo().elpd)
    assert az.from_netcdf(path).posterior.equals(model.idata_.posterior)
    # The schema's page lists every field.
    page = (Path(__file__).parents[1] / "docs" / "model-file.md").read_text()
    fields = container.unpack(container.read(path)[0])[1]
    assert not [name for name in fields if f"`{re.sub(r'[.][0-9]+[.]', '.N.', name)}`" not in page]


@each_model
def test_by_default_a_file_predicts_and_summarises_without_the_data(rng, path, tmp_path, model, classes):
    model, X, y = fitted(rng, model, classes)
    model.idata_["observed_data"] = xr.DataTree(xr.Dataset({"x": ("row", X["a/b"].to_numpy())}))
    model.save(path)
    loaded = load(path)
    np.testing.assert_array_equal(answers(loaded, X), answers(model, X))
    pd.testing.assert_frame_equal(loaded.summary(max_weights=40), model.summary(max_weights=40))
    assert loaded.summary().attrs == model.summary().attrs
    assert loaded.settings() == model.settings()
    assert model.verdict_ in loaded._repr_mimebundle_()["text/html"]
    if not isinstance(model, BayesianPlatt):
        np.testing.assert_equal(loaded.map_, model.map_)
        assert plots.forest(loaded).lines
    assert not [name for name, x in stored_arrays(path).items() if 60 in x.shape]
    assert not [name for name in xr.load_datatree(path)["bayes_svm"].attrs if "training" in name]
    calls = [loaded.to_pymc, lambda: compare(loaded, X, y), lambda: report(loaded, tmp_path / "report.html")]
    calls = [*calls[classes > 2 :], lambda: loaded.save(path, data=True)]
    if getattr(model, "noise", None):
        calls += [loaded.loo, loaded.suspects, lambda: loaded.label_error_proba_, lambda: plots.confusion(loaded)]
    for call in calls:
        with pytest.raises(ValueError, match="needs the training data.*data=True"):
            call()
    loaded.save(path)
    np.testing.assert_array_equal(answers(load(path), X), answers(model, X))


@pytest.mark.parametrize("data", [False, True])
@pytest.mark.parametrize("kind", ["map", "wrapped", "text"])
def test_no_cell_or_index_reaches_the_file_unless_asked_for(rng, path, kind, data):
    X, y = logistic_rows(rng, 60)
    X = pd.DataFrame(X, [f"patient-{i}" for i in range(60)])
    if kind == "text":
        X = pd.Series([f"secret {'good' if label else 'bad'} note {i}" for i, label in enumerate(y)], X.index)
    steps = [TfidfVectorizer()] * (kind == "text") + [LogisticRegression()]
    model = BayesianCalibratedClassifier(make_pipeline(*steps))
    model = BayesianSVC("linear", feature_map=np.abs, standardize=False) if kind == "map" else model
    model.fit(X, y).save(path, data=data)
    content = path.read_bytes()
    assert (b"patient-3" in content) == data
    assert b"secret" not in content
    if kind != "text":
        cells = np.abs(X.to_numpy().ravel())
        found = any(cell.tobytes() in content or repr(float(cell)).encode() in content for cell in cells)
        assert found == data


@pytest.mark.parametrize(("classes", "options"), [(2, {}), (3, {"basis_size": 20, "inference": "ep", "C": 1e-6})])
def test_a_wide_linear_model_keeps_no_landmark(rng, path, classes, options):
    X = rng.standard_normal((30, 100))
    model = BayesianSVC("linear", standardize=False, **options).fit(X, np.arange(30) % classes)
    model.save(path)
    new = np.r_[X, rng.standard_normal((5, 100))]
    np.testing.assert_allclose(answers(load(path), new), answers(model, new), atol=1e-9)
    landmarks = np.vstack([x for name, x in stored_arrays(path).items() if "landmarks" in name])
    assert np.abs(landmarks @ (X / np.linalg.norm(X, axis=1, keepdims=True)).T).max() < 0.9


class Grade(enum.IntEnum):
    LOW, HIGH = 1, 2


LONDON = pd.DatetimeIndex(pd.date_range("2020-03-20", periods=40, tz="dateutil/Europe/London"), freq=None)


@pytest.mark.parametrize(
    "pair",
    [
        pd.cut([1, 9], 2),
        pd.cut(LONDON[[0, 39]], 2),
        pd.Series(LONDON[[0, 39]]),
        pd.Series(pd.to_datetime(["2020", "2021"])),
        pd.Series([dt.date(2020, 1, 1), dt.date(2021, 1, 1)]),
        pd.Series(pd.period_range("2020", periods=2, freq="Q")),
        pd.Series(pd.to_timedelta([1, 2], "D")),
        pd.Series([Decimal("1.1"), Decimal("1.15")]),
        pd.Series([("a", 1), ("a", 2)]),
        pd.Series(list(Grade), dtype=object),
        pd.array([True, False], "boolean"),
        np.array([b"\xff", b"a"]),
        np.array([0.5, 1], np.float16),
        np.array([1, 2**63 + 1], np.uint64),
        np.array(["a", "b"], "T"),
        np.array(["a\0b", "\udcff"], object),
    ],
    ids=lambda pair: type(np.asarray(pair)[0]).__name__,
)
def test_labels_of_any_kind_come_back(rng, path, pair):
    X, y = logistic_rows(rng, 40, 1)
    labels = pair.take(y)
    model = BayesianSVC("linear", C=1, class_weight={np.asarray(labels).tolist()[0]: 1.5}, inference="ep")
    model = model if np.asarray(labels).dtype.kind not in "mM" else model.set_params(class_weight=None)
    model.fit(X, labels).save(path)
    loaded = load(path)
    assert loaded.predict(X).dtype == model.predict(X).dtype
    assert loaded.predict(X).tolist() == model.predict(X).tolist()
    assert loaded.class_weight == model.class_weight


@pytest.mark.parametrize(
    "index",
    [
        LONDON,
        LONDON.tz_convert("Asia/Tokyo").rename(("when", 1)),
        LONDON.tz_convert(dt.timezone(dt.timedelta(hours=-3.5))),
        LONDON.tz_localize(None).to_period("D"),
        pd.IntervalIndex.from_arrays(LONDON, LONDON + pd.Timedelta("1h")),
        pd.CategoricalIndex(pd.cut(np.arange(40), 3)),
        pd.Index([True, False, None, True] * 10, dtype="boolean"),
        pd.Index([1, None] * 20, dtype="Int64"),
        pd.Index(["a", None] * 20),
        pd.Index([1, "a", 2.5, (1, 2)] * 10, tupleize_cols=False),
        pd.MultiIndex.from_arrays([LONDON, pd.Categorical(list("ba") * 20, ["b", "a"], ordered=True)]),
        pd.RangeIndex(100, 20, -2, name="n"),
    ],
    ids=lambda index: str(index.dtype)[:12],
)
def test_an_index_of_any_kind_comes_back(rng, path, index):
    X, y = logistic_rows(rng, 40, 1)
    BayesianPlatt(Flip(0.1)).fit(pd.Series(X[:, 0], index), y).save(path, data=True)
    pd.testing.assert_index_equal(load(path).label_error_proba_.index, index, exact=True)


def test_objects_of_the_users_own_come_back_as_text(rng, path):
    X, y = logistic_rows(rng, 40, 1)
    with pytest.warns(UserWarning, match="Path is saved as its text"):
        BayesianPlatt().fit(X, np.array([Path("a"), Path("b")])[y]).save(path)
    assert load(path).classes_.tolist() == ["a", "b"]


def test_a_model_whose_mode_is_not_found_is_still_saved(rng, path, monkeypatch):
    def fail(problem):
        raise ModeNotFoundError

    monkeypatch.setattr(expansion, "find_mode", fail)
    BayesianSVC("linear").fit(*labelled(rng)).save(path)
    with pytest.raises(ValueError, match="mode was not found"):
        _ = load(path).map_


def test_fields_from_a_later_release_do_no_harm_unless_it_says_so(rng, path):
    model, X, _ = fitted(rng, BayesianRegression(), 2)
    model.save(path)
    rewrite(path, {"later.array": np.ones(3), "later.flag": True, "parameters": {"draws": 7, "later": 1}})
    with h5netcdf.File(path, "a") as file:
        file["bayes_svm"].attrs["comment"] = "Not JSON."
    np.testing.assert_array_equal(answers(load(path), X), answers(model, X))
    assert load(path).draws == 7
    rewrite(path, {"requires": ["a later likelihood"]})
    with pytest.raises(ValueError, match="needs a later likelihood.*Upgrade"):
        load(path)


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
    monkeypatch.setattr(preparation, "DENSE_FLOATS", 0)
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


@pytest.mark.parametrize("kind", ["categories", "codes", "text", "sparse"])
def test_another_fit_of_the_same_class_is_refused(rng, path, kind):
    def fit():
        X, y = logistic_rows(rng, 60)
        town, first = np.arange(60) % 3, make_column_transformer((OneHotEncoder(), [0]), remainder="passthrough")
        if kind == "categories":
            flags = pd.array(X[:, 1] > 0, "boolean")
            X = pd.DataFrame({"town": np.array(list("abc"))[town], "x": X[:, 0], "flag": flags})
        elif kind == "codes":
            X = np.column_stack([town + 7, X])
        elif kind == "text":
            X, first = [f"a {'good' if x > 0 else 'bad'} film" for x in X[:, 0]], TfidfVectorizer()
        else:
            X, first = sparse.csr_matrix(X), "passthrough"
        return BayesianCalibratedClassifier(make_pipeline(first, LogisticRegression())).fit(X, y), X

    (model, X), (other, _) = fit(), fit()
    model.save(path)
    np.testing.assert_array_equal(answers(load(path, estimator=model.estimator_), X), answers(model, X))
    with pytest.raises(ValueError, match="predicts differently"):
        load(path, estimator=other.estimator_)


def test_bad_files_get_clear_errors(rng, path):
    model = BayesianSVC("linear").fit(*labelled(rng))
    model.save(path)
    whole = path.read_bytes()
    flipped = whole.replace(model.idata_.posterior.A.values[0, :2].tobytes(), bytes(16))
    renamed, retyped = whole.replace(b'"yes"', b'"yet"'), whole.replace(b"Converged:", b"Converges:")
    for content in (whole[: len(whole) // 2], whole[:-10], flipped, renamed, retyped, b"", b"a,b\n1,2\n"):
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
