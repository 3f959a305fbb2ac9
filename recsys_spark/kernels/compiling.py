"""The decorator that every kernel is compiled with."""

import hashlib
import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import resources
from typing import Any

import numba
from numba.core.caching import FunctionCache


@cache
def _sources() -> str:
    files = sorted(
        (file for file in resources.files(__package__).iterdir() if file.name.endswith(".py")), key=str
    )
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


class _SharedCache(FunctionCache):
    """Numba's disk cache, for workers that fill it at the same time, or cannot write to it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Numba numbers the files from 1, so two workers could save different signatures under one name.
        self._cache_file._data_name = lambda _: f"{function.__name__}.{secrets.token_hex(8)}.nbc"
        # It also watches only the function's own file, though the machine code holds kernels from others.
        self._cache_file._source_stamp = _sources()

    def load_overload(self, *arguments: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(*arguments)
        return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(OSError):
            super().save_overload(*arguments)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, and keep the machine code on disk where a cache folder is writable.

    A kernel allocates nothing, so it needs no reference counts: its caller passes the arrays to fill.
    """
    compiled = numba.njit(nogil=True, error_model="numpy", _nrt=False)(function)
    with suppress(RuntimeError):  # Numba's word for "nowhere to write"
        compiled._cache = _SharedCache(function)
    return compiled
