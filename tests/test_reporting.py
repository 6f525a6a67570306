import os
import re
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import expit, ndtr
from sklearn.datasets import make_blobs
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

from bayes_svm import (
    BayesianPlatt,
    BayesianRegression,
    BayesianSVC,
    Flip,
    compare,
    datasets,
    effects,
    models,
    plots,
    predict_interval,
    report,
    sample,
)
from bayes_svm.reporting.forecasts import Forecasts
from bayes_svm.reporting.metrics import performance, probability_scores
from tests.helpers import LIMIT, logistic_rows

MARKUP, FORMULA = "<script>alert(1)</script>", r"$\frac{$"


def legend(ax):
    return {text.get_text() for text in ax.get_legend().get_texts()}


def test_the_comparison_holds_scikit_learns_own_answer(rng):
    X, y = logistic_rows(rng, 300)
    X = pd.DataFrame(X * [1, 5, 0.5], index=np.arange(300) + 1000)
    comparison = compare(BayesianSVC("linear", C=2, standardize=False, random_state=rng).fit(X, y), X, y)
    classic, rows = SVC(kernel="linear", C=2).fit(X, y), comparison.predictions
    for method in ("SVC", "MAP"):
        np.testing.assert_allclose(comparison.parameters[method][:3], classic.coef_[0], atol=0.02)
    assert comparison.scores["accuracy"]["Bayesian"] == np.mean(rows["Bayesian"] == y)
    differ = rows[["Bayesian", "Platt", "MAP", "SVC"]].nunique(axis=1) > 1
    assert comparison.disagreements.index.tolist() == X.index[differ].tolist()


