"""The user's columns, and the changes to them whose effects are worth stating."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_svm.arrays import Array
from bayes_svm.data import cells as text
from bayes_svm.data.cells import LISTED_NAMES
from bayes_svm.data.encoding import DateColumn, NumberColumn, TextColumn, seldom_repeat

SPAN = (0.1, 0.9)  # Quantiles. Between the quartiles, many a column does nothing though it matters.
CURVE_POINTS, MOST_LEVELS = 21, 50
CURVE_SPAN = (0.01, 0.99)  # Quantiles, so that a stray value does not stretch the axis.


class Change(NamedTuple):
    label: str
    start: Any
    end: Any

    def __str__(self) -> str:
        digits, are_numbers = 3, isinstance(self.start, Real) and isinstance(self.end, Real)
        if are_numbers and (gap := abs(float(self.end) - float(self.start))) > 0:
            digits += max(int(np.log10(abs(float(self.start)) / gap + 1)), 0)  # Close values need more to differ.
        return f"{in_words(self.start, digits)} → {in_words(self.end, digits)}"


def in_words(value: Any, digits: int = 3) -> str:
    if pd.isna(value) or (isinstance(value, str) and not value):
        return "empty"
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if 10 ** (digits - 1) <= abs(float(value)) < 1e12 else f"{value:.{digits}g}"
    return str(value).removesuffix(" 00:00:00")


@dataclass(frozen=True)
class Quantity:
    """A column of numbers, dates or booleans. Its values are taken from its own cells, so they keep their type."""

    name: str
    cells: pd.Series
    numbers: Array  # NaN where a cell is empty.
    dates: bool = False  # Whether the numbers are days since 1970.

    def changes(self) -> list[Change]:
        """Over the `SPAN`; or if the column is constant over that, from there to the median of its other values."""
        known = ~np.isnan(self.numbers)
        if not known.any():
            return []
        places = self._quantiles(known, SPAN)
        if (others := known & (self.numbers != self.numbers[places[0]])).any() and not others[places[1]]:
            places[1] = self._quantiles(others, [0.5])[0]
        start, end = self.cells.iloc[places[np.argsort(self.numbers[places])]]
        changes = [Change(self.name, start, end)] * bool(others.any())
        if not known.all():
            middle = self.cells.iloc[self._quantiles(known, [0.5])[0]]
            changes.append(Change(f"{self.name} is empty", middle, self.cells[~known].iloc[0]))
        return changes

    def curve(self) -> tuple[list[Any], Array]:
        """Values that span the column, and where to draw them."""
        places = self._quantiles(~np.isnan(self.numbers), np.linspace(*CURVE_SPAN, CURVE_POINTS))
        places = places[np.unique(self.numbers[places], return_index=True)[1]]
        axis = pd.to_datetime(self.numbers[places], unit="D").to_numpy() if self.dates else self.numbers[places]
        return self.cells.iloc[places].tolist(), axis

    def check(self, value: Any) -> None:
        if isinstance(value, str) and self.cells.dtype.kind in "biuf":
            raise ValueError(f"Column {self.name!r} holds numbers, so it cannot be set to {value!r}.")

    def _quantiles(self, among: Array, shares: Any) -> Array:
        order = np.flatnonzero(among)[np.argsort(self.numbers[among], kind="stable")]
        return order[np.rint(np.multiply(shares, len(order) - 1)).astype(int)]


@dataclass(frozen=True)
class Category:
    name: str
    cells: pd.Series
    levels: list[Any]  # The commonest first.

    def changes(self) -> list[Change]:
        return [Change(f"{self.name}={in_words(level)}", self.levels[0], level) for level in self.levels[1:MOST_LEVELS]]

    def curve(self) -> tuple[list[Any], Array]:
        levels = self.levels[:CURVE_POINTS]
        return levels, np.array([in_words(level) for level in levels])

    def check(self, value: Any) -> None:
        if text.category_key(str(value)) not in {text.category_key(str(level)) for level in self.levels}:
            raise ValueError(f"Column {self.name!r} has no category {value!r}. It has {self.levels[:LISTED_NAMES]}.")


type Feature = Quantity | Category


def feature_of(name: str, cells: pd.Series, encoded: NumberColumn | TextColumn | None) -> Feature:
    """As the model's encoder reads the column, or without one, by the column's type."""
    if isinstance(encoded, TextColumn):
        cells = text.as_text(cells)
        counts = cells.map(text.category_key).value_counts()
        levels = sorted(encoded.levels, key=lambda x: (x != encoded.baseline, -counts.get(text.category_key(x), 0)))
        return Category(name, cells, levels)
    if encoded or cells.dtype.kind in "biufmM":
        dates = isinstance(encoded, DateColumn) or cells.dtype.kind == "M"
        reader = encoded or (DateColumn if dates else NumberColumn)(name, None)
        return Quantity(name, cells, reader.read(cells), dates)
    counts = cells.value_counts(dropna=False)
    counts = counts[counts > 0]
    # A change from one ID or free text to another says nothing.
    return Category(name, cells, counts.index[: 1 if seldom_repeat(len(counts), len(cells)) else None].tolist())


def filled_with(value: Any, cells: pd.Series) -> pd.Series:
    if cells.dtype.kind in "biuf":  # A column of whole numbers may be set to a fraction.
        return pd.Series(np.nan if pd.isna(value) else value, cells.index)
    return pd.Series([value] * len(cells), cells.index, cells.dtype)
