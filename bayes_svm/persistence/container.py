"""The file itself: ArviZ's NetCDF groups, and one more that holds named fields with their checksums."""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from bayes_svm.files import PathLike, write_whole
from bayes_svm.persistence.values import from_json, to_json

FORMAT_VERSION = 2
GROUP = "bayes_svm"
DRAW_GROUPS = ("posterior", "sample_stats")
NETCDF_TYPES = ("bool", "int32", "int64", "float32", "float64")
CSR_PARTS = ("data", "indices", "indptr")

type Fields = dict[str, Any]  # docs/model-file.md lists them.


def write(path: PathLike, idata: xr.DataTree, fields: Fields) -> None:
    """Arrays of numbers become variables, and all other fields attributes that hold JSON."""
    arrays: dict[str, np.ndarray] = {}
    attrs: dict[str, Any] = {"format_version": FORMAT_VERSION}
    for name, value in fields.items():
        if isinstance(value, sparse.csr_array):
            arrays |= {f"{name}.{part}": getattr(value, part) for part in CSR_PARTS}
            attrs[f"{name}.shape"] = to_json(list(value.shape))
        elif isinstance(value, np.ndarray) and value.ndim and str(value.dtype) in NETCDF_TYPES:
            arrays[name] = value
        else:
            attrs[name] = to_json(value)
    variables = {name: ([f"{name}_dim_{axis}" for axis in range(x.ndim)], x) for name, x in arrays.items()}
    tree = idata.copy()
    tree[GROUP] = xr.DataTree(xr.Dataset(variables, attrs=attrs))
    tree[GROUP].attrs["checksums"] = json.dumps(_checksums(tree))
    # Built in memory, because HDF5 does not recover from a failed write.
    write_whole(path, tree.to_netcdf(engine="h5netcdf"))


def read(path: PathLike) -> tuple[xr.DataTree, int]:
    """The whole file, and its format version."""
    with Path(path).open("rb") as file:
        try:
            tree = xr.load_datatree(file, engine="h5netcdf")
        except MemoryError:
            raise
        except Exception as error:  # HDF5 reports damage through many kinds of exception.
            raise ValueError(f"{path} is not a bayes_svm model, or is truncated or damaged.") from error
    version = tree[GROUP].attrs.get("format_version") if GROUP in tree.children else None
    if not isinstance(version, int | np.integer) or version < 1:
        raise ValueError(f"{path} is a NetCDF file, but is damaged or not a model saved by bayes_svm.")
    if version > FORMAT_VERSION:
        raise ValueError(f"{path} has format version {version}, newer than {FORMAT_VERSION}. Upgrade bayes_svm.")
    return tree, int(version)


def unpack(tree: xr.DataTree) -> tuple[xr.DataTree, Fields]:
    """What `write` was given."""
    group, found = tree[GROUP], _checksums(tree)
    expected = json.loads(group.attrs["checksums"])
    if wrong := [name for name, checksum in expected.items() if found.get(name) != checksum]:
        raise ValueError(f"{wrong[0]} fails its checksum")
    fields = {
        str(name): from_json(text)
        for name, text in group.attrs.items()
        if f"{GROUP}@{name}" in expected and name != "format_version"
    }
    fields |= {str(name): values.values for name, values in group.to_dataset().items()}
    for name in [name.removesuffix(".indptr") for name in fields if name.endswith(".indptr")]:
        fields[name] = csr_matrix(*(fields.pop(f"{name}.{part}") for part in (*CSR_PARTS, "shape")))
    return tree.drop_nodes(GROUP), fields


def csr_matrix(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: list[int]) -> sparse.csr_array:
    matrix = sparse.csr_array((data, indices, indptr), (shape[0], shape[1]))
    matrix.check_format()  # SciPy's products trust the indices.
    return matrix


def _checksums(tree: xr.DataTree) -> dict[str, int]:
    """The CRC-32 of each variable and attribute that a model is built from."""
    checksums = {}
    for group in (group for group in (*DRAW_GROUPS, GROUP) if group in tree.children):
        dataset = tree[group].to_dataset()
        for name, variable in dataset.variables.items():
            values = variable.values
            is_text = values.dtype.kind in "OUT"
            content = "\n".join(values.tolist()).encode() if is_text else np.ascontiguousarray(values).data
            checksums[f"{group}/{name}"] = zlib.crc32(content, zlib.crc32(str(values.shape).encode()))
        checksums |= {f"{group}@{name}": zlib.crc32(str(value).encode()) for name, value in dataset.attrs.items()}
    return checksums
