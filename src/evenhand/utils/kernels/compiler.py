"""numba's dispatchers and their disk cache. Importing this module imports numba."""

import contextlib
import functools
import hashlib
from collections.abc import Callable, Mapping
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.extending import intrinsic


@functools.cache
def _hash_module(loader: Any, path: str) -> str:
    """Read `path` through the module's loader, since it may be inside a zip archive."""
    return hashlib.sha256(loader.get_data(path)).hexdigest()


def _hash_sources(function: Any) -> set[str]:
    """Hash the module of `function` and of every kernel or intrinsic that it calls, recursively."""
    namespace = function.__globals__
    digests = {_hash_module(namespace["__loader__"], namespace["__file__"])}
    for name in function.__code__.co_names:
        if typer := getattr(namespace.get(name), "typer", None):
            digests |= _hash_sources(typer)
        callee = getattr(namespace.get(name), "py_func", function)
        if callee is not function:
            digests |= _hash_sources(callee)
    return digests


class _CalleeAwareCache(FunctionCache):  # type: ignore[misc]
    """Invalidates a caller when a callee in another file changes, which numba's cache does not.

    numba has no public hook for a cache key, so pyproject.toml bounds its version.
    """

    def __init__(self, function: Callable[..., Any], is_callee: bool) -> None:
        super().__init__(function)
        self._is_callee = is_callee

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        digests = sorted(_hash_sources(self._py_func))
        return (*super()._index_key(sig, codegen), self._is_callee, *digests)

    def _guard_against_spurious_io_errors(self) -> contextlib.suppress:
        # For a zip archive, numba does not check that its cache directory is usable.
        return contextlib.suppress(OSError)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba first imports all of its lowering code and scipy.linalg, which only compilation
        # needs. Machine code needs the runtime alone.
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)

    def has_signature(self, signature: tuple[Any, ...]) -> bool:
        """Return whether the index has `signature`, compiled from the current sources."""
        with self._guard_against_spurious_io_errors():
            if keys := self._cache_file._load_index():
                return self._index_key(signature, cpu_target.target_context.codegen()) in keys
        return False


def create_dispatcher(function: Callable[..., Any], options: Mapping[str, Any]) -> Any:
    """Return a numba dispatcher, which compiles or loads `function` for each new signature."""
    decorator = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    dispatcher = decorator(function)
    if dispatcher is not function:  # They are identical under NUMBA_DISABLE_JIT.
        # With no writable directory or no source file, compile in each process. numba's zip
        # locator raises the last three for a path that it cannot resolve.
        with contextlib.suppress(RuntimeError, ValueError, KeyError, OSError):
            dispatcher._cache = _CalleeAwareCache(function, "no_cpython_wrapper" in options)
    return dispatcher


def has_disk_cache(dispatcher: Any) -> bool:
    """Return whether `dispatcher` has a writable cache directory."""
    return isinstance(getattr(dispatcher, "_cache", None), _CalleeAwareCache)


def is_cached(dispatcher: Any, arguments: tuple[Any, ...]) -> bool:
    """Return whether the disk cache has the machine code for a call, without loading it."""
    return has_disk_cache(dispatcher) and dispatcher._cache.has_signature(
        tuple(map(dispatcher.typeof_pyval, arguments))
    )


def create_intrinsic_type(typer: Callable[..., Any]) -> Any:
    """Register `typer` as an intrinsic, and return its numba type."""
    operation = intrinsic(typer)
    cpu_target.typing_context.refresh()
    return cpu_target.typing_context.resolve_value_type(operation)
