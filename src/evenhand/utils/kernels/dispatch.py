"""Chooses between interpreting a kernel and compiling it.

Compilation takes seconds, so a kernel that is not in the disk cache is interpreted while its
arguments are small and a step budget lasts. A step is one loop iteration. Once a kernel is
compiled or loaded, its calls go directly to numba's dispatcher.
"""

import functools
import os
import pkgutil
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

MAX_INTERPRETED_ELEMENTS = 20_000
"""The total size of a call's arrays, above which it is never interpreted."""
_LOAD_STEPS = 50_000  # Per process: less than the time to import numba and load one rule.
_KERNEL_STEPS = 400_000  # Per kernel: a fraction of the time to compile one rule.


@dataclass
class _InterpreterPolicy:
    """The process's limits on interpretation."""

    is_enabled: bool = os.environ.get("EVENHAND_JIT") != "always"
    is_short_lived: bool = False
    max_call_count: int = 10  # per kernel: so many calls suggest that more will follow
    load_steps: Iterator[None] = field(default_factory=lambda: repeat(None, _LOAD_STEPS))


_policy = _InterpreterPolicy()
# Serializes interpreted calls, so that a rollback cannot undo another call's writes.
_lock = threading.RLock()


def optimize_for_startup() -> None:
    """Declare that the process is short-lived, so that it avoids even the import of numba."""
    _policy.is_short_lived, _policy.max_call_count = True, 100


def disable_interpreter() -> None:
    """Compile or load every kernel at its next call, for the rest of the process."""
    _policy.is_enabled = False


class Intrinsic:
    """A function with a Python implementation, which compiled code replaces with LLVM IR."""

    def __init__(self, function: Callable[..., Any], typer_path: str, is_exact: bool) -> None:
        self.py_func, self._typer_path, self.is_interpretable = function, typer_path, is_exact

    def __call__(self, *arguments: Any) -> Any:
        return self.py_func(*arguments)

    @functools.cached_property
    def typer(self) -> Any:
        """The function that gives numba the signature and the IR."""
        return pkgutil.resolve_name(self._typer_path)

    @functools.cached_property
    def _numba_type_(self) -> Any:
        from evenhand.utils.kernels.compiler import create_intrinsic_type

        return create_intrinsic_type(self.typer)


class Kernel:
    """A function that imports numba only when it must be compiled or loaded."""

    # A slot makes `__call__` assignable per instance, so a compiled call runs no Python frame.
    __slots__ = ("__call__", "__dict__")

    def __init__(self, function: Any, options: Mapping[str, Any]) -> None:
        functools.update_wrapper(self, function)
        self.py_func, self._options = function, options
        self._dispatcher: Any = None
        self._callee_dispatcher: Any = None
        self._call_count, self._steps = 0, repeat(None, _KERNEL_STEPS)
        self.__call__: Callable[..., Any] = self._dispatch_call

    def __reduce__(self) -> str:
        return str(self.py_func.__qualname__)

    def get_dispatcher(self) -> Any:
        """Return the numba dispatcher, which is created on first use."""
        if self._dispatcher is None:
            from evenhand.utils.kernels.compiler import create_dispatcher

            with _lock:
                if self._dispatcher is None:
                    self._dispatcher = create_dispatcher(self.py_func, self._options)
        return self._dispatcher

    @property
    def _numba_type_(self) -> Any:
        """numba reads this attribute when it compiles a caller.

        A callee omits the wrapper for calls from Python, which is slow to compile.
        """
        from evenhand.utils.kernels.compiler import create_dispatcher

        # numba's compiler lock is held, and the type has only a weak reference to the dispatcher.
        if self._callee_dispatcher is None:
            options = {**self._options, "no_cpython_wrapper": True}
            self._callee_dispatcher = create_dispatcher(self.py_func, options)
        return self._callee_dispatcher._numba_type_

    @functools.cached_property
    def is_interpretable(self) -> bool:
        """False with fastmath or inexact intrinsics, whose rounding depends on the CPU."""
        namespace = self.py_func.__globals__
        callees = [namespace.get(name) for name in self.py_func.__code__.co_names]
        return "fastmath" not in self._options and all(
            callee is self or getattr(callee, "is_interpretable", False)
            for callee in callees
            if hasattr(callee, "py_func")
        )

    def _is_cached(self, arguments: tuple[Any, ...]) -> bool:
        from evenhand.utils.kernels.compiler import is_cached

        return is_cached(self.get_dispatcher(), arguments)

    def _interpret_call(self, arguments: tuple[Any, ...]) -> tuple[Any] | None:
        """Return the result in a tuple, or None if the call must run compiled."""
        from evenhand.utils.kernels.interpreter import interpret_call, list_arrays

        self._call_count += 1
        if sum(array.size for array in list_arrays(arguments)) > MAX_INTERPRETED_ELEMENTS:
            # A repeated large workload must not wait later for the compilation of small kernels.
            _policy.is_enabled &= _policy.is_short_lived
            return None
        if self._call_count > _policy.max_call_count or not self.is_interpretable:
            return None
        avoids_import = _policy.is_short_lived and "numba" not in sys.modules
        if avoids_import and (
            result := interpret_call(self.py_func, arguments, _policy.load_steps)
        ):
            return result
        if self._is_cached(arguments):
            return None
        return interpret_call(self.py_func, arguments, self._steps)

    def _dispatch_call(self, *arguments: Any, **keywords: Any) -> Any:
        with _lock:
            can_interpret = _policy.is_enabled and self.__call__ is not self._dispatcher
            if can_interpret and not keywords and (result := self._interpret_call(arguments)):
                return result[0]
            self.__call__ = self.get_dispatcher()
        return self.__call__(*arguments, **keywords)
