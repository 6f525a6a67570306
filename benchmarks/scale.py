"""Fit and prediction time on large and awkward inputs, beside the nearest scikit-learn peer."""

from functools import partial

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_blobs
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.svm import LinearSVC

from bayes_svm import BayesianCalibratedClassifier, BayesianPlatt, BayesianSVC, Relabel
from benchmarks.common import curved_rows, held_out, linear_rows, peak_bytes, table, timed
from benchmarks.peers import catboost, tuned_linear_svc, tuned_nystroem, tuned_svc, untuned_svc

SVC = partial(BayesianSVC, random_state=0, progress=False)


def _row(work, ours, peer, peer_seconds, **more):
    return {
        "Work": work,
        "Ours, s": ours,
        "Peer": peer,
        "Peer, s": peer_seconds,
        "Ours / peer": ours / peer_seconds,
    } | more


def _timed_loss(fit, X, y, new, truth):
    model, seconds = timed(fit, X, y)
    return seconds, log_loss(truth, model.predict_proba(new))


def _beside(work, ours, peer_name, peer):
    return _row(work, ours[0], peer_name, peer[0], **{"Our log loss": ours[1], "Peer's log loss": peer[1]})


def _fits(work, ours, peer_name, peer, *data):
    return _beside(work, _timed_loss(ours, *data), peer_name, _timed_loss(peer, *data))


class _Identity(ClassifierMixin, BaseEstimator):
    """Lets scikit-learn calibrate ready-made scores."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X):
        return X[:, 0]

    def predict(self, X):
        return X[:, 0] > 0


def large(options):
    million = 50_000 if options.quick else 1_000_000

    def rows():
        for count in (million // 10, million):
            X, y = linear_rows(count, seed=options.seed)
            fit = SVC("linear", C=1, temperature=1, draws=2500).fit
            memory = f"{peak_bytes(fit, X, y) / X.nbytes:.1f} × the data"
            ours, peer = timed(fit, X, y, repeat_for=3)[1], timed(LinearSVC().fit, X, y, repeat_for=3)[1]
            yield _row(f"Linear posterior, {count:,} × 20", ours, "LinearSVC", peer, Notes=memory)

        scores = 3 * X[:, :1]
        y = np.random.default_rng(options.seed).random(million) < expit(scores[:, 0])
        # One split that tests every row: by default it would score a frozen classifier in five parts.
        everything = [(np.arange(million), np.arange(million))]
        theirs = CalibratedClassifierCV(FrozenEstimator(_Identity().fit(scores, y)), cv=everything)
        peer = timed(theirs.fit, scores, y, repeat_for=2)[1]
        for noise, name in ((None, ""), (Relabel(), ", rate inferred")):
            ours = timed(BayesianPlatt(noise, progress=False).fit, scores, y, repeat_for=2)[1]
            yield _row(f"BayesianPlatt, {million:,} scores{name}", ours, "scikit-learn's sigmoid", peer, Notes="")

    return table(rows())[1]


def large_rbf(options):
    rows = 2000 if options.quick else 20_000
    cases = {f"Defaults, {rows:,} × 20": held_out(*curved_rows(rows + 20_000, seed=options.seed), 20_000)}
    if not options.quick:
        cases["Defaults, magic (15,216 × 10)"] = options.folds("magic")[0]
    SVC().fit(*curved_rows(200))
    return table(_fits(work, SVC().fit, "untuned calibrated SVC", untuned_svc, *cases[work]) for work in cases)[1]


def million_rbf(options):
    peers, memory = {"tuned Nystroem + logistic regression": tuned_nystroem, "CatBoost": catboost}, []

    def rows():
        for count in (20_000,) if options.quick else (100_000, 1_000_000):
            data, svc = held_out(*curved_rows(count + 20_000, seed=options.seed), 20_000), SVC()
            peak = peak_bytes(svc.fit, *data[:2])
            memory.append(f"{peak / 1e9:.2f} GB at {count:,} rows, with {svc.basis_size_} basis functions")
            ours = _timed_loss(svc.fit, *data)
            for name, peer in peers.items():
                yield _beside(f"Defaults, {count:,} × 20", ours, name, _timed_loss(peer, *data))

    return f"{table(rows())[1]}\n\nOur peak memory is {', and '.join(memory)}."


def prediction(options):
    X, y, new, _ = held_out(*curved_rows(105_000, seed=options.seed), 100_000)
    new = new[: 5000 if options.quick else None]
    ours, theirs = SVC().fit(X, y), untuned_svc(X, y)

    def rows():
        for batch in (new[:1], new):
            peer = timed(theirs.predict_proba, batch, repeat_for=1)[1]
            for method in (ours.predict_proba, ours.predict_proba_interval):
                seconds, memory = timed(method, batch, repeat_for=1)[1], peak_bytes(method, batch) / 1e6
                work = f"{method.__name__}, {len(batch):,} row(s)"
                yield _row(work, seconds, "calibrated SVC's predict_proba", peer, **{"Peak MB": memory})

        three = SVC().fit(X, y + (X[:, 4] > 0.5))
        for method in (three.predict_proba, three.predict_proba_interval):
            seconds, memory = timed(method, new)[1], peak_bytes(method, new[:20_000]) / 1e6
            yield _row(f"{method.__name__}, 3 classes, {len(new):,} rows", seconds, "", np.nan, **{"Peak MB": memory})

    return table(rows())[1]


def awkward(options):
    """Both sides tune themselves."""
    rng, grid, linear = np.random.default_rng(options.seed), "tuned SVC", "tuned LinearSVC"
    wide, labels = rng.standard_normal((1200, 5000)), rng.integers(2, size=1200)
    wide[:, :100] += 0.5 * labels[:, None]
    separable = make_blobs(3000, 10, centers=2, random_state=options.seed)
    rare = linear_rows(15_000, 10, options.seed, offset=-7)
    cases = [
        (
            "Wide, 200 × 5,000, linear",
            SVC("linear").fit,
            linear,
            tuned_linear_svc,
            *held_out(wide, labels, 1000),
        ),
        ("Wide, 200 × 5,000, defaults", SVC().fit, grid, tuned_svc, *held_out(wide, labels, 1000)),
        ("Separable, 2,000 × 10", SVC().fit, grid, tuned_svc, *held_out(*separable, 1000)),
        (f"{rare[1].mean():.1%} positives, 5,000 × 10", SVC().fit, grid, tuned_svc, *held_out(*rare, 10_000)),
        (
            "BayesianCalibratedClassifier(LogisticRegression), 100,000 × 20",
            BayesianCalibratedClassifier(LogisticRegression(), progress=False).fit,
            "CalibratedClassifierCV",
            CalibratedClassifierCV(LogisticRegression(), ensemble=False, n_jobs=-1).fit,
            *held_out(*linear_rows(110_000, seed=options.seed), 10_000),
        ),
    ]
    SVC().fit(*curved_rows(200))
    tuned_svc(*curved_rows(200))
    return table(_fits(*case) for case in cases)[1]
