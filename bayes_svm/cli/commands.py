"""What each subcommand does."""

import logging
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bayes_svm
from bayes_svm.cli.tables import read_table, to_csv
from bayes_svm.data.cells import find_column, is_empty, matches, read_labels, read_numbers
from bayes_svm.data.encoding import Encoder, NumberColumn
from bayes_svm.features.basis import distinct
from bayes_svm.files import write_whole
from bayes_svm.models.noise import Annotators, Flip, Noise, Relabel

log = logging.getLogger("bayes_svm")


def fit(arguments: Namespace) -> None:
    _check_outputs([arguments.data], arguments.out, arguments.report, arguments.consensus)
    options = _sampler_options(arguments)
    noise = _noise(arguments)
    if arguments.regression and (
        noise or arguments.loss or arguments.groups or arguments.kernel not in (None, "linear")
    ):
        raise ValueError("--regression is linear, and takes none of --kernel, --loss, --groups, --noise and --votes.")
    table = read_table(arguments.data, arguments.votes or [arguments.target], arguments.decimal, arguments.encoding)
    labels = _label_columns(table, arguments)
    groups = find_column(table, arguments.groups) if arguments.groups else None
    others = [*labels, *arguments.ignore, *[arguments.groups] * (groups is not None)]
    features = table.drop(columns=[find_column(table, name).name for name in others])
    categorical = {find_column(table, name).name for name in arguments.categorical}
    features = features.astype(dict.fromkeys(categorical & set(features), "category"))
    model: Any
    if arguments.regression:
        model = bayes_svm.BayesianRegression(**options).fit(
            features, read_numbers(labels.iloc[:, 0], allow_empty=False)
        )
    else:
        y = _read_classes(labels, noise, literal=not categorical.isdisjoint(labels))
        if isinstance(y, pd.Series) and y.dtype.kind in "if" and y.nunique() > max(len(y) / 5, 10):
            raise ValueError(f"Column {y.name!r} has {y.nunique()} different numbers. Pass --regression.")
        model = bayes_svm.BayesianSVC(arguments.kernel or "auto", loss=arguments.loss, noise=noise, **options)
        model.fit(features, y, groups=None if groups is None else read_labels(groups, literal=True))
    _save(model, arguments)


def calibrate(arguments: Namespace) -> None:
    _check_outputs([arguments.data], arguments.out, arguments.report, arguments.consensus)
    wanted = [*(arguments.votes or [arguments.target]), *arguments.score]
    table = read_table(arguments.data, wanted, arguments.decimal, arguments.encoding)
    encoder = Encoder([NumberColumn(name, None) for name in arguments.score])
    columns = encoder.transform(table)
    scores = np.asarray(columns)
    score_type = arguments.score_type or ("probability" if -1e-3 <= scores.min() <= scores.max() <= 1.001 else "margin")
    log.info("Each score is read as a %s.", score_type)
    model = bayes_svm.BayesianPlatt(_noise(arguments), score_type, **_sampler_options(arguments))
    model.fit(columns, _read_classes(_label_columns(table, arguments), model.noise)).posterior_.encoder = encoder
    if len(arguments.score) > 1:
        pairs = zip(model.posterior_.reader.names, model.classes_.tolist(), strict=True)  # type: ignore[arg-type]
        log.info("The score columns are read as %s.", ", ".join(f"{column!r} for {name!r}" for column, name in pairs))
    _save(model, arguments)


def predict(arguments: Namespace) -> None:
    _check_outputs([arguments.data, arguments.model], arguments.out)
    model = bayes_svm.load(arguments.model)
    if model.posterior_.encoder:
        encoder, model.posterior_.encoder = model.posterior_.encoder, None  # Encode once, not in each call below.
    elif hasattr(model, "feature_names_in_"):
        encoder = Encoder([NumberColumn(name, None) for name in model.feature_names_in_])
    else:
        raise ValueError(f"{arguments.model} was fitted without column names, so columns cannot be matched.")
    X = encoder.transform(read_table(arguments.data, encoder.given_names, arguments.decimal, arguments.encoding))
    if isinstance(model, bayes_svm.BayesianRegression):
        columns = {"prediction": model.predict(X)}
        for prefix, of in (("", "observation"), ("mean_", "mean")):
            columns[f"{prefix}low"], columns[f"{prefix}high"] = model.predict_interval(X, arguments.prob, of).T
    else:
        proba, bounds = model.predict_proba(X), model.predict_proba_interval(X, arguments.prob)
        columns = {"class": model.classes_[proba.argmax(axis=1)]}
        for k, label in enumerate(model.classes_):
            columns |= {f"p_{label}": proba[:, k], f"low_{label}": bounds[:, k, 0], f"high_{label}": bounds[:, k, 1]}
    content = to_csv(pd.DataFrame(columns))
    if arguments.out:
        write_whole(arguments.out, content)
    else:
        sys.stdout.buffer.write(content)
        sys.stdout.flush()


