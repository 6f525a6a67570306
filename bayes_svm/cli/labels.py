"""The labels or votes in a table, and the noise that the options describe."""

import re
from argparse import Namespace

import numpy as np
import pandas as pd

from bayes_svm.data.cells import as_text, category_key, find_column, lacks_label, matches, read_labels
from bayes_svm.models.noise import Annotators, Flip, Noise, Relabel


def label_columns(table: pd.DataFrame, arguments: Namespace, others: list[str]) -> list[str]:
    """The target; or each annotator's votes, where a pattern passes over the `others`. Any trusted labels come last."""
    names: list[str] = []
    for pattern in arguments.votes or [arguments.target]:
        found = [
            name for name in table.columns.drop(others) if arguments.votes and "*" in pattern and matches(name, pattern)
        ]
        names += sorted(found) or [str(find_column(table, pattern).name)]
    trusted = [str(find_column(table, arguments.trusted).name)] if arguments.trusted else []
    return [name for name in dict.fromkeys(names) if name not in trusted] + trusted


def read_classes(labels: pd.DataFrame, arguments: Namespace, literal: bool = False) -> pd.Series | pd.DataFrame:
    labels = labels.apply(as_text)
    if not (arguments.votes or arguments.trusted):
        return read_labels(labels.iloc[:, 0], literal)
    # All the votes are read together, so that a class has one spelling.
    cells = labels.set_axis(range(labels.shape[1]), axis=1).melt(ignore_index=False, value_name="votes")
    cells = cells[~lacks_label(cells["votes"], literal)]
    votes = cells.assign(votes=read_labels(cells["votes"], literal)).pivot(columns="variable", values="votes")
    names = [*labels.columns[:-1], arguments.trusted or labels.columns[-1]]
    return votes.reindex(index=labels.index, columns=range(labels.shape[1])).set_axis(names, axis=1)


def read_noise(arguments: Namespace, y: pd.Series | pd.DataFrame) -> Noise | None:
    if isinstance(y, pd.DataFrame):
        return Annotators(arguments.trusted)
    if arguments.noise is None:
        return None
    given = dict(arguments.noise_rate)
    if set(given) <= {None}:
        rate = given.get(None)
        if arguments.noise == "relabel":
            return Relabel(rate)
        return Flip(rate, per_class=arguments.noise == "flip-by-class" or None)
    if arguments.noise == "relabel":
        raise ValueError("A --noise-rate for each class needs --noise flip.")
    classes, rates = np.unique(y).tolist(), {_class_key(name): rate for name, rate in given.items()}
    if None in given or set(rates) != set(map(_class_key, classes)):
        raise ValueError(f"Give --noise-rate CLASS=RATE once for each of the classes {classes}.")
    return Flip([rates[_class_key(name)] for name in classes])


def _class_key(name: object) -> str:
    return category_key(re.sub(r"^\+(?=\d)", "", str(name)))  # The label +1 is the class 1.
