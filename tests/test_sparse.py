"""The posterior on a sparse matrix, against the dense one and against refitting."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.stats import norm

from bayes_svm import models, sample
from bayes_svm.data.training import TrainingRows
from bayes_svm.features.design import DenseDesign
from bayes_svm.mcmc.chains import Plan
from bayes_svm.svm.ep import approximate
from bayes_svm.svm.expansion import Expansion
from bayes_svm.svm.losses import LOSSES
from bayes_svm.svm.problem import Hyperparameters, Prior
from bayes_svm.svm.sampler import sample_svm
from bayes_svm.svm.sparse.ep import approximate_sparse
from bayes_svm.svm.sparse.expansion import SparseExpansion
from bayes_svm.svm.sparse.head import Head
from bayes_svm.svm.sparse.sampler import Landscape, sample_sparse
from tests.helpers import LIMIT, B, difference, errors, marginals, word_rows, worst_error

each_loss = pytest.mark.parametrize("loss", LOSSES)


def problems(X, y, loss, C=2.0, temperature=3.0, intercept_scale=5.0):
    """The same posterior on the sparse matrix and on its dense copy."""
    hyperparameters = Hyperparameters(C, temperature, Prior(intercept_scale), LOSSES[loss])
    thin = SparseExpansion.linear(TrainingRows.unmerged(X, y, np.ones(len(y)))).problem(0, hyperparameters)[0]
    return thin, replace(thin, design=DenseDesign(thin.design.values.toarray()))


@each_loss
def test_factorised_ep_is_close_to_full_ep(rng, loss):
    thin, full = problems(*word_rows(rng, 400, 500), loss)
    ours, theirs = approximate_sparse(thin), approximate(full, tolerance=1e-3)
    assert np.sqrt(np.mean((ours.loo_margin - theirs.loo_margin) ** 2 / theirs.loo_variance)) < 0.08
    assert np.quantile(ours.loo_variance / theirs.loo_variance, [0.05, 0.95]) == pytest.approx([1, 1], abs=0.12)
    head, sds = Head.of(thin, ours, 30), np.linalg.norm(theirs.root, axis=1)
    assert np.quantile(np.abs((ours.mean - theirs.mean) / sds), 0.99) < 0.15
    np.testing.assert_allclose(np.linalg.norm(head.root, axis=1)[:-1], sds[head.columns[:-1]], rtol=0.15)


def test_words_that_always_come_together_share_their_credit(rng):
    X, y = word_rows(rng, 800, 200)
    thin, full = problems(sparse.hstack([X[:, [0]], X], format="csr"), y, "squared_hinge")
    head = Head.of(thin, approximate_sparse(thin), 10)
    assert head.columns[:2].tolist() == [0, 1]
    assert np.linalg.norm(head.root[0]) == pytest.approx(np.linalg.norm(approximate(full).root[0]), rel=0.1)


@pytest.mark.parametrize("size", [1, 5])
def test_left_out_margins_match_refitting(rng, size):
    X, y = word_rows(rng, 200 // size, 400)
    group = np.repeat(np.arange(len(y)), size)
    thin, _ = problems(X[group] + word_rows(rng, 200, 400)[0], y[group], "squared_hinge")
    fit = approximate_sparse(thin, tolerance=1e-3, groups=group if size > 1 else None)
    refitted = np.concatenate(
        [
            approximate_sparse(replace(thin, cost=thin.cost * (group != k)), tolerance=1e-3).margin[group == k]
            for k in range(len(y))
        ]
    )
    assert np.abs(fit.loo_margin - refitted).mean() < np.abs(fit.margin - refitted).mean() / 4


@pytest.mark.parametrize(("loss", "power"), [("hinge", 1), ("squared_hinge", 2)])
@pytest.mark.parametrize("C", [1, 30])
def test_the_sparse_sampler_agrees_with_quadrature(rng, loss, power, C):
    y = np.tile([0, 1], 15)
    X = ((y + rng.standard_normal(30)) * (rng.random(30) < 0.6))[:, None]
    thin, _ = problems(sparse.csr_array(X), y, loss, C, 1.0, B)
    draws = sample_sparse(thin, approximate_sparse(thin), Plan(8000, 4, None, rng), sparse.eye_array(2).tocsr(), 0)
    for j, reference in enumerate(marginals(X, 2 * y - 1, C, power=power).values()):
        assert worst_error(draws.read.values[..., j], *reference) < LIMIT


@each_loss
def test_the_sparse_sampler_agrees_with_the_dense_one(rng, loss):
    """There are more weights than the head holds, so both parts of the whitening are in play."""
    thin, full = problems(*word_rows(rng, 150, 400), loss)
    readout = sparse.vstack([sparse.eye_array(401).tocsr()[::40], thin.design.values[:5]], format="csr")
    ours = sample_sparse(thin, approximate_sparse(thin), Plan(2000, 4, None, rng), readout, 512)
    theirs = sample_svm(full, approximate(full), Plan(2000, 4, None, rng), lambda theta, rng: theta @ readout.T).values
    for j, (mean, spread) in enumerate(zip(readout @ ours.mean, readout @ ours.deviations, strict=True)):
        squares = (theirs[..., j] - mean) ** 2
        assert difference(ours.read.values[..., j], theirs[..., j]) < LIMIT
        assert difference((ours.read.values[..., j] - mean) ** 2, squares) < LIMIT
        assert mean == pytest.approx(ours.read.values[..., j].mean(), abs=0.03 * spread.std())
        assert errors(spread[None] ** 2, squares.mean()) < 1.2 * LIMIT


@each_loss
def test_the_sparse_density_equals_pymcs(rng, loss):
    X, y = word_rows(rng, 150, 400)
    thin, _ = problems(X, y, loss)
    fit = approximate_sparse(thin)
    landscape = Landscape.build(thin, Head.of(thin, fit, 20), sparse.eye_array(401).tocsr())
    z, logp = landscape.normals(rng), models.svm(X, y, loss=loss, C=2, temperature=3, intercept_scale=5).compile_logp()
    normaliser = norm.logpdf(0, 0, thin.precision**-0.5).sum()
    expected = [logp({"w": theta[:-1], "b": theta[-1]}) - normaliser for theta in landscape.record(z)]
    np.testing.assert_allclose(landscape.log_density(z), expected, atol=1e-3)


@each_loss
def test_the_sparse_mode_is_the_dense_one(rng, loss):
    X, y = word_rows(rng, 150, 400)
    rows, setting = (
        TrainingRows.unmerged(X, y, rng.uniform(0.5, 2, 150)),
        Hyperparameters(2, 3, Prior(20), LOSSES[loss]),
    )
    np.testing.assert_allclose(
        SparseExpansion.linear(rows).mode(0, setting), Expansion(rows, [None]).mode(0, setting), atol=2e-3
    )


def test_sample_takes_a_model_of_words(rng):
    X, y = word_rows(rng, 100, 400)
    thin, full = (sample(models.svm(data, y), random_state=rng).posterior for data in (X, X.toarray()))
    assert thin.w.shape == (4, 1000, 400)
    assert max(difference(thin.b, full.b), difference(thin.w[..., 0], full.w[..., 0])) < LIMIT
