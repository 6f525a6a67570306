"""Votes from several annotators, and audits."""

import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
from arviz_stats.base import array_stats
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph import ancestors, vectorize_graph
from scipy.special import expit, softmax
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from bayes_svm import (
    Annotators,
    BayesianCalibratedClassifier,
    BayesianPlatt,
    BayesianSVC,
    compare,
    load,
    models,
    plots,
    report,
)
from bayes_svm.calibration.annotators import chain
from bayes_svm.cli import main
from bayes_svm.datasets import make_votes
from tests.helpers import LIMIT, answers, difference, logistic_rows

QUICK = {"draws": 150, "chains": 2}
brief = pytest.mark.filterwarnings("ignore:Not converged")


def drawn(proba, rng):
    return (rng.random((len(proba), 1)) > proba.cumsum(axis=1)).sum(axis=1)


def scored(rng, rows, classes=2, sd=1.5):
    logits = rng.normal(0, sd, (rows, classes))
    return logits, drawn(softmax(logits, axis=1), rng)


def with_audit(votes, true, rows):
    return pd.DataFrame(votes).assign(expert=pd.Series(true[:rows]))


def in_bulk(model, outputs, count):
    """The outputs at so many draws from the prior at once, which spares compiling them."""
    many = {}
    for variable in model.free_RVs:
        has_parents = not set(ancestors(variable.owner.inputs)).isdisjoint(many)
        many[variable] = vectorize_graph(variable, many) if has_parents else change_dist_size(variable, count, True)
    return vectorize_graph(outputs, many)


def test_the_sampler_agrees_with_weighted_draws_from_the_builders_prior(rng, monkeypatch):
    """With a handful of rows that is exact. It covers three classes, the audit and both kinds of move."""
    scores = np.array([[1, 0, -1], [0, 2, 0], [0, 0, 1], [1, 0, 0.5], [-1, 1, 0], [0.5, 0, 2.0]])
    votes = pd.DataFrame(
        {"a": [0, 1, 2, 0, 1, 0], "b": [0, 1, 2, 2, None, None], "expert": [0, None, None, 1, None, 2]}
    )
    as_they_are = LogisticRegression().fit(scores, [0, 1, 2] * 2)
    as_they_are.coef_, as_they_are.intercept_ = np.eye(3), np.zeros(3)
    ours = BayesianCalibratedClassifier(FrozenEstimator(as_they_are), Annotators("expert"), draws=2000, random_state=0)
    model = ours.fit(scores, votes).to_pymc()
    wanted = [model["votes"].sum(), model["A"], model["class_proba"]]
    with np.errstate(all="ignore"):
        logs, A, proba = pm.draw(in_bulk(model, wanted, 100_000), random_seed=rng)
    weights = np.nan_to_num(np.exp(logs - np.nanmax(logs)))
    weights /= weights.sum()
    # The labels that the votes favour set the scores' scale, and so the prior. Here some are close calls.
    voted = ours.posterior_.training.voted
    monkeypatch.setattr(type(voted), "read", lambda *_: voted)
    for least_information in (1e-9, 1e9):
        monkeypatch.setattr(chain, "LEAST_INFORMATION", least_information)
        draws = ours.fit(scores, votes).predict_proba_draws(scores).reshape(6, 3, 4, -1)
        pairs = [(np.log(-ours.idata_.posterior["A"]), np.log(-A))]
        for mine, theirs in pairs + [(draws[i, k], proba[:, i, k]) for i, k in ((1, 1), (3, 1), (5, 0))]:
            expected = np.nansum(weights * theirs)
            their_error = np.sqrt(np.nansum(weights**2 * (theirs - expected) ** 2))
            assert abs(np.mean(mine) - expected) < LIMIT * np.hypot(array_stats.mcse(np.asarray(mine)), their_error)


