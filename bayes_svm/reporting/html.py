"""`report`: one self-contained HTML page about a fit, for a reader who was not there."""

import base64
import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import matplotlib.pyplot as plt
import pandas as pd
import xarray as xr
from markupsafe import Markup

from bayes_svm.arrays import Column, Table
from bayes_svm.data.checks import row_count, target_name
from bayes_svm.data.typical import FEW_COLUMNS, has_few_columns, typical_rows
from bayes_svm.explaining.averages import Averages, Effects, leading
from bayes_svm.explaining.changes import in_words
from bayes_svm.files import PathLike, write_whole
from bayes_svm.mcmc import summaries
from bayes_svm.reporting import cautions, plots
from bayes_svm.reporting.comparison import compare
from bayes_svm.reporting.fitted import Fitted
from bayes_svm.reporting.forecasts import UnscoredError, check_both_or_neither
from bayes_svm.reporting.metrics import performance
from bayes_svm.reporting.plots.checks import draw_confusion, draw_reliability, draw_residuals
from bayes_svm.reporting.plots.influence import draw_curve, draw_effects
from bayes_svm.reporting.sampled import Sampled
from bayes_svm.reporting.subjects import Fit, Subject, effects_of, forecasts_of

if TYPE_CHECKING:
    import pymc as pm

CURVES, NAMED_COLUMNS, SHOWN_PARAMETERS = 4, 30, 60  # More would bury what matters.

type Page = dict[str, Any]  # What the template reads. It leaves out any section that has nothing here.


def report(
    estimator: Fit,
    path: PathLike,
    X: Table | None = None,
    y: Column | None = None,
    prob: float = 0.95,
    model: "pm.Model | None" = None,
) -> None:
    """Write one HTML page: what is predicted from what, how well, which columns matter and what to beware of.

    Parameters
    ----------
    estimator : a fitted estimator, a Pipeline that ends in one, or a DataTree. Of that it shows the parameters
        and diagnostics, and given its `model`, how well it predicts
    path : the file to write
    X, y : held-out rows, of shape (rows, columns) and (rows,). None uses the training rows, each left out
    prob : the mass of each interval
    model : the PyMC model that a DataTree was sampled from
    """
    check_both_or_neither(X, y)
    summaries.check_prob(prob)
    page: Page = {"prob": prob, "held_out": X is not None and row_count(X), "cautions": [], "few_columns": FEW_COLUMNS}
    if isinstance(estimator, xr.DataTree):
        _add_tree(page, estimator, prob)
        if model is None and X is not None:
            raise ValueError("Scoring a DataTree on X and y needs its model. Pass that too, as model=...")
        if model is not None:
            _add_performance(page, Sampled(estimator, model), X, y, prob)
    else:
        _add_estimator(page, Fitted.of(estimator), X, y, prob)
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    environment.filters["table"] = _table
    write_whole(path, environment.get_template("report.html.jinja").render(page).encode())


def _add_estimator(page: Page, fitted: Fitted, X: Table | None, y: Column | None, prob: float) -> None:
    estimator, posterior = fitted.estimator, fitted.posterior
    posterior.training_for("report")
    trace, target = posterior.trace, fitted.target or target_name(y)
    steps = [", ".join(type(x).__name__ for _, x in pipeline.steps) for pipeline in fitted.steps[::-1]]
    summary = estimator.summary(prob, "auto" if posterior.has_named_weights else 0)
    page |= {
        "title": f"Predicting {target}" if target else f"{type(estimator).__name__} report",
        "method": " after ".join([type(estimator).__name__, *steps]),
        "predicted": posterior.describe(),
        "settings": estimator.settings(),
        "verdict": trace.verdict.text,
        "failed": trace.verdict.failed,
        "summary": summary,
        "hidden": sum(values[0, 0].size for values in trace.posterior.values()) - len(summary),
        "forest": _picture(plots.forest(estimator, prob)) if posterior.has_named_weights else None,
        "trace": None if trace.inference == "ep" else _picture(plots.trace(estimator, prob=prob)),
        "comparison": compare(estimator, None if X is None else fitted.transformed(X), y, prob),
    }
    # A Pipeline's own columns are known only from X, as are those of a file that kept no sample of its rows.
    rows = X if X is not None and (fitted.steps or posterior.typical_rows is None) else None
    sample = posterior.typical_rows if rows is None else typical_rows(rows)
    averages = fitted.averages(rows) if has_few_columns(sample) else None
    columns = list(averages.features if averages else getattr(estimator, "feature_names_in_", ()))
    page |= {
        "columns": columns[:NAMED_COLUMNS],
        "column_count": len(columns) or getattr(estimator, "n_features_in_", 0),
    }
    if averages:
        effects = effects_of(fitted, rows)
        _add_effects(page, effects, averages, target, prob)
    _add_performance(page, fitted, X, y, prob)
    page["cautions"] += [*posterior.notes(), *(cautions.of_columns(averages) if averages else ())]
    if fitted.steps and X is None:
        page["cautions"].insert(
            0, "The pipeline's earlier steps saw every row. If one learned from y, these scores flatter it."
        )
    if fitted.classes is None:
        page["outliers"] = estimator.outliers()
    else:
        page["suspects"] = estimator.suspects() if posterior.calibration.noise else None
        if posterior.panel:
            page["annotators"] = _picture(plots.annotators(estimator, prob=prob))
        page["sigmoid"] = _picture(plots.sigmoid(estimator, prob=prob)) if len(fitted.classes) == 2 else None


