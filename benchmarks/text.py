"""Words as columns: log loss and time beside a tuned LinearSVC, the sampler beside NUTS, and EP's error."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import normalize

from bayes_svm import BayesianSVC, sample
from benchmarks.common import geometric_mean, held_out, peak_bytes, table, timed
from benchmarks.peers import tuned_linear_svc

SETS = ["youtube_spam", "sms_spam", "sentence_polarity", "trec_questions", "ohsumed_titles", "banking77"]
SVC = partial(BayesianSVC, random_state=0, progress=False)
PEER = partial(tuned_linear_svc, standardize=False)


def _folds(options, name, **settings):
    """Five folds, each with a vocabulary from its training rows. Of a set with over 11,000 texts, only the first."""
    frame = pd.read_csv(options.data / "text" / f"{name}.csv", keep_default_na=False)
    texts, y = frame["text"].to_numpy(), np.unique(frame["label"], return_inverse=True)[1]
    splits = list(StratifiedKFold(5, shuffle=True, random_state=options.seed).split(y, y))
    for train, test in splits[: 1 if options.quick or len(y) > 11_000 else 5]:
        vectorizer = TfidfVectorizer(**settings)
        yield vectorizer.fit_transform(texts[train]), y[train], vectorizer.transform(texts[test]), y[test]


def _measure(fit, folds):
    """The mean log loss and seconds, and the last model."""
    results = []
    for X, y, new, truth in folds:
        model, seconds = timed(fit, X, y)
        results.append([log_loss(truth, model.predict_proba(new)), seconds])
    return *np.mean(results, axis=0).tolist(), model


def _warm_up(options):
    for fit in (SVC().fit, PEER):
        fit(*next(_folds(options, SETS[0]))[:2])


def _file_bytes(model):
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder) / "model.nc")
        return path.stat().st_size


def text(options):
    def row(name):
        folds = list(_folds(options, name))
        (loss, seconds, default), (ep_loss, ep_seconds, ep), (peer_loss, peer_seconds, _) = (
            _measure(fit, folds) for fit in (SVC().fit, SVC(inference="ep").fit, PEER)
        )
        return {
            "Set": name,
            "Classes": len(ep.classes_),
            "Default is": "exact" if default.convergence_ == "converged" else default.convergence_,
            "Log loss": loss,
            "Log loss / peer": loss / peer_loss,
            "EP's log loss / peer": ep_loss / peer_loss,
            "Seconds": seconds,
            "Time / peer": seconds / peer_seconds,
            "EP's time / peer": ep_seconds / peer_seconds,
            "File, MB": _file_bytes(default) / 1e6,
            "EP's file / its mean weights": _file_bytes(ep) / ep.posterior_.functions.means.nbytes,
        }

    _warm_up(options)
    frame, cells = table(row(name) for name in SETS[: 2 if options.quick else None])
    means = ", ".join(f"{name} {geometric_mean(frame[name]):.3g}" for name in frame if name.endswith("peer"))
    return f"{cells}\n\nGeometric means: {means}."


def other_vectorizers(options):
    """Word pairs and pieces of words repeat each other, which EP's independent weights overlook."""
    kinds = {
        "Counts": {"norm": None, "use_idf": False},
        "The 1,000 commonest words": {"max_features": 1000},
        "Words and pairs": {"ngram_range": (1, 2)},
        "2 to 5 letters": {"analyzer": "char_wb", "ngram_range": (2, 5)},
    }

    def ratio(name, settings):
        folds = list(_folds(options, name, **settings))[:2]
        return _measure(SVC(inference="ep").fit, folds)[0] / _measure(PEER, folds)[0]

    names = SETS[: 1 if options.quick else 4]
    return table({"Columns": kind} | {name: ratio(name, kinds[kind]) for name in names} for kind in kinds)[1]


def _documents(rows, words, rng):
    """Tf-idf-like rows of 80 words, from two topics that share a Zipf vocabulary."""
    y, base = rng.integers(2, size=rows), 1 / np.arange(10, words + 10)
    topics = base * np.exp(0.2 * rng.standard_normal((2, words)))
    used = np.array([rng.choice(words, (rows, 80), p=topic / topic.sum()) for topic in topics])[y, np.arange(rows)]
    places = np.repeat(np.arange(rows), 80).astype(np.int32), used.ravel().astype(np.int32)
    counts = sparse.coo_array((np.ones(used.size), places), (rows, words)).tocsr()
    return normalize(counts.multiply(np.log(rows / (1 + (counts > 0).sum(axis=0)))).tocsr()), y


def large_text(options):
    def row(rows, words):
        data = [held_out(*_documents(rows + 20_000, words, np.random.default_rng(options.seed)), 20_000)]
        (loss, seconds, model), (peer_loss, peer_seconds, _) = _measure(SVC().fit, data), _measure(PEER, data)
        return {
            "Documents × terms": f"{rows:,} × {words:,}",
            "Inference": model.posterior_.trace.inference,
            "Seconds": seconds,
            "Time / peer": seconds / peer_seconds,
            "Log loss / peer": loss / peer_loss,
            "Peak GB": peak_bytes(SVC().fit, *data[0][:2]) / 1e9,
        }

    _warm_up(options)
    sizes = [(2000, 30_000), (20_000, 100_000), (200_000, 500_000)]
    return table(row(*size) for size in sizes[: 1 if options.quick else None])[1]


def sparse_sampler(options):
    """Both sides keep the draws of every weight."""
    from benchmarks import nuts_peers
    from benchmarks.sampling import RUN, least_ess

    def row(name):
        X, y, _, _ = next(_folds(options, name))
        svc = SVC(inference="ep").fit(X, y)
        model = svc.to_pymc()
        sample(model, **RUN | {"draws": 400})
        idata, seconds = timed(sample, model, **RUN)
        ours, rows = least_ess(idata.posterior, "wb") / seconds, svc.posterior_.training.rows
        runs = {
            "nutpie": partial(nuts_peers.nutpie_compiled, adaptation="diag"),
            "NumPyro": partial(nuts_peers.numpyro_sparse, X=rows.Z, C=svc.C_, temperature=svc.temperature_),
        }
        rates = {}
        for peer, run in runs.items():
            posterior, seconds = run(model)
            rates[peer] = least_ess(posterior, "wb") / seconds
        return {"Set": name, "Weights": X.shape[1], "Ours": ours, **rates, "× best NUTS": ours / max(rates.values())}

    return table(row(name) for name in SETS[: 1 if options.quick else 2])[1]


def sparse_ep_error(options):
    def row(name):
        X, y, new, _ = next(_folds(options, name))
        exact, ep = (SVC(inference=inference).fit(X, y) for inference in ("mh", "ep"))
        (mean, variance), (near, spread) = (fit.posterior_.at(new).decision_moments for fit in (exact, ep))
        shift, ratio = np.abs(near - mean) / np.sqrt(variance), np.sqrt(spread / variance)
        return {
            "Set": name,
            "Error in f's mean, sds: median": np.median(shift),
            "Largest": shift.max(),
            "Ratio of f's sds: 1% to 99% of rows": "{:.2f} to {:.2f}".format(*np.quantile(ratio, [0.01, 0.99])),
            "Largest error in a probability": np.abs(ep.predict_proba(new) - exact.predict_proba(new)).max(),
        }

    return table(row(name) for name in SETS[: 1 if options.quick else 5])[1]
