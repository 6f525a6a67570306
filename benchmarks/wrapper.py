"""Do the intervals around another classifier hold a known probability, and what do they cost?"""

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from bayes_svm import BayesianCalibratedClassifier
from benchmarks.common import curved_rows, linear_rows, table, timed
from benchmarks.coverage import PROBLEMS, covered_and_width

CLASSIFIERS = {
    "Logistic regression": (
        LogisticRegression(),
        ["plane, 8 mixed columns", "6% positives, 6 columns", "6 classes, planes"],
    ),
    "SVC": (SVC(), ["plane, 8 mixed columns", "6 classes, planes", "wave, 2 columns*", "saddle, 3 of 6 columns*"]),
    "Random forest": (
        RandomForestClassifier(),
        ["plane, 8 mixed columns", "6 classes, planes", "wave, 2 columns*", "saddle, 3 of 6 columns*"],
    ),
}


def wrapper_coverage(options):
    problems = {name: problem for name, _, problem in PROBLEMS}

    def row(name, classifier, problem):
        cells = {"Classifier": name, "Problem": problem.removesuffix("*")}
        for rows, repeats in ((200, 20), (2000, 10)):
            runs = []
            for seed in range(2 if options.quick else repeats * (5 if name == "Logistic regression" else 1)):
                rng, model = np.random.default_rng([options.seed, seed]), BayesianCalibratedClassifier(classifier)
                runs.append(covered_and_width(problems[problem], model, rows, rng))
            (covered, width), error = np.mean(runs, axis=0), np.std(runs, axis=0, ddof=1)[0] / np.sqrt(len(runs))
            cells |= {f"{rows:,} rows": f"{100 * covered:.1f} ± {100 * error:.1f}%", f"Width at {rows:,}": float(width)}
        return cells

    return table(row(name, x, problem) for name, (x, listed) in CLASSIFIERS.items() for problem in listed)[1]


def wrapper_time(options):
    def row(classifier, make, rows):
        X, y = make(rows // (10 if options.quick else 1), seed=options.seed)
        ours = BayesianCalibratedClassifier(classifier, random_state=0, progress=False).fit(X[:200], y[:200])
        peers = [CalibratedClassifierCV(classifier, ensemble=x, n_jobs=jobs) for x in (True, False) for jobs in (1, -1)]
        seconds = timed(ours.fit, X, y, repeat_for=2)[1]
        best = min(timed(peer.fit(X[:200], y[:200]).fit, X, y, repeat_for=1)[1] for peer in peers)
        name = type(classifier).__name__
        return {
            "Classifier": name,
            "Rows": f"{len(y):,}",
            "Ours, s": seconds,
            "Peer, s": best,
            "Ours / peer": seconds / best,
        }

    cases = [
        (LogisticRegression(), linear_rows, 2000),
        (LogisticRegression(), linear_rows, 100_000),
        (SVC(), curved_rows, 5000),
        (RandomForestClassifier(), curved_rows, 2000),
        (HistGradientBoostingClassifier(), curved_rows, 20_000),
    ]
    return table(row(*case) for case in cases)[1]
