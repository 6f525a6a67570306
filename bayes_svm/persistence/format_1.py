"""The migration from format 1, whose manifest mirrored the classes of release 0.1.0.

It names none of today's classes, so it stays as it is whatever becomes of them.
"""

import json
import re
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_svm.persistence.container import GROUP, Fields, csr_matrix

MODELS = {
    "BayesianSVC": "svm",
    "BayesianPlatt": "platt",
    "BayesianCalibratedClassifier": "calibrated",
    "BayesianRegression": "regression",
}


def migrate(tree: xr.DataTree) -> tuple[xr.DataTree, Fields]:
    """ArviZ's groups and the fields of format 2, with the training data."""
    manifest, decode = json.loads(np.asarray(tree[GROUP]["manifest"]).tobytes()), _Decoder(tree)
    state, model = decode(manifest["state"]), MODELS[manifest["estimator"]]
    parameters = {name: value for name, value in state.items() if "_" not in (name[0], name[-1])}
    if "noise" in parameters:
        parameters["noise"] = _noise(parameters["noise"])
    fields = {
        "model": model,
        "parameters": parameters,
        "input.encoder": [vars(column) for column in state["encoder_"].columns] if "encoder_" in state else None,
        "input.count": state.get("n_features_in_"),
        "input.names": state.get("feature_names_in_"),
        "input.feature_map": state.get("feature_map_"),
        "input.classifier": state.get("estimator_"),
        "input.probability_floor": state["_reader"].floor if "_reader" in state else None,
    }
    if manifest["probe"]:
        fields["probe.rows"], fields["probe.answers"] = decode(manifest["probe"])
    fields |= _regression(state) if model == "regression" else _classifier(state)
    if model == "svm":
        fields |= _svm(state)
        parameters["loss"] = "hinge"  # So that a refit is of the same model.
    return _arviz_groups(tree, state["_trace"]), fields


def _arviz_groups(tree: xr.DataTree, trace: SimpleNamespace) -> xr.DataTree:
    idata, verdict = tree.drop_nodes(GROUP), trace.attrs["verdict"]
    if not all(np.array_equal(np.asarray(idata["posterior"].get(name)), x) for name, x in trace.posterior.items()):
        # The user edited `idata_` before saving. The draws that predictions used are in the manifest.
        draws = {name: (["chain", "draw", *trace.dims.get(name, ())], x) for name, x in trace.posterior.items()}
        idata["posterior"] = xr.DataTree(xr.Dataset(draws, trace.coords))
    opening = {"Converged": "converged", "Not converged": "not converged"}
    idata["posterior"].attrs |= trace.attrs | {"convergence": opening.get(verdict.partition(":")[0], "approximate")}
    return idata


def _noise(noise: SimpleNamespace | None) -> dict[str, Any] | None:
    return vars(noise) | {"form": "flip" if hasattr(noise, "per_class") else "relabel"} if noise else None


def _classifier(state: dict[str, Any]) -> Fields:
    sigmoid, origin = state["_calibration"].sigmoid, state["_origin"]
    fields = {
        "classes.labels": state["classes_"],
        "classes.counts": np.bincount(sigmoid.labels[origin.place[origin.place >= 0]]),
        "classes.totals": np.bincount(sigmoid.labels, sigmoid.weights),
        "classes.weights": np.ones(len(state["classes_"])),
        "sigmoid.draws": state["_calibration"].theta,
        "sigmoid.increasing": sigmoid.increasing,
        "sigmoid.stretches": True,
        "sigmoid.centre": sigmoid.frame[0],
        "sigmoid.scale": sigmoid.frame[1],
        "training.scores": sigmoid.scores,
        "training.labels": sigmoid.labels,
        "training.weights": sigmoid.weights,
        "training.verified": sigmoid.verified,
        "training.places": origin.place,
        "training.given_weights": origin.weights,
        "training.index": origin.index,
    }
    if channel := sigmoid.channel:
        fields |= {
            "noise.given": _noise(state["noise"]),
            "noise.destination": channel.destination,
            "noise.ceiling": channel.ceiling,
            "noise.known_rates": channel.known_rates,
            "noise.free_rates": channel.n_free,
            "noise.prior": channel.prior,
        }
    return fields


