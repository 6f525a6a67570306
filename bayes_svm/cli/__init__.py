"""The `bayes-svm` command. This module only parses, so that `--help` answers at once."""

import argparse
import io
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from bayes_svm import __version__


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="bayes-svm", description="Support vector machines that know how sure they are.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    fit = commands.add_parser("fit", help="fit a classifier or a regression to a CSV file")
    predict = commands.add_parser("predict", help="write predictions with intervals as CSV")
    calibrate = commands.add_parser("calibrate", help="turn a classifier's scores into probabilities")
    demo = commands.add_parser("demo", help="fit the breast-cancer data and write a report")

    predict.add_argument("model", type=Path, help="a file written by fit or calibrate")
    for command in (fit, predict, calibrate):
        command.add_argument("data", type=Path, help="a CSV file with a header")
        command.add_argument("--decimal", choices=[".", ","], metavar="MARK", help=". or , if the file cannot show it")
        command.add_argument("--encoding", metavar="NAME", help="such as cp1250 (default: detected)")
    for command in (fit, calibrate):
        labels = command.add_mutually_exclusive_group(required=True)
        labels.add_argument("--target", metavar="COLUMN", help="the column to predict")
        labels.add_argument("--votes", nargs="+", metavar="COLUMN", help="one for each annotator, or such as 'rater*'")
        command.add_argument("--trusted", metavar="COLUMN", help="audited labels, for some of the rows")
        command.add_argument("--consensus", type=Path, metavar="FILE.csv", help="write each row's probabilities")
        command.add_argument("--out", required=True, type=Path, metavar="MODEL.nc", help="where to save the model")
        command.add_argument("--report", type=Path, metavar="REPORT.html", help="also write a report")
        command.add_argument("--keep-data", action="store_true", help="store the training data in the model file")
        command.add_argument("--noise", choices=["relabel", "flip"], help="allow for wrong labels")
        command.add_argument("--noise-rate", type=float, metavar="RATE", help="default: inferred")
        command.add_argument("--sampler", choices=["auto", "mh", "nuts", "ep"] if command is fit else ["mh", "nuts"])
        command.add_argument("--seed", type=int, metavar="N", help="makes the result repeatable")
    columns = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}
    fit.add_argument("--kernel", choices=["auto", "rbf", "linear", "poly"], help="default: auto, which is learned")
    fit.add_argument("--loss", choices=["hinge", "squared_hinge"], help="default: squared_hinge")
    fit.add_argument("--groups", metavar="COLUMN", help="names the patient, site or other unit of each row")
    fit.add_argument("--regression", action="store_true", help="the target is a number")
    fit.add_argument("--ignore", help="columns to leave out", **columns)  # type: ignore[arg-type]
    fit.add_argument("--categorical", help="columns to read as categories", **columns)  # type: ignore[arg-type]
    calibrate.add_argument(
        "--score",
        nargs="+",
        default=["score"],
        metavar="COLUMN",
        help="one, or one for each class, named after it or in sorted order",
    )
    calibrate.add_argument("--score-type", choices=["margin", "probability"], help="default: told from their range")
    predict.add_argument("--out", type=Path, metavar="FILE.csv", help="default: standard output")
    predict.add_argument("--prob", type=float, default=0.95, help="the intervals' mass (default: 0.95)")
    demo.add_argument("--report", type=Path, default=Path("bayes-svm-demo.html"), metavar="REPORT.html")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    log, handler = logging.getLogger("bayes_svm"), logging.StreamHandler()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A console may lack a column name's letters.
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        from bayes_svm.cli import commands

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: log.warning("Warning: %s", message)
            getattr(commands, arguments.command)(arguments)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, LookupError, OSError, MemoryError) as error:
        print("bayes-svm: error:", *str(error).split(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("bayes-svm: interrupted", file=sys.stderr)
        return 130
    finally:
        log.removeHandler(handler)
    return 0