@brief
def test_nuts_agrees(rng):
    scores, true = scored(rng, 150)
    votes = make_votes(true, [0.9, 0.8, 0.7, 0.6], random_state=rng)
    ours, nuts = (BayesianPlatt(Annotators(), inference=x, random_state=rng).fit(scores, votes) for x in ("mh", "nuts"))
    for name, draws in ours.idata_.posterior.isel({"annotator": 3, "class": 1}).items():
        assert difference(draws, nuts.idata_.posterior.isel({"annotator": 3, "class": 1})[name]) < LIMIT
    assert np.abs(ours.consensus_proba_ - nuts.consensus_proba_).mean() < 0.01
    found = models.predict(models.platt(scores, votes, noise=Annotators()), ours.idata_, scores[:5])
    np.testing.assert_allclose(found["p"].mean(["chain", "draw"]), ours.predict_proba(scores[:5])[:, 1], atol=0.005)


@brief
@pytest.mark.parametrize("classes", [2, 4])
def test_intervals_hold_the_annotators_accuracies(rng, classes):
    def held():
        (scores, true), accuracies = scored(rng, 400, classes), rng.beta(7, 2.5, 30)
        platt = BayesianPlatt(Annotators(), random_state=rng, **QUICK)
        table = platt.fit(scores, make_votes(true, accuracies, random_state=rng)).annotators_
        return np.mean((table["low"] < accuracies) & (accuracies < table["high"]))

    shares = [held() for _ in range(12)]
    assert abs(np.mean(shares) - 0.945) < 0.01 + 3 * np.std(shares, ddof=1) / np.sqrt(12)


def test_odd_annotators_and_a_row_with_no_vote(rng):
    X, true = logistic_rows(rng, 400)
    true = np.array(["no", "yes"])[true]
    votes = make_votes(true, [0.85] * 4, 2, rng)
    votes = votes.assign(contrary=np.where(true == "yes", "no", "yes"), lazy="yes", once=None, absent=np.nan)
    votes.loc[1, "once"], votes.loc[0] = "no", None
    svc = BayesianSVC("linear", noise=Annotators(), random_state=rng).fit(X, votes)
    table = svc.annotators_
    assert table.index.tolist() == votes.columns[:-1].tolist()
    assert table["votes"].tolist() == votes.count()[:-1].tolist()
    assert table["high"]["contrary"] < 0.12
    assert table["accuracy"]["lazy"] == pytest.approx(np.mean(true == "yes"), abs=0.05)
    assert table["high"]["once"] - table["low"]["once"] > 0.5
    assert np.mean(svc.classes_[svc.consensus_proba_.argmax(axis=1)] == true) > 0.97
    np.testing.assert_allclose(svc.consensus_proba_[0], svc.predict_proba(X[:1])[0])
    doubts = svc.label_error_proba_
    np.testing.assert_allclose(doubts, svc.consensus_proba_.min(axis=1))
    assert svc.suspects(3).index.tolist() == doubts.nlargest(3).index.tolist()


@brief
def test_an_audit_finds_errors_that_follow_the_features(rng):
    """Each vote is a fresh draw from the true probabilities, so the votes alone look free of noise."""

    def held():
        scores, true = scored(rng, 1500, sd=2)
        votes = drawn(softmax(scores, axis=1), rng)
        platt = BayesianPlatt(Annotators("expert"), draws=400, chains=2, random_state=rng)
        platt.fit(scores, with_audit(votes, true, 150))
        assert (platt.consensus_proba_[np.arange(150), true[:150]] == 1).all()
        wrong = platt.idata_.posterior["wrong_share"].values
        error = np.abs(platt.predict_proba(scores) - softmax(scores, axis=1)).mean()
        return (wrong.mean() - np.mean(votes != true)) / wrong.std(), wrong.std(), error

    misses, sds, gaps = np.transpose([held() for _ in range(8)])
    assert abs(misses.mean()) < LIMIT / np.sqrt(8)
    assert sds.mean() < 0.04
    assert gaps.mean() < 0.05


