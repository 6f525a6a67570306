"""A fitted estimator as the named fields of docs/model-file.md. `loading` reads them back."""

from contextlib import suppress
from dataclasses import asdict, replace
from numbers import Integral
from typing import Any

import xarray as xr

from bayes_svm.calibration.posterior import ClassifierPosterior, SigmoidPosterior
from bayes_svm.data.encoding import Encoder
from bayes_svm.estimators.base import BayesianEstimator
from bayes_svm.features.basis import distinct
from bayes_svm.features.reader import ColumnReader
from bayes_svm.features.text import TextMap
from bayes_svm.files import PathLike
from bayes_svm.mcmc.trace import Trace
from bayes_svm.models.noise import Annotators, Flip, Noise
from bayes_svm.persistence import container, own_code
from bayes_svm.persistence.container import Fields
from bayes_svm.regression.posterior import RegressionPosterior
from bayes_svm.runtime.scope import running
from bayes_svm.svm.mode import ModeNotFoundError
from bayes_svm.svm.posterior import SVMPosterior
from bayes_svm.svm.sparse.functions import SparseFunctions

KERNEL_EXTRAS = ("roughness", "knots", "leeway", "anchor", "self_similarity")


def save(estimator: BayesianEstimator, path: PathLike, data: bool) -> None:
    posterior = estimator.posterior_
    if data:
        posterior.training_for("save(path, data=True)")
    fields: Fields = {"parameters": _parameters(estimator), "input.encoder": _encoder(posterior.encoder)}
    fields |= {"input.target": posterior.target} | ({"training.typical_rows": posterior.typical_rows} if data else {})
    fields["input.file_style"] = posterior.file_style
    with running(estimator.n_jobs):
        match posterior:
            case SVMPosterior():
                fields |= _classifier(posterior, data) | _svm(posterior, data)
            case SigmoidPosterior():
                fields |= _classifier(posterior, data) | _score_reader(posterior)
            case RegressionPosterior():
                fields |= _regression(posterior, data)
    if "annotators.names" in fields:
        fields["requires"] = [*fields.get("requires", ()), "annotators"]
    if isinstance(text := getattr(estimator, "feature_map", None), TextMap):
        fields["requires"] = [*fields.get("requires", ()), "text"]
        fields |= {f"text.{name}": getattr(text, name) for name in ("column", "words", "idf")}
        fields["text.others"] = _encoder(text.others)
    groups = _arviz_groups(posterior.trace, data)
    if "sparse.named_means" in fields:  # They give these draws again.
        groups["posterior"] = xr.DataTree(groups["posterior"].to_dataset().drop_vars(["w", "b"]))
    container.write(path, groups, fields)


def _arviz_groups(trace: Trace, data: bool) -> xr.DataTree:
    """Groups that the user added to `idata_` may hold the observations, so they count as data."""
    # NetCDF's text can hold neither NUL nor half a surrogate pair.
    coords = {
        dim: [name.encode(errors="backslashreplace").decode().replace("\0", "\\0") for name in names]
        for dim, names in trace.coords.items()
    }
    tree = replace(trace, coords=coords).tree
    added = {name: group.copy() for name, group in trace.tree.children.items() if name not in container.DRAW_GROUPS}
    return tree.assign(added) if data else tree


def _parameters(estimator: BayesianEstimator) -> dict[str, Any]:
    parameters = estimator.get_params(deep=False)
    for name, value in parameters.items():
        if name in own_code.PARAMETERS:
            parameters[name] = own_code.describe(value)
        elif name == "noise":
            parameters[name] = _noise(value)
        elif name in ("random_state", "cv") and not isinstance(value, Integral):
            parameters[name] = None  # As objects, these matter only to a refit.
    return parameters


def _noise(noise: Noise | None) -> dict[str, Any] | None:
    if noise is None:
        return None
    if isinstance(noise, Annotators):
        return {"form": "annotators", "trusted": noise.trusted}
    form = {"form": "flip", "per_class": noise.per_class} if isinstance(noise, Flip) else {"form": "relabel"}
    return form | {"rate": noise.rate, "prior": noise.prior}


def _encoder(encoder: Encoder | None) -> list[dict[str, Any]] | None:
    return None if encoder is None else [asdict(column) for column in encoder.columns]


def _column_reader(reader: ColumnReader) -> Fields:
    return {
        "input.count": getattr(reader, "n_features_in_", None),
        "input.names": getattr(reader, "feature_names_in_", None),
        "input.feature_map": own_code.describe(reader.feature_map),
    }


def _score_reader(posterior: SigmoidPosterior) -> Fields:
    reader, errors = posterior.reader, posterior.errors
    return {
        "model": "platt" if reader.classifier is None else "calibrated",
        "input.names": reader.names,
        "input.probability_floor": reader.floor,
        "input.classifier": own_code.describe(reader.classifier),
        "errors.scores": errors and errors.scores,
        "errors.variances": errors and errors.variances,
    }


