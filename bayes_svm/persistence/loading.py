"""`load`: an estimator from the named fields of docs/model-file.md. It runs no code from the file."""

from collections.abc import Callable
from inspect import signature
from typing import Any

import numpy as np

from bayes_svm.calibration.annotators.panel import Panel
from bayes_svm.calibration.annotators.voted import Voted
from bayes_svm.calibration.density import SigmoidDensity
from bayes_svm.calibration.fitted import Calibration
from bayes_svm.calibration.jackknife import ScoreErrors
from bayes_svm.calibration.link import Link
from bayes_svm.calibration.posterior import ClassifierPosterior, ScoredRows, SigmoidPosterior
from bayes_svm.calibration.sigmoid import Sigmoid
from bayes_svm.data.encoding import DateColumn, Encoder, NumberColumn, TextColumn
from bayes_svm.data.scores import ScoreReader
from bayes_svm.data.training import RowMap, TrainingRows
from bayes_svm.data.votes import Votes
from bayes_svm.estimators.base import BayesianEstimator
from bayes_svm.estimators.calibrated import BayesianCalibratedClassifier
from bayes_svm.estimators.platt import BayesianPlatt
from bayes_svm.estimators.regression import BayesianRegression
from bayes_svm.estimators.svc import BayesianSVC
from bayes_svm.features.basis import Basis
from bayes_svm.features.kernels import Kernel
from bayes_svm.features.learned import LearnedKernel
from bayes_svm.features.own import OwnKernel, PrecomputedKernel
from bayes_svm.features.reader import ColumnReader
from bayes_svm.features.scaling import Scaler
from bayes_svm.features.text import TextMap
from bayes_svm.files import PathLike
from bayes_svm.mcmc.chains import Draws
from bayes_svm.mcmc.trace import Trace
from bayes_svm.models.noise import Annotators, Channel, Flip, Noise, Relabel
from bayes_svm.persistence import container, format_1, own_code
from bayes_svm.persistence.container import Fields
from bayes_svm.regression.posterior import RegressionPosterior, RegressionRows
from bayes_svm.svm.functions import DecisionFunctions
from bayes_svm.svm.losses import LOSSES
from bayes_svm.svm.posterior import SVMPosterior, SVMRows, joint_trace
from bayes_svm.svm.problem import Hyperparameters, Prior
from bayes_svm.svm.sparse.functions import NamedGaussians, SparseFunctions

type Resolver = Callable[[Any, str], Any]  # From a description of code and the argument of `load` that brings it.

UNDERSTOOD = ("sparse", "leeway", "student_t", "annotators", "text")


class NewerFileError(ValueError):
    """The file needs something that only a later release has."""


def load(path: PathLike, *, kernel: Any = None, feature_map: Any = None, estimator: Any = None) -> Any:
    """Open the estimator that `save` wrote at `path`.

    A file holds no code, so pass again any of your own that the model used.

    Parameters
    ----------
    kernel : the kernel function
    feature_map : the callable, or the fitted transformer (`feature_map_`)
    estimator : the fitted classifier that was wrapped (`estimator_`)
    """
    given = {"kernel": kernel, "feature_map": feature_map, "estimator": estimator}
    tree, version = container.read(path)
    try:
        idata, fields = format_1.migrate(tree) if version == 1 else container.unpack(tree)
        if needs := [name for name in fields.get("requires") or () if name not in UNDERSTOOD]:
            raise NewerFileError(f"{path} needs {', '.join(needs)}, which this release lacks. Upgrade bayes_svm.")
        if "text.column" in fields:
            column, words, idf = (fields[f"text.{name}"] for name in ("column", "words", "idf"))
            given["feature_map"] = TextMap(column, words, idf, _encoder(fields["text.others"]))
        return _estimator(fields, Trace.of_tree(idata), lambda code, name: own_code.resolve(code, name, given[name]))
    except NewerFileError, own_code.OtherCodeError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is truncated or damaged: {error!r}.") from error


