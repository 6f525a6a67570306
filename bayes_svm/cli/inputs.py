"""From a file and the options that name its columns, to what an estimator takes."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from bayes_svm.arrays import Table
from bayes_svm.cli.labels import label_columns, read_classes
from bayes_svm.cli.leaks import refuse_row_numbers, warn_of_totals, without_totals
from bayes_svm.cli.libsvm import read_libsvm
from bayes_svm.cli.numbers import with_plain_numbers
from bayes_svm.cli.tables import Style, read_table
from bayes_svm.data.cells import as_text, find_column, key, parse_numbers, read_labels, read_numbers
from bayes_svm.data.encoding import Encoder, NumberColumn, TextColumn
from bayes_svm.features.text import TextMap

ROWS_PER_CLASS, FEW_CLASSES = 5, 10  # Numbers that would make more and smaller classes than these are a measurement.


class TrainingData(NamedTuple):
    X: Table
    y: pd.Series | pd.DataFrame
    style: Style
    groups: pd.Series | None = None
    text_map: TextMap | None = None


def scores_and_labels(arguments: Namespace) -> TrainingData:
    wanted = [*(arguments.votes or [arguments.target]), *arguments.score]
    table, style = read_table(arguments.data, wanted, arguments.encoding, arguments.sheet)
    scores = _names(table, arguments.score)
    labels = label_columns(table, arguments, others=scores)
    plain, style = with_plain_numbers(table, scores + labels, style, arguments.decimal, codes=labels)
    plain = without_totals(plain)
    return TrainingData(plain, read_classes(plain[labels], arguments), style)


def training_data(arguments: Namespace) -> TrainingData:
    if not (arguments.target or arguments.votes):
        rows, numbers = read_libsvm(arguments.data)
        return TrainingData(rows, _target(numbers.to_frame(), arguments, literal=False), Style(libsvm=True))
    wanted = [*(arguments.votes or [arguments.target]), *filter(None, (arguments.groups, arguments.text))]
    table, style = read_table(arguments.data, wanted, arguments.encoding, arguments.sheet)
    groups, text = (_names(table, [name] if name else []) for name in (arguments.groups, arguments.text))
    ignored, categorical = _names(table, arguments.ignore), set(_names(table, arguments.categorical))
    labels = label_columns(table, arguments, others=ignored + groups + text)
    literal = not categorical.isdisjoint(labels)
    features = table.columns.drop(labels + groups + ignored, errors="ignore")

    used = set(features.drop(text, errors="ignore")) | set([] if literal else labels)
    read = table[list(dict.fromkeys([*features, *labels, *groups]))]
    plain, style = with_plain_numbers(read, used, style, arguments.decimal, codes={*labels, *categorical})
    count = len(without_totals(plain.join(table.drop(columns=read.columns).select_dtypes("str"))))
    plain = plain.iloc[:count]

    X = plain[features].astype(dict.fromkeys(categorical.intersection(features), "category"))
    y = _target(plain[labels], arguments, literal)
    if isinstance(y, pd.Series) and not arguments.regression:
        refuse_row_numbers(X, y)
    return TrainingData(
        X,
        y,
        style,
        read_labels(as_text(plain[groups[0]]), literal=True) if groups else None,
        TextMap.of(X, _names(X, text)[0]) if text else None,
    )


def _target(labels: pd.DataFrame, arguments: Namespace, literal: bool) -> pd.Series | pd.DataFrame:
    if arguments.regression:
        return read_numbers(as_text(labels.iloc[:, 0]), allow_empty=False)
    y = read_classes(labels, arguments, literal)
    if isinstance(y, pd.Series) and not literal:
        numbers = parse_numbers(y).nunique()
        if numbers > max(len(y) / ROWS_PER_CLASS, FEW_CLASSES):
            raise ValueError(f"Column {y.name!r} has {numbers} different numbers. Pass --regression.")
    return y


def new_rows(model: Any, arguments: Namespace) -> tuple[Table, pd.DataFrame]:
    """The rows to predict, encoded for `model`; and the columns to keep, as the file has them."""
    known = Style.from_saved(model.posterior_.file_style)
    if known.libsvm:
        rows, labels = read_libsvm(arguments.data, model.n_features_in_)
        return rows, labels.to_frame().pipe(lambda table: table[_names(table, arguments.keep)])
    encoder, feature_map = model.posterior_.encoder, getattr(model, "feature_map", None)
    if not encoder and not hasattr(model, "feature_names_in_"):
        raise ValueError(f"{arguments.model} was fitted without column names, so columns cannot be matched.")
    wanted = encoder.given_names if encoder else model.feature_names_in_.tolist()
    table, style = read_table(arguments.data, wanted, arguments.encoding, arguments.sheet, known)
    found = dict(zip(wanted, _names(table, wanted), strict=True))
    if is_text := isinstance(feature_map, TextMap):
        encoder = feature_map.others or Encoder([])
    encoder = encoder or Encoder([NumberColumn(name, None) for name in wanted])
    used = {found[name] for name in encoder.given_names}
    codes = {found[column.name] for column in encoder.columns if isinstance(column, TextColumn)}
    plain = with_plain_numbers(table, used, style, arguments.decimal, codes)[0]
    warn_of_totals(plain.select_dtypes(["number", "str"]))
    X = plain[list(found.values())].set_axis(wanted, axis=1)
    return X if is_text else encoder.transform(X), table[_names(table, arguments.keep)]


def _names(table: pd.DataFrame, given: Sequence[str]) -> list[str]:
    """As the table spells them."""
    spellings = {key(name): name for name in table.columns}
    unique = spellings if len(spellings) == table.shape[1] else {}  # Spares a search for each of thousands of names.
    return [unique.get(key(name)) or str(find_column(table, name).name) for name in given]
