"""Each format through its library's reader, within one limit on the unpacked size."""

import csv
import fileinput
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pandas as pd
import pyarrow as pa
from pyarrow.parquet import ParquetFile
from python_calamine import CalamineSheet, CalamineWorkbook

from bayes_svm.data.cells import EXACT_WHOLE
from bayes_svm.runtime.memory import require_memory

LARGEST_FILE = 2**30  # In bytes. Reading takes several times as many.
FLOATS_PER_BYTE, FLOATS_PER_CELL = 1, 5  # The memory that reading takes, for long cells and for short ones.
CELL_BYTES = 32  # A sheet takes this for every cell up to its last, filled or not.
FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})(\d+)"[^>/]*>\s*<(?!/)')
CHUNK_BYTES, BATCH_ROWS = 2**24, 1024  # Unpacked between checks of the size.

type Rows = Iterator[tuple[int, list[Any]]]  # Each with its line number.


def check_size(path: Path, size: int, cells: int = 0) -> None:
    if size > LARGEST_FILE:
        raise ValueError(f"{path} is over the limit of 1 GiB, unpacked. Use the Python interface.")
    require_memory(
        max(size * FLOATS_PER_BYTE, cells * FLOATS_PER_CELL), f"Reading {path}", "Use fewer rows or columns."
    )


def unpacked(path: Path) -> bytes:
    content = io.BytesIO()
    try:
        with fileinput.hook_compressed(path, "rb") as file:
            while content.write(file.read(CHUNK_BYTES)):
                check_size(path, content.tell())
    except (EOFError, zlib.error) as error:
        raise ValueError(f"{path} cannot be read: {error}.") from error
    return content.getvalue()


def csv_rows(raw: bytes, encoding: str, separator: str, **dialect: Any) -> Rows:
    csv.field_size_limit(LARGEST_FILE)  # A cell may hold a whole document.
    lines = io.TextIOWrapper(io.BytesIO(raw), encoding)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, **dialect)
    try:
        yield from ((reader.line_num, row) for row in reader)
    except csv.Error as error:
        raise csv.Error(f"the quotes by line {reader.line_num} do not pair up ({error})") from None


def has_bare_quotes(raw: bytes, encoding: str, header_line: int, width: int) -> bool:
    """Whether a file with tabs has a whole row on every line, and opens a cell with a quote that is just text."""
    found = False
    for line, row in csv_rows(raw, encoding, "\t", quoting=csv.QUOTE_NONE) if b'"' in raw and width > 1 else ():
        if line > header_line and row and len(row) != width:
            return False
        found = found or any(cell.startswith('"') and not re.fullmatch(r'"(?:[^"]|"")*"', cell) for cell in row)
    return found


def sheets(path: Path, raw: bytes) -> dict[str, CalamineSheet]:
    archive = ZipFile(io.BytesIO(raw))
    check_size(path, sum(part.file_size for part in archive.infolist()))
    cells = sum(_cells_spanned(archive.read(name)) for name in archive.namelist() if "worksheets/" in name)
    if cells * CELL_BYTES > LARGEST_FILE:  # Calamine would end the process if it could not have the memory.
        raise ValueError(f"{path} is over the limit: its sheets span {cells:,} cells. Delete any far from the table.")
    check_size(path, cells * CELL_BYTES)
    book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
    found = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names}
    check_size(path, CELL_BYTES * sum(x.height * x.width for x in found.values()))  # A cell need not state its place.
    return found


def _cells_spanned(sheet: bytes) -> int:
    """From A1 to the last row and column that hold anything. The size that a sheet states includes mere formatting."""
    columns, row = {b""}, b"0"
    for cell in FILLED_CELL.finditer(sheet):
        columns.add(cell[1])
        row = cell[2]
    return int(row) * max(sum(26**j * (letter - ord("@")) for j, letter in enumerate(x[::-1])) for x in columns)


def sheet_rows(sheet: CalamineSheet) -> Rows:
    """A spreadsheet has only floats, and its whole numbers are wanted without their ".0"."""
    for line, row in enumerate(sheet.iter_rows() if sheet.height else (), 1):
        yield line, [int(x) if isinstance(x, float) and x.is_integer() and abs(x) < EXACT_WHOLE else x for x in row]


def parquet_table(path: Path, raw: bytes) -> pd.DataFrame:
    file, batches, size = ParquetFile(io.BytesIO(raw)), [], 0
    for batch in file.iter_batches(BATCH_ROWS):  # The sizes that a file states are of its values as packed.
        check_size(path, size := size + batch.nbytes)
        batches.append(batch)
    whole = {pa.int32(): pd.Int32Dtype(), pa.int64(): pd.Int64Dtype()}  # One empty cell would make IDs floats.
    table = pa.Table.from_batches(batches, file.schema_arrow).to_pandas(
        ignore_metadata=True, date_as_object=False, types_mapper=whole.get
    )
    table.index = pd.RangeIndex(1, len(table) + 1, name="row")
    return table.loc[:, ~table.columns.str.startswith("__index_level_")]
