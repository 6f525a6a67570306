"""Run every notebook, and every example in the README and docs/. `--store` keeps the notebooks' outputs."""

import contextlib
import re
import sys
import tempfile
import warnings
from pathlib import Path

import matplotlib
import nbformat
from nbclient import NotebookClient
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

from bayes_svm.cli import main

ROOT = Path(__file__).resolve().parents[1]
PLOTTING = re.compile(r"\b(plots\.|plt\.|az\.plot_)\w+\(")
matplotlib.use("Agg")
warnings.simplefilter("error", ConvergenceWarning)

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
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        print(path.name, flush=True)
        # A page's examples build on each other.
        exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", path.read_text())), {})

    print("command lines", flush=True)
    table = load_breast_cancer(as_frame=True).frame.rename(columns={"target": "label", "mean radius": "score"})
    for name in ("data.csv", "new.csv", "scores.csv"):
        table.to_csv(name, index=False)
    for line in re.findall(r"(?m)^bayes-svm (.*)", (ROOT / "docs" / "command-line.md").read_text()):
        with Path("stdout").open("w") as output, contextlib.redirect_stdout(output):
            if main(line.split()):
                sys.exit(f"bayes-svm {line} failed.")
