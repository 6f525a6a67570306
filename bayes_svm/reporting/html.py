"""`report`: one self-contained HTML page about a fitted estimator."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.pyplot as plt
import pandas as pd
from markupsafe import Markup

from bayes_svm.arrays import Table
from bayes_svm.estimators.regression import BayesianRegression
from bayes_svm.files import PathLike, write_whole
from bayes_svm.reporting import plots
from bayes_svm.reporting.comparison import compare
from bayes_svm.reporting.metrics import interval_coverage


def report(estimator: Any, path: PathLike, X: Table = None, y: Table = None, prob: float = 0.95) -> None:
    """Write the report. Given held-out X and y, the calibration and the comparison use them."""
    if (X is None) != (y is None):
        raise ValueError("Pass both X and y, or neither.")
    regression = isinstance(estimator, BayesianRegression)
    named = estimator._weights_have_names
    summary = estimator.summary(prob, max_weights=40 if named else 0)
    page: dict[str, Any] = {
        "title": type(estimator).__name__,
        "settings": estimator.settings(),
        "verdict": estimator.verdict_,
        "prob": prob,
        "summary": summary,
        "hidden": sum(values[0, 0].size for values in estimator._trace.posterior.values()) - len(summary),
        "forest": _picture(plots.forest(estimator, prob)) if named else None,
        "trace": None if estimator._trace.attrs["inference"] == "ep" else _picture(plots.trace(estimator, prob=prob)),
        "held_out": X is not None,
        "comparison": compare(estimator, X, y, prob),
        "suspects": estimator.suspects() if getattr(estimator, "noise", None) else None,
    }
    if regression:
        page["coverage"] = interval_coverage(estimator)
        clearest = (abs(estimator.coef_) * estimator._X.std(axis=0)).argmax()
        pictures = {"The fit along its strongest column": plots.regression(estimator, int(clearest), prob)}
    else:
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
