"""From EP's fit of every sparse SVM to draws of its clearest weights, and a summary of the rest."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from bayes_svm.arrays import Array
from bayes_svm.features.scaling import Scaler
from bayes_svm.mcmc.chains import Draws, Plan
from bayes_svm.runtime.parallel import job_map
from bayes_svm.svm.fitting import ApproximateSVMs, SampledSVM, SampledSVMs
from bayes_svm.svm.sparse.functions import NamedGaussians, SparseFunctions
from bayes_svm.svm.sparse.head import Head

NAMED, LEAST_NAMED = 60, 5  # Weights whose draws are kept: in all, and for each SVM.
# Whole draws give the variance of f. As many are kept as fit in so many numbers, within these bounds.
WHOLE_FLOATS, WHOLE_DRAWS = 3.5e6, (64, 512)


def whole_draws(columns: int, svms: int) -> int:
    return int(np.clip(WHOLE_FLOATS / columns / svms, *WHOLE_DRAWS))


def sample_sparse_svms(
    svms: ApproximateSVMs, inference: str, plan: Plan, scaler: Scaler, names: list[str], classes: Array
) -> SampledSVMs:
    expansion, count = svms.expansion, len(svms.fits)
    each = min(max(NAMED // count, LEAST_NAMED), expansion.size)
    heads = [Head.of(expansion.problem(k, svms.hyperparameters)[0], fit, each) for k, fit in enumerate(svms.fits)]
    named = np.array([head.clearest(each) for head in heads])
    readouts = [readout_of(columns, scaler) for columns in named]
    means, variances = np.array([fit.mean for fit in svms.fits]), np.array([fit.root**2 for fit in svms.fits], "f4")
    if inference == "ep":
        gaussians = NamedGaussians(
            np.array([readout @ mean for readout, mean in zip(readouts, means, strict=True)]),
            np.array([np.linalg.cholesky(head.covariance(x)) for head, x in zip(heads, readouts, strict=True)], "f4"),
            int(plan.rng.integers(2**31)),
        )
        values = gaussians.draws(plan.chains * plan.draws).reshape(count, plan.chains, plan.draws, -1)
        draws, roots, scores = [Draws(x, {}) for x in values], np.empty((*means.shape, 0), "f4"), svms.scores
    else:
        tasks = list(zip(range(count), plan.split(count), readouts, strict=True))
        sampled = job_map(partial(_sample_one, svms, inference), tasks, 0 if inference == "nuts" else np.inf)
        gaussians, draws, scores = None, [x.draws for x in sampled], [x.scores for x in sampled]
        means, roots = np.array([x.mean for x in sampled]), np.array([x.root for x in sampled], "f4")
    functions = SparseFunctions(
        scaler, expansion.bases, svms.hyperparameters.temperature, True, means, roots, variances, named, gaussians
    )
    prefixes = [""] if count == 1 else [f"{label}, " for label in classes]
    features = [prefix + names[j] for prefix, columns in zip(prefixes, named, strict=True) for j in columns]
    return SampledSVMs(functions, draws, scores, features)


def readout_of(columns: Array, scaler: Scaler) -> sparse.csr_array:
    """From θ to the weights on some of the user's columns, and then the intercept."""
    places = np.arange(len(columns)), columns
    weights = sparse.csr_array((1 / scaler.scale[columns], places), (len(columns), len(scaler.scale) + 1))
    return sparse.vstack([weights, sparse.csr_array(np.append(-scaler.centre / scaler.scale, 1)[None])], format="csr")


def _sample_one(svms: ApproximateSVMs, inference: str, task: tuple[int, Plan, sparse.csr_array]) -> SampledSVM:
    from bayes_svm.svm.sparse.sampler import sample_sparse

    (k, plan, readout), expansion = task, svms.expansion
    (problem, residual), fit = expansion.problem(k, svms.hyperparameters), svms.fits[k]
    whole = whole_draws(expansion.size, len(svms.fits))
    if inference == "nuts":
        from bayes_svm.mcmc.nuts import nuts_draws

        draws = nuts_draws(expansion.to_pymc(k, svms.hyperparameters), plan, ["w", "b"], adaptation="diag")
        theta = draws.values.reshape(-1, len(fit.mean))
        draws = replace(draws, values=(theta @ readout.T).reshape(plan.chains, plan.draws, -1))
        mean = theta.mean(axis=0)
        deviations = (theta[:: max(len(theta) // whole, 1)][:whole] - mean).T
    else:
        draws, mean, deviations = sample_sparse(problem, fit, plan, readout, whole)
    root = deviations / deviations.shape[1] ** 0.5
    return SampledSVM(draws, mean, root, expansion.loo_scores(k, problem, fit, residual, (mean, root)))