@brief
def test_the_svm_gains_from_the_consensus(rng):
    def gain():
        X, true = logistic_rows(rng, 2400, 10, slope=4)
        votes = make_votes(true[:400], [0.95, 0.8, 0.55, 0.55, 0.5], random_state=rng)
        options = {"kernel": "linear", "inference": "ep", "random_state": rng, **QUICK}
        fits = (
            BayesianSVC(**options).fit(X[:400], (votes.mean(axis=1) > 0.5).astype(int)),
            BayesianSVC(noise=Annotators(), **options).fit(X[:400], votes),
        )
        majority, ours = (log_loss(true[400:], fit.predict_proba(X[400:])) for fit in fits)
        return majority - ours

    gains = [gain() for _ in range(6)]
    assert np.mean(gains) > LIMIT * np.std(gains, ddof=1) / np.sqrt(6)


@brief
@pytest.mark.parametrize("kind", ["svc", "platt", "wrapper"])
def test_from_votes_to_a_file_and_a_report(rng, tmp_path, kind):
    X, true = scored(rng, 150, 3 if kind == "svc" else 2)
    votes, noise = with_audit(make_votes(true, [0.9, 0.8, 0.7], 2, rng), true, 30), Annotators("expert")
    votes.loc[149] = None
    model = {
        "svc": BayesianSVC("linear", noise=noise, **QUICK),
        "platt": BayesianPlatt(noise, **QUICK),
        "wrapper": BayesianCalibratedClassifier(LogisticRegression(), Annotators(), **QUICK),
    }[kind].fit(X, votes.rename(columns={"annotator0": "<b>$a$"}))
    code = {"estimator": model.estimator_} if kind == "wrapper" else {}
    for data in (False, True):
        model.save(tmp_path / "model.nc", data=data)
        loaded = load(tmp_path / "model.nc", **code)
        np.testing.assert_array_equal(answers(loaded, X[:5]), answers(model, X[:5]))
        pd.testing.assert_frame_equal(loaded.annotators_, model.annotators_)
        assert hasattr(loaded, "consensus_proba_") == data
    assert loaded.noise == model.noise
    np.testing.assert_array_equal(loaded.consensus_proba_, model.consensus_proba_)
    np.testing.assert_allclose(model.consensus_proba_.sum(axis=1), 1, atol=1e-6)
    assert loaded.loo().elpd == pytest.approx(model.loo().elpd)
    assert loaded.to_arviz().posterior["accuracy"].sizes["annotator"] == len(model.annotators_)
    assert compare(loaded, X, true).scores["accuracy"]["Bayesian"] > 0.55
    assert len(plots.annotators(loaded).get_yticklabels()) == len(model.annotators_)
    if kind == "svc":
        np.testing.assert_array_equal(loaded.to_pymc(1)["y"].get_value(), model.to_pymc(1)["y"].get_value())
        report(loaded, tmp_path / "report.html")
        assert "most worth another vote" in (tmp_path / "report.html").read_text()


@brief
def test_the_container_of_the_votes_does_not_matter(rng):
    scores, true = scored(rng, 60)
    votes = make_votes(true, [0.9, 0.8, 0.7], 2, rng)
    as_text = votes.map(lambda vote: "" if np.isnan(vote) else str(int(vote)))
    others = [
        votes.to_numpy(),
        votes.astype("Int64"),
        votes.astype("category"),
        pl.DataFrame(votes.to_dict("list")),
        as_text,
    ]
    first, *rest = (BayesianPlatt(Annotators(), random_state=0, **QUICK).fit(scores, y) for y in (votes, *others))
    assert first.classes_.dtype.kind == "i"
    for fit in rest:
        np.testing.assert_array_equal(fit.consensus_proba_, first.consensus_proba_)


