"""PyMC builders. Each returns an ordinary `pm.Model`, and is the definition of that posterior.

`priors` maps a variable's name to a callable that creates it, such as `partial(pm.Normal, sigma=20)`. It is
called inside the model with the name (and `dims=`), so it may create hyperpriors too.
"""

from bayes_svm.models.hinge_svm import svm
from bayes_svm.models.linear_regression import regression
from bayes_svm.models.noisy_platt import platt

__all__ = ["platt", "regression", "svm"]
