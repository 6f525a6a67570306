"""Rows and columns that a spreadsheet adds to the data, and that a fit must not learn from."""

import logging

import numpy as np
import pandas as pd

from bayes_svm.data.cells import as_text, parse_numbers

log = logging.getLogger("bayes_svm")

TOTAL = r"(?i)(grand )?(totals?|sum|average|mean):?"
FEWEST_TERMS = 3  # With fewer non-zero cells above it, a cell equals their sum by chance.
CHECKED_COLUMNS, ROUNDING = 50, 1e-3  # Enough to tell; and a total may be of cells that were rounded afterwards.
FEWEST_COUNTED = 20  # With fewer rows, the classes fall in order by chance.


def without_totals(table: pd.DataFrame) -> pd.DataFrame:
    if not _ends_in_totals(table):
        return table
    log.warning("Left out %s %s, which holds totals.", table.index.name, table.index[-1])
    return table.iloc[:-1]


def warn_of_totals(table: pd.DataFrame) -> None:
    """New rows are all kept, since among a few, a real one could pass for totals."""
    if _ends_in_totals(table):
        log.warning("The last prediction is for %s %s, which seems to hold totals.", table.index.name, table.index[-1])


def _ends_in_totals(table: pd.DataFrame) -> bool:
    """Whether the last row alone is called a total, or most of its numbers are the sums of their columns."""
    last = as_text(table.iloc[-1]) if len(table) > FEWEST_TERMS else pd.Series([], dtype=str)
    is_named = any(as_text(table[name]).eq(last[name]).sum() == 1 for name in last.index[last.str.fullmatch(TOTAL)])
    totals = parse_numbers(last).dropna().iloc[:CHECKED_COLUMNS]
    above = table[totals.index].iloc[:-1].apply(parse_numbers).fillna(0).to_numpy(float)
    are_sums = (np.count_nonzero(above, axis=0) >= FEWEST_TERMS) & np.isclose(above.sum(axis=0), totals, ROUNDING, 0)
    return is_named or bool(2 * are_sums.sum() > len(totals))


def refuse_row_numbers(features: pd.DataFrame, y: pd.Series) -> None:
    """In a file that is sorted by class, the rows' numbers give the class away."""
    if len(y) < FEWEST_COUNTED or y.ne(y.shift()).sum() > y.nunique():
        return
    first = parse_numbers(as_text(features.iloc[0]))
    for name in first.index[first.isin([0, 1])]:
        if parse_numbers(as_text(features[name])).diff().iloc[1:].eq(1).all():
            raise ValueError(
                f"Column {name!r} counts the rows, which are sorted by class. Pass --ignore {name!r}; "
                "or if it is a measurement, shuffle the rows."
            )
