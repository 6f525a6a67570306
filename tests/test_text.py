"""Texts through the estimator, with its defaults."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from scipy.stats import sem
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.metrics import log_loss
from sklearn.svm import LinearSVC

from bayes_svm import BayesianSVC, Flip, compare, load, plots, report
from bayes_svm.data.words import holds_words
from tests.helpers import LIMIT, answers, difference, word_rows


def questions(rng, count, classes=4):
    """Short texts. One word tells the class, seven times in eight; about half of the others are never seen again."""
    y = rng.integers(classes, size=count)
    told = np.where(rng.random(count) < 7 / 8, y, rng.integers(classes, size=count))
    others = np.where(rng.random((count, 6)) < 0.5, rng.zipf(1.5, (count, 6)), rng.integers(10**9, size=(count, 6)))
    texts = [f"ask{k}x{rng.integers(3)} " + " ".join(f"w{x}" for x in row) for k, row in zip(told, others, strict=True)]
    return texts, y


def test_tf_idf_does_as_well_as_linear_svc_and_loo_is_honest(rng):
    (texts, y), (new, truth) = questions(rng, 900), questions(rng, 3000)
    vectorizer = TfidfVectorizer()
    X, new = vectorizer.fit_transform(texts), vectorizer.transform(new)
    svc = BayesianSVC(inference="ep", random_state=rng).fit(X, y)
    assert svc.score(new, truth) > LinearSVC().fit(X, y).score(new, truth) - 0.01
    assert svc.settings()["columns"].endswith("as given")
    loo = svc.loo()
    assert abs(loo.elpd + 900 * log_loss(truth, svc.predict_proba(new))) < 3.5 * loo.se
    assert svc.predict_proba(new).max(axis=1).mean() == pytest.approx(svc.score(new, truth), abs=0.035)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("inference", ["mh", "ep"])
def test_raw_texts_from_fit_to_file(rng, tmp_path, inference, classes):
    texts, y = questions(rng, 300, classes)
    svc = BayesianSVC(feature_map=TfidfVectorizer(), inference=inference, random_state=rng).fit(texts, y)
    clearest = svc.summary(max_weights=4).iloc[:4]
    assert clearest.index.str.contains("ask").all()
    assert (clearest["hdi95_lb"] * clearest["hdi95_ub"] > 0).all()
    assert svc.idata_.posterior.w.shape[2:] == (60,)
    new = [*texts[:5], "", "unheard of"]
    rows = svc.posterior_.at(new)
    f, (mean, variance) = rows.decision_draws(), rows.decision_moments
    np.testing.assert_allclose(f.mean(axis=2), mean, atol=1e-6)
    np.testing.assert_allclose(f.var(axis=2), variance, rtol=0.12)
    for data in (False, True):
        svc.save(tmp_path / "model.nc", data=data)
        loaded = load(tmp_path / "model.nc", feature_map=svc.feature_map_)
        np.testing.assert_array_equal(answers(loaded, new), answers(svc, new))
        assert loaded.idata_.identical(svc.idata_)
    assert loaded.loo().elpd == pytest.approx(svc.loo().elpd)
    assert compare(loaded).predictions.eval("MAP == SVC").all()
    assert "ask" in plots.forest(loaded).get_yticklabels()[-1].get_text()
    report(loaded, tmp_path / "report.html")


def test_an_ep_file_is_about_as_large_as_its_weights(rng, tmp_path):
    svc = BayesianSVC(inference="ep").fit(*word_rows(rng, 500, 20_000))
    svc.save(tmp_path / "model.nc")
    assert (tmp_path / "model.nc").stat().st_size < 5 * 8 * 20_000


def coverage_of_words(rng, rows, words, sd, repeats):
    """For the 95% and the 50% intervals: two standard errors either side of how often they hold the truth."""

    def covered():
        X, _ = word_rows(rng, rows + 100, words)
        truth = expit(X @ rng.normal(0, sd, words))
        svc = BayesianSVC(inference="ep", random_state=rng).fit(X[100:], rng.random(rows) < truth[100:])
        bounds = [svc.predict_proba_interval(X[:100], prob)[:, 1].T for prob in (0.95, 0.5)]
        return [np.mean((low <= truth[:100]) & (truth[:100] <= high)) for low, high in bounds]

    results = np.array([covered() for _ in range(repeats)])
    return results.mean(axis=0)[:, None] + np.outer(sem(results), [-2, 2])


@pytest.mark.parametrize(("words", "sd"), [(400, 2), (3000, 3)])
def test_intervals_for_words_cover_a_known_truth(rng, words, sd):
    of_95, of_50 = coverage_of_words(rng, 1000, words, sd, 20)
    assert 0.89 < of_95[0] < of_95[1] < 0.99
    assert 0.38 < of_50[0] < of_50[1] < 0.68


def test_intervals_for_a_hundred_texts_allow_for_a_signal_that_is_weak_by_chance(rng):
    of_95, of_50 = coverage_of_words(rng, 100, 600, 2.5, 30)
    assert of_95[0] > 0.89
    assert of_50[1] < 0.68


def test_nuts_agrees_on_words(rng):
    X, y = word_rows(rng, 80, 320)
    ours, nuts = (BayesianSVC(inference=x, random_state=rng).fit(X, y).idata_.posterior for x in ("mh", "nuts"))
    assert max(difference(ours.w[..., 0], nuts.w[..., 0]), difference(ours.b, nuts.b)) < LIMIT


def test_the_container_does_not_matter(rng):
    X, y = word_rows(rng, 200, 400)
    halves = sparse.csr_array((np.repeat(X.data / 2, 2), np.repeat(X.indices, 2), 2 * X.indptr), X.shape)
    expected = BayesianSVC(inference="ep", random_state=0).fit(X, y).predict_proba(X)
    for data in (X.toarray(), sparse.csc_matrix(X), halves, pd.DataFrame(X.toarray())):
        svc = BayesianSVC(inference="ep", random_state=0).fit(data, y)
        np.testing.assert_allclose(svc.predict_proba(data), expected, atol=1e-9)
    assert halves.nnz == 2 * X.nnz


def test_a_measurement_among_words_counts_in_its_own_units(rng):
    X, _ = word_rows(rng, 1500, 400)
    year = rng.normal(2000, 5, 1500)
    X, y = sparse.hstack([X, year[:, None]], format="csr"), rng.random(1500) < expit((year - 2000) / 2)
    svc = BayesianSVC(inference="ep", random_state=rng).fit(X[:1000], y[:1000])
    assert log_loss(y[1000:], svc.predict_proba(X[1000:])) < 1.15 * log_loss(y[1000:], expit((year[1000:] - 2000) / 2))
    weight, b = svc.summary().loc[["w[x400]", "b"], "mean"]
    assert -b / weight == pytest.approx(2000, abs=3)
    np.testing.assert_allclose(svc.posterior_.at(X).decision_mode()[:, 0], X @ svc.map_["w"] + svc.map_["b"])


def test_a_table_with_one_hot_columns_is_not_words(rng):
    one_hot = sparse.eye_array(400, format="csr")[rng.integers(400, size=1000)]
    assert holds_words(one_hot)
    assert not holds_words(sparse.hstack([one_hot, rng.standard_normal((1000, 3))], format="csr"))
    assert holds_words(CountVectorizer().fit_transform(questions(rng, 120)[0]))
    words = TfidfVectorizer().fit_transform([" ".join(f"w{k}" for k in rng.integers(900, size=8)) for _ in range(500)])
    assert holds_words(sparse.csr_array(sparse.hstack([words, rng.standard_normal((500, 10))])))


def test_a_frame_of_words_is_read_as_its_matrix_is(rng):
    X, y = word_rows(rng, 300, 600)
    frame = pd.DataFrame(X.toarray()).add_prefix("word")
    named, plain = (BayesianSVC(inference="ep", random_state=0).fit(rows, y) for rows in (frame, X))
    np.testing.assert_allclose(named.predict_proba(frame), plain.predict_proba(X), atol=1e-6)
    assert named.summary().index[0].startswith("w[word")


def test_groups_and_wrong_labels(rng):
    texts, y = questions(rng, 200, 2)
    author, y = np.repeat(np.arange(200), 3), np.where(rng.random(200) < 0.15, 1 - y, y)
    copies = [f"{texts[k]} extra{i}" for i, k in enumerate(author)]
    told, untold = (
        BayesianSVC(feature_map=TfidfVectorizer(), inference="ep").fit(copies, y[author], groups=groups)
        for groups in (author, None)
    )
    assert -told.loo().elpd / 600 > 0.35 > -untold.loo().elpd / 600
    texts, y = questions(rng, 1000, 2)
    wrong = rng.random(1000) < 0.2
    noisy = BayesianSVC(feature_map=TfidfVectorizer(), noise=Flip(0.2), inference="ep").fit(texts, y ^ wrong)
    assert wrong[noisy.suspects(100).index].mean() > 0.6


def test_texts_without_a_vectorizer_are_refused(rng):
    with pytest.raises(ValueError, match="TfidfVectorizer"):
        BayesianSVC().fit(*questions(rng, 20))
    with pytest.raises(ValueError, match="one column of texts with none missing"):
        BayesianSVC(feature_map=TfidfVectorizer()).fit(["a word", None], [0, 1])


def test_load_refuses_another_vocabulary(rng, tmp_path):
    texts, y = questions(rng, 300)
    svc = BayesianSVC(feature_map=TfidfVectorizer(max_features=400), inference="ep").fit(texts[:200], y[:200])
    svc.save(tmp_path / "model.nc")
    with pytest.raises(ValueError, match="other columns"):
        load(tmp_path / "model.nc", feature_map=TfidfVectorizer(max_features=400).fit(texts))
