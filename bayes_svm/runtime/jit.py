"""Compiling inner loops. Numba is slow to import, so the modules that use this are imported when first needed."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function as machine code that releases the GIL."""
    # Reordering sums is what lets them vectorise. NaN and infinity keep their meaning.
    options: dict[str, Any] = {"nogil": True, "fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Nowhere to write a cache: a read-only install and home.
        return numba.njit(**options)(function)
