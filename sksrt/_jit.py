"""The options that every numba kernel is compiled with, and the cache that keeps them."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit

# numba's documented cache=True watches only a kernel's own file, and raises when a write fails.
# It has no documented way to change either.
from numba.core.caching import FunctionCache, IndexDataCacheFile

_DEFAULTS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


@cache
def _source_digest() -> str:
    """Return a hash of the whole package, since kernels inline code and constants from all over."""
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


class _KernelCache(FunctionCache):
    """A cache that any change to the package empties, and that a full disk cannot break."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        name = self._impl.filename_base
        self._cache_file = IndexDataCacheFile(self.cache_path, name, _source_digest())

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError:
            # The index is written first, and must not be left pointing at older code.
            with suppress(OSError):
                Path(self._cache_file._index_path).unlink()


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that compiles lazily, frees the GIL and caches on disk if it can."""

    def decorate(function: Callable[..., Any]) -> Any:
        compiled = njit(**_DEFAULTS | options)(function)
        with suppress(RuntimeError):  # numba found no folder that it may write to
            compiled._cache = _KernelCache(function)
        return compiled

    return decorate
