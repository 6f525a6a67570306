"""Several annotators: the consensus beside Dawid and Skene's and CROWDLAB, audits, coverage and time."""

import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

from bayes_svm import Annotators, BayesianPlatt, BayesianSVC, Flip
from bayes_svm.datasets import make_votes
from bayes_svm.mcmc.summaries import hdi
from benchmarks.common import table, timed

WITH_FEATURES, VOTES_ALONE = ["music", "labelme"], ["rte", "bluebird", "polarity", "weather"]
FLOORS = (1e-4, 1e-3, 3e-3, 0.01, 0.02, 0.04, 0.08)  # Added to Dawid and Skene's probabilities, which reach 0.
OPTIONS = {"random_state": 0, "progress": False}


def _read(options, name):
    """The votes and true classes of the voted rows; their features; and the other rows' features and classes."""
    items = pd.read_csv(options.data / "crowd" / f"{name}_items.csv", index_col="item")
    votes = pd.read_csv(options.data / "crowd" / f"{name}_votes.csv").drop_duplicates(["item", "annotator"])
    classes, X = np.unique(items["truth"]), items.drop(columns=["truth", "split"], errors="ignore")
    votes = votes.assign(label=np.searchsorted(classes, votes["label"]))
    votes = votes.pivot(index="item", columns="annotator", values="label")
    truth, voted = np.searchsorted(classes, items["truth"]), items.index.isin(votes.index)
    return votes.reindex(items.index[voted]), truth[voted], X[voted], X[~voted], truth[~voted]


def _listed(votes):
    task, worker = np.nonzero(votes.notna().to_numpy())
    return pd.DataFrame({"task": task, "worker": worker, "label": votes.to_numpy()[task, worker].astype(int)})


def _dawid_skene(listed):
    from crowdkit.aggregation import DawidSkene

    with warnings.catch_warnings(action="ignore"):
        return DawidSkene(n_iter=100).fit_predict_proba(listed).sort_index().sort_index(axis=1).to_numpy()


def _left_out_proba(svc):
    training = svc.posterior_.training
    return svc.posterior_.calibration.proba(training.density.given_scores)[training.row_map.place]


def _right(proba, truth):
    return f"{np.mean(proba.argmax(axis=1) == truth):.1%}"


def consensus(options):
    from cleanlab.multiannotator import get_label_quality_multiannotator

    tests = []

    def row(name):
        votes, truth, X, new, new_truth = _read(options, name)
        theirs, scores, crowdlab = _dawid_skene(_listed(votes)), np.ones((len(truth), truth.max() + 1)) / 2, ""
        if name in WITH_FEATURES:
            plain = BayesianSVC(**OPTIONS).fit(X, theirs.argmax(axis=1))
            svc, scores = BayesianSVC(noise=Annotators(), **OPTIONS).fit(X, votes), _left_out_proba(plain)
            found = get_label_quality_multiannotator(votes.reset_index(drop=True), scores, verbose=False)
            crowdlab = f"{np.mean(found['label_quality']['consensus_label'] == truth):.1%}"
            ours, peer = (log_loss(new_truth, model.predict_proba(new)) for model in (svc, plain))
            tests.append(
                {"Set": name, "Test log loss": ours, "On Dawid-Skene's labels": peer, "Ratio": ours / peer}
                | {"Consensus right": _right(svc.consensus_proba_, truth)}
                | {"Its log loss": log_loss(truth, svc.consensus_proba_)}
            )
        ours = BayesianPlatt(Annotators(), "probability", **OPTIONS).fit(scores, votes).consensus_proba_
        return {
            "Set": name,
            "Right": _right(ours, truth),
            "Dawid-Skene right": _right(theirs, truth),
            "CROWDLAB right": crowdlab,
            "Log loss": log_loss(truth, ours),
            "Dawid-Skene's": log_loss(truth, theirs),
            "With its best floor": min(log_loss(truth, (theirs + x) / (1 + x * theirs.shape[1])) for x in FLOORS),
        }

    found = table(map(row, ["music", "rte"] if options.quick else WITH_FEATURES + VOTES_ALONE))[1]
    return f"{found}\n\n`BayesianSVC(noise=Annotators())`, from the features and votes:\n\n{table(tests)[1]}"


