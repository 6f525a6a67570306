"""Reading CSV files as people save them, and writing CSV that is safe to open in a spreadsheet."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import chardet
import clevercsv
import pandas as pd

from bayes_svm.data.cells import key, matches

log = logging.getLogger("bayes_svm")

LARGEST_FILE = 2**30
# Other Latin code pages cannot be told from cp1252 by a few place names, so they need --encoding.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp1251", "cp932", "cp949", "gb18030")


def _number_pattern(mark: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}' {chr(0xA0)}{chr(0x202F)}]\d{{3}})+"
    return rf"[-+]?(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"


NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def read_table(path: Path, wanted: Sequence[str], decimal: str | None, encoding: str | None = None) -> pd.DataFrame:
    """Cells as text, indexed by line number, with numbers rewritten in plain form.

    The header is the first row with the most of the `wanted` names, so titles above it do no harm.
    """
    if path.stat().st_size > LARGEST_FILE:
        raise ValueError(f"{path} is over the limit of 1 GiB. Use the Python interface.")
    raw = path.read_bytes()
    encoding = (
        encoding or chardet.detect(raw, max_bytes=len(raw) or 1, include_encodings=ENCODINGS)["encoding"] or "utf-8"
    )
    text = raw.decode(encoding)
    if not text.isascii():
        log.info("%s is read as %s.", path, encoding)
    if "\0" in text:
        raise ValueError(f"{path} holds NUL characters, so it is not a text file. Save it as CSV.")
    lines = io.StringIO(text, newline=None).readlines()
    dialect = clevercsv.Sniffer().sniff("".join(lines[:60]), delimiters=[",", ";", "\t", "|"]) if text.strip() else None
    delimiter = dialect and dialect.delimiter or ","
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = {reader.line_num: row for row in reader}  # noqa: B035
    except csv.Error as error:
        raise ValueError(f"{path}, line {reader.line_num}: {error}.") from None
    table = _below_header(path, rows, wanted)
    return _with_plain_numbers(table, decimal, delimiter)


def _below_header(path: Path, rows: dict[int, list[str]], wanted: Sequence[str]) -> pd.DataFrame:
    filled = {line: row for line, row in rows.items() if "".join(row).strip()}
    if not filled:
        raise ValueError(f"{path} is empty.")
    names, patterns = {key(name) for name in wanted}, [name for name in wanted if "*" in name]
    top = list(filled)[:50]
    found = {
        line: sum(key(cell) in names or any(matches(cell, x) for x in patterns) for cell in set(filled[line]))
        for line in top
    }
    width = sum(map(bool, filled[top[-1]]))
    start = max(top, key=lambda line: (found[line], 2 * sum(map(bool, filled[line])) > width))
    if not found[start]:
        raise ValueError(f"{path} has no column {wanted[0]!r}. It begins {filled[top[0]][:30]}.")
    header = [name.strip() for name in filled[start]]
    while not header[-1]:
        header.pop()
    if repeated := [name for name, count in Counter(map(key, header)).items() if name and count > 1]:
        raise ValueError(f"{path} has two columns named {repeated[0]!r}.")
    body = {line: row for line, row in filled.items() if line > start}
    for line, row in body.items():
        if len(row) < len(header) or "".join(row[len(header) :]).strip():
            raise ValueError(f"{path}, line {line}: {len(row)} cell(s), but the header has {len(header)}.")
        if row == filled[start]:
            raise ValueError(f"{path}, line {line}: the header is repeated. Delete that line.")
    if not body:
        raise ValueError(f"{path} has no rows below its header.")
    last = max(body)
    if skipped := sum(line <= last or bool(row) for line, row in rows.items()) - 1 - len(body):
        log.warning("%s: passed over %d line(s) that are empty or above the header.", path, skipped)
    table = pd.DataFrame([row[: len(header)] for row in body.values()], pd.Index(list(body), name="line"), dtype=str)
    table.columns = [name or f"unnamed {j + 1}" for j, name in enumerate(header)]
    return table.loc[:, [bool(name) or table.iloc[:, j].str.strip().ne("").any() for j, name in enumerate(header)]]


def _with_plain_numbers(table: pd.DataFrame, decimal: str | None, delimiter: str) -> pd.DataFrame:
    """A column's own cells show its decimal mark if they can; otherwise the other columns do."""
    table = table.apply(lambda cells: cells.str.strip())
    signed = table.apply(lambda cells: cells.str.replace("−", "-"))
    fits = {mark: signed.apply(lambda cells, form=form: cells.str.fullmatch(form)) for mark, form in NUMBER.items()}
    shown = {name: {a for a, b in (".,", ",.") if (fits[a][name] & ~fits[b][name]).any()} for name in table}
    numeric = [name for name in table if (fits["."][name] | fits[","][name]).sum() * 2 >= table[name].ne("").sum()]
    elsewhere = set().union(*(shown[name] for name in numeric))
    for name in numeric:
        marks = {decimal} if decimal else shown[name] or elsewhere
        doubted = _doubted_marks(shown[name], elsewhere, delimiter) if decimal is None else ""
        doubtful = fits["."][name] & fits[","][name] & table[name].str.contains(f"[{doubted}]" if doubted else "^$")
        if doubtful.any():
            line = doubtful.idxmax()
            raise ValueError(f"Column {name!r}, line {line}: {table[name][line]!r} is ambiguous. Pass --decimal.")
        mark = max(marks or {"."}, key=lambda mark: fits[mark][name].sum())
        plain = signed[name].str.replace(rf"[^-+\deE{mark}]", "", regex=True).str.replace(mark, ".")
        table[name] = plain.where(fits[mark][name], table[name])
    return table


def _doubted_marks(own: set[str], elsewhere: set[str], delimiter: str) -> str:
    """The marks that leave 1,234 or 1.234 ambiguous, given the decimal marks that this column and others show."""
    if own:
        return ".," if len(own) > 1 else ""
    # Coordinates keep their points in any locale, so a hint from elsewhere never turns 1.234 into 1234.
    point = "," in elsewhere or (delimiter == ";" and not elsewhere)
    return "." * point + "," * (len(elsewhere) != 1)


def to_csv(table: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[-=+@＝＋－＠]|[\t\r]", cell) else cell

    safe = table.apply(lambda cells: cells if cells.dtype.kind in "biuf" else cells.map(inert))
    # Quoting all text keeps a ";" or tab in it from starting a new cell where those are the separators.
    return safe.rename(columns=inert).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").encode()
