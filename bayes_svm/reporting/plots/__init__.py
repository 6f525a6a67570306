"""Plots of an estimator, of a Pipeline that ends in one, or of a DataTree.

All but `trace` draw on `ax`, or on a new figure, and return the axes. Those that predict need a DataTree's `model` too.
"""

from bayes_svm.reporting.plots.checks import annotators, confusion, reliability, residuals, suspects
from bayes_svm.reporting.plots.influence import effects
from bayes_svm.reporting.plots.parameters import forest, trace
from bayes_svm.reporting.plots.predictions import boundary, regression, sigmoid
from bayes_svm.reporting.plots.style import BLUE, GREEN, ORANGE, RED, SKY

__all__ = [
    "BLUE", "GREEN", "ORANGE", "RED", "SKY",
    "annotators", "boundary", "confusion", "effects", "forest", "regression", "reliability", "residuals", "sigmoid",
    "suspects", "trace",
]  # fmt: skip
