"""The options that every numba kernel is compiled with, and the cache that keeps them."""

import gc
import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from llvmlite.binding import Linkage
from numba import njit

# numba's documented cache=True watches only a kernel's own file, and raises when a write fails.
# It has no documented way to change either.
from numba.core.caching import FunctionCache, IndexDataCacheFile

# Nor has it one to compile a function only as a part of its callers.
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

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


class _KernelCompiler(Compiler):
    """Pauses the garbage collector, which would search the compiler's many objects in vain."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_enabled:
                gc.enable()


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that compiles lazily, frees the GIL and caches on disk if it can."""

    def decorate(function: Callable[..., Any]) -> Any:
        compiled = njit(pipeline_class=_KernelCompiler, **_DEFAULTS | options)(function)
        with suppress(RuntimeError):  # numba found no folder that it may write to
            compiled._cache = _KernelCache(function)
        return compiled

    return decorate


class _LinkedOnly(JITCodeLibrary):
    """Code that every caller copies and optimises, so that doing so here too would be wasted."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        pairs = zip(self._shared_module.functions, self._final_module.functions, strict=True)
        for shared, own in pairs:
            if not own.is_declaration:
                if shared.linkage == Linkage.external:
                    shared.linkage = Linkage.linkonce_odr
                own.linkage = Linkage.available_externally  # LLVM emits no machine code for these


class _SubroutineCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        super().__init__(typing, target, _LinkedOnly(target.codegen(), "subroutine"), *others)


def subroutine(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator for a function that only kernels call."""
    own = {"no_cpython_wrapper": True, "pipeline_class": _SubroutineCompiler}
    return njit(**_DEFAULTS | own | options)
