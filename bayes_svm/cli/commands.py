"""What each subcommand does."""

import logging
import sys
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bayes_svm
from bayes_svm.cli.inputs import new_rows, scores_and_labels, training_data
from bayes_svm.cli.labels import read_noise
from bayes_svm.cli.outputs import check_outputs, to_csv
from bayes_svm.cli.tables import Style
from bayes_svm.data.encoding import Encoder, NumberColumn
from bayes_svm.data.scores import are_probabilities
from bayes_svm.features.basis import distinct
from bayes_svm.features.text import TextMap
from bayes_svm.files import write_whole
from bayes_svm.models.noise import Annotators

log = logging.getLogger("bayes_svm")

SHOWN_ANNOTATORS, SHOWN_SUSPECTS = 20, 10  # They fit on a screen.


def fit(arguments: Namespace) -> None:
    check_outputs([arguments.data], arguments.out, arguments.report, arguments.consensus)
    data, options = training_data(arguments), _sampler_options(arguments)
    model: Any
    if arguments.regression:
        model = bayes_svm.BayesianRegression(likelihood=arguments.likelihood or "normal", **options).fit(data.X, data.y)
    else:
        options |= {"loss": arguments.loss, "feature_map": data.text_map, "noise": read_noise(arguments, data.y)}
        model = bayes_svm.BayesianSVC(arguments.kernel or "auto", **options).fit(data.X, data.y, groups=data.groups)
    _save(model, arguments, data.style)


def calibrate(arguments: Namespace) -> None:
    check_outputs([arguments.data], arguments.out, arguments.report, arguments.consensus)
    data = scores_and_labels(arguments)
    encoder = Encoder([NumberColumn(name, None) for name in arguments.score])
    columns = encoder.transform(data.X)
    score_type = arguments.score_type or ("probability" if are_probabilities(np.asarray(columns)) else "margin")
    log.info("Each score is read as a %s.", score_type)
    model = bayes_svm.BayesianPlatt(read_noise(arguments, data.y), score_type, **_sampler_options(arguments))
    model.fit(columns, data.y).posterior_.encoder = encoder
    if len(arguments.score) > 1:
        pairs = zip(model.posterior_.reader.names, model.classes_.tolist(), strict=True)  # type: ignore[arg-type]
        log.info("The score columns are read as %s.", ", ".join(f"{column!r} for {name!r}" for column, name in pairs))
    _save(model, arguments, data.style)


def predict(arguments: Namespace) -> None:
    check_outputs([arguments.data, arguments.model], arguments.out)
    model = bayes_svm.load(arguments.model)
    X, kept = new_rows(model, arguments)
    model.posterior_.encoder = None  # X is encoded already.
    if isinstance(model, bayes_svm.BayesianRegression):
        columns = {"prediction": model.predict(X)}
        for prefix, of in (("", "observation"), ("mean_", "mean")):
            columns[f"{prefix}low"], columns[f"{prefix}high"] = model.predict_interval(X, arguments.prob, of).T
    else:
        proba, bounds = model.predict_proba(X), model.predict_proba_interval(X, arguments.prob)
        columns = {"class": model.classes_[proba.argmax(axis=1)]}
        for k, label in enumerate(model.classes_):
            columns |= {f"p_{label}": proba[:, k], f"low_{label}": bounds[:, k, 0], f"high_{label}": bounds[:, k, 1]}
    kept = kept.rename(columns={name: f"{name} (given)" for name in columns})
    content = to_csv(pd.concat([kept, pd.DataFrame(columns, kept.index)], axis=1))
    if arguments.out:
        write_whole(arguments.out, content)
    else:
        sys.stdout.buffer.write(content)
        sys.stdout.flush()


def demo(arguments: Namespace) -> None:
    from sklearn.datasets import load_breast_cancer
    from sklearn.model_selection import train_test_split

    check_outputs([], arguments.report)
    data = load_breast_cancer(as_frame=True)
    X, new, y, truth = train_test_split(data.data, np.array(data.target_names)[data.target], random_state=0)
    model = bayes_svm.BayesianSVC("linear", random_state=0).fit(X, y)
    _print_fit(model, max_weights=None)
    print(f"\nBeside the deterministic SVM, on {len(new)} held-out rows:\n{bayes_svm.compare(model, new, truth)}")
    _write_report(model, arguments.report)


def _sampler_options(arguments: Namespace) -> dict[str, Any]:
    chosen = {} if arguments.sampler in (None, "auto") else {"inference": arguments.sampler}
    return chosen | {"random_state": arguments.seed}


def _save(model: Any, arguments: Namespace, style: Style) -> None:
    model.posterior_.file_style = asdict(style)
    model.save(arguments.out, data=arguments.keep_data)
    log.info("Saved %s. It holds %s.", arguments.out, _data_held(model, arguments.keep_data))
    if arguments.consensus:
        proba = pd.DataFrame(model.consensus_proba_, columns=[f"p_{label}" for label in model.classes_])
        proba.insert(0, "class", model.classes_[model.consensus_proba_.argmax(axis=1)])
        write_whole(arguments.consensus, to_csv(proba))
    if arguments.report:
        _write_report(model, arguments.report)
    _print_fit(model, max_weights="auto")


def _data_held(model: Any, keep_data: bool) -> str:
    if keep_data:
        return "the training data"
    if isinstance(model, bayes_svm.BayesianSVC) and not model.posterior_.has_named_weights:
        count = sum(basis.landmarks.shape[0] for basis in distinct(model.posterior_.functions.bases) if basis)
        return f"up to {count} training rows, without their labels, as the kernel's landmarks"
    return "no training rows" + ", but every word in them" * isinstance(getattr(model, "feature_map", None), TextMap)


def _print_fit(model: Any, max_weights: str | None) -> None:
    table = model.summary(max_weights=max_weights)
    print(*(f"{name}: {value}" for name, value in model.settings().items()), "", sep="\n")
    print(table.to_string(float_format="{:.4g}".format, na_rep=""), "", model.verdict_, *table.attrs["notes"], sep="\n")
    if is_voted := isinstance(getattr(model, "noise", None), Annotators):
        busiest = model.annotators_.nlargest(SHOWN_ANNOTATORS, "votes")
        print(f"\nThe annotators with the most votes:\n{busiest.to_string(float_format='{:.3f}'.format)}")
    if getattr(model, "noise", None):
        title = "Rows most worth another vote" if is_voted else "Labels most likely to be wrong"
        print(f"\n{title}:\n{model.suspects(SHOWN_SUSPECTS).to_string(float_format='{:.3f}'.format)}")


def _write_report(model: Any, path: Path) -> None:
    bayes_svm.report(model, path)
    log.info("Wrote %s.", path)