def _svm(state: dict[str, Any]) -> Fields:
    machines = state["_machines"]
    bases = list({id(basis): basis for basis in machines.bases if basis}.values())
    bases = bases if len(bases) < 2 else machines.bases
    kernel = vars(bases[0].kernel) if bases else {"form": "linear", "gamma": 1.0, "degree": 3, "coef0": 1.0}
    fields = {
        "classes.weights": machines.rows.class_weights,
        "svm.C": machines.setting.C,
        "svm.temperature": machines.setting.temperature,
        "svm.intercept_scale": machines.setting.intercept_scale,
        "svm.loss": "hinge",
        "svm.search": state["_search_log"],
        "svm.in_columns": machines.in_columns,
        "svm.means": np.array(machines.means),
        "svm.roots": np.array(machines.roots),
        "scaler.centre": machines.scaler.centre,
        "scaler.scale": machines.scaler.scale,
        "basis.count": len(bases),
        "training.rows": machines.rows.Z,
        "training.row_weights": machines.rows.weights,
        "training.left_out_shares": machines.rows.share,
        "training.label_weights": machines.trust,
    }
    for number, basis in enumerate(bases):
        fields |= {f"basis.{number}.landmarks": basis.landmarks, f"basis.{number}.projection": basis.projection}
    return fields | {f"kernel.{name}": value for name, value in kernel.items()}


def _regression(state: dict[str, Any]) -> Fields:
    prior = state["_problem"].prior
    return {
        "regression.mean": np.r_[state["intercept_"], state["coef_"]],
        "regression.prior_scale": state["prior_scale"],
        "regression.sigma_scale": prior.sigma_scale,
        "regression.row_count": int(np.count_nonzero(state["_weights"])),
        "training.rows": state["_X"],
        "training.response": state["_y"],
        "training.weights": state["_weights"],
        "training.index": state["_index"],
    }


class _Decoder:
    """Anything but a JSON scalar was written {kind: content}. An object that stood twice has one number."""

    def __init__(self, tree: xr.DataTree) -> None:
        self.tree = tree
        self.objects: dict[int, SimpleNamespace] = {}

    def __call__(self, value: Any) -> Any:
        match value:
            case {"list": items}:
                return [self(item) for item in items]
            case {"tuple": items}:
                return tuple(self(item) for item in items)
            case {"dict": pairs}:
                return {self(key): self(item) for key, item in pairs}
            case {"array": [name, order]}:
                return np.asarray(self.tree[name].values, order=order)
            case {"items": [dtype, shape, items]}:
                return np.fromiter(map(self, items), dtype, len(items)).reshape(shape)
            case {"csr": parts}:
                return csr_matrix(*self(parts))
            case {"frame": parts}:
                names, columns = self(parts)
                return pd.DataFrame(dict(enumerate(columns))).set_axis(names, axis=1)
            case {"series": values}:
                return pd.Series(self(values))
            case {"index": parts}:
                levels = [_level(*level) for level in self(parts)]
                return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
            case {"object": [_, number, attributes]}:
                if number not in self.objects:
                    self.objects[number] = SimpleNamespace(**self(attributes))
                return self.objects[number]
            case {"argument": [_, name]}:
                return {"code": name}
            case {"shipped": _}:
                return value
            case dict():
                raise KeyError(*value)
        return value


def _level(name: Any, dtype: str, items: np.ndarray) -> pd.Index:
    """Items that were not numbers or text were written as text, beside the name of their type."""
    level = pd.Index(items, name=name)
    if dtype == "boolean":
        return level.map({"True": True, "False": False, True: True, False: False}).astype(dtype)
    if zoned := re.fullmatch(r"datetime64\[(\w+), (.*)\]", dtype):
        instants = pd.to_datetime(level, utc=True, format="ISO8601").as_unit(zoned[1])
        zone = re.sub(r"tzfile\('(?:.*zoneinfo/)?(.*)'\)", r"dateutil/\1", zoned[2])
        return instants if zone.endswith(")") else instants.tz_convert(zone)  # Such as tzlocal(), which has no name.
    return level.astype(dtype)
