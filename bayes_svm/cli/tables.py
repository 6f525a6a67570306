"""Finding the table in a file as people save it."""

import csv
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import batched, islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import chardet
import pandas as pd
from pyarrow import ArrowException
from python_calamine import CalamineError

from bayes_svm.cli import formats
from bayes_svm.data.cells import LISTED_NAMES, as_text, is_empty, key, matches

log = logging.getLogger("bayes_svm")

SEPARATORS = ",;\t| "
UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
# Other Latin code pages cannot be told from cp1252 by a few place names, so they need --encoding.
CODE_PAGES = ("cp1252", "cp1251", "cp932", "cp949", "gb18030")
TOP_ROWS = 50  # The header is among them.
BATCH_ROWS = 10_000  # Held as Python's own strings, which take far more room than a frame's.
DAMAGE = (csv.Error, UnicodeError, BadZipFile, CalamineError, ArrowException)


@dataclass
class Style:
    """How a file was written. A model keeps that of its training file, for files too small to show their own."""

    code_page: str | None = None
    separator: str = ""
    decimal_marks: dict[str, str] = field(default_factory=dict)
    libsvm: bool = False

    @classmethod
    def from_saved(cls, saved: dict[str, Any] | None) -> Style:
        return cls(**{name: value for name, value in (saved or {}).items() if name in vars(cls())})


class Header(NamedTuple):
    found: int  # How many of the wanted names it holds.
    covers_rows: bool
    line: int
    names: list[str]
    after_row_names: bool  # R leaves the rows' names out of the header.


def read_table(
    path: Path, wanted: Sequence[str], encoding: str | None = None, sheet: str | None = None, known: Style | None = None
) -> tuple[pd.DataFrame, Style]:
    """The table that has the `wanted` columns, indexed by line. Its cells are text, unless the format has types."""
    try:
        raw = formats.unpacked(path)
        if raw.startswith(b"PK\3\4"):
            return _from_workbook(path, raw, wanted, sheet), Style()
        if sheet:
            raise ValueError(f"{path} is not a workbook, so it takes no --sheet.")
        if raw[:4] == raw[-4:] == b"PAR1":
            return formats.parquet_table(path, raw), Style()
        return _from_text(path, raw, wanted, encoding, known or Style())
    except DAMAGE as error:
        raise ValueError(f"{path} cannot be read: {error}.") from error


def _from_text(
    path: Path, raw: bytes, wanted: Sequence[str], encoding: str | None, known: Style
) -> tuple[pd.DataFrame, Style]:
    candidates = UNICODE + ((known.code_page,) if known.code_page else CODE_PAGES)
    encoding = encoding or chardet.detect(raw, max_bytes=len(raw) or 1, include_encodings=candidates)["encoding"]
    if encoding is None:
        raise ValueError(f"{path} is not text, xlsx or Parquet. If it is gzipped, its name must end in .gz.")
    if code_page := None if raw.isascii() or encoding.lower().startswith("utf") else encoding:
        log.info("%s is read as %s.", path, encoding)
    headers = {x: _header(formats.csv_rows(raw, encoding, x), wanted) for x in known.separator + SEPARATORS}
    separator, header = max(headers.items(), key=lambda item: item[1][:2])
    if separator == "," and not raw.startswith(b'"'):  # The extra cell may come of an unquoted decimal comma.
        header = header._replace(after_row_names=False)
    formats.check_size(path, len(raw), cells=raw.count(separator.encode()))
    bare = separator == "\t" and formats.has_bare_quotes(raw, encoding, header.line, len(header.names))
    rows = formats.csv_rows(
        raw, encoding, separator, strict=True, quoting=csv.QUOTE_NONE if bare else csv.QUOTE_MINIMAL
    )
    marks = known.decimal_marks if separator == known.separator else {}
    return _below(path, header, rows, wanted, str), Style(code_page, separator, marks)


