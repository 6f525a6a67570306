"""Numbers written with either decimal mark, and with marks between their thousands."""

import re
from collections.abc import Collection
from dataclasses import dataclass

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


class _Column:
    def __init__(self, cells: pd.Series) -> None:
        self.cells = as_text(cells).str.replace("−", "-")
        self.fits = {mark: self.cells.str.fullmatch(form) for mark, form in NUMBER.items()}
        self.is_numeric = 2 * (self.fits["."] | self.fits[","]).sum() >= (~is_empty(self.cells)).sum()
        self.marks = {
            a for a, b in (".,", ",.") if (self.fits[a] & ~self.fits[b]).any()
        }  # The only way to read a cell.

    def plain(self, elsewhere: set[str], separator: str) -> pd.Series:
        for mark in self._doubted_marks(elsewhere, separator):
            if (doubtful := self.fits["."] & self.fits[","] & self.cells.str.contains(mark, regex=False)).any():
                raise ValueError(
                    f"Column {self.cells.name!r}: {where(self.cells, doubtful)} is ambiguous. Pass --decimal."
                )
        mark = max(sorted(self.marks or elsewhere or "."), key=lambda mark: self.fits[mark].sum())
        plain = self.cells.str.replace(rf"[^-+\deE{mark}]", "", regex=True).str.replace(mark, ".")
        return plain.where(self.fits[mark], self.cells)

    def _doubted_marks(self, elsewhere: set[str], separator: str) -> str:
        """The marks that leave 1,234 or 1.234 ambiguous, given the decimal marks that the whole file shows."""
        if self.marks:
            return ".," if len(self.marks) > 1 else ""
        among_whole = separator != "," and bool(self.cells.str.fullmatch(r"-?\d+").any())  # As in 948 and 1.069.
        # Coordinates keep their points in any locale, so a hint from elsewhere never turns 1.234 into 1234.
        point = "," in elsewhere or (not elsewhere and (separator == ";" or among_whole))
        return "." * point + "," * (len(elsewhere) != 1)


@dataclass
class _PlainColumn:
    """A column that is plainly numbers as Python writes them, which is most, and far quicker to read."""

    values: pd.Series
    marks: set[str]
    is_numeric = True

    @classmethod
    def of(cls, cells: pd.Series, decimal: str | None) -> "_PlainColumn | None":
        texts = pa.array(cells)
        try:
            values = pc.cast(pc.if_else(pc.equal(texts, ""), None, texts), pa.float64())
        except pa.ArrowInvalid:
            return None
        with_point = texts.filter(pc.match_substring(texts, "."))[:SHOWING_CELLS].to_pylist()
        if with_point and (decimal == "," or all(re.fullmatch(NUMBER[","], cell) for cell in with_point)):
            return None
        numbers = pd.Series(values.to_numpy(zero_copy_only=False), cells.index, name=cells.name)
        return None if pc.any(pc.is_inf(values)).as_py() else cls(numbers, {"."} if with_point else set())

    def plain(self, elsewhere: set[str], separator: str) -> pd.Series:
        return self.values


def with_plain_numbers(
    table: pd.DataFrame,
    used: Collection[str],
    decimal: str | None,
    separator: str,
    known: Style | None = None,
    codes: Collection[str] = (),
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The table with the numbers of the `used` columns made plain, and the marks that were settled.

    A column's own cells show its decimal mark if they can. Failing that the training file does, and then other columns.
    The `codes` stay text, since 007 and 1.10 may be labels.
    """
    cells = {str(name): column for name, column in table.items()}
    texts = (name for name in cells if cells[name].dtype == "str")
    read = {
        name: (name not in codes and _PlainColumn.of(cells[name], decimal)) or _Column(cells[name]) for name in texts
    }
    columns = {name: column for name, column in read.items() if column.is_numeric}
    recalled = known.decimal_marks if known and known.separator == separator else {}
    pairs = [(column, mark) for name, column in columns.items() if (mark := recalled.get(key(name)))]
    if all(column.marks <= {mark} for column, mark in pairs):  # Otherwise this file was written another way.
        for column, mark in pairs:
            column.marks = {mark}
    for column in columns.values():
        column.marks = {decimal} if decimal else column.marks
    elsewhere = {mark for column in columns.values() for mark in column.marks}
    plain = {name: column.plain(elsewhere, separator) for name, column in columns.items() if name in used}
    settled = {key(name): min(columns[name].marks) for name in plain if len(columns[name].marks) == 1}
    return pd.DataFrame(cells | plain), settled
