"""The score that the sigmoid reads from an uncertain decision value."""

from bayes_svm.arrays import Array
from bayes_svm.svm.ep import Approximation
from bayes_svm.svm.problem import Problem


def shrinkage(variance: Array) -> Array:
    """The sigmoid reads decision value × shrinkage, so an uncertain value counts for less."""
    return (1 + variance / 2) ** -0.5


def loo_scores(
    problem: Problem, fit: Approximation, residual: Array, exact: tuple[Array, Array] | None = None
) -> Array:
    """Each row's score with the row left out.

    Predictions use the `exact` posterior's mean and covariance root where there are such. EP then supplies only
    the effect of leaving a row out, so that the sigmoid is fitted to the scores it will be given.
    """
    margin, variance = fit.loo_margin, fit.loo_variance
    if exact is not None:
        margin = margin + problem.margins(exact[0] - fit.mean)
        variance = variance * problem.design.variances(exact[1]) / fit.variance
    return problem.signs * margin * shrinkage(variance + residual)