def _from_workbook(path: Path, raw: bytes, wanted: Sequence[str], name: str | None) -> pd.DataFrame:
    sheets = formats.sheets(path, raw)
    headers = {x: _header(formats.sheet_rows(sheets[x]), wanted) for x in sheets if name is None or key(x) == key(name)}
    best = [x for x in headers if headers[x].found == max(header.found for header in headers.values())]
    if not best or (len(best) > 1 and headers[best[0]].found):
        raise ValueError(f"{path} has the sheets {best or list(sheets)}. Choose one with --sheet.")
    table = _below(path, headers[best[0]], formats.sheet_rows(sheets[best[0]]), wanted, object)
    return table.apply(_typed)


def _typed(cells: pd.Series) -> pd.Series:
    """A workbook's numbers stay numbers, since as text their decimal mark would be in doubt."""
    texts = as_text(cells)
    typed = cells.mask(is_empty(texts)).convert_dtypes()
    return typed if typed.dtype.kind in "biufm" else texts


def _header(rows: formats.Rows, wanted: Sequence[str]) -> Header:
    """The first row with the most of the `wanted` names, so titles above it do no harm."""
    filled = ((line, [str(cell).strip() for cell in row]) for line, row in rows if _is_filled(row))
    top = dict(islice(filled, TOP_ROWS)) or {0: []}
    names, patterns = {key(name) for name in wanted}, [name for name in wanted if "*" in name]
    found = {
        line: sum(cell in names or any(matches(cell, x) for x in patterns) for cell in set(map(key, row)))
        for line, row in top.items()
    }
    width = sum(map(bool, top[max(top)]))
    start = max(top, key=lambda line: (found[line], 2 * sum(map(bool, top[line])) > width))
    extra = [row[len(top[start]) :] for line, row in top.items() if line > start]
    covers_rows = not any(map(any, extra))
    return Header(found[start], covers_rows, start, top[start], not covers_rows and set(map(len, extra)) == {1})


def _is_filled(row: list[Any]) -> bool:
    return any(str(cell).strip() for cell in row)


def _below(path: Path, header: Header, rows: formats.Rows, wanted: Sequence[str], dtype: type) -> pd.DataFrame:
    if not header.names:
        raise ValueError(f"{path} is empty.")
    if not header.found:
        start = header.names[:LISTED_NAMES]
        raise ValueError(f"{path} has no column {wanted[0]!r}, or no header row. It begins {start}.")
    if repeated := [name for name, count in Counter(header.names).items() if name and count > 1]:
        raise ValueError(f"{path} has two columns named {repeated[0]!r}.")
    names = header.names[: max(j for j, name in enumerate(header.names) if name) + 1]
    batches = map(dict, batched(_body(path, header, rows, names), BATCH_ROWS, strict=False))
    if not (parts := [pd.DataFrame(list(x.values()), pd.Index(list(x), name="line"), dtype=dtype) for x in batches]):
        raise ValueError(f"{path} has no rows below its header.")
    table = pd.concat(parts).set_axis([name or f"unnamed {j + 1}" for j, name in enumerate(names)], axis=1)
    return table.loc[:, [bool(name) or _is_filled(table.iloc[:, j].tolist()) for j, name in enumerate(names)]]


def _body(path: Path, header: Header, rows: formats.Rows, names: list[str]) -> formats.Rows:
    skipped = 0
    for line, row in rows:
        if line <= header.line or not _is_filled(row):
            skipped += line != header.line
            continue
        row = row[header.after_row_names :]
        if len(row) < len(names) or _is_filled(row[len(names) :]):
            raise ValueError(f"{path}, line {line}: {len(row)} cell(s), but the header has {len(names)}.")
        if row[: len(names)] == names:
            raise ValueError(f"{path}, line {line}: the header is repeated. Delete that line.")
        yield line, row[: len(names)]
    if skipped:
        log.warning("%s: passed over %d line(s) that are empty or above the header.", path, skipped)
    if header.after_row_names:
        log.warning("%s: the header is one cell short, so each row's first cell is taken for its name.", path)
