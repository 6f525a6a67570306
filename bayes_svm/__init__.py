"""Support vector machines that know how sure they are."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayes_svm import datasets, models
    from bayes_svm.estimators.calibrated import BayesianCalibratedClassifier
    from bayes_svm.estimators.platt import BayesianPlatt
    from bayes_svm.estimators.regression import BayesianRegression
    from bayes_svm.estimators.svc import BayesianSVC
    from bayes_svm.features.maps import phi1, phi2
    from bayes_svm.features.strays import StrayCellWarning
    from bayes_svm.mcmc.summaries import summary
    from bayes_svm.models.noise import Annotators, Flip, Relabel
    from bayes_svm.persistence.loading import load
    from bayes_svm.reporting import plots
    from bayes_svm.reporting.comparison import compare
    from bayes_svm.reporting.html import report
    from bayes_svm.reporting.subjects import effects, predict_interval
    from bayes_svm.sampling import sample

__version__ = "0.3.0"

# Names load on first use: a fit needs no PyMC or matplotlib, and `bayes-svm --help` needs nothing.
_HOMES = {
    "Annotators": "models.noise",
    "BayesianCalibratedClassifier": "estimators.calibrated",
    "BayesianPlatt": "estimators.platt",
    "BayesianRegression": "estimators.regression",
    "BayesianSVC": "estimators.svc",
    "Flip": "models.noise",
    "Relabel": "models.noise",
    "StrayCellWarning": "features.strays",
    "compare": "reporting.comparison",
    "datasets": "datasets",
    "effects": "reporting.subjects",
    "load": "persistence.loading",
    "models": "models",
    "phi1": "features.maps",
    "phi2": "features.maps",
    "plots": "reporting.plots",
    "predict_interval": "reporting.subjects",
    "report": "reporting.html",
    "sample": "sampling",
    "summary": "mcmc.summaries",
}
__all__ = [
    "Annotators", "BayesianCalibratedClassifier", "BayesianPlatt", "BayesianRegression", "BayesianSVC", "Flip",
    "Relabel", "StrayCellWarning", "compare", "datasets", "effects", "load", "models", "phi1", "phi2", "plots",
    "predict_interval", "report", "sample", "summary",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bayes_svm' has no attribute {name!r}")
    module = import_module(f"bayes_svm.{_HOMES[name]}")
    return getattr(module, name, module)


def __dir__() -> list[str]:
    return __all__
