"""Numbers written with either decimal mark, and with marks between their thousands."""

import re
from collections.abc import Collection
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayes_svm.cli.tables import Style
from bayes_svm.data.cells import as_text, is_empty, key, where


def _number_pattern(mark: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}' {chr(0xA0)}{chr(0x202F)}]\d{{3}})+"
    return rf"[-+]?(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"


NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
SHOWING_CELLS = 100  # If none of the first so many shows that its point is a decimal one, the whole column is studied.


class Readings:
    """A column's tidied cells, and which of them are numbers under each decimal mark."""

    def __init__(self, cells: pd.Series) -> None:
        self.cells = as_text(cells).str.replace("−", "-")
        self.fits = {mark: self.cells.str.fullmatch(form) for mark, form in NUMBER.items()}

    def are_mostly_numbers(self) -> bool:
        return 2 * (self.fits["."] | self.fits[","]).sum() >= (~is_empty(self.cells)).sum()

    def shown_marks(self) -> set[str]:
        """Each mark that is the only way to read some cell."""
        return {mark for mark, other in (".,", ",.") if (self.fits[mark] & ~self.fits[other]).any()}

    def plain(self, own: set[str], elsewhere: set[str], separator: str) -> pd.Series:
        cells, fits = self.cells, self.fits
        for mark in _doubted_marks(cells, own, elsewhere, separator):
            if (doubtful := fits["."] & fits[","] & cells.str.contains(mark, regex=False)).any():
                raise ValueError(f"Column {cells.name!r}: {where(cells, doubtful)} is ambiguous. Pass --decimal.")
        mark = max(sorted(own or elsewhere or "."), key=lambda mark: fits[mark].sum())
        return cells.str.replace(rf"[^-+\deE{mark}]", "", regex=True).str.replace(mark, ".").where(fits[mark], cells)


def with_plain_numbers(
    table: pd.DataFrame, used: Collection[str], style: Style, decimal: str | None, codes: Collection[str] = ()
) -> tuple[pd.DataFrame, Style]:
    """The table with the numbers of the `used` columns made plain, and the style with the marks that were settled.

    A column's own cells show its decimal mark if they can. Failing that the `style` does, and then other columns.
    The `codes` stay text, since 007 and 1.10 may be labels.
    """
    columns, marks, readings = {str(name): cells for name, cells in table.items()}, {}, {}
    for name in [name for name, cells in columns.items() if cells.dtype == "str"]:
        if name not in codes and (floats := _as_floats(columns[name], decimal)):
            columns[name], marks[name] = floats
        elif (read := Readings(columns[name])).are_mostly_numbers():
            readings[name], marks[name] = read, read.shown_marks()
    recalled = {name: {mark} for name in marks if (mark := style.decimal_marks.get(key(name)))}
    if decimal:
        marks = {name: {decimal} for name in marks}
    elif all(marks[name] <= recalled[name] for name in recalled):  # Otherwise this file was written another way.
        marks |= recalled
    elsewhere, settled = set[str]().union(*marks.values()), {}
    for name, own in marks.items():
        if name in used and name in readings:
            columns[name] = readings.pop(name).plain(own, elsewhere, style.separator)
        if name in used and len(own) == 1:
            settled[key(name)] = min(own)
    return pd.DataFrame(columns), replace(style, decimal_marks=settled)


def _as_floats(cells: pd.Series, decimal: str | None) -> tuple[pd.Series, set[str]] | None:
    """Most columns are plainly numbers as Python writes them, which are far quicker to read."""
    texts = pa.array(cells)
    try:
        values = pc.cast(pc.if_else(pc.equal(texts, ""), None, texts), pa.float64())
    except pa.ArrowInvalid:
        return None
    with_point = texts.filter(pc.match_substring(texts, "."))[:SHOWING_CELLS].to_pylist()
    in_doubt = with_point and (decimal == "," or all(re.fullmatch(NUMBER[","], cell) for cell in with_point))
    if in_doubt or pc.any(pc.is_inf(values)).as_py():
        return None
    return pd.Series(values.to_numpy(zero_copy_only=False), cells.index), {"."} if with_point else set()


def _doubted_marks(cells: pd.Series, own: set[str], elsewhere: set[str], separator: str) -> str:
    """The marks that leave 1,234 or 1.234 ambiguous, given the decimal marks that the column and the file show."""
    if own:
        return ".," if len(own) > 1 else ""
    among_whole = separator != "," and bool(cells.str.fullmatch(r"-?\d+").any())  # As in 948 and 1.069.
    # Coordinates keep their points in any locale, so a hint from elsewhere never turns 1.234 into 1234.
    point = "," in elsewhere or (not elsewhere and (separator == ";" or among_whole))
    return "." * point + "," * (len(elsewhere) != 1)
