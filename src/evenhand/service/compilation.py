"""Calls that are aborted instead of waiting for numba's compiler."""

import threading
from collections.abc import Callable

from numba.core import event

_LOCK_EVENT = "numba:compiler_lock"  # precedes a compilation, and also a load from the disk cache
_COMPILE_EVENT = "numba:compile"


class KernelUnavailable(BaseException):
    """Aborts a call. It is not an `Exception`, so that no library code handles it."""


class _CompilerGuard(threading.local, event.Listener):  # type: ignore[misc]
    forbidden_event: str | None = None

    def on_start(self, started: event.Event) -> None:
        if started.kind == self.forbidden_event:
            raise KernelUnavailable

    def on_end(self, ended: event.Event) -> None:
        pass

    def call_without[T](self, kind: str, function: Callable[[], T]) -> T:
        self.forbidden_event = kind
        try:
            return function()
        finally:
            self.forbidden_event = None


_guard = _CompilerGuard()
event.register(_LOCK_EVENT, _guard)
event.register(_COMPILE_EVENT, _guard)


def call_with_loaded_kernels[T](function: Callable[[], T]) -> T:
    """Call `function`, or raise KernelUnavailable at the first kernel that is not in memory."""
    return _guard.call_without(_LOCK_EVENT, function)


def try_with_cached_kernels(function: Callable[[], object]) -> bool:
    """Call `function`. Abort it and return False at the first kernel that must be compiled."""
    try:
        _guard.call_without(_COMPILE_EVENT, function)
    except KernelUnavailable:
        return False
    return True
