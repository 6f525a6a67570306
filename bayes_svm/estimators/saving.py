"""A fitted estimator as JSON and arrays. `loading` reads it back."""

import dataclasses
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from bayes_svm import storage
from bayes_svm.arrays import Array
from bayes_svm.features.maps import SHIPPED
from bayes_svm.files import PathLike

# The attributes that may hold the user's own code, and the argument of `load` that brings each back.
USERS_OWN = {
    "kernel": "kernel",
    "feature_map": "feature_map",
    "feature_map_": "feature_map",
    "estimator": "estimator",
    "estimator_": "estimator",
}


def save(estimator: Any, idata: xr.DataTree, path: PathLike) -> None:
    state, writer = dict(vars(estimator)), _Writer()
    for name in ("random_state", "cv"):  # As objects, these matter only to a refit.
        if not isinstance(state.get(name), int | np.integer | None):
            state[name] = None
    for name, argument in USERS_OWN.items():
        if any(state.get(name) is shipped for shipped in SHIPPED.values()):
            writer.known[id(state[name])] = {"shipped": state[name].__name__}
        elif not isinstance(state.get(name), str | None):
            writer.known[id(state[name])] = {"argument": [argument, code_name(state[name])]}
    for group in ("posterior", "sample_stats"):
        for name, values in getattr(state["_trace"], group).items():
            if group in idata and name in idata[group] and idata[group][name].values is values:
                writer.known[id(values)] = {"array": [f"{group}/{name}", "C"]}
    probe = state.pop("_probe", None)
    manifest: dict[str, Any] = {"estimator": type(estimator).__name__, "state": writer.encode(state), "probe": None}
    if probe is not None:
        with suppress(TypeError):  # Rows of arbitrary objects cannot be stored; the code's name is then the check.
            manifest["probe"] = writer.encode((probe, estimator.predict_proba(probe)))
    storage.write(path, idata, manifest, writer.arrays)


def code_name(code: Any) -> str:
    return getattr(code, "__name__", type(code).__name__)


class _Writer:
    """Anything but a JSON scalar becomes {kind: content}. An object met twice is stored once."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self.known: dict[int, Any] = {}
        self.alive: list[Any] = []  # An id is unique only while its object lives.

    def encode(self, value: Any) -> Any:
        value = value.item() if isinstance(value, np.bool_ | np.number | np.str_) else value
        if isinstance(value, bool | int | float | str | None):
            return value
        if id(value) not in self.known:
            self.alive.append(value)
            self.known[id(value)] = self._tagged(value)
        return self.known[id(value)]

    def _tagged(self, value: Any) -> dict[str, Any]:
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, list | tuple):
            return {"tuple" if isinstance(value, tuple) else "list": [self.encode(item) for item in value]}
        if isinstance(value, dict):
            return {"dict": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        if sparse.issparse(value):
            return {"csr": self.encode((value.data, value.indices, value.indptr, value.shape))}
        if isinstance(value, pd.DataFrame):
            return {"frame": self.encode((value.columns, [pd.Index(column) for _, column in value.items()]))}
        if isinstance(value, pd.Series):
            return {"series": self.encode(pd.Index(value))}
        if isinstance(value, pd.Index):
            levels = [value.get_level_values(level) for level in range(value.nlevels)]
            return {"index": self.encode([(level.name, _dtype_name(level), _plain(level)) for level in levels])}
        if dataclasses.is_dataclass(value) and type(value).__module__.startswith("bayes_svm."):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            return {"object": [type(value).__name__, len(self.alive), self.encode(fields)]}
        raise TypeError(f"A {type(value).__name__} cannot be saved. Use text, numbers or booleans as labels.")

    def _array(self, value: Array) -> dict[str, Any]:
        if value.dtype.kind not in "biuf":
            items = value.view(np.int64) if value.dtype.kind in "mM" else value
            items = items.astype(str) if value.dtype.kind == "S" else items
            return {"items": [value.dtype.str, value.shape, [self.encode(item) for item in items.ravel().tolist()]]}
        name = f"a{len(self.arrays)}"
        self.arrays[name] = value
        # The memory order decides how products round, and predictions must match to the last bit.
        return {"array": [f"{storage.GROUP}/{name}", "F" if np.isfortran(value) else "C"]}


def _dtype_name(level: pd.Index) -> str:
    return "str" if isinstance(level, pd.IntervalIndex) else str(level.dtype)


def _plain(level: pd.Index) -> Array:
    if isinstance(level.dtype, np.dtype) and level.dtype.kind != "O":
        return level.to_numpy()
    return np.array([x if isinstance(x, str | int | float) else None if x is pd.NA else str(x) for x in level], object)
