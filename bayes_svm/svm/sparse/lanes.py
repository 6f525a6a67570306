"""The sparse sampler's inner loops. Arrays are (any, WALKERS), so one vector instruction serves every walker."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from bayes_svm.arrays import Array
from bayes_svm.runtime.jit import compiled
from bayes_svm.svm.compiled import smoothed_slope

WALKERS = 16  # Their single-precision values fill one cache line.
LANES = ir.VectorType(ir.FloatType(), WALKERS)


@intrinsic
def _combine_rows(typing: Any, values: Any, rows: Any, start: Any, stop: Any, source: Any, out: Any, i: Any) -> Any:
    """out[i] = values[start:stop] @ source[rows[start:stop]]. Written as a loop, Numba keeps the sum in memory."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values, rows, start, stop, source, out, i = (
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        source, out = (builder.bitcast(array, LANES.as_pointer()) for array in (source, out))
        total, zeros = cgutils.alloca_once_value(builder, LANES(None)), ir.VectorType(ir.IntType(32), WALKERS)(None)
        with cgutils.for_range(builder, stop, start=start) as loop:
            value, row = (builder.load(builder.gep(array, [loop.index])) for array in (values, rows))
            first = builder.insert_element(LANES(None), value, row.type(0))
            repeated = builder.shuffle_vector(first, first, zeros)
            term = builder.fmul(repeated, builder.load(builder.gep(source, [row]), align=4))
            builder.store(builder.fadd(builder.load(total), term), total)
        builder.store(builder.load(total), builder.gep(out, [i]), align=4)

    return types.void(values, rows, types.intp, types.intp, source, out, types.intp), generate


@compiled
def product(matrix: tuple[Array, ...], source: Array) -> Array:
    """A CSR matrix, with 32-bit values and indices, times `source`."""
    values, columns, starts = matrix
    out = np.empty((len(starts) - 1, WALKERS), np.float32)
    for i in range(len(out)):
        _combine_rows(values, columns, starts[i], starts[i + 1], source, out, i)  # type: ignore[call-arg]
    return out


@compiled
def log_density(u: Array, shifts: Array, rows: Array, prior: Array) -> Array:
    """Less the constant, given the `shifts` of the margins. The sampler's `Landscape` explains the arrays."""
    total = np.zeros(u.shape[1])
    for j in range(len(u)):
        for k in range(len(total)):
            total[k] += u[j, k] * (prior[j, 0] - 0.5 * prior[j, 1] * u[j, k])
    for i in range(len(rows)):
        for k in range(len(total)):
            slack = rows[i, 0] - shifts[i, k]
            slack = slack if slack > 0 else np.float32(0)
            total[k] -= slack * (rows[i, 1] + rows[i, 2] * slack)
    return total


@compiled
def gradient(u: Array, shifts: Array, transposed: tuple[Array, ...], rows: Array, prior: Array, step: float) -> Array:
    """Of that density plus ½‖u‖², with each kink smoothed over one step's travel. It overwrites `shifts`."""
    for i in range(len(rows)):
        slack, kink, bend, sharpness = rows[i, 0], rows[i, 1], rows[i, 2], np.float32(0.5 / step) * rows[i, 3]
        for k in range(shifts.shape[1]):
            shifts[i, k] = smoothed_slope(slack - shifts[i, k], kink, bend, sharpness)
    out = product(transposed, shifts)
    for j in range(len(u)):
        slope, excess = prior[j, 0], prior[j, 1] - np.float32(1)
        for k in range(u.shape[1]):
            out[j, k] += slope - excess * u[j, k]
    return out
