"""PyMC builders. Each returns an ordinary `pm.Model`, and is the definition of that posterior.

`priors` maps a variable's name to a callable that creates it, such as `partial(pm.Normal, sigma=20)`. It is
called inside the model with the name (and `dims=`), so it may create hyperpriors too.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayes_svm.models.hinge_svm import svm
    from bayes_svm.models.linear_regression import regression
    from bayes_svm.models.noisy_platt import platt
    from bayes_svm.models.prediction import predict

# Builders load on first use, since a default fit reads this folder's priors and noise but needs no PyMC.
_HOMES = {"platt": "noisy_platt", "predict": "prediction", "regression": "linear_regression", "svm": "hinge_svm"}
__all__ = ["platt", "predict", "regression", "svm"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bayes_svm.models' has no attribute {name!r}")
    return getattr(import_module(f"bayes_svm.models.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