def _estimator(fields: Fields, trace: Trace, resolve: Resolver) -> BayesianEstimator:
    kind, build = MODELS[fields["model"]]
    # A parameter that a later release added matters only to a refit.
    parameters = {name: value for name, value in fields["parameters"].items() if name in signature(kind).parameters}
    for name in own_code.PARAMETERS.intersection(parameters):
        parameters[name] = resolve(parameters[name], name)
    if "noise" in parameters:
        parameters["noise"] = _noise(parameters["noise"])
    estimator = kind(**parameters)
    estimator.posterior_ = posterior = build(fields, trace, resolve)
    posterior.encoder, posterior.file_style = _encoder(fields["input.encoder"]), fields.get("input.file_style")
    posterior.target, posterior.typical_rows = fields.get("input.target"), fields.get("training.typical_rows")
    if isinstance(posterior, ClassifierPosterior):
        posterior.has_normal_logits = fields.get("sigmoid.normal_logits", False)
        if "annotators.names" in fields:
            posterior.panel = Panel(*(fields[f"annotators.{name}"] for name in signature(Panel).parameters))
    if "probe.rows" in fields:
        posterior.example_rows = fields["probe.rows"]
        own_code.check_answers(posterior, fields["probe.rows"], fields["probe.answers"])
    return estimator


def _noise(noise: dict[str, Any] | None) -> Noise | None:
    if noise is None:
        return None
    if noise["form"] == "annotators":
        return Annotators(noise["trusted"])
    rate, prior = noise["rate"], noise["prior"]
    return Flip(rate, prior, noise["per_class"]) if noise["form"] == "flip" else Relabel(rate, prior)


def _encoder(columns: list[dict[str, Any]] | None) -> Encoder | None:
    return None if columns is None else Encoder([_encoded_column(column) for column in columns])


def _encoded_column(column: dict[str, Any]) -> NumberColumn | TextColumn:
    kind = TextColumn if "levels" in column else DateColumn if "cycles" in column else NumberColumn
    return kind(**{name: value for name, value in column.items() if name in signature(kind).parameters})


def _column_reader(fields: Fields, resolve: Resolver) -> ColumnReader:
    reader = ColumnReader(resolve(fields["input.feature_map"], "feature_map"))
    if fields["input.count"] is not None:
        reader.n_features_in_ = fields["input.count"]
    if fields["input.names"] is not None:
        reader.feature_names_in_ = fields["input.names"]
    return reader


def _calibration(fields: Fields) -> Calibration:
    channel, classes = None, fields["classes.labels"]
    if "noise.destination" in fields:
        names = "destination", "ceiling", "known_rates", "free_rates", "prior"
        channel = Channel(*(fields[f"noise.{name}"] for name in names))
    increasing, centre, scale = (fields[f"sigmoid.{name}"] for name in ("increasing", "centre", "scale"))
    return Calibration(
        Sigmoid(len(classes), channel, increasing, centre, scale, fields.get("annotators.audited", False)),
        fields["sigmoid.draws"],
        _noise(fields.get("noise.given")),
        classes,
        fields["classes.totals"],
        fields["classes.weights"],
        fields["sigmoid.stretches"],
        fields.get("sigmoid.usual_lead", 0.0),
    )


def _scored_rows(fields: Fields, calibration: Calibration) -> ScoredRows | None:
    if "training.labels" not in fields:
        return None
    scored = (fields[f"training.{name}"] for name in ("scores", "labels", "weights", "verified"))
    row_map = RowMap(fields["training.places"], fields["training.given_weights"], fields["training.index"])
    voted = None
    if "training.votes" in fields:
        audited = calibration.sigmoid.audited
        votes = Votes(fields["training.votes"], calibration.classes, fields["training.annotators"], audited)
        voted = Voted(votes, fields["training.voted_labels"], fields["training.consensus"])
    return ScoredRows(SigmoidDensity(calibration.sigmoid, *scored), row_map, voted=voted)


def _sigmoid_posterior(fields: Fields, trace: Trace, resolve: Resolver) -> SigmoidPosterior:
    calibration, classifier = _calibration(fields), resolve(fields["input.classifier"], "estimator")
    knots = fields.get("errors.scores")
    return SigmoidPosterior(
        trace=trace,
        training=_scored_rows(fields, calibration),
        calibration=calibration,
        class_counts=fields["classes.counts"],
        reader=ScoreReader(calibration.classes, fields["input.probability_floor"], fields["input.names"], classifier),
        errors=None if knots is None else ScoreErrors(knots, fields["errors.variances"]),
    )


def _kernel(fields: Fields, resolve: Resolver) -> Kernel:
    form = resolve(fields["kernel.form"], "kernel")
    kind = (
        OwnKernel if callable(form) else {"learned": LearnedKernel, "precomputed": PrecomputedKernel}.get(form, Kernel)
    )
    names = [name for name in signature(kind).parameters if f"kernel.{name}" in fields]
    return kind(**{name: fields[f"kernel.{name}"] for name in names} | {"form": form})


