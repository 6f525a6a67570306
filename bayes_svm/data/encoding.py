"""Turning a frame of numbers, categories, booleans and dates into numbers, and remembering how."""

import logging
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from bayes_svm.arrays import Array, Table
from bayes_svm.data import cells as text
from bayes_svm.data.cells import LISTED_NAMES
from bayes_svm.data.checks import column_names
from bayes_svm.runtime.memory import require_memory

log = logging.getLogger("bayes_svm")

MOST_CATEGORIES = 500  # Each becomes a dense column.
FEW_CATEGORIES = 6  # So few texts are categories even if most are numbers, as in 0, 1, 2 and 3+.
ID_NAME = re.compile(r"(?i:(.*[\s_.-])?id)|.*[a-z]I[dD]")
ROW_NUMBER_NAME = re.compile(r"(?i)unnamed.*|index|row([\s_.]?(names?|numbers?))?|no\.?|#")
CYCLES = {"day": 1.0, "week": 7.0, "year": 365.2425}  # In days.
BUNCHED = 0.9  # Dates whose places on a cycle's unit circle have a longer mean than this all fall together.
NUMBER_KINDS = {"boolean", "integer", "floating", "mixed-integer-float", "decimal", "timedelta", "timedelta64"}
DATE_KINDS = {"date", "datetime", "datetime64", "period"}


@dataclass(frozen=True)
class NumberColumn:
    """An empty cell becomes `fill`; None forbids it. `flagged` adds a column that marks empty cells."""

    name: str
    fill: float | None
    flagged: bool = False

    @property
    def names(self) -> list[str]:
        return [self.name] + [f"{self.name} is empty"] * self.flagged

    def encode(self, cells: pd.Series) -> list[Array]:
        values = self.read(cells)
        if (empty := np.isnan(values)).any():
            if self.fill is None:
                raise ValueError(f"Column {self.name!r} should hold numbers, but has {text.where(cells, empty)}.")
            if not self.flagged:
                log.warning("Column %r: %d empty cell(s) read as the training median.", self.name, empty.sum())
            values = np.where(empty, self.fill, values)
        return [values] + [empty] * self.flagged

    def read(self, cells: pd.Series) -> Array:
        """NaN where a cell is empty. A duration is in days."""
        if (kind := _kind(cells)).startswith("timedelta"):
            cells = pd.to_timedelta(cells) / pd.Timedelta(days=1)
        elif kind not in NUMBER_KINDS:
            cells = text.read_numbers(text.as_text(cells), allow_empty=True)
        return cells.to_numpy(float, na_value=np.nan)


