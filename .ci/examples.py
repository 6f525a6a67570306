"""Run every notebook, and every example in the README and docs/. `--store` keeps their outputs."""

import contextlib
import io
import os
import re
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import matplotlib
import nbformat
import pytest
from nbclient import NotebookClient
from sklearn.datasets import load_breast_cancer
from sklearn.datasets.tests.test_openml import _monkey_patch_webbased_functions
from sklearn.exceptions import ConvergenceWarning

from bayes_svm.cli import main

ROOT = Path(__file__).resolve().parents[1]
TITANIC = 40945
PLOTTING = re.compile(r"\b(plots\.|plt\.|az\.plot_)\w+\(")
EXAMPLE = re.compile(r"(?s)(```python\n(.*?)```\n)(\n```text\n.*?```\n)?")
matplotlib.use("Agg")
warnings.simplefilter("error", ConvergenceWarning)


def run_example(names, match):
    """The example, followed by whatever it prints."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(match[2], names)
    printed = "".join(f"{line.rstrip()}\n" for line in output.getvalue().splitlines())
    return match[1] + (f"\n```text\n{printed}```\n" if printed else "")


with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    for path in sorted(ROOT.glob("notebooks/*.ipynb")):
        print(path.name, flush=True)
        notebook = NotebookClient(nbformat.read(path, 4), record_timing=False).execute()
        if "Not converged" in nbformat.writes(notebook):
            sys.exit(f"{path.name} holds a run that did not converge.")
        if "Warning: " in nbformat.writes(notebook):
            sys.exit(f"{path.name} shows a warning.")
        for number, cell in enumerate(notebook.cells, 1):
            shown = any("image/png" in output.get("data", ()) for output in cell.get("outputs", ()))
            if cell.cell_type == "code" and PLOTTING.search(cell.source) and not shown:
                sys.exit(f"Cell {number} of {path.name} plots, but shows no figure.")
        if "--store" in sys.argv:
            nbformat.write(notebook, path)
    # The README's table comes from the copy of OpenML's answer that scikit-learn installs, so no network is needed.
    os.environ["SCIKIT_LEARN_DATA"] = folder
    _monkey_patch_webbased_functions(pytest.MonkeyPatch(), TITANIC, gzip_response=True)
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        print(path.name, flush=True)
        page = EXAMPLE.sub(partial(run_example, {}), path.read_text())  # A page's examples build on each other.
        if "--store" in sys.argv:
            path.write_text(page)

    print("command lines", flush=True)
    table = load_breast_cancer(as_frame=True).frame.rename(columns={"target": "label", "mean radius": "score"})
    for name in ("data.csv", "new.csv", "scores.csv"):
        table.replace({"label": {0: "malignant", 1: "benign"}}).to_csv(name, index_label="id")
    for line in re.findall(r"(?m)^bayes-svm (.*)", (ROOT / "docs" / "command-line.md").read_text()):
        with Path("stdout").open("w") as output, contextlib.redirect_stdout(output):
            if main(line.split()):
                sys.exit(f"bayes-svm {line} failed.")
