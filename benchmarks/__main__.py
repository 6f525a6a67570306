"""Run the benchmarks, and write each one's table between its markers in docs/."""

import argparse
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.common import Options

SECTIONS = {
    "sampling": [
        "hinge",
        "default_posteriors",
        "default_hinge_posteriors",
        "other_models",
        "noisy_platt",
        "user_models",
    ],
    "scale": ["large", "large_rbf", "million_rbf", "prediction", "awkward"],
    "processes": ["start_up", "other_entry_points", "dask_cluster"],
    "quality": ["quality", "quality_uncut", "quality_elsewhere", "real_tables"],
    "text": ["text", "other_vectorizers", "large_text", "sparse_sampler", "sparse_ep_error"],
    "shapes": ["wide", "cliffs", "many_classes", "class_scaling"],
    "regression": ["regression_prior"],
    "groups": ["grouped"],
    "coverage": ["coverage", "wide_coverage", "rate_coverage", "effect_coverage"],
    "label_noise": ["changs_experiment", "redrawn_labels", "wrong_labels"],
    "annotators": ["consensus", "audits", "annotator_coverage", "annotator_time"],
    "wrapper": ["wrapper_coverage", "wrapper_time"],
    "correctness": ["convergence", "stan_references", "ep_error"],
}
MODULES = {name: module for module, names in SECTIONS.items() for name in names}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(MODULES)}")
    parser.add_argument("--data", type=Path, required=True, help="the folder that docs/performance.md describes")
    parser.add_argument("--quick", action="store_true", help="small inputs; prints without changing the docs")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if len(arguments.names) != 1:
        # One process each, so that no peer's threads or memory linger into the next measurement.
        flags = ["--data", arguments.data, "--seed", str(arguments.seed), *["--quick"] * arguments.quick]
        runs = [
            subprocess.run([sys.executable, "-m", "benchmarks", name, *flags]) for name in arguments.names or MODULES
        ]
        sys.exit(any(run.returncode for run in runs))
    (name,) = arguments.names
    benchmark = getattr(import_module(f"benchmarks.{MODULES[name]}"), name)
    text = benchmark(Options(arguments.data, arguments.quick, arguments.seed))
    print(f"\n## {name}\n\n{text}\n", flush=True)
    for page in () if arguments.quick else (Path(__file__).parents[1] / "docs").glob("*.md"):
        parts = re.split(f"(?s)(<!-- {name} -->\n).*?(<!-- end -->)", page.read_text())
        if len(parts) > 1:
            page.write_text(f"{parts[0]}{parts[1]}{text}\n{parts[2]}{parts[3]}")


if __name__ == "__main__":
    main()
