"""Compiling inner loops. Numba is slow to import, so the modules that use this are imported when first needed."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import overload

# `quick_exp` sums so many terms of the series at a small argument, and squares that so often. That holds to its floor.
TERMS, SQUARINGS, LEAST_EXPONENT = 7, 6, -32.0


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function as machine code that releases the GIL."""
    # Reordering sums is what lets them vectorise. NaN and infinity keep their meaning.
    options: dict[str, Any] = {"nogil": True, "fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Nowhere to write a cache: a read-only install and home.
        return numba.njit(**options)(function)


@compiled
def quick_exp(x: Any) -> Any:
    """Of a number that is at most 0, in its own precision and to five digits. The library's does not vectorise."""
    x, value = (x if x > LEAST_EXPONENT else np.float32(LEAST_EXPONENT)) * np.float32(0.5**SQUARINGS), np.float32(1)
    for power in range(TERMS, 0, -1):
        value = np.float32(1) + value * x * np.float32(1 / power)
    for _ in range(SQUARINGS):
        value *= value
    return value


def by_address(function: Any, *arguments: Any) -> Any:
    """A compiled function as an argument for another, which is then not compiled again for each such function."""
    types = tuple(map(numba.typeof, arguments))
    signature = function.typingctx.resolve_function_type(numba.typeof(function), types, {})
    return numba.types.CompileResultWAP(function.get_compile_result(signature))


def call(function: Any, arguments: tuple) -> Any:
    return function(*arguments)


@overload(call)
def _call_by_address(function, arguments):  # type: ignore[no-untyped-def]
    """Compiled, a function of *arguments takes them as one tuple."""
    if isinstance(function.signature.args[0], numba.types.BaseTuple):
        return lambda function, arguments: function(arguments)
    return lambda function, arguments: function(*arguments)
