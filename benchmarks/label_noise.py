"""Probabilities from wrong labels, beside Chang's correction; and finding those labels, beside cleanlab."""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import average_precision_score, log_loss, recall_score
from sklearn.svm import SVC

from bayes_svm import BayesianPlatt, BayesianSVC, Flip, Relabel, datasets
from bayes_svm.reporting.comparison import CLIP
from bayes_svm.reporting.deterministic import prior_compensation
from bayes_svm.reporting.metrics import probability_scores
from benchmarks.common import BINARY, geometric_mean, table
from benchmarks.peers import calibrated_svc


def _chang(proba, noise, y, clip=CLIP):
    return prior_compensation(proba, noise, np.bincount(y) / len(y))[:, 1].clip(clip, 1 - clip)


def _ours(noise, X, y, inference="mh"):
    return BayesianSVC(noise=noise, inference=inference, random_state=0, progress=False).fit(X, y)


def changs_experiment(options):
    def one(a, seed):
        rng, noise = np.random.default_rng([options.seed, seed]), Relabel(1 - a)
        (X, y), (new, truth) = (datasets.make_two_gaussians(rows, random_state=rng) for rows in (2000, 1000))
        y = datasets.corrupt_labels(y, noise, rng)
        platt = CalibratedClassifierCV(FrozenEstimator(SVC().fit(X[:1000], y[:1000]))).fit(X[1000:], y[1000:])
        methods = {
            "Platt, as in the paper": platt.predict_proba(new)[:, 1],
            "Chang, as in the paper": _chang(platt.predict_proba(new), noise, y, clip=0),
            "Chang, cross-validated on all rows": _chang(calibrated_svc(X, y).predict_proba(new), noise, y, clip=0),
            "Ours, rate inferred": _ours(Relabel(), X, y).predict_proba(new)[:, 1],
            "Ours, rate known": _ours(noise, X, y).predict_proba(new)[:, 1],
            "Exact posterior": (exact := datasets.two_gaussians_posterior(new)),
        }
        return {
            name: [*recall_score(truth, p > 0.5, average=None), np.abs(p - exact).mean()] for name, p in methods.items()
        }

    def rows():
        for a in (1.0, 0.9, 0.8):
            runs = [one(a, seed) for seed in range(2 if options.quick else 20)]
            for method in runs[0]:
                first, second, error = np.mean([run[method] for run in runs], axis=0)
                if a == 0.8 or method not in ("Exact posterior", "Ours, rate known"):
                    yield {
                        "a": a,
                        "Method": method,
                        "Class 1 right": f"{first:.1%}",
                        "Class 2 right": f"{second:.1%}",
                        "Mean absolute error": error,
                    }

    return table(rows())[1]


def redrawn_labels(options):
    conditions = {
        "30% redrawn": (Relabel(0.3), Relabel()),
        "10% redrawn": (Relabel(0.1), Relabel()),
        "5% and 25% flipped": (Flip([0.05, 0.25]), Flip(per_class=True)),
    }
    rng, records = np.random.default_rng(options.seed), []
    for name in options.sets(BINARY):
        for X, y, new, truth in options.folds(name):

            def loss(model, new=new, truth=truth):
                return log_loss(truth, model.predict_proba(new))

            # EP on the largest sets keeps this run short; its probabilities differ by about 0.02 at most.
            inference, clean = "mh" if len(y) < 3000 else "ep", loss(calibrated_svc(X, y))
            on, off = (loss(_ours(noise, X, y, inference)) for noise in (Relabel(), None))
            records.append({"Noise": "none", "Set": name, "on": on, "off": off})
            for condition, (known, inferred) in conditions.items():
                for _ in range(2 if condition == "30% redrawn" and not options.quick else 1):
                    noisy = datasets.corrupt_labels(y, known, rng)
                    chang = log_loss(truth, _chang(calibrated_svc(X, noisy).predict_proba(new), known, noisy))
                    ours = {
                        "Known": loss(_ours(known, X, noisy, inference)),
                        "Inferred": loss(_ours(inferred, X, noisy, inference)),
                    }
                    records.append({"Noise": condition, "Set": name, "Clean SVC": clean, "Chang": chang, **ours})
    means = pd.DataFrame(records).groupby(["Noise", "Set"], sort=False).mean()

    def overall(condition):
        part = means.loc[condition]
        excess, cells = part.mean() - part["Clean SVC"].mean(), {"Noise": condition}
        for rate in ("Known", "Inferred"):
            cells[f"{rate}: excess / Chang's"] = excess[rate] / excess["Chang"]
            cells[f"{rate}: worst loss / Chang's"] = (part[rate] / part["Chang"]).max()
        return cells

    cost = means.loc["none"].eval("on / off")
    by_set = means.loc["30% redrawn"].dropna(axis=1).assign(**{"Clean labels: noise on / off": cost}).reset_index()
    return (
        f"{table(map(overall, conditions))[1]}\n\nLog loss by set, with 30% redrawn:\n\n"
        f"{table(by_set.to_dict('records'))[1]}\n\n"
        f"On clean labels, turning noise on multiplies log loss by {geometric_mean(cost):.3f} (geometric mean)."
    )


def wrong_labels(options):
    from cleanlab.rank import get_label_quality_scores

    def measure(proba, y, wrong, noise, judged=slice(None)):
        """Both sides get the same out-of-sample probabilities."""
        ours = BayesianPlatt(noise, "probability", random_state=0, progress=False).fit(proba, y).label_error_proba_
        theirs = 1 - get_label_quality_scores(y, np.column_stack([1 - proba, proba]).clip(0, 1))
        ours, theirs, wrong = ours[judged], theirs[judged], wrong[judged]
        calibration = probability_scores(np.column_stack([1 - ours, ours]), wrong.astype(int))["calibration error"]
        return [
            average_precision_score(wrong, ours),
            average_precision_score(wrong, theirs),
            wrong.mean(),
            ours.mean(),
            calibration,
        ]

    def simulated(known, inferred):
        from sklearn.model_selection import cross_val_predict
        from sklearn.preprocessing import scale

        rng = np.random.default_rng(options.seed)
        for name in options.sets(BINARY):
            X, y = (part[:2500] for part in options.uci(name))
            noisy = datasets.corrupt_labels(y, known, rng)
            classifier = CalibratedClassifierCV(SVC(), ensemble=False)
            proba = cross_val_predict(classifier, scale(X), noisy, method="predict_proba", n_jobs=-1)[:, 1]
            yield measure(proba, noisy, noisy != y, inferred)

    pets, films = (pd.read_csv(options.data / "noisy" / f"{name}.csv") for name in ("cat_dog", "imdb_scores"))
    votes, given = pets["y_noisy"].values, films["y_given"].values
    results = {
        "UCI, 30% redrawn": np.mean(list(simulated(Relabel(0.3), Relabel())), axis=0),
        "UCI, 5% and 25% flipped": np.mean(list(simulated(Flip([0.05, 0.25]), Flip(per_class=True))), axis=0),
        "CIFAR-10H cats and dogs": measure(
            expit(pets["score"].values), votes, votes != pets["y_clean"].values, Flip(per_class=True)
        ),
        "IMDb, reviewed rows": measure(
            films["p_pos"].values,
            given,
            given != films["y_corrected"].values,
            Flip(per_class=True),
            films["checked"].values == 1,
        ),
    }
    columns = ["Average precision", "cleanlab's", "Share wrong", "Share we expect", "Calibration error"]
    return table(
        {"Data": name, **dict(zip(columns, map(float, values), strict=True))} for name, values in results.items()
    )[1]
