"""Data, timing and table helpers for the benchmarks."""

import time
import tracemalloc
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.model_selection import StratifiedKFold

BINARY = "sonar heart breast ionosphere wdbc australian pima german spambase banana ring magic".split()  # noqa: SIM905
MULTICLASS = ["vehicle", "segment", "letter"]
# For each file in tables/: its target, and its columns of IDs or free text.
TABLES = {
    "titanic": ("Survived", ["PassengerId", "Name", "Ticket", "Cabin"]),
    "bank_marketing": ("y", []),
    "home_equity": ("BAD", []),
    "telco_churn": ("Churn", ["customerID"]),
    "islr_default": ("default", []),
    "adult": ("income", []),
    "credit_default": ("default_payment_next_month", ["ID"]),
}


@dataclass
class Options:
    data: Path
    quick: bool
    seed: int

    def uci(self, name):
        """Shuffled, since several files are sorted by class, which would spoil the peers' inner folds."""
        table = pd.read_csv(self.data / "uci" / f"{name}.csv").sample(frac=1, random_state=self.seed)
        y = np.unique(table.pop("label"), return_inverse=True)[1]
        return pd.get_dummies(table, dtype=float).to_numpy(float), y

    def frame(self, name):
        """A file of tables/, shuffled, with its text columns and empty cells as they are."""
        target, dropped = TABLES[name]
        separator = ";" if name == "bank_marketing" else ","
        table = pd.read_csv(self.data / "tables" / f"{name}.csv", sep=separator, skipinitialspace=True)
        table = table.drop(columns=dropped).sample(frac=1, random_state=self.seed)
        return table, np.unique(table.pop(target), return_inverse=True)[1]

    def folds(self, name, rows=None):
        """Five stratified folds. Of a set with over 3,000 rows, or in quick mode, only the first is run."""
        X, y = (part[:rows] for part in self.uci(name))
        splits = list(StratifiedKFold(5).split(X, y))[: 1 if self.quick or len(y) > 3000 else 5]
        return [(X[train], y[train], X[test], y[test]) for train, test in splits]

    def sets(self, names):
        return [name for name in names if not self.quick or name in ("heart", "wdbc", "pima", "vehicle", "titanic")]


def numeric(frame, training_rows):
    """One 0/1 column for each category, and the training median with a mark for each empty number."""
    numbers = frame.select_dtypes("number")
    marks = numbers.isna().loc[:, numbers.isna().any()].add_suffix(" is empty")
    filled = frame.fillna(numbers.iloc[:training_rows].median())
    return pd.get_dummies(filled).join(marks).to_numpy(float)


def held_out(X, y, rows):
    """Training rows and labels, then the last `rows` rows and theirs."""
    return X[:-rows], y[:-rows], X[-rows:], y[-rows:]


def linear_rows(rows, columns=20, seed=0, offset=0.0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns))
    logits = X @ rng.normal(0, 2.5 / np.sqrt(columns), columns) + offset
    return X, (rng.random(rows) < expit(logits)).astype(int)


def curved_rows(rows, columns=20, seed=0):
    """Eight columns matter, some of them through products and waves."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns))
    logits = 1.5 * X[:, 0] * X[:, 1] + 2 * np.sin(1.5 * X[:, 2]) + X[:, 3] ** 2 - 1 + X[:, 4:8].sum(axis=1) / 2
    return X, (rng.random(rows) < expit(logits)).astype(int)


def timed(function, *arguments, repeat_for=0.0, **keywords):
    """The result and the seconds. A quick call is repeated for `repeat_for` seconds, and the median taken."""
    times = []
    while not times or sum(times) < repeat_for:
        start = time.perf_counter()
        result = function(*arguments, **keywords)
        times.append(time.perf_counter() - start)
    return result, float(np.median(times))


def peak_bytes(function, *arguments):
    """Tracing slows a call, so this one is never the timed one."""
    tracemalloc.start()
    function(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def geometric_mean(values):
    return float(np.exp(np.log(np.asarray(values, dtype=float)).mean()))


def table(rows):
    """Rows as Markdown. They are printed as they come, since some take minutes."""
    kept = []
    for row in rows:
        print({key: float(f"{value:.4g}") if isinstance(value, float) else value for key, value in row.items()})
        kept.append(row)
    frame = pd.DataFrame(kept)
    return frame, frame.map(_cell).to_markdown(index=False, disable_numparse=True)


def _cell(value):
    if not isinstance(value, float):
        return str(value)
    return "" if np.isnan(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
