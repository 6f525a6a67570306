import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.svm import SVC

from bayes_svm import BayesianPlatt, BayesianRegression, BayesianSVC, Flip, compare, datasets, plots, report
from bayes_svm.reporting.metrics import interval_coverage, probability_scores
from tests.helpers import logistic_rows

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
    assert len(plots.trace(svc).axes) == 16
    assert len(plots.forest(svc).get_yticks()) == 30
    assert len(plots.confusion(svc).get_yticks()) == 12


def test_metrics_on_known_cases(rng):
    scores = probability_scores(np.tile([0.2, 0.8], (4, 1)), np.array([0, 0, 1, 1]))
    assert scores == pytest.approx({"log loss": -np.log(0.16) / 2, "Brier score": 0.34, "calibration error": 0.3})
    X = rng.standard_normal((1000, 300))
    covered = interval_coverage(
        BayesianRegression(random_state=rng).fit(X, X[:, 0] + rng.standard_normal(1000)).posterior_
    )
    np.testing.assert_allclose(covered.iloc[:, 0], [0.5, 0.8, 0.95], atol=0.06)
