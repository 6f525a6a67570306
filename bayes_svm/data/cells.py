"""Reading cells of text as numbers, dates, categories or labels."""

import logging
import re
import unicodedata

import numpy as np
import pandas as pd

from bayes_svm.arrays import Array

log = logging.getLogger("bayes_svm")

NO_LABEL = ("", "na", "n/a", "#n/a", "nan", "null", "?")
EMPTY = (*NO_LABEL, "-", ".")  # These two stand for no number, but may be a class or a category.
ISO_DATE = r"\d{4}-\d\d-\d\d|\d{4}/\d\d?/\d\d?"
YEAR_LAST_DATE = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})"
MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
NAMED_MONTH_DATE = rf"(?:\d\d?[- ]{MONTH}|{MONTH} \d\d?),?[- ]\d{{4}}"
ANY_DATE = rf"{ISO_DATE}|{YEAR_LAST_DATE}|{NAMED_MONTH_DATE}|\d\d?/\d\d?/\d\d?\b"
NUMERIC_LABELS = 0.9  # If more of the labels than this are numbers, the others are slips.
WITH_UNIT = r"[-+(]?\s*[$€£¥]\s*-?[\d.,]+\)?|[-+]?[\d.,]+\s*[%$€£¥]|\([\d.,]+\)"
LISTED_NAMES = 30  # In an error: enough to spot a misspelling.
EXACT_WHOLE = 2**53  # A float holds every whole number below this.


def key(name: object) -> str:
    """Names match whatever their case and spacing, and however their accents are composed."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).split()).casefold()


def category_key(text: str) -> str:
    """As `key`, but 1.0 is 1, a last full stop is dropped, and case tells short codes apart, such as AA, Aa and aa."""
    text = re.sub(r"^(-?\d+)\.0*$|(?<=[^.])\.$", r"\1", unicodedata.normalize("NFKC", text))
    return text if len(text) <= 2 and key(text) not in ("no", "ok", "y", "n", "m", "f", "t") else key(text)


def matches(name: object, pattern: str) -> bool:
    """A * in the pattern stands for any text."""
    return re.fullmatch(".*".join(map(re.escape, key(pattern).split("*"))), key(name)) is not None


def find_column(table: pd.DataFrame, name: str) -> pd.Series:
    if name in table.columns and table.columns.is_unique:
        return table[name]
    names = table.columns.tolist()
    found = [x for x in names if x == name] or [x for x in names if key(x) == key(name)]
    if len(found) != 1:
        raise ValueError(f"There is no single column {name!r}. The columns are {list(table)[:LISTED_NAMES]}.")
    return table[found[0]]


def as_text(cells: pd.Series) -> pd.Series:
    """Trimmed, and "" where missing."""
    return cells.astype(str).fillna("").str.strip()


def where(cells: pd.Series, mask: pd.Series | Array) -> str:
    return f"{as_text(cells[mask][:1]).iloc[0]!r} in {cells.index.name or 'row'} {cells.index[mask][0]}"


def is_empty(cells: pd.Series) -> pd.Series:
    return cells.str.casefold().isin(EMPTY)


def lacks_label(cells: pd.Series, literal: bool) -> pd.Series:
    return cells.str.casefold().isin([""] if literal else NO_LABEL)


def parse_numbers(cells: pd.Series) -> pd.Series:
    """NaN where a cell is no finite number."""
    values = pd.to_numeric(cells, errors="coerce").astype(float)
    return values.where(np.isfinite(values))


def read_numbers(cells: pd.Series, allow_empty: bool, hint: str = "") -> pd.Series:
    values = parse_numbers(cells).fillna(cells.str.casefold().map({"true": 1.0, "false": 0.0}))
    if (bad := values.isna() & ~(is_empty(cells) & allow_empty)).any():
        raise ValueError(f"Column {cells.name!r} should hold numbers, but has {where(cells, bad)}.{hint}")
    return values


def shown_day_first(cells: pd.Series) -> bool | None:
    """Whether dates such as 03/04/2020 begin with the day. None unless some number over 12 settles that."""
    numbers = cells[cells.str.match(YEAR_LAST_DATE)].str.extract(YEAR_LAST_DATE).astype(int)
    first, second, _ = (numbers > 12).any()
    return None if first == second else bool(first)


def read_dates(cells: pd.Series, day_first: bool | None = None) -> pd.Series:
    """`day_first` serves where the cells do not show their own order."""
    iso, shown = cells, shown_day_first(cells)
    if (day_first := day_first if shown is None else shown) is not None:
        iso = cells.str.replace(YEAR_LAST_DATE, r"\3/\2/\1" if day_first else r"\3/\1/\2", regex=True)
    dates = pd.to_datetime(iso.where(iso.str.match(ISO_DATE)), format="ISO8601", utc=True, errors="coerce")
    if (named := cells.str.match(NAMED_MONTH_DATE)).any():
        dates = dates.where(~named, pd.to_datetime(cells.where(named), format="mixed", utc=True, errors="coerce"))
    if (bad := dates.isna() & ~is_empty(cells)).any():
        is_ambiguous = day_first is None and re.match(YEAR_LAST_DATE, cells[bad].iloc[0])
        doubt = ", whose month could be either number" if is_ambiguous else ""
        raise ValueError(
            f"Column {cells.name!r} should hold dates such as 2020-03-31, but has {where(cells, bad)}{doubt}."
        )
    return dates


def shares_by_kind(cells: pd.Series) -> dict[str, float]:
    """The shares of the cells that are written like numbers, and like dates."""
    counts = cells.value_counts(normalize=True)
    texts = counts.index.to_series()
    numeric = parse_numbers(texts).notna() | texts.str.fullmatch(WITH_UNIT + r"|[-+]?\d[\d., ]*")
    return {"number": 1 - counts[~numeric].sum(), "date": counts[texts.str.match(ANY_DATE)].sum()}


def read_labels(cells: pd.Series, literal: bool = False) -> pd.Series:
    """Class labels: numbers if they all are, and otherwise text in its commonest spelling."""
    if (empty := lacks_label(cells, literal)).any():
        raise ValueError(f"Column {cells.name!r} lacks a label: {where(cells, empty)}. Fill or delete that row.")
    if literal:
        return cells
    if parse_numbers(cells).notna().mean() > NUMERIC_LABELS and not cells.str.match(r"0\d").any():
        values = read_numbers(cells, allow_empty=False, hint=f" Mend it, or pass --categorical {cells.name!r}.")
        if (values % 1 == 0).all() and values.abs().max() < EXACT_WHOLE:
            return values.astype(int)
        if cells[values % 1 != 0].nunique() == values[values % 1 != 0].nunique():  # Not so codes such as 1.1 and 1.10.
            return values
    return cells.map(category_key).map({category_key(level): level for level in levels(cells)})


def levels(cells: pd.Series) -> list[str]:
    spellings = cells.value_counts().sort_index().sort_values(kind="stable").index
    by_key = {category_key(text): text for text in spellings}
    if merged := [text for text in spellings if by_key[category_key(text)] != text]:
        log.warning("Column %r: %r is read as %r.", cells.name, merged[0], by_key[category_key(merged[0])])
    return [by_key[name] for name in sorted(by_key)]
