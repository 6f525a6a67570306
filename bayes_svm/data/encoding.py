"""Turning a table of text cells into numbers, and remembering how."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

log = logging.getLogger("bayes_svm")

EMPTY = ("", "na", "n/a", "#n/a", "nan", "null", "?", "-", ".")
MOST_CATEGORIES = 100
ID_NAME = re.compile(r"(?i:^(unnamed.*|index|row|no\.?|#|(.*[\s_.-])?id))$|.*[a-z]I[dD]$")
WITH_UNIT = r"[-+(]?\s*[$€£¥]\s*-?[\d.,]+\)?|[-+]?[\d.,]+\s*[%$€£¥]|\([\d.,]+\)"


def key(name: object) -> str:
    """Names match whatever their case and spacing."""
    return " ".join(str(name).split()).casefold()


def _category_key(text: str) -> str:
    """As `key`, but 1.0 is 1, and case tells short codes apart, such as the genotypes AA, Aa and aa."""
    text = re.sub(r"^(-?\d+)\.0*$", r"\1", text)
    return text if len(text) <= 2 and key(text) not in ("no", "ok", "y", "n", "m", "f", "t") else key(text)


def find_column(table: pd.DataFrame, name: str) -> pd.Series:
    """The column's cells as trimmed text."""
    matches = [name] if name in table.columns else [column for column in table.columns if key(column) == key(name)]
    if len(matches) != 1:
        raise ValueError(f"There is no single column {name!r}. The columns are {list(table)[:30]}.")
    return table[matches[0]].astype(str).fillna("").str.strip()


def _where(cells: pd.Series, mask: pd.Series) -> str:
    return f"{cells[mask].iloc[0]!r} in {cells.index.name or 'row'} {cells.index[mask][0]}"


def _is_empty(cells: pd.Series) -> pd.Series:
    return cells.str.casefold().isin(EMPTY)


def _parse(cells: pd.Series) -> pd.Series:
    values = pd.to_numeric(cells, errors="coerce").astype(float)
    return values.where(np.isfinite(values))


def read_numbers(cells: pd.Series, allow_empty: bool, hint: str = "") -> pd.Series:
    values = _parse(cells)
    if (bad := values.isna() & ~(_is_empty(cells) & allow_empty)).any():
        raise ValueError(f"Column {cells.name!r} should hold numbers, but has {_where(cells, bad)}.{hint}")
    return values


def read_labels(cells: pd.Series, literal: bool = False) -> pd.Series:
    """Class labels: numbers if they all are, and otherwise text in its commonest spelling."""
    if (empty := cells.str.casefold().isin(("",) if literal else ("", "?", "nan", "#n/a", "n/a", "na", "null"))).any():
        raise ValueError(f"Column {cells.name!r} lacks a label: {_where(cells, empty)}. Fill or delete that row.")
    if literal:
        return cells
    if _parse(cells).notna().mean() > 0.9 and not cells.str.match(r"0\d").any():
        values = read_numbers(cells, allow_empty=False, hint=f" Mend it, or pass --categorical {cells.name!r}.")
        return values.astype(int) if (values % 1 == 0).all() and values.abs().max() < 2**53 else values
    return cells.map(_category_key).map({_category_key(level): level for level in _levels(cells)})


def _levels(cells: pd.Series) -> list[str]:
    spellings = cells.value_counts().sort_index().sort_values(kind="stable").index
    levels = {_category_key(text): text for text in spellings}
    if merged := [text for text in spellings if levels[_category_key(text)] != text]:
        log.warning("Column %r: %r is read as %r.", cells.name, merged[0], levels[_category_key(merged[0])])
    return [levels[name] for name in sorted(levels)]


@dataclass(frozen=True)
class NumberColumn:
    """An empty cell becomes `fill`; None forbids it. `flagged` adds a column that marks empty cells."""

    name: str
    fill: float | None
    flagged: bool = False

    def encode(self, cells: pd.Series) -> dict[str, pd.Series]:
        values = read_numbers(cells, allow_empty=self.fill is not None)
        if (empty := values.isna()).any():
            log.warning("Column %r: %d empty cell(s) read as the median, %g.", self.name, empty.sum(), self.fill)
            values = values.fillna(self.fill)
        return {self.name: values} | ({f"{self.name} is empty": empty} if self.flagged else {})


@dataclass(frozen=True)
class TextColumn:
    """One 0/1 column for each category. Empty is a category; an unseen one is all zeros."""

    name: str
    levels: list[str]

    def encode(self, cells: pd.Series) -> dict[str, pd.Series]:
        keys = cells.map(_category_key)
        if (unseen := ~keys.isin([_category_key(level) for level in self.levels])).any():
            log.warning("Column %r: %d unseen value(s), such as %s.", self.name, unseen.sum(), _where(cells, unseen))
        return {f"{self.name}={level}": keys == _category_key(level) for level in self.levels}


@dataclass(frozen=True)
class Encoder:
    columns: Sequence[NumberColumn | TextColumn]

    @classmethod
    def fit(cls, table: pd.DataFrame, categorical: Iterable[str] = ()) -> "Encoder":
        """Columns are numbers or categories. One that could be either, or an ID, is refused."""
        if table.shape[1] == 0:
            raise ValueError("No columns are left to predict from.")
        forced = {find_column(table, name).name for name in categorical}
        return cls([_fit_column(find_column(table, name), name in forced) for name in table.columns])

    def transform(self, table: pd.DataFrame) -> pd.DataFrame:
        parts = [column.encode(find_column(table, column.name)) for column in self.columns]
        return pd.concat([pd.DataFrame(part, dtype=float) for part in parts], axis=1)


def _fit_column(cells: pd.Series, categorical: bool) -> NumberColumn | TextColumn:
    name, filled = str(cells.name), cells[~_is_empty(cells)]
    ways_out = f" Mend it, or pass --ignore or --categorical with {name!r}."
    numeric = _parse(filled).notna() | filled.str.fullmatch(WITH_UNIT + r"|[-+]?\d[\d., ]*")
    if categorical:
        return TextColumn(name, _levels(cells))
    if len(filled) and numeric.mean() >= 0.5:
        values = read_numbers(cells, allow_empty=True, hint=ways_out)
        if values.is_unique and (values % 1 == 0).all() and ID_NAME.match(name):
            raise ValueError(f"Column {name!r} looks like an ID. Pass --ignore {name!r}, or rename it.")
        if len(values) > 20 and (values.diff().iloc[1:] == 1).all():
            log.warning("Column %r counts the rows, and is used as a number. Pass --ignore if it is an ID.", name)
        return NumberColumn(name, float(values.median()), bool(values.isna().any()))
    levels = _levels(cells)
    if len(levels) > MOST_CATEGORIES or len(levels) > max(len(filled) / 2, 5):
        raise ValueError(f"Column {name!r} has {len(levels)} different texts, like an ID or a date.{ways_out}")
    log.info("Column %r: %d categories.", name, len(levels))
    return TextColumn(name, levels)
