"""The temperature at which the posterior is as wide as its mean is variable."""

from collections.abc import Sequence

from bayes_svm.svm.ep import Approximation

STEADYING_PARAMETERS = 2  # A ratio of few terms is noisy, so it is drawn towards 1 as if by this many more.


def understatement(fits: Sequence[Approximation]) -> float:
    """The factor by which the temperature of these fits is too low.

    A loss is no log likelihood, so nothing makes its posterior covariance Σ right. Over repeated samples the mean
    has covariance ΣJΣ, where J is that of the loss's gradient, while the posterior claims ΣHΣ, where H is the
    curvature. They agree on average if the temperature is multiplied by tr(ΣJ) / tr(ΣH).

    An independent unit, be it a row, its copies or a group, adds gᵀΣg to tr(ΣJ), where g is its summed gradient.
    That is its rows' forces times how far it has pulled their margins.
    """
    spread = sum(fit.forces @ (fit.margin - fit.loo_margin) for fit in fits)
    curvature = sum(fit.sites[0] @ fit.variance for fit in fits)
    steadying = STEADYING_PARAMETERS * len(fits)
    return float((spread + steadying) / (curvature + steadying))
