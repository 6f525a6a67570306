"""The compiled sampler, for a model that `models.svm` built and nobody has changed."""

from typing import TYPE_CHECKING

import numpy as np

from bayes_svm.arrays import Array, labels_of
from bayes_svm.data.training import TrainingRows
from bayes_svm.features.basis import linear_basis
from bayes_svm.features.columns import Columns
from bayes_svm.mcmc.chains import Draws, Plan
from bayes_svm.mcmc.trace import Trace
from bayes_svm.runtime.memory import require_memory
from bayes_svm.svm.expansion import Expansion
from bayes_svm.svm.fitting import ADVICE
from bayes_svm.svm.losses import LOSSES
from bayes_svm.svm.problem import Hyperparameters, Prior
from bayes_svm.svm.sampler import sample_svm
from bayes_svm.svm.sparse.expansion import SparseExpansion
from bayes_svm.svm.sparse.fitting import readout_of
from bayes_svm.svm.sparse.sampler import sample_sparse

if TYPE_CHECKING:
    import pymc as pm

    from bayes_svm.models.hinge_svm import Recipe


def sample_built(model: "pm.Model", recipe: "Recipe", plan: Plan) -> Trace:
    """It reads the model's data as it is now."""
    features = model["X"].get_value(borrow=True) if recipe.words is None else recipe.words
    signs, weights = (model[name].get_value(borrow=True) for name in ("y", "weight"))
    if not features.shape[0] == len(signs) == len(weights):
        raise ValueError("The model's data X, y and weight differ in length. To sample again, set all three.")
    counted, classes = weights > 0, signs.shape[1] if signs.ndim > 1 else 2
    Z = recipe.scaler.transform(features[counted].astype(float, copy=False))
    rows = TrainingRows.unmerged(Z, _labels(signs)[counted], weights[counted].astype(float), classes)
    count, size = len(rows.positives), recipe.basis.size if recipe.basis else Z.shape[1]
    require_memory(2 * plan.draws * plan.chains * size * count, "The draws", "Lower draws or chains.")
    bases = [recipe.basis or linear_basis(Z)] * count if recipe.words is None else None
    expansion = Expansion(rows, bases) if bases else SparseExpansion.linear(rows)
    svms = [_sample_one(expansion, k, recipe, part) for k, part in enumerate(plan.split(count))]
    theta = np.stack([draws.values for draws in svms], axis=2) if count > 1 else svms[0].values
    stats = {name: np.sum([draws.stats[name] for draws in svms], axis=0) for name in svms[0].stats}
    stats["acceptance_rate"] /= count
    verdict = next((draws for draws in svms if draws.shortfall), svms[0]).verdict(ADVICE)
    posterior = {model["w"].name: theta[..., :-1], model["b"].name: theta[..., -1]}
    return Trace(posterior, stats, "mh", verdict, max(draws.thinning for draws in svms))


def _labels(signs: Array) -> Array:
    if not np.isin(signs, (-1, 1)).all() or (signs.ndim > 1 and ((signs > 0).sum(axis=1) != 1).any()):
        raise ValueError("The model's data y must hold only −1 and 1, and with more classes one 1 in each row.")
    return labels_of(signs)


def _sample_one(expansion: Expansion, k: int, recipe: "Recipe", plan: Plan) -> Draws:
    hyperparameters = Hyperparameters(recipe.C, recipe.temperature, Prior(recipe.intercept_scale), LOSSES[recipe.loss])
    problem = expansion.problem(k, hyperparameters)[0]
    fit = expansion.approximate(problem, None, None)
    if recipe.words is not None:
        return sample_sparse(problem, fit, plan, readout_of(np.arange(expansion.size), recipe.scaler), 0).read
    if recipe.basis:
        return sample_svm(problem, fit, plan, lambda theta, rng: theta)
    return sample_svm(problem, fit, plan, Columns(recipe.scaler, expansion.bases[k], recipe.temperature).from_sampled)