@pytest.mark.parametrize("kind", ["svc", "platt", "regression"])
def test_the_report_is_whole_and_text_stays_text(rng, tmp_path, kind):
    X, y = logistic_rows(rng, 80)
    X = pd.DataFrame(X, [f"<i>{i}" for i in range(80)], [MARKUP, FORMULA, "c"])
    labels = np.array([FORMULA, MARKUP])[y]
    model = {
        "svc": lambda: BayesianSVC("linear", noise=Flip(), random_state=rng).fit(X, labels),
        "platt": lambda: BayesianPlatt(random_state=rng).fit(X[MARKUP], labels),
        "regression": lambda: BayesianRegression(random_state=rng).fit(X, y),
    }[kind]()
    report(model, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    for html in (page, model._repr_mimebundle_()["text/html"]):
        assert "<script" not in html
        assert "<i>" not in html
        assert "&lt;script&gt;" in html
        assert "Converged" in html
    assert page.count('src="') == page.count('src="data:image/png') >= 3
    assert not plt.get_fignums()


def test_plots_draw_on_the_given_axes(rng):
    X, y = logistic_rows(rng, 100, 2)
    svc = BayesianSVC("linear", noise=Flip(0.1), random_state=rng).fit(X, y)
    line = BayesianRegression(random_state=rng).fit(*datasets.make_line(random_state=rng))
    axes = plt.subplots(7)[1]
    assert "Deterministic SVM" in legend(plots.boundary(svc, X, y, ax=axes[0]))
    assert "MAP" in legend(plots.forest(svc, ax=axes[1]))
    assert {"Plain Platt", "Chang's correction, clipped", "Truth"} < legend(plots.sigmoid(svc, np.tanh, ax=axes[2]))
    assert "OLS" in legend(plots.regression(line, ax=axes[3]))
    assert "Brier" in plots.reliability(svc, X, y, ax=axes[4]).get_title()
    np.testing.assert_allclose(plots.confusion(svc, ax=axes[5]).images[0].get_array().sum(axis=1), 1)
    assert len(plots.suspects(svc, 5, ax=axes[6]).patches) == 5
    assert len(plt.get_fignums()) == 1


def test_many_weights_and_classes_stay_readable(rng):
    X, y = make_blobs(300, 25, centers=15, cluster_std=8, random_state=rng.integers(99))
    svc = BayesianSVC("linear", C=0.1, inference="ep", random_state=rng).fit(X, y)
    assert len(svc.summary()) < 80 < len(svc.summary(max_weights=None))
    panels = plots.trace(svc).axes
    assert {ax.get_gridspec().get_geometry() for ax in panels} == {(8, 2)}
    assert [ax.get_title() for ax in panels[::2]] == [ax.get_title() for ax in panels[1::2]]
    assert len(plots.forest(svc).get_yticks()) == 30
    assert len(plots.confusion(svc).get_yticks()) == 12


def test_metrics_on_known_cases(rng):
    scores = probability_scores(np.tile([0.2, 0.8], (4, 1)), np.array([0, 0, 1, 1]))
    assert scores == pytest.approx({"log loss": -np.log(0.16) / 2, "Brier score": 0.34, "calibration error": 0.3})
    proba, y, weights = rng.integers(1, 10, 300) / 10, rng.integers(2, size=300), rng.uniform(1, 2, 300)
    auc = performance(Forecasts(np.column_stack([1 - proba, proba]), y, weights), 0.95)
    assert auc["value"]["AUC"] == pytest.approx(roc_auc_score(y, proba, sample_weight=weights))


@pytest.mark.parametrize("kind", ["classes", "numbers"])
def test_the_scores_intervals_cover(rng, kind):
    def scores(rows):
        x, z, ones = rng.normal(0, 1.5, rows), rng.standard_normal(rows), np.ones(rows)
        if kind == "numbers":
            return performance(Forecasts(x, x + z, ones, ndtr(z)), 0.95)
        return performance(Forecasts(expit(np.outer(x, [-1, 1])), (ndtr(z) < expit(x)) * 1, ones), 0.95)

    truth = scores(400_000)["value"]
    held = np.mean([(table["low"] < truth) & (truth < table["high"]) for table in map(scores, [200] * 400)], axis=0)
    assert (np.abs(held - 0.95) < LIMIT * np.sqrt(0.95 * 0.05 / 400)).all()


def churn(rng, rows=400):
    X = pd.DataFrame({"months": rng.integers(1, 60, rows), "plan": rng.choice(["basic", "plus"], rows)})
    X["noise"] = rng.standard_normal(rows)
    left = rng.random(rows) < expit(1 - X["months"] / 15 + (X["plan"] == "plus"))
    return X, pd.Series(np.where(left, "yes", "no"), name="churned")


def test_the_report_opens_with_what_a_colleague_asks(rng, tmp_path):
    report(BayesianSVC(random_state=rng).fit(*churn(rng)), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert re.findall("<h[12]>(.*?)<", page) == [
        "Predicting churned",
        "How well it predicts",
        "Which columns matter",
        "What to beware of",
        "Diagnostics",
        "Beside the deterministic fits",
    ]
    assert all(words in page for words in ("months, plan, noise", "churned is yes", "AUC", "basic"))
    assert not any(words in page for words in ("w[basis", "not clearly better", "nearly gives"))


def test_the_report_warns_of_a_leak_and_of_no_signal(rng, tmp_path):
    X, y = churn(rng, 200)
    for rows, words in ((X.assign(refund=y == "yes"), "refund alone"), (X[["noise"]], "not clearly better")):
        report(BayesianSVC(random_state=rng).fit(rows, y), tmp_path / "report.html", prob=0.999)
        assert words in (tmp_path / "report.html").read_text()


def test_everything_works_through_a_pipeline(rng, tmp_path):
    X, y = logistic_rows(rng, 200, 2)
    X = pd.DataFrame(np.exp(X), columns=["dose", "size"])
    pipeline = make_pipeline(FunctionTransformer(np.log), BayesianSVC("linear", random_state=rng)).fit(X, y)
    np.testing.assert_array_equal(
        predict_interval(pipeline, X, 0.9), pipeline[-1].predict_proba_interval(np.log(X), 0.9)
    )
    assert (compare(pipeline, X, y).predictions["Bayesian"] == pipeline.predict(X)).all()
    low, high = (pipeline.predict_proba(X.assign(dose=dose))[:, 1].mean() for dose in (1, 3))
    assert effects(pipeline, X, {"dose": (1, 3)})["mean"]["dose"] == pytest.approx(high - low, abs=1e-4)
    assert plots.boundary(pipeline, X, y).get_xlabel() == plots.effects(pipeline, "dose", X).get_xlabel() == "dose"
    for plot in (plots.forest, plots.trace, plots.sigmoid, plots.reliability, plots.confusion):
        assert plot(pipeline).figure.axes[0].has_data()
    report(pipeline, tmp_path / "report.html", X, y)
    assert "after FunctionTransformer" in (tmp_path / "report.html").read_text()


def test_everything_works_on_a_datatree(rng, tmp_path):
    X, y = logistic_rows(rng, 100, 2)
    X = pd.DataFrame(X, columns=[MARKUP, FORMULA])
    model = models.svm(X, y, C=0.3, sample_weight=np.arange(100) > 9)
    idata = sample(model, random_state=rng)
    assert len(plots.forest(idata).get_yticks()) == 2
    assert "Predicted class changes" in legend(plots.boundary(idata, X, y, model=model))
    confusion = plots.confusion(idata, model=model)
    assert confusion.images[0].get_array().trace() > 1.3
    assert sum(int(text.get_text().split()[0]) for text in confusion.texts) == 90
    assert effects(idata, X, model=model)["low"][MARKUP] > 0
    with pytest.raises(ValueError, match="model="):
        plots.reliability(idata)
    for options in ({}, {"model": model}):
        report(idata, tmp_path / "report.html", **options)
        page = (tmp_path / "report.html").read_text()
        assert ("How well" in page, "<script" in page, "Converged" in page) == (bool(options), False, True)


def test_a_datatree_is_not_scored_on_rows_that_it_cannot_leave_out(rng, tmp_path):
    X, y = rng.standard_normal((60, 8)), rng.integers(2, size=60)
    model = models.svm(X, y, kernel="rbf", C=10, gamma=1.0)
    idata = sample(model, random_state=rng)
    report(idata, tmp_path / "report.html", model=model)
    assert "AUC" not in (page := re.sub('src=".*?"', "", (tmp_path / "report.html").read_text()))
    assert "sway the fit" in page
    pm.set_data({"X": X[::-1]}, model)
    with pytest.raises(ValueError, match="'X' has changed"):
        plots.reliability(idata, model=model)


def test_a_wide_student_t_is_not_flattered(rng):
    X, y = rng.standard_normal((40, 100)), rng.standard_normal(40)
    fit = BayesianRegression(likelihood="student_t", random_state=rng).fit(X, y + 3 * X[:, 0])
    with pytest.raises(ValueError, match="sway the fit"):
        plots.residuals(fit)
    with pytest.warns(UserWarning, match="sway the fit"):
        assert fit.loo().warning


def test_the_boundary_is_where_predict_changes(rng):
    X = rng.standard_normal((2000, 2))
    y = rng.random(2000) < expit(1.2 * X[:, 0] - 3)
    svc = BayesianSVC("linear", random_state=rng).fit(X, y)
    contours = plots.boundary(svc, X, y, extent=(-4, 6, -1, 1)).collections[1]
    line = np.vstack([path.vertices for path in contours.get_paths()])
    assert len(line)
    np.testing.assert_allclose(svc.predict_proba(line), 0.5, atol=0.01)


def test_a_trace_as_the_first_plot_leaves_later_figures_showing():
    """A notebook turns interactive mode on as its first figure is made."""
    code = """
import matplotlib.pyplot as plt
from bayes_svm import BayesianRegression, datasets, plots
make_figure = plt.figure
plt.figure = lambda *given, **options: (plt.ion(), make_figure(*given, **options))[1]
plots.trace(BayesianRegression().fit(*datasets.make_line()))
assert plt.isinteractive()
"""
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | {"MPLBACKEND": "Agg"})
