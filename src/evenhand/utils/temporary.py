"""Temporary directories that are removed even if their process is killed.

The process holds a sibling lock file. The operating system releases the lock when the process
ends, so a directory whose lock can be acquired is an orphan.
"""

import contextlib
import functools
import os
import secrets
import shutil
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType

_LOCK_SUFFIX = ".evenhand-lock"
_DIRECTORY_SUFFIX = ".evenhand-tmp"
_TERMINATION_SIGNALS = [member for member in signal.Signals if member.name in ("SIGTERM", "SIGHUP")]

_cleanups: dict[object, Callable[[], None]] = {}
if hasattr(os, "register_at_fork"):  # A child must not remove its parent's files.
    os.register_at_fork(after_in_child=_cleanups.clear)


def _clean_up_and_terminate(signal_number: int, frame: FrameType | None) -> None:
    for cleanup in reversed(list(_cleanups.values())):
        cleanup()
    signal.signal(signal_number, signal.SIG_DFL)
    signal.raise_signal(signal_number)
    os._exit(128 + signal_number)  # The default action does not terminate a container's PID 1.


@contextlib.contextmanager
def clean_up_on_exit(cleanup: Callable[[], None]) -> Iterator[None]:
    """Call `cleanup` when the block exits, or before SIGTERM or SIGHUP terminates the process.

    A signal that the program handles or ignores is left to it. `cleanup` may be called twice.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    unhandled = [
        number
        for number in _TERMINATION_SIGNALS
        if is_main_thread and signal.getsignal(number) is signal.SIG_DFL
    ]
    _cleanups[key := object()] = cleanup
    for number in unhandled:
        signal.signal(number, _clean_up_and_terminate)
    try:
        yield
    finally:
        try:
            cleanup()
        finally:
            _cleanups.pop(key, None)
            for number in unhandled:
                if signal.getsignal(number) is _clean_up_and_terminate:
                    signal.signal(number, signal.SIG_DFL)


def _remove_directory(lock_file: Path) -> None:
    """Remove the lock file last, so that an interrupted removal is retried."""
    with contextlib.suppress(OSError):
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(lock_file.with_suffix(_DIRECTORY_SUFFIX))
        lock_file.unlink()


def _remove_orphans(parent: Path) -> None:
    from filelock import FileLock

    for lock_file in parent.glob(f".*{_LOCK_SUFFIX}"):
        # A live process's lock raises Timeout, which is an OSError.
        with contextlib.suppress(OSError), FileLock(lock_file, blocking=False):
            _remove_directory(lock_file)


@contextlib.contextmanager
def create_temporary_directory(parent: Path) -> Iterator[Path]:
    """Yield a hidden temporary directory in `parent`, after removing any orphans there."""
    from filelock import FileLock

    parent.stat()  # FileLock would create a missing parent.
    _remove_orphans(parent)
    lock_file = parent / f".{secrets.token_hex(8)}{_LOCK_SUFFIX}"
    remove = functools.partial(_remove_directory, lock_file)
    with clean_up_on_exit(remove), FileLock(lock_file):
        directory = lock_file.with_suffix(_DIRECTORY_SUFFIX)
        # On Windows, a file that is moved out would keep the directory's private ACL.
        directory.mkdir(0o777 if os.name == "nt" else 0o700)
        yield directory