@dataclass(frozen=True)
class DateColumn(NumberColumn):
    """Days since 1970 in UTC, and the cosine and sine of the place in each of the `cycles`."""

    cycles: Sequence[str] = ()
    day_first: bool | None = None  # As the training rows showed it, if they held dates such as 31/03/2020.

    @property
    def names(self) -> list[str]:
        return super().names + [f"{self.name}: {wave} of {cycle}" for cycle in self.cycles for wave in ("cos", "sin")]

    def encode(self, cells: pd.Series) -> list[Array]:
        parts = super().encode(cells)
        turns = [parts[0] % CYCLES[cycle] / CYCLES[cycle] for cycle in self.cycles]
        return parts + [wave(2 * np.pi * turn) for turn in turns for wave in (np.cos, np.sin)]

    def read(self, cells: pd.Series) -> Array:
        if isinstance(cells.dtype, pd.PeriodDtype):
            cells = cells.dt.to_timestamp()
        is_typed = _kind(cells) in DATE_KINDS
        dates = pd.to_datetime(cells, utc=True) if is_typed else text.read_dates(text.as_text(cells), self.day_first)
        return ((dates - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)


@dataclass(frozen=True)
class TextColumn:
    """One 0/1 column for each category, among which empty is one.

    `marks_unseen` adds a column for any other. It is 0 in training, so it keeps its prior and widens intervals.
    A `baseline` gets no column, so that a linear model's weights are differences from it.
    """

    name: str
    levels: list[str]
    marks_unseen: bool = False
    baseline: str | None = None

    @property
    def names(self) -> list[str]:
        names = [f"{self.name}={level}" for level in self.levels if level != self.baseline]
        return names + [f"{self.name} is unseen"] * self.marks_unseen

    def encode(self, cells: pd.Series) -> list[Array]:
        cells = text.as_text(cells)
        codes, distinct = pd.factorize(cells)
        places = np.array([self._place(value) for value in distinct], dtype=int)[codes]
        if (unseen := places < 0).any():
            log.warning(
                "Column %r: %d unseen value(s), such as %s.", self.name, unseen.sum(), text.where(cells, unseen)
            )
        marks = [places == place for place, level in enumerate(self.levels) if level != self.baseline]
        return marks + [unseen] * self.marks_unseen

    def _place(self, value: str) -> int:
        return self._places.get(value, self._places.get(text.category_key(value), -1))

    @cached_property
    def _places(self) -> dict[str, int]:
        places = {text.category_key(level): place for place, level in enumerate(self.levels)}
        exact = {level: place for place, level in enumerate(self.levels)}  # Saved levels may share a key.
        # A file's NA may reach one model as a word and another as an empty cell.
        empty = [place for place, level in enumerate(self.levels) if level.casefold() in text.NO_LABEL]
        spellings = [*text.EMPTY, "NA"] if empty and self.marks_unseen else []
        return {spelling: empty[0] for spelling in spellings} | places | exact


@dataclass(frozen=True)
class Encoder:
    columns: Sequence[NumberColumn | TextColumn]

    @classmethod
    def fit(cls, X: Table, baselines: bool = False) -> Encoder | None:
        """None unless X is a frame that has names or needs encoding. Every column that cannot be used is named.

        With `baselines`, each column's commonest category is the one that the others are measured from.
        """
        if (table := as_frame(X)) is None or (_is_plain(table) and not all(isinstance(x, str) for x in table.columns)):
            return None
        if table.empty:
            raise ValueError("X has no rows, or no columns to predict from.")
        columns, faults = [], {}
        for name, (_, cells) in zip(column_names(table, table.shape[1]), table.items(), strict=True):
            try:
                columns.append(_fit_column(name, cells, baselines))
            except ValueError as error:
                faults[name] = str(error)
        if faults:
            raise ValueError(
                f"{' '.join(faults.values())} Mend or drop such columns (--ignore {shlex.join(faults)}), or declare "
                'them categories (astype("category"), --categorical). An ID that repeats belongs in groups (--groups), '
                "and free text needs a feature_map (--text)."
            )
        return cls(columns)

    @cached_property
    def names(self) -> list[str]:
        """Of the columns that `transform` gives."""
        return [name for column in self.columns for name in column.names]

    @cached_property
    def given_names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def unseen_names(self) -> list[str]:
        """Of the columns that are 0 in every training row."""
        return [x.names[-1] for x in self.columns if isinstance(x, TextColumn) and x.marks_unseen]

    @property
    def scale_owners(self) -> Array:
        """A number for each of `names`, which a column's categories share: a scale for each could learn its label."""
        starts = [j == 0 or not isinstance(x, TextColumn) for x in self.columns for j in range(len(x.names))]
        return np.cumsum(starts) - 1

    def transform(self, X: Table) -> Table:
        """A frame's columns are found by name. An array's are in the order of the fit."""
        table = as_frame(X)
        if table is None or (isinstance(table.columns, pd.RangeIndex) and "0" not in self.given_names):
            if sparse.issparse(X):
                return X
            shape = (array := np.asarray(X)).shape
            if array.dtype.kind in "biuf" and (shape[1:] == (len(self.names),) or self.names == self.given_names):
                return X  # It needs no encoding, or has had it.
            if shape[1:] != (len(self.columns),):
                listed = ", ".join(self.given_names[:LISTED_NAMES])
                raise ValueError(f"X has shape {shape}, but should be a table of {listed}.")
            table = pd.DataFrame(X if isinstance(X, list) else array, columns=self.given_names)
        if self.names == self.given_names == table.columns.tolist() and _is_plain(table):
            return table
        require_memory(2 * len(table) * len(self.names), "Encoding this table", "Use fewer rows or categories.")
        parts = [part for column in self.columns for part in column.encode(text.find_column(table, column.name))]
        return pd.DataFrame(np.array(parts, dtype=float).T, table.index, self.names, copy=False)


def as_frame(X: Any) -> pd.DataFrame | None:
    """A pandas, Polars or Arrow table in pandas' form, or None for anything else."""
    if nw.dependencies.is_polars_lazyframe(X):
        raise ValueError("X is a LazyFrame. Call its collect() first.")
    if isinstance(X, pd.DataFrame) or not nw.dependencies.is_into_dataframe(X):
        return X if isinstance(X, pd.DataFrame) else None
    # Column by column, so that every library's categories and empty cells come out alike.
    return pd.DataFrame(
        {
            column.name: pd.Categorical(column.to_list())
            if column.dtype in (nw.Categorical, nw.Enum)
            else column.to_numpy()
            for column in nw.from_native(X, eager_only=True).iter_columns()
        }
    )


def needs_encoding(X: Table) -> bool:
    return (table := as_frame(X)) is not None and not _is_plain(table)


def _is_plain(table: pd.DataFrame) -> bool:
    return all(dtype.kind in "biuf" for dtype in table.dtypes) and not table.isna().any(axis=None)


def _kind(cells: pd.Series) -> str:
    return pd.api.types.infer_dtype(cells, skipna=True)


def _fit_column(name: str, cells: pd.Series, baselines: bool) -> NumberColumn | TextColumn:
    kind, day_first = _kind(cells), None
    if kind not in NUMBER_KINDS | DATE_KINDS:
        cells = text.as_text(cells)
        filled = cells[~text.is_empty(cells)]
        shares = text.shares_by_kind(filled) if kind != "categorical" and len(filled) else {}
        if shares.get("date", 0) >= 0.5:
            kind, day_first = "date", text.shown_day_first(cells)
        elif shares.get("number", 0) < (1 if filled.nunique() <= FEW_CATEGORIES else 0.5):
            levels = _checked_levels(name, cells, len(filled), declared=kind == "categorical")
            commonest = text.category_key(cells.mode()[0])
            baseline = next(level for level in levels if text.category_key(level) == commonest)
            return TextColumn(name, levels, marks_unseen=True, baseline=baseline if baselines else None)
    if kind in DATE_KINDS:
        days = DateColumn(name, None).read(cells)
        return DateColumn(name, *_fill_and_flag(days), _cycles_in(days[~np.isnan(days)]), day_first)
    values = NumberColumn(name, None).read(cells)
    if (ID_NAME.fullmatch(name) or ROW_NUMBER_NAME.fullmatch(name)) and not (values % 1 > 0).any():
        _refuse_id(name, pd.Series(values).nunique(), len(values))
    return NumberColumn(name, *_fill_and_flag(values))


def seldom_repeat(distinct: int, cells: int) -> bool:
    """Such values are IDs or free text."""
    return distinct > max(cells / 2, FEW_CATEGORIES)


def _checked_levels(name: str, cells: pd.Series, filled: int, declared: bool) -> list[str]:
    distinct = len(set(map(text.category_key, cells.unique())))
    if seldom_repeat(distinct, filled) and not declared:
        raise ValueError(f"Column {name!r} has {distinct} different texts, like an ID or free text.")
    levels = text.levels(cells)
    if ID_NAME.fullmatch(name) and not declared:
        _refuse_id(name, len(levels), len(cells))
    if len(levels) > MOST_CATEGORIES:
        raise ValueError(f"Column {name!r} has {len(levels)} categories, and the limit is {MOST_CATEGORIES}.")
    log.info("Column %r: %d categories.", name, len(levels))
    return levels


def _refuse_id(name: str, distinct: int, rows: int) -> None:
    if distinct == rows:
        raise ValueError(f"Column {name!r} looks like an ID.")
    if distinct > FEW_CATEGORIES and ID_NAME.fullmatch(name):
        raise ValueError(f"Column {name!r} looks like an ID that repeats (--groups {shlex.quote(name)}).")


def _fill_and_flag(values: Array) -> tuple[float, bool]:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else 0.0, len(known) < len(values)


def _cycles_in(days: Array) -> list[str]:
    """Those that the dates go round at least twice, and do not always meet at the same point."""
    span = np.ptp(days) if len(days) else 0
    return [
        cycle
        for cycle, length in CYCLES.items()
        if span >= 2 * length and abs(np.exp(2j * np.pi * days / length).mean()) < BUNCHED
    ]