@brief
def test_a_table_of_votes_can_be_scored(rng):
    X, y = logistic_rows(rng)
    votes = make_votes(np.array(["no", "yes"])[y], [0.9, 0.8, 0.7], per_row=2, random_state=rng)
    platt = BayesianPlatt(Annotators(), random_state=rng).fit(X[:, 0], votes)
    agreed = votes.eq(platt.predict(X[:, 0]), axis=0).sum(axis=None)
    assert platt.score(X[:, 0], votes) == pytest.approx(agreed / (2 * len(y)))
    with pytest.raises(ValueError, match=r"3 classes: \['no', 'yes', 'yse'\]"):
        platt.fit(X[:, 0], votes.assign(fourth=["yse", "no", "yes"] * 40))


@brief
def test_a_frozen_classifier_keeps_a_class_that_got_no_vote(rng):
    X, true = scored(rng, 200, 3)
    frozen, kept = FrozenEstimator(LogisticRegression().fit(X, true)), true != 0
    votes = make_votes(true[kept], [0.95] * 3, random_state=rng)
    model = BayesianCalibratedClassifier(frozen, Annotators(), random_state=rng, **QUICK).fit(X[kept], votes)
    assert np.mean(model.consensus_proba_.argmax(axis=1) == true[kept]) > 0.9


def test_bad_votes_are_refused(rng):
    scores, true = scored(rng, 30)
    votes = make_votes(true, [0.9, 0.8, 0.7], 2, rng)
    long = votes.rename_axis("item").reset_index().melt("item", var_name="annotator", value_name="label").dropna()
    cases = [
        (scores, long, {}, r"y\.pivot\("),
        (scores[long["item"]], long, {}, r"y\.pivot\("),
        (scores[long["item"]], long.assign(annotator=pd.factorize(long["annotator"])[0]), {}, r"y\.pivot\("),
        (pd.DataFrame(scores)[::-1], votes.rename_axis("item"), {}, "different orders"),
        (scores, true, {}, "column for each annotator"),
        (scores, votes * np.nan, {}, "no votes"),
        (scores, votes * 0, {}, "only one class"),
        (scores, votes, {"sample_weight": np.ones(30)}, "no sample_weight"),
        (scores, votes, {"verified": true}, "trusted="),
    ]
    for X, y, options, message in cases:
        with pytest.raises(ValueError, match=message):
            BayesianPlatt(Annotators()).fit(X, y, **options)
    with pytest.raises(ValueError, match="'expert' is not among"):
        BayesianPlatt(Annotators("expert")).fit(scores, votes)
    with pytest.raises(ValueError, match=r"noise=Annotators\(\)"):
        BayesianSVC().fit(scores, votes)


def test_the_command_line_reads_votes(rng, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    x = rng.normal(0, 2, 200)
    true = np.where(rng.random(200) < expit(x), "cat", "dog")
    table = make_votes(true, [0.9, 0.9, 0.8, 0.7], random_state=rng).assign(score=x)
    table.assign(annotator3=table["annotator3"].str.upper()).to_csv("votes.csv", index=False)
    for command in (["fit", "--kernel", "linear"], ["calibrate"]):
        options = ["votes.csv", "--votes", "Annotator*", "--out", "model.nc", "--consensus", "out.csv", "--seed", "0"]
        assert main([*command, *options]) == 0
        assert np.mean(pd.read_csv("out.csv")["class"] == true) > 0.85
        assert "annotator3" in capsys.readouterr().out
        assert len(load("model.nc").annotators_) == 4


def test_votes_in_several_options_and_beside_an_ignored_column(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, true = logistic_rows(rng, 100, 1)
    votes = make_votes(np.array(["+", "-"])[true], [0.9] * 3, 2, rng).set_axis(["rater1", "rater2", "other"], axis=1)
    votes.assign(x=X[:, 0], rater_count=2).to_csv("data.csv", index=False)
    options = "--votes rater* --votes other --ignore rater_count --kernel linear --out model.nc --seed 0"
    assert main(["fit", "data.csv", *options.split()]) == 0
    model = load("model.nc")
    assert (model.annotators_.index.tolist(), model.classes_.tolist()) == (["rater1", "rater2", "other"], ["+", "-"])