def _link(fields: Fields) -> Link:
    if "link.weights" not in fields:
        return Link.identity(len(fields["svm.means"]))
    return Link(**{name: fields[f"link.{name}"] for name in signature(Link).parameters if f"link.{name}" in fields})


def _decision_functions(fields: Fields, resolve: Resolver) -> DecisionFunctions:
    kernel, means = _kernel(fields, resolve), fields["svm.means"]
    bases: list[Basis | None] = [
        Basis(kernel, fields[f"basis.{number}.landmarks"], fields[f"basis.{number}.projection"])
        for number in range(fields["basis.count"])
    ] or [None]
    centre, scale, roots = fields["scaler.centre"], fields["scaler.scale"], fields["svm.roots"]
    scaler = Scaler.identity(means.shape[1] - 1) if scale is None else Scaler(centre, scale)
    shared = scaler, bases * (len(means) // len(bases)), fields["svm.temperature"], fields["svm.in_columns"], means
    if "sparse.variances" not in fields:
        return DecisionFunctions(*shared, roots)
    gaussians = None
    if roots is None:
        gaussians = NamedGaussians(fields["sparse.named_means"], fields["sparse.named_roots"], fields["sparse.seed"])
        roots = np.empty((*means.shape, 0), np.float32)
    return SparseFunctions(*shared, roots, fields["sparse.variances"], fields["sparse.named"], gaussians)


def _with_named_draws(trace: Trace, gaussians: NamedGaussians) -> Trace:
    draws = [Draws(values[None], {}) for values in gaussians.draws(trace.size)]
    whole = joint_trace(draws, trace.coords["feature"], False, trace)
    for name, group in trace.tree.children.items():
        if name != "posterior":
            whole.tree[name] = group.copy()
    return whole


def _svm_posterior(fields: Fields, trace: Trace, resolve: Resolver) -> SVMPosterior:
    calibration, training = _calibration(fields), None
    if scored := _scored_rows(fields, calibration):
        density = scored.density
        rows = TrainingRows(
            fields["training.rows"],
            fields.get("training.targets", density.labels),
            fields["training.row_weights"],
            fields["training.left_out_shares"],
            density.verified,
            calibration.class_weights,
            fields.get("training.groups"),
        )
        training = SVMRows(density, scored.row_map, rows, fields["training.label_weights"], voted=scored.voted)
    prior, loss = Prior(fields["svm.intercept_scale"]), LOSSES[fields["svm.loss"]]
    functions = _decision_functions(fields, resolve)
    if isinstance(functions, SparseFunctions) and functions.gaussians:
        trace = _with_named_draws(trace, functions.gaussians)
    posterior = SVMPosterior(
        trace=trace,
        training=training,
        calibration=calibration,
        class_counts=fields["classes.counts"],
        reader=_column_reader(fields, resolve),
        functions=functions,
        link=_link(fields),
        hyperparameters=Hyperparameters(fields["svm.C"], fields["svm.temperature"], prior, loss),
        search_log=fields["svm.search"],
        n_groups=fields.get("svm.group_count"),
    )
    if "svm.modes" in fields:
        posterior.modes = fields["svm.modes"]
    return posterior


def _regression_posterior(fields: Fields, trace: Trace, resolve: Resolver) -> RegressionPosterior:
    training = None
    if "training.response" in fields:
        training = RegressionRows(*(fields[f"training.{name}"] for name in ("rows", "response", "weights", "index")))
    posterior = RegressionPosterior(
        trace=trace,
        training=training,
        reader=_column_reader(fields, resolve),
        mean=fields["regression.mean"],
        prior_scale=fields["regression.prior_scale"],
        sigma_scale=fields["regression.sigma_scale"],
        n_rows=fields["regression.row_count"],
    )
    if "regression.mode" in fields:
        posterior.mode, posterior.column_sds = fields["regression.mode"], fields["regression.column_sds"]
    return posterior


MODELS: dict[str, tuple[Any, Callable[[Fields, Trace, Resolver], Any]]] = {
    "svm": (BayesianSVC, _svm_posterior),
    "platt": (BayesianPlatt, _sigmoid_posterior),
    "calibrated": (BayesianCalibratedClassifier, _sigmoid_posterior),
    "regression": (BayesianRegression, _regression_posterior),
}
