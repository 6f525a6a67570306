"""Reading cells of text as numbers, dates, categories or labels."""

import logging
import re

import numpy as np
import pandas as pd

from bayes_svm.arrays import Array

log = logging.getLogger("bayes_svm")

EMPTY = ("", "na", "n/a", "#n/a", "nan", "null", "?", "-", ".")
ISO_DATE = r"\d{4}-\d\d-\d\d"
LOCAL_DATE = r"\d\d?[-/.]\d\d?[-/.]\d{4}|(?:\d\d?|\d{4})/\d\d?/\d\d?\b"
WITH_UNIT = r"[-+(]?\s*[$€£¥]\s*-?[\d.,]+\)?|[-+]?[\d.,]+\s*[%$€£¥]|\([\d.,]+\)"


def key(name: object) -> str:
    """Names match whatever their case and spacing."""
    return " ".join(str(name).split()).casefold()


def category_key(text: str) -> str:
    """As `key`, but 1.0 is 1, and case tells short codes apart, such as the genotypes AA, Aa and aa."""
    text = re.sub(r"^(-?\d+)\.0*$", r"\1", text)
    return text if len(text) <= 2 and key(text) not in ("no", "ok", "y", "n", "m", "f", "t") else key(text)


def matches(name: object, pattern: str) -> bool:
    """A * in the pattern stands for any text."""
    return re.fullmatch(".*".join(map(re.escape, key(pattern).split("*"))), key(name)) is not None


def find_column(table: pd.DataFrame, name: str) -> pd.Series:
    names = table.columns.tolist()
    matches = [x for x in names if x == name] or [x for x in names if key(x) == key(name)]
    if len(matches) != 1:
        raise ValueError(f"There is no single column {name!r}. The columns are {list(table)[:30]}.")
    return table[matches[0]]


def as_text(cells: pd.Series) -> pd.Series:
    """Trimmed, and "" where missing."""
    return cells.astype(str).fillna("").str.strip()


def where(cells: pd.Series, mask: pd.Series | Array) -> str:
    return f"{cells[mask].iloc[0]!r} in {cells.index.name or 'row'} {cells.index[mask][0]}"


def is_empty(cells: pd.Series) -> pd.Series:
    return cells.str.casefold().isin(EMPTY)


def _parse(cells: pd.Series) -> pd.Series:
    values = pd.to_numeric(cells, errors="coerce").astype(float)
    return values.where(np.isfinite(values))


def read_numbers(cells: pd.Series, allow_empty: bool, hint: str = "") -> pd.Series:
    values = _parse(cells).fillna(cells.str.casefold().map({"true": 1.0, "false": 0.0}))
    if (bad := values.isna() & ~(is_empty(cells) & allow_empty)).any():
        raise ValueError(f"Column {cells.name!r} should hold numbers, but has {where(cells, bad)}.{hint}")
    return values


def read_dates(cells: pd.Series) -> pd.Series:
    """Only the year-first form, since 03/04/2020 could be in March or April."""
    dates = pd.to_datetime(cells.where(cells.str.match(ISO_DATE)), format="ISO8601", utc=True, errors="coerce")
    if (bad := dates.isna() & ~is_empty(cells)).any():
        raise ValueError(f"Column {cells.name!r} should hold dates such as 2020-03-31, but has {where(cells, bad)}.")
    return dates


def shares_by_kind(cells: pd.Series) -> dict[str, float]:
    """The shares of the cells that are written like numbers, and like dates."""
    counts = cells.value_counts(normalize=True)
    texts = counts.index.to_series()
    numeric = _parse(texts).notna() | texts.str.fullmatch(WITH_UNIT + r"|[-+]?\d[\d., ]*")
    return {"number": 1 - counts[~numeric].sum(), "date": counts[texts.str.match(f"{ISO_DATE}|{LOCAL_DATE}")].sum()}


def read_labels(cells: pd.Series, literal: bool = False) -> pd.Series:
    """Class labels: numbers if they all are, and otherwise text in its commonest spelling."""
    if (empty := cells.str.casefold().isin(("",) if literal else ("", "?", "nan", "#n/a", "n/a", "na", "null"))).any():
        raise ValueError(f"Column {cells.name!r} lacks a label: {where(cells, empty)}. Fill or delete that row.")
    if literal:
        return cells
    if _parse(cells).notna().mean() > 0.9 and not cells.str.match(r"0\d").any():
        values = read_numbers(cells, allow_empty=False, hint=f" Mend it, or pass --categorical {cells.name!r}.")
        return values.astype(int) if (values % 1 == 0).all() and values.abs().max() < 2**53 else values
    return cells.map(category_key).map({category_key(level): level for level in levels(cells)})


def levels(cells: pd.Series) -> list[str]:
    spellings = cells.value_counts().sort_index().sort_values(kind="stable").index
    by_key = {category_key(text): text for text in spellings}
    if merged := [text for text in spellings if by_key[category_key(text)] != text]:
        log.warning("Column %r: %r is read as %r.", cells.name, merged[0], by_key[category_key(merged[0])])
    return [by_key[name] for name in sorted(by_key)]
