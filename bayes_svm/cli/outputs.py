"""Writing results: never over an input, and as CSV that is safe to open in a spreadsheet."""

import csv
import re
from pathlib import Path

import pandas as pd

SIGNED_NUMBER = r"[-+]\d[\d.,]*(?:[eE][-+]?\d+)?\Z"
FORMULA = re.compile(rf"(?!{SIGNED_NUMBER})(\s*[-=+@＝＋－＠]|[\t\r])")


def check_outputs(inputs: list[Path], *outputs: Path | None) -> None:
    """Before any work is done, so that none is lost."""
    taken = list(inputs)
    for path in filter(None, outputs):
        for other in taken:
            if path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other)):
                raise ValueError(f"Writing {path} would overwrite {other}. Choose another name.")
        if path.is_dir() or not path.parent.is_dir():
            raise ValueError(f"Cannot write {path}: it is a folder, or its folder does not exist.")
        taken.append(path)


def to_csv(table: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell

    safe = table.apply(lambda cells: cells if cells.dtype.kind in "biuf" else cells.map(inert))
    # Quoting all text keeps a ";" or tab in it from starting a new cell where those are the separators.
    return safe.rename(columns=inert).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").encode()