def audits(options):
    """The scores come from an SVM that learned from the one vote."""

    def interval(noise, proba, y):
        platt = BayesianPlatt(noise, "probability", **OPTIONS).fit(proba, y)
        return hdi(platt.idata_.posterior["wrong_share"].values.ravel(), 0.95)

    def row(name):
        rng, (votes, truth, X, *_) = np.random.default_rng(options.seed), _read(options, name)
        vote = votes.apply(lambda cells: rng.choice(cells.dropna()), axis=1).to_numpy(int)
        proba = _left_out_proba(BayesianSVC(inference="ep", **OPTIONS).fit(X, vote))
        cells = {"Set": name, "Really wrong": f"{np.mean(vote != truth):.1%}"}
        cells["`Flip()`"] = "{:.1%} to {:.1%}".format(*interval(Flip(), proba, vote))
        for rows in (50, 200):
            audit = pd.DataFrame({"vote": vote, "expert": np.where(rng.permutation(len(vote)) < rows, truth, np.nan)})
            cells[f"{rows} rows audited"] = "{:.1%} to {:.1%}".format(*interval(Annotators("expert"), proba, audit))
        return cells

    return table(map(row, WITH_FEATURES))[1]


def _simulated(rng, rows, annotators, classes, per_row):
    """Logits, votes, and the annotators' accuracies."""
    logits, accuracies = rng.normal(0, 1.5, (rows, classes)), rng.beta(7, 2.5, annotators)
    true = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)
    return logits, make_votes(true, accuracies, per_row, rng), accuracies


def annotator_coverage(options):
    def row(rows, annotators, classes, per_row):
        rng, shares = np.random.default_rng(options.seed), []
        for _ in range(2 if options.quick else max(600 // annotators, 6) // (1 + (annotators < 10))):
            logits, votes, accuracies = _simulated(rng, rows, annotators, classes, per_row)
            found = BayesianPlatt(Annotators(), **OPTIONS).fit(logits, votes).annotators_
            truth = pd.Series(accuracies, votes.columns)[found.index]
            shares.append(np.mean((found["low"] <= truth) & (truth <= found["high"])))
        held = f"{100 * np.mean(shares):.1f} ± {100 * np.std(shares, ddof=1) / np.sqrt(len(shares)):.1f}%"
        return {"Rows": rows, "Annotators": annotators, "Classes": classes, "Votes a row": per_row, "Covered": held}

    cases = [(200, 5, 2, 3), (200, 100, 2, 3), (1000, 30, 2, 2), (1000, 30, 5, 3), (500, 50, 10, 3), (5000, 50, 3, 5)]
    return table(row(*case) for case in cases)[1]


def annotator_time(options):
    def row(rows, annotators, classes, per_row):
        logits, votes, _ = _simulated(np.random.default_rng(options.seed), rows, annotators, classes, per_row)
        platt, listed = BayesianPlatt(Annotators(), **OPTIONS), _listed(votes)
        ours, peer = timed(platt.fit, logits, votes, repeat_for=3)[1], timed(_dawid_skene, listed, repeat_for=1)[1]
        cells = {"Rows": f"{rows:,}", "Annotators": f"{annotators:,}", "Classes": classes, "Votes a row": per_row}
        return cells | {"Ours, s": ours, "Dawid-Skene, s": peer, "Ratio": ours / peer, "Verdict": platt.convergence_}

    BayesianPlatt(Annotators(), **OPTIONS).fit(*_simulated(np.random.default_rng(0), 200, 5, 3, 3)[:2])
    cases = [(20_000, 200, 2, 3), (20_000, 200, 2, 5), (20_000, 200, 5, 3), (20_000, 200, 5, 5), (20_000, 200, 10, 5)]
    return table(
        row(*case) for case in [(500, 20, 3, 3), *cases[: 1 if options.quick else None], (200_000, 200, 2, 3)]
    )[1]