def _classifier(posterior: ClassifierPosterior, data: bool) -> Fields:
    calibration, sigmoid = posterior.calibration, posterior.calibration.sigmoid
    fields = {
        "classes.labels": calibration.classes,
        "classes.counts": posterior.class_counts,
        "classes.totals": calibration.class_totals,
        "classes.weights": calibration.class_weights,
        "sigmoid.draws": calibration.theta,
        "sigmoid.increasing": sigmoid.increasing,
        "sigmoid.stretches": calibration.stretches,
        "sigmoid.usual_lead": calibration.usual_lead,
        "sigmoid.normal_logits": posterior.has_normal_logits,
        "sigmoid.centre": sigmoid.centre,
        "sigmoid.scale": sigmoid.scale,
    }
    if channel := sigmoid.channel:
        fields |= {
            "noise.given": _noise(calibration.noise),
            "noise.destination": channel.destination,
            "noise.ceiling": channel.ceiling,
            "noise.known_rates": channel.known_rates,
            "noise.free_rates": channel.n_free,
            "noise.prior": channel.prior,
        }
    if panel := posterior.panel:
        fields |= {f"annotators.{name}": value for name, value in vars(panel).items()}
        fields["annotators.audited"] = sigmoid.audited
    if posterior.example_rows is not None:
        rows = own_code.made_up_rows(posterior.example_rows)
        fields |= {"probe.rows": rows, "probe.answers": own_code.answers(posterior, rows)}
    if data and (training := posterior.training):
        fields |= {
            "training.scores": training.density.scores,
            "training.labels": training.density.labels,
            "training.weights": training.density.weights,
            "training.verified": training.density.verified,
            "training.places": training.row_map.place,
            "training.given_weights": training.row_map.weights,
            "training.index": training.row_map.index,
        }
        if voted := training.voted:
            fields |= {
                "training.votes": voted.votes.table,
                "training.annotators": voted.votes.annotators,
                "training.voted_labels": voted.labels,
                "training.consensus": voted.consensus,
            }
    return fields


def _svm(posterior: SVMPosterior, data: bool) -> Fields:
    functions = posterior.functions if data else posterior.functions.without_linear_landmarks()
    hyperparameters, kernel = posterior.hyperparameters, functions.kernel
    bases = [basis for basis in distinct(functions.bases) if basis]
    fields = _column_reader(posterior.reader) | {
        "model": "svm",
        "svm.C": hyperparameters.C,
        "svm.temperature": hyperparameters.temperature,
        "svm.intercept_scale": hyperparameters.prior.intercept_scale,
        "svm.loss": hyperparameters.loss.name,
        "svm.search": posterior.search_log,
        "svm.group_count": posterior.n_groups,
        "svm.in_columns": functions.in_columns,
        "svm.means": functions.means,
        "svm.roots": functions.roots,
        "scaler.centre": functions.scaler.centre,
        "scaler.scale": functions.scaler.scale,
        "kernel.form": own_code.describe(kernel.form),
        "kernel.gamma": kernel.gamma,
        "kernel.degree": kernel.degree,
        "kernel.coef0": kernel.coef0,
        "basis.count": len(bases),
        "link.centre": posterior.link.centre,
        "link.scale": posterior.link.scale,
        "link.weights": posterior.link.weights,
        "link.roots": posterior.link.roots,
        "link.blind_share": posterior.link.blind_share,
        "link.error_scale": posterior.link.error_scale,
    }
    if getattr(kernel, "leeway", 1) != 1:
        fields["requires"] = ["leeway"]
    if isinstance(functions, SparseFunctions):
        fields |= _sparse(functions)
    fields |= {f"kernel.{name}": getattr(kernel, name) for name in KERNEL_EXTRAS if hasattr(kernel, name)}
    for number, basis in enumerate(bases):
        fields |= {f"basis.{number}.landmarks": basis.landmarks, f"basis.{number}.projection": basis.projection}
    with suppress(ModeNotFoundError):  # The loaded model's `map_` then says so, as this one's does.
        fields["svm.modes"] = posterior.modes
    if data and (training := posterior.training):
        fields |= {
            "training.rows": training.rows.Z,
            "training.left_out_shares": training.rows.share,
            "training.row_weights": training.rows.weights,
            "training.groups": training.rows.groups,
            "training.label_weights": training.label_weights,
            "training.targets": training.rows.labels,
        }
    return fields


def _sparse(functions: SparseFunctions) -> Fields:
    fields = {"requires": ["sparse"], "sparse.variances": functions.variances, "sparse.named": functions.named}
    if functions.scaler.is_identity:
        fields |= {"scaler.centre": None, "scaler.scale": None}
    if gaussians := functions.gaussians:
        fields |= {
            "svm.roots": None,
            "sparse.named_means": gaussians.means,
            "sparse.named_roots": gaussians.roots,
            "sparse.seed": gaussians.seed,
        }
    return fields


def _regression(posterior: RegressionPosterior, data: bool) -> Fields:
    fields = _column_reader(posterior.reader) | {
        "model": "regression",
        "regression.mean": posterior.mean,
        "regression.mode": posterior.mode,
        "regression.prior_scale": posterior.prior_scale,
        "regression.sigma_scale": posterior.sigma_scale,
        "regression.row_count": posterior.n_rows,
        "regression.column_sds": posterior.column_sds,
    }
    if posterior.likelihood != "normal":
        fields["requires"] = [posterior.likelihood]
    if data and (training := posterior.training):
        fields |= {
            "training.rows": training.X,
            "training.response": training.y,
            "training.weights": training.weights,
            "training.index": training.index,
        }
    return fields
