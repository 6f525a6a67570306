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

NEEDS = [  # Each of the first options needs one of the second.
    (("consensus",), ("votes", "trusted")),
    (("noise_rate",), ("noise",)),
    (("likelihood",), ("regression",)),
    (("trusted", "groups", "text", "ignore", "categorical"), ("target", "votes")),
]
OF_CLASSIFIERS = ("loss", "groups", "text", "noise", "votes", "trusted")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def _noise_rate(text: str) -> tuple[str | None, float]:
    name, _, rate = text.rpartition("=")
    try:
        return name or None, float(rate)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a rate, such as 0.1, nor CLASS=RATE") from None


def _encoding(name: str) -> str:
    return "utf-8-sig" if name.lower() in ("utf-8", "utf8") else name  # The same, but it allows Excel's first mark.


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="bayes-svm", description="Support vector machines that know how sure they are.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    fit = commands.add_parser("fit", help="fit a classifier or a regression to a file")
    predict = commands.add_parser("predict", help="write predictions with intervals as CSV")
    calibrate = commands.add_parser("calibrate", help="turn a classifier's scores into probabilities")
    demo = commands.add_parser("demo", help="fit the breast-cancer data and write a report")

    predict.add_argument("model", type=Path, help="a file written by fit or calibrate")
    for command in (fit, predict, calibrate):
        command.add_argument("data", type=Path, help="a CSV, .csv.gz, xlsx, Parquet or libsvm file")
        command.add_argument("--decimal", choices=[".", ","], metavar="MARK", help=". or , if the file cannot show it")
        command.add_argument("--encoding", type=_encoding, metavar="NAME", help="such as cp1250 (default: detected)")
        command.add_argument("--sheet", metavar="NAME", help="of a workbook (default: the one with the columns)")
    for command in (fit, calibrate):
        labels = command.add_mutually_exclusive_group(required=command is calibrate)
        labels.add_argument("--target", metavar="COLUMN", help="the column to predict; a libsvm file needs none")
        labels.add_argument(
            "--votes", nargs="+", action="extend", metavar="COLUMN", help="one for each annotator, or such as 'rater*'"
        )
        command.add_argument("--trusted", metavar="COLUMN", help="audited labels, for some of the rows")
        command.add_argument("--consensus", type=Path, metavar="FILE.csv", help="write each row's probabilities")
        command.add_argument("--out", required=True, type=Path, metavar="MODEL.nc", help="where to save the model")
        command.add_argument("--report", type=Path, metavar="REPORT.html", help="also write a report")
        command.add_argument("--keep-data", action="store_true", help="store the training data in the model file")
        command.add_argument("--noise", choices=["relabel", "flip", "flip-by-class"], help="allow for wrong labels")
        command.add_argument(
            "--noise-rate",
            type=_noise_rate,
            action="append",
            default=[],
            metavar="[CLASS=]RATE",
            help="one, or one for each class (default: inferred)",
        )
        command.add_argument("--sampler", choices=["auto", "mh", "nuts", "ep"] if command is fit else ["mh", "nuts"])
        command.add_argument("--seed", type=int, metavar="N", help="makes the result repeatable")
    columns = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}
    fit.add_argument("--kernel", choices=["auto", "rbf", "linear", "poly"], help="default: auto, which is learned")
    fit.add_argument("--loss", choices=["hinge", "squared_hinge"], help="default: squared_hinge")
    fit.add_argument("--groups", metavar="COLUMN", help="names the patient, site or other unit of each row")
    fit.add_argument("--text", metavar="COLUMN", help="free text, to be read as words")
    fit.add_argument("--regression", action="store_true", help="the target is a number")
    fit.add_argument(
        "--likelihood", choices=["normal", "student_t"], help="of a regression; student_t resists outliers"
    )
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
    predict.add_argument("--keep", action="append", default=[], metavar="COLUMN", help="copy it to the output")
    predict.add_argument("--prob", type=float, default=0.95, help="the intervals' mass (default: 0.95)")
    demo.add_argument("--report", type=Path, default=Path("bayes-svm-demo.html"), metavar="REPORT.html")
    return parser


def _check_options(arguments: argparse.Namespace) -> None:
    """Refuse an option that would have no effect."""
    given = {name for name, value in vars(arguments).items() if value}
    for options, needed in NEEDS:
        if (option := next((x for x in options if x in given), None)) and given.isdisjoint(needed):
            raise ValueError(f"{_flag(option)} needs {' or '.join(map(_flag, needed))}.")
    if given & {"votes", "trusted"} and "noise" in given:
        raise ValueError("--votes and --trusted measure the annotators' errors, so they take no --noise.")
    if "regression" in given and (given.intersection(OF_CLASSIFIERS) or arguments.kernel not in (None, "linear")):
        raise ValueError(
            f"--regression is linear, and takes none of --kernel, {', '.join(map(_flag, OF_CLASSIFIERS))}."
        )


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    log, handler = logging.getLogger("bayes_svm"), logging.StreamHandler()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A console may lack a column name's letters.
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        _check_options(arguments)
        from bayes_svm.cli import commands

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: log.warning("Warning: %s", message)
            getattr(commands, arguments.command)(arguments)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, LookupError, OSError, MemoryError) as error:
        print("bayes-svm: error:", *(str(error) or "Out of memory.").split(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("bayes-svm: interrupted", file=sys.stderr)
        return 130
    finally:
        log.removeHandler(handler)
    return 0
