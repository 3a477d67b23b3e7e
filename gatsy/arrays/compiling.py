"""numba, with the options that every kernel uses."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba


def compiled(function: Callable[..., Any]) -> Any:
    """`numba.njit`, cached on disk unless gatsy was shipped as a zip, where the cache fails."""
    options: Any = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=Path(__file__).is_file(), **options)(function)
    except RuntimeError:  # No folder to cache in is writable.
        return numba.njit(**options)(function)
