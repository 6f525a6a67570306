"""`models.predict`: draws at new rows, from a builder's model and its posterior."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from numpy.typing import ArrayLike
from pytensor.graph import Constant, ancestors, clone_replace
from pytensor.sparse import SparseTensorType, as_sparse_variable
from scipy import sparse

from bayes_svm.arrays import Table, dense, even_normals
from bayes_svm.data.checks import check_length, row_index
from bayes_svm.models.graphs import Rows, Unexplained, Unextended, at_each_draw, marked
from bayes_svm.runtime.memory import require_memory


def predict(
    model: pm.Model, idata: xr.DataTree, X: Table | None = None, data: Mapping[str, ArrayLike] | None = None
) -> xr.Dataset:
    """Draws from `idata` at the rows X, or at the model's own, as (chain, draw, row). The model is not changed.

    "f" is the SVM's decision value, the sigmoid's logit or the regression's mean. A classifier also has "p", the
    probability of the later class; with more than two classes, both have a dimension "class". With label noise,
    "p_recorded" is for the recorded label. `data` gives the new rows' values of any `pm.Data` that you added.
    So does a column of X with that name.
    """
    if len(found := marked(model, Rows)) != 1:
        raise ValueError("model must come from one call of models.svm, models.regression or models.platt.")
    rows, posterior = found[0], idata["posterior"]
    X, data = _without_data_columns(model, X, data or {})
    reading, replaced = rows.owner.op.meaning, _replaced_data(model, data)
    outputs = [model[name] for name in reading.outputs.values()]
    count = int(model.dim_lengths["row"].eval(mode="FAST_COMPILE"))
    if X is not None:
        new, given = reading.read(X), {rows.owner.inputs[0], *replaced}
        _check_row_data(model, outputs, given, count)
        count, is_dense = new.shape[0], not isinstance(rows.type, SparseTensorType)
        for name, given_values in data.items():
            if "row" in model.named_vars_to_dims.get(name, ())[:1]:
                check_length(name, np.asarray(given_values), count)
        replaced[rows] = pytensor.shared(dense(new).astype(rows.dtype)) if is_dense else _sparse_constant(new)
        replaced[model.dim_lengths["row"]] = pt.constant(count, dtype=model.dim_lengths["row"].dtype)
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    floats = 2 * shape[0] * shape[1] * count * len(model.coords.get("class") or "1")
    require_memory(floats, "These draws", "Pass fewer rows, or thin idata.")

    draws = _draws(model, posterior, outputs, set(replaced))
    draws |= {x: even_normals(np.prod(shape)).reshape(shape) for x in marked(model, Unexplained)}
    inputs = {x: x.type() for x in draws}
    outputs = clone_replace(outputs, replaced | inputs, rebuild_strict=False)  # A constant's shape may change.
    try:
        values = at_each_draw(outputs, {inputs[x]: draws[x] for x in draws})
    except IndexError as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"data names a group that the model lacks ({cause}). Build it with spare groups.") from error
    index, dims = row_index(X), ("chain", "draw", "row", "class")
    coords: dict[str, Any] = {dim: posterior[dim].values for dim in dims[:2]} | {"row": np.arange(count)}
    if index is not None and index.nlevels == 1:
        coords["row"] = index.to_numpy()
    if values[0].ndim == len(dims):
        coords["class"] = list(model.coords["class"] or ())
    return xr.Dataset({name: (dims[: x.ndim], x) for name, x in zip(reading.outputs, values, strict=True)}, coords)


def _sparse_constant(rows: Any) -> Any:
    return as_sparse_variable(sparse.csr_matrix(rows))


def _without_data_columns(
    model: pm.Model, X: Any, data: Mapping[str, ArrayLike]
) -> tuple[Any, Mapping[str, ArrayLike]]:
    if not isinstance(X, pd.DataFrame):
        return X, data
    own = {"X", "scores", "y", "weight", *(model.coords.get("column") or model.coords.get("feature") or ())}
    names = [x.name for x in model.data_vars if x.name in X.columns and x.name not in own]
    return X.drop(columns=names), {name: X[name].to_numpy() for name in names} | dict(data)


def _replaced_data(model: pm.Model, data: Mapping[str, ArrayLike]) -> dict[Any, Any]:
    known = {x.name: x for x in model.data_vars}
    if unknown := set(data) - set(known):
        raise ValueError(f"data has {unknown.pop()!r}, but the model's data are {', '.join(known)}.")
    for name, values in data.items():
        if np.ndim(values) != known[name].ndim or not np.can_cast(
            np.asarray(values).dtype, known[name].dtype, "same_kind"
        ):
            raise ValueError(f"data[{name!r}] must have {known[name].ndim} dimension(s) of {known[name].dtype}.")
    return {known[name]: pytensor.shared(np.asarray(values, known[name].dtype)) for name, values in data.items()}


def _check_row_data(model: pm.Model, outputs: list[Any], given: set[Any], count: int) -> None:
    """The training rows' values would otherwise pass for the new rows', if those were as many."""
    for x in set(model.data_vars).intersection(ancestors(outputs, blockers=model.free_RVs)) - given:
        dims = model.named_vars_to_dims.get(x.name)
        if "row" in dims if dims else x.eval(mode="FAST_COMPILE").shape[:1] == (count,):
            raise ValueError(f"The model's {x.name!r} has a value for each row. Give X a column of that name too.")
    if unextended := marked(model, Unextended):
        added = ancestors(outputs, blockers=[*unextended, *model.free_RVs])
        if any(isinstance(x, Constant) and np.shape(x.data)[:1] == (count,) for x in added):
            raise ValueError(
                'extend uses an array with a value for each row. Wrap it, as pm.Data(name, ..., dims="row").'
            )


def _draws(model: pm.Model, posterior: Any, outputs: list[Any], changed: set[Any]) -> dict[Any, Any]:
    """Of the nearest variables behind the outputs that the posterior holds, and that new rows leave as they were."""
    settled = [x for x in model.deterministics if changed.isdisjoint(ancestors([x], blockers=model.free_RVs))]
    sources = {*model.free_RVs, *(x for x in settled if x.name in posterior)}
    used: list[Any] = [x for x in ancestors(outputs, blockers=sources) if x in sources]
    if missing := [x.name for x in used if x.name not in posterior]:
        raise ValueError(f"idata has no draws of {', '.join(missing)}. Pass the result of sampling this model.")
    return {x: posterior[x.name].transpose("chain", "draw", ...).values for x in used}