def demo(arguments: Namespace) -> None:
    from sklearn.datasets import load_breast_cancer
    from sklearn.model_selection import train_test_split

    _check_outputs([], arguments.report)
    data = load_breast_cancer(as_frame=True)
    X, new, y, truth = train_test_split(data.data, np.array(data.target_names)[data.target], random_state=0)
    model = bayes_svm.BayesianSVC("linear", random_state=0).fit(X, y)
    _print_fit(model, max_weights=None)
    print(f"\nBeside the deterministic SVM, on {len(new)} held-out rows:\n{bayes_svm.compare(model, new, truth)}")
    _write_report(model, arguments.report)


def _sampler_options(arguments: Namespace) -> dict[str, Any]:
    chosen = {} if arguments.sampler in (None, "auto") else {"inference": arguments.sampler}
    return chosen | {"random_state": arguments.seed}


def _label_columns(table: pd.DataFrame, arguments: Namespace) -> pd.DataFrame:
    """The target; or each annotator's votes, and then any trusted labels under the name that was given."""
    names: list[str] = []
    for pattern in arguments.votes or [arguments.target]:
        found = [name for name in table.columns if arguments.votes and "*" in pattern and matches(name, pattern)]
        names += sorted(found) or [str(find_column(table, pattern).name)]
    labels = table[list(dict.fromkeys(names))]
    if arguments.trusted:
        trusted = find_column(table, arguments.trusted)
        labels = labels.drop(columns=trusted.name, errors="ignore").join(trusted.rename(arguments.trusted))
    return labels


def _read_classes(labels: pd.DataFrame, noise: Noise | None, literal: bool = False) -> pd.Series | pd.DataFrame:
    if not isinstance(noise, Annotators):
        return read_labels(labels.iloc[:, 0], literal)
    # All the votes are read together, so that a class has one spelling.
    cells = labels.set_axis(range(labels.shape[1]), axis=1).melt(ignore_index=False, value_name="votes")
    cells = cells[cells["votes"].ne("")]
    cells = cells[literal | ~is_empty(cells["votes"])]
    votes = cells.assign(votes=read_labels(cells["votes"], literal)).pivot(columns="variable", values="votes")
    return votes.reindex(index=labels.index, columns=range(labels.shape[1])).set_axis(labels.columns, axis=1)


def _noise(arguments: Namespace) -> Noise | None:
    if arguments.votes or arguments.trusted:
        if arguments.noise or arguments.noise_rate is not None:
            raise ValueError("--votes and --trusted measure the annotators' errors, so they take no --noise.")
        return Annotators(arguments.trusted)
    if arguments.consensus:
        raise ValueError("--consensus needs --votes or --trusted.")
    if arguments.noise is None and arguments.noise_rate is not None:
        raise ValueError("--noise-rate needs --noise relabel or --noise flip.")
    return arguments.noise and {"relabel": Relabel, "flip": Flip}[arguments.noise](arguments.noise_rate)


def _check_outputs(inputs: list[Path], *outputs: Path | None) -> None:
    """Before any work is done, so that none is lost."""
    taken = list(inputs)
    for path in filter(None, outputs):
        for other in taken:
            if path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other)):
                raise ValueError(f"Writing {path} would overwrite {other}. Choose another name.")
        if path.is_dir() or not path.parent.is_dir():
            raise ValueError(f"Cannot write {path}: it is a folder, or its folder does not exist.")
        taken.append(path)


def _save(model: Any, arguments: Namespace) -> None:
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
    return "no training rows"


def _print_fit(model: Any, max_weights: str | None) -> None:
    table = model.summary(max_weights=max_weights)
    print(*(f"{name}: {value}" for name, value in model.settings().items()), "", sep="\n")
    print(table.to_string(float_format="{:.4g}".format, na_rep=""), "", model.verdict_, *table.attrs["notes"], sep="\n")
    if is_voted := isinstance(getattr(model, "noise", None), Annotators):
        busiest = model.annotators_.nlargest(20, "votes")
        print(f"\nThe annotators with the most votes:\n{busiest.to_string(float_format='{:.3f}'.format)}")
    if getattr(model, "noise", None):
        title = "Rows most worth another vote" if is_voted else "Labels most likely to be wrong"
        print(f"\n{title}:\n{model.suspects(10).to_string(float_format='{:.3f}'.format)}")


def _write_report(model: Any, path: Path) -> None:
    bayes_svm.report(model, path)
    log.info("Wrote %s.", path)
