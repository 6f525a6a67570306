"""`report`: one self-contained HTML page about a fitted estimator."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.pyplot as plt
import pandas as pd
from markupsafe import Markup

from bayes_svm.arrays import Column, Table
from bayes_svm.estimators.base import fitted_posterior
from bayes_svm.estimators.classifier import SigmoidClassifier
from bayes_svm.estimators.regression import BayesianRegression
from bayes_svm.files import PathLike, write_whole
from bayes_svm.reporting import plots
from bayes_svm.reporting.comparison import compare
from bayes_svm.reporting.metrics import interval_coverage


def report(
    estimator: SigmoidClassifier | BayesianRegression,
    path: PathLike,
    X: Table | None = None,
    y: Column | None = None,
    prob: float = 0.95,
) -> None:
    """Write the report. Given held-out X and y, the calibration and the comparison use them."""
    if (X is None) != (y is None):
        raise ValueError("Pass both X and y, or neither.")
    fitted_posterior(estimator).training_for("report")
    trace, named = estimator.posterior_.trace, estimator.posterior_.has_named_weights
    summary = estimator.summary(prob, max_weights=40 if named else 0)
    page: dict[str, Any] = {
        "title": type(estimator).__name__,
        "settings": estimator.settings(),
        "verdict": trace.verdict,
        "prob": prob,
        "summary": summary,
        "hidden": sum(values[0, 0].size for values in trace.posterior.values()) - len(summary),
        "forest": _picture(plots.forest(estimator, prob)) if named else None,
        "trace": None if trace.inference == "ep" else _picture(plots.trace(estimator, prob=prob)),
        "held_out": X is not None,
        "comparison": compare(estimator, X, y, prob),
    }
    if isinstance(estimator, BayesianRegression):
        page["coverage"] = interval_coverage(estimator.posterior_)
        strongest = (abs(estimator.coef_) * estimator.posterior_.column_sds).argmax()
        pictures = {"The fit along its strongest column": plots.regression(estimator, int(strongest), prob)}
    else:
        page["suspects"] = estimator.suspects() if estimator.posterior_.calibration.noise else None
        pictures = {
            "Reliability": plots.reliability(estimator, X, y, prob),
            "Confusion": plots.confusion(estimator, X, y),
        }
        if len(estimator.classes_) == 2:
            pictures["The sigmoid"] = plots.sigmoid(estimator, prob=prob)
    page["calibration"] = {name: _picture(axes) for name, axes in pictures.items()}
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    environment.filters["table"] = _table
    write_whole(path, environment.get_template("report.html.jinja").render(page).encode())


def _table(table: pd.DataFrame) -> Markup:
    return Markup(table.to_html(escape=True, border=0, na_rep="", float_format="{:.4g}".format))


def _picture(drawing: Any) -> str:
    figure, buffer = drawing.figure, io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    plt.close(figure)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
