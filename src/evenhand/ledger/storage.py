"""Reading, writing and locking a ledger's JSON file."""

import contextlib
import json
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evenhand.utils.errors import EvenhandError
from evenhand.utils.files import check_writable, write_atomically

MAX_FILE_MEGABYTES = 50
LOCK_TIMEOUT_SECONDS = 30


def read_json(path: Path) -> object:
    """Parse the file at `path`, or raise EvenhandError with the cause."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise EvenhandError(f"{path} is not a file. Specify a ledger such as ledger.json.")
        if status.st_size > MAX_FILE_MEGABYTES * 10**6:
            raise EvenhandError(f"{path} exceeds {MAX_FILE_MEGABYTES} MB. Specify another ledger.")
        data = path.read_bytes()
    except OSError as error:
        raise EvenhandError(f"Cannot read {path}: {error.strerror}. Check its path.") from error
    try:
        return json.loads(data)
    except json.JSONDecodeError as error:
        cause = f"line {error.lineno:,} is not JSON" if data.strip() else "it is empty"
    except UnicodeDecodeError:
        cause = "it is not UTF-8 text"
    except ValueError, RecursionError:
        cause = "it holds too long a number or too deep a nesting"
    raise EvenhandError(
        f"{path} is damaged, or is not a ledger: {cause}. Correct it, restore a backup, or specify "
        "a file that does not exist yet."
    )


def write_json(path: Path, document: dict[str, Any]) -> None:
    """Atomically replace the file at `path` with `document`."""
    text = json.dumps(document, ensure_ascii=False, indent=2)
    # A lone surrogate, which an undecodable argument leaves in a name, becomes its JSON escape.
    data = f"{text}\n".encode(errors="backslashreplace")
    if len(data) > MAX_FILE_MEGABYTES * 10**6:
        raise EvenhandError(f"{path} would exceed {MAX_FILE_MEGABYTES} MB. Begin a new ledger.")
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(data)


@contextlib.contextmanager
def lock_file(path: Path) -> Iterator[None]:
    """Hold the exclusive write lock of `path`. The OS releases it if the process dies."""
    import filelock

    check_writable(path)
    target = Path(os.path.realpath(path))
    lock = filelock.FileLock(target.with_name(f".{target.name[:50]}.lock"))
    try:
        lock.acquire(timeout=LOCK_TIMEOUT_SECONDS, poll_interval=0.01)
    except filelock.Timeout:
        raise EvenhandError(
            f"Timeout: another process has held the lock on {path} for {LOCK_TIMEOUT_SECONDS} "
            "seconds. Retry when it has finished."
        ) from None
    except OSError as error:
        raise EvenhandError(
            f"Cannot lock {path}: {error.strerror}. Check the permissions of {lock.lock_file}."
        ) from error
    try:
        yield
    finally:
        lock.release()