def _add_effects(page: Page, effects: Effects, averages: Averages, target: str | None, prob: float) -> None:
    page["all_effects"] = table = effects.table(prob)
    page["effects"] = leading(table).drop(columns="sd").set_index("column").rename_axis(None)
    page["effects_picture"] = _picture(draw_effects(table, effects.outputs, target, prob))
    strongest = leading(table)["column"].unique()[:CURVES]
    page["curves"] = {name: _picture(draw_curve(averages, name, target, prob)) for name in strongest}


def _add_performance(page: Page, subject: Subject, X: Table | None, y: Column | None, prob: float) -> None:
    try:
        forecasts, classes = forecasts_of(subject, X, y), subject.classes
    except UnscoredError as error:
        page["cautions"].append(str(error))
        return
    page["scores"] = scores = performance(forecasts, prob)
    if classes is None:
        pictures = {"Errors against predictions": draw_residuals(forecasts, subject.target)}
    else:
        pictures = {
            "Reliability": draw_reliability(forecasts, classes, prob),
            "Confusion": draw_confusion(forecasts, classes),
        }
    page["checks"] = {name: _picture(axes) for name, axes in pictures.items()}
    names = [] if classes is None else [str(name) for name in classes]
    page["cautions"] += cautions.of_forecasts(forecasts, scores, names, page.get("all_effects"))


def _add_tree(page: Page, idata: xr.DataTree, prob: float) -> None:
    posterior = idata["posterior"]
    shown = summaries.with_clearest_weights(idata, SHOWN_PARAMETERS // 2)["posterior"].to_dataset()
    names = [str(name) for name, values in shown.items() if values[0, 0].size <= SHOWN_PARAMETERS]
    summary = summaries.summary(xr.DataTree.from_dict({"posterior": shown}), prob, names) if names else pd.DataFrame()
    observed = ", ".join(map(str, idata["observed_data"].data_vars)) if "observed_data" in idata.children else None
    coords = {dim: values for node in idata.subtree for dim, values in node.indexes.items()}
    columns = list(coords.get("column", coords.get("feature", [])))
    page |= {
        "title": "A posterior",
        "method": f"PyMC model with {posterior.sizes['chain']} chains of {posterior.sizes['draw']:,} draws",
        "predicted": "y" if observed == "hinge" else observed,
        "columns": columns[:NAMED_COLUMNS],
        "column_count": len(columns),
        "verdict": posterior.attrs.get("verdict"),
        "failed": posterior.attrs.get("convergence") == "not converged",
        "summary": summary,
        "hidden": sum(values[0, 0].size for values in posterior.data_vars.values()) - len(summary),
        "forest": _picture(plots.forest(idata, prob)),
        "trace": _picture(plots.trace(idata, names or None, prob)),
    }


def _table(table: pd.DataFrame) -> Markup:
    return Markup(table.to_html(escape=True, border=0, na_rep="", float_format=in_words))


def _picture(drawing: Any) -> str:
    figure, buffer = drawing.figure, io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    plt.close(figure)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
