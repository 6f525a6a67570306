"""The model file: an ArviZ NetCDF file with one more group, which holds arrays and a JSON manifest."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayes_svm.arrays import Array
from bayes_svm.files import PathLike, write_whole

FORMAT_VERSION = 1
GROUP = "bayes_svm"


def write(path: PathLike, idata: xr.DataTree, manifest: Any, arrays: dict[str, Array]) -> None:
    arrays = arrays | {"manifest": np.frombuffer(json.dumps(manifest).encode(), dtype=np.uint8)}
    variables = {name: ([f"{name}_{axis}" for axis in range(x.ndim)], x) for name, x in arrays.items()}
    tree = idata.copy()
    tree[GROUP] = xr.DataTree(xr.Dataset(variables, attrs={"format_version": FORMAT_VERSION}))
    checksums = {
        node.path: {
            name: {"fletcher32": True}
            for name, x in node.data_vars.items()
            if x.ndim and x.size and x.dtype.kind in "biuf"
        }
        for node in tree.subtree
    }
    # Built in memory, because HDF5 does not recover from a failed write.
    write_whole(path, tree.to_netcdf(engine="h5netcdf", encoding=checksums))


def read(path: PathLike) -> tuple[xr.DataTree, Any]:
    """The whole file, and its manifest."""
    with Path(path).open("rb") as file:
        try:
            tree = xr.load_datatree(file, engine="h5netcdf")
        except Exception as error:  # HDF5 reports damage through many kinds of exception.
            raise ValueError(f"{path} is not a bayes_svm model, or is truncated or damaged.") from error
    if GROUP not in tree.children or "manifest" not in tree[GROUP]:
        raise ValueError(f"{path} is a NetCDF file, but not a model saved by bayes_svm.")
    if (version := tree[GROUP].attrs.get("format_version")) != FORMAT_VERSION:
        raise ValueError(f"{path} has format version {version}, newer than {FORMAT_VERSION}. Upgrade bayes_svm.")
    return tree, json.loads(np.asarray(tree[GROUP]["manifest"]).tobytes())
