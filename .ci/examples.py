"""Run every notebook, and every Python example in the README and docs/. `--store` keeps the notebooks' outputs."""

import contextlib
import re
import sys
import tempfile
import warnings
from pathlib import Path

import matplotlib
import nbformat
from nbclient import NotebookClient
from sklearn.exceptions import ConvergenceWarning

ROOT = Path(__file__).resolve().parents[1]
matplotlib.use("Agg")
warnings.simplefilter("error", ConvergenceWarning)

with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    for path in sorted(ROOT.glob("notebooks/*.ipynb")):
        print(path.name, flush=True)
        notebook = NotebookClient(nbformat.read(path, 4), record_timing=False).execute()
        if "Not converged" in nbformat.writes(notebook):
            sys.exit(f"{path.name} holds a run that did not converge.")
        if "--store" in sys.argv:
            nbformat.write(notebook, path)
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        print(path.name, flush=True)
        # A page's examples build on each other.
        exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", path.read_text())), {})
