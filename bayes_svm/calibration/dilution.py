"""A sigmoid that is fitted to uncertain scores is flatter than the truth, so its slope understates their error."""

import numpy as np

from bayes_svm.arrays import TINY, Array
from bayes_svm.calibration.density import SigmoidDensity

MOST_ERROR_SCALE = 2.0  # Where labels look certain given the true score, the correction would have no bound.
# Each left-out score is made of the other rows' labels. So every pair of labels enters the slope twice, and its
# variance is twice what independent scores would give.
PAIRING = 2


def error_scale(density: SigmoidDensity, theta: Array, root: Array, jacobians: Array, variances: Array) -> float:
    """What should multiply the scores' errors, which are `jacobians` (rows, scores, any) times independent ones.

    An error of variance V in the true logit flattens the sigmoid by √(1 + πV/8). Its slope therefore makes that
    variance u = V / (1 + πV/8), which gives V.

    What the rows leave unexplained is known only through that slope, and a slope that is low by chance costs more
    coverage than a high one gains. So for that share of the scores' variance, it is taken one true sd above its mode.
    That mode is `theta`, and `root` is a root of the covariance there.
    """
    gain, proba = density.sigmoid.unpack(theta[None])[0][0] / density.sigmoid.scale, density.residuals(theta)[2]
    rows, (second, first) = np.arange(len(variances)), np.argsort(proba, axis=0)[-2:]
    of_gap = jacobians[:, 0] if len(proba) == 2 else jacobians[rows, first] - jacobians[rows, second]
    in_doubt = density.weights * proba[first, rows] * proba[second, rows] + TINY  # These rows set the slope.
    error_variance = np.mean(jacobians**2 @ variances[..., None])
    unexplained = error_variance / (error_variance + density.given_scores.var() + TINY)
    allowance = np.exp(unexplained * np.sqrt(PAIRING * root[0] @ root[0]))  # θ holds the slope's logarithm.
    u = (allowance * gain) ** 2 * np.average(np.vecdot(of_gap**2, variances), weights=in_doubt)
    return float(allowance * max(1 - np.pi / 8 * u, MOST_ERROR_SCALE**-2) ** -0.5)
