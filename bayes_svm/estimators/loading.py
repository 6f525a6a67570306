"""`load`: rebuild a saved estimator from a fixed list of classes, running no code from the file."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from bayes_svm import storage
from bayes_svm.estimators.calibrated import BayesianCalibratedClassifier
from bayes_svm.estimators.calibration import Calibration
from bayes_svm.estimators.classifier import Origin
from bayes_svm.estimators.machines import Machines
from bayes_svm.estimators.platt import BayesianPlatt
from bayes_svm.estimators.regression import BayesianRegression
from bayes_svm.estimators.saving import code_name
from bayes_svm.estimators.scores import ScoreReader
from bayes_svm.estimators.svc import BayesianSVC
from bayes_svm.features.basis import Basis
from bayes_svm.features.encoding import Encoder, NumberColumn, TextColumn
from bayes_svm.features.kernels import Kernel
from bayes_svm.features.maps import SHIPPED
from bayes_svm.features.scaling import Scaler
from bayes_svm.files import PathLike
from bayes_svm.inference.regression import Regression
from bayes_svm.inference.sigmoid.density import Sigmoid
from bayes_svm.inference.trace import Trace
from bayes_svm.noise import Channel, Flip, Relabel
from bayes_svm.priors import RegressionPrior
from bayes_svm.tuning.rows import Rows
from bayes_svm.tuning.trial import Setting

# These classes' names and fields, and the estimators' attributes, are the file format. Changing one takes a
# new storage.FORMAT_VERSION and a migration of the manifest.
_ESTIMATORS = (BayesianSVC, BayesianRegression, BayesianPlatt, BayesianCalibratedClassifier)
_PARTS = (
    Basis, Calibration, Channel, Encoder, Flip, Kernel, Machines, NumberColumn, Origin, Regression,
    RegressionPrior, Relabel, Rows, Scaler, ScoreReader, Setting, Sigmoid, TextColumn, Trace,
)  # fmt: skip


def load(path: PathLike, *, kernel: Any = None, feature_map: Any = None, estimator: Any = None) -> Any:
    """Open a model written by `save`.

    A file holds no code, so pass again any callable `kernel` or `feature_map`, fitted transformer
    (`feature_map_`) or fitted wrapped classifier (`estimator_`) that the model used.
    """
    tree, manifest = storage.read(path)
    reader = _Reader(tree, {"kernel": kernel, "feature_map": feature_map, "estimator": estimator})
    try:
        loaded = object.__new__({kind.__name__: kind for kind in _ESTIMATORS}[manifest["estimator"]])
        loaded.__dict__.update(reader.decode(manifest["state"]))
        loaded._trace.tree = tree.drop_nodes(storage.GROUP)
        probe = reader.decode(manifest["probe"])
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: its manifest does not describe a model ({error!r}).") from error
    if probe is not None:
        loaded._probe, expected = probe
        if not np.allclose(loaded.predict_proba(loaded._probe), expected, atol=1e-5):
            raise ValueError("The code passed to load predicts differently from the code this model was fitted with.")
    return loaded


class _Reader:
    def __init__(self, tree: xr.DataTree, arguments: dict[str, Any]) -> None:
        self.tree, self.arguments = tree, arguments
        self.objects: dict[int, Any] = {}

    def decode(self, value: Any) -> Any:
        match value:
            case {"list": items}:
                return [self.decode(item) for item in items]
            case {"tuple": items}:
                return tuple(self.decode(item) for item in items)
            case {"dict": pairs}:
                return {self.decode(key): self.decode(item) for key, item in pairs}
            case {"array": [name, order]}:
                return np.asarray(self.tree[name].values, order=order)
            case {"items": [dtype, shape, items]}:
                return np.fromiter(map(self.decode, items), dtype, len(items)).reshape(shape)
            case {"csr": parts}:
                *arrays, shape = self.decode(parts)
                matrix = sparse.csr_array(tuple(arrays), shape)
                matrix.check_format()
                return matrix
            case {"frame": parts}:
                names, columns = self.decode(parts)
                return pd.DataFrame(dict(enumerate(columns))).set_axis(names, axis=1)
            case {"series": values}:
                return pd.Series(self.decode(values))
            case {"index": parts}:
                levels = [pd.Index(x, name=name).astype(dtype) for name, dtype, x in self.decode(parts)]
                return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
            case {"object": [name, number, fields]}:
                if number not in self.objects:
                    self.objects[number] = {kind.__name__: kind for kind in _PARTS}[name](**self.decode(fields))
                return self.objects[number]
            case {"shipped": name}:
                return SHIPPED[name]
            case {"argument": [argument, name]}:
                return self._argument(argument, name)
            case dict():
                raise KeyError(*value)
        return value

    def _argument(self, argument: str, name: str) -> Any:
        given = self.arguments[argument]
        if given is None or code_name(given) != name:
            raise ValueError(
                f"This model uses your own {argument} ({name}), and files hold no code. "
                f"Pass the same one again, as it was fitted: load(path, {argument}=...)."
            )
        return given
