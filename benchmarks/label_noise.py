"""Probabilities from wrong labels, beside Chang's correction; and finding those labels, beside cleanlab."""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import average_precision_score, log_loss, recall_score
from sklearn.svm import SVC

from bayes_svm import BayesianPlatt, BayesianSVC, Flip, Relabel, datasets
from bayes_svm.reporting.deterministic import prior_compensation
from bayes_svm.reporting.metrics import probability_scores
from benchmarks.common import BINARY, TABLES, geometric_mean, held_out, numeric, table
from benchmarks.peers import tuned_svc

CLIPS = (0.001, 0.003, 0.01, 0.02, 0.04)  # Chang's correction leaves [0, 1], so it is held this far inside.
TRAINING_ROWS, TEST_ROWS = 2000, 10_000  # The peer is tuned again for each set of labels, so large sets are cut.
CLEANLAB_METHODS = ("self_confidence", "normalized_margin", "confidence_weighted_entropy")


def _chang(proba, noise, y, clip):
    return prior_compensation(proba, noise, np.bincount(y) / len(y))[:, 1].clip(clip, 1 - clip)


def _ours(noise, X, y):
    return BayesianSVC(noise=noise, random_state=0, progress=False).fit(X, y)


def changs_experiment(options):
    def one(a, seed):
        rng, noise = np.random.default_rng([options.seed, seed]), Relabel(1 - a)
        (X, y), (new, truth) = (datasets.make_two_gaussians(rows, random_state=rng) for rows in (2000, 1000))
        y = datasets.corrupt_labels(y, noise, rng)
        platt = CalibratedClassifierCV(FrozenEstimator(SVC().fit(X[:1000], y[:1000]))).fit(X[1000:], y[1000:])
        methods = {
            "Platt, as in the paper": platt.predict_proba(new)[:, 1],
            "Chang, as in the paper": _chang(platt.predict_proba(new), noise, y, clip=0),
            "Chang, with a tuned SVC": _chang(tuned_svc(X, y).predict_proba(new), noise, y, clip=0),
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


CONDITIONS = {
    "30% redrawn": (Relabel(0.3), Relabel()),
    "10% redrawn": (Relabel(0.1), Relabel()),
    "5% and 25% flipped": (Flip([0.05, 0.25]), Flip(per_class=True)),
}


def _noise_splits(options):
    """(source, set, split)."""
    for name in options.sets(BINARY):
        for X, y, new, truth in options.folds(name):
            yield "uci", name, (X[:TRAINING_ROWS], y[:TRAINING_ROWS], new, truth)
    for name in options.sets(TABLES):
        frame, y = (part[: TRAINING_ROWS + TEST_ROWS] for part in options.frame(name))
        training_rows = min(TRAINING_ROWS, int(0.7 * len(y)))
        yield "tables", name, held_out(numeric(frame, training_rows), y, len(y) - training_rows)


def _noise_losses(X, y, new, truth, rng, repeats):
    """Log loss on clean test labels: a record for each condition and repeat."""

    def ours(noise, labels):
        return log_loss(truth, _ours(noise, X, labels).predict_proba(new))

    clean = {
        "Peer, clean": log_loss(truth, tuned_svc(X, y).predict_proba(new)),
        "Ours, clean": ours(None, y),
        "Ours, clean, noise on": ours(Relabel(), y),
    }
    for condition, (known, inferred) in CONDITIONS.items():
        for _ in range(repeats if condition == "30% redrawn" else 1):
            noisy = datasets.corrupt_labels(y, known, rng)
            recorded = tuned_svc(X, noisy).predict_proba(new)
            clipped = {clip: log_loss(truth, _chang(recorded, known, noisy, clip)) for clip in CLIPS}
            yield {"Noise": condition, "known": ours(known, noisy), "inferred": ours(inferred, noisy)} | clean | clipped


def redrawn_labels(options):
    """Damage is the log loss that noise adds to each side's own loss on clean labels."""
    rng = np.random.default_rng(options.seed)
    records = [
        {"Sets": source, "Set": name} | record
        for source, name, split in _noise_splits(options)
        for record in _noise_losses(*split, rng, repeats=1 if options.quick else 2)
    ]
    means = pd.DataFrame(records).groupby(["Noise", "Sets", "Set"], sort=False).mean()
    # The peer gets whichever clip turned out best for each condition and source.
    by_clip = means[list(CLIPS)].groupby(["Noise", "Sets"]).transform("mean")
    means["Peer, noisy"] = [means.at[place, clip] for place, clip in by_clip.idxmin(axis=1).items()]

    def overall(condition, source, part):
        peer_damage = (part["Peer, noisy"] - part["Peer, clean"]).mean()
        cells = {"Noise": condition, "Sets": source, "Peer's damage": peer_damage}
        for rate in ("known", "inferred"):
            cells[f"Ours / peer's, rate {rate}"] = (part[rate] - part["Ours, clean"]).mean() / peer_damage
        return cells

    summary = table(overall(*place, part) for place, part in means.groupby(["Noise", "Sets"], sort=False))[1]
    redrawn = means.loc["30% redrawn"].reset_index()
    by_set = redrawn[["Set", "Peer, clean", "Peer, noisy", "Ours, clean", "known", "inferred"]]
    by_set = by_set.rename(columns={rate: f"Ours, rate {rate}" for rate in ("known", "inferred")})
    cost = geometric_mean(redrawn["Ours, clean, noise on"] / redrawn["Ours, clean"])
    return (
        f"{summary}\n\nLog loss by set, with 30% redrawn:\n\n{table(by_set.to_dict('records'))[1]}\n\n"
        f"On clean labels, turning noise on multiplies log loss by {cost:.3f} (geometric mean)."
    )


def wrong_labels(options):
    from cleanlab.rank import get_label_quality_scores

    def measure(proba, y, wrong, noise, judged=slice(None)):
        """Both sides get the same out-of-sample probabilities, and cleanlab its best options in hindsight."""
        ours = BayesianPlatt(noise, "probability", random_state=0, progress=False).fit(proba, y).label_error_proba_
        both = np.column_stack([1 - proba, proba]).clip(0, 1)
        qualities = [
            get_label_quality_scores(y, both, method=method, adjust_pred_probs=adjust)[judged]
            for method in CLEANLAB_METHODS
            for adjust in (False, True)
            if not (adjust and method == "confidence_weighted_entropy")  # cleanlab refuses this pair.
        ]
        ours, wrong = ours[judged], wrong[judged]
        calibration = probability_scores(np.column_stack([1 - ours, ours]), wrong.astype(int))["calibration error"]
        return [
            average_precision_score(wrong, ours),
            max(average_precision_score(wrong, -quality) for quality in qualities),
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
    columns = ["Average precision", "cleanlab's best", "Share wrong", "Share we expect", "Calibration error"]
    return table(
        {"Data": name, **dict(zip(columns, map(float, values), strict=True))} for name, values in results.items()
    )[1]
