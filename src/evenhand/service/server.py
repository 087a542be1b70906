"""The server process: its socket, temporary directory, workers and shutdown."""

import contextlib
import gc
import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import uvicorn
from uvicorn.supervisors import Multiprocess

from evenhand.service import limits
from evenhand.service.access import AccessPolicy
from evenhand.service.connections import TimeoutProtocol, reserve_file_descriptors
from evenhand.utils.errors import EvenhandError, format_value
from evenhand.utils.temporary import create_temporary_directory

_SHUTDOWN_TIMEOUT_SECONDS = 30
_LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "timestamped": {"format": "%(asctime)s %(message)s", "datefmt": "%Y-%m-%d %H:%M:%S"}
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "timestamped"}},
    "loggers": {
        "evenhand": {"handlers": ["stderr"], "level": "INFO"},
        "uvicorn": {"handlers": ["stderr"], "level": "WARNING"},
    },
}


def create_listener(host: str, port: int) -> socket.socket:
    """Bind a listening socket, or raise EvenhandError with the cause."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server(
            (host, port), family=family, backlog=limits.MAX_CONNECTION_COUNT
        )
    except (OSError, OverflowError, TypeError, UnicodeError) as error:
        cause = os.strerror(code) if (code := getattr(error, "errno", 0) or 0) > 0 else error
        raise EvenhandError(
            f"Cannot listen on {format_value(host)}, port {port}: {cause}. "
            "Choose another --host or --port."
        ) from error


def _exit_on_signal(signal_number: int, frame: object) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):  # A second signal must not abort the cleanup.
        signal.signal(number, signal.SIG_IGN)
    sys.exit(128 + signal.SIGINT if signal_number == signal.SIGINT else 0)


def _install_sighup_handler(is_ignored: bool) -> None:
    """Treat SIGHUP as SIGTERM, unless the process started with it ignored, as under nohup."""
    if sys.platform != "win32":
        signal.signal(
            signal.SIGHUP,
            signal.SIG_IGN if is_ignored else lambda *_: signal.raise_signal(signal.SIGTERM),
        )


@contextlib.contextmanager
def _handle_exit_signals() -> Iterator[None]:
    """Unwind the stack, then exit at once: a compiling or solving thread cannot be cancelled.

    uvicorn handles these signals while it runs, and raises them again when it has finished.
    """
    signal.signal(signal.SIGTERM, _exit_on_signal)
    signal.signal(signal.SIGINT, _exit_on_signal)
    try:
        yield
    except SystemExit as exit_request:
        os._exit(int(exit_request.code or 0))


@contextlib.contextmanager
def _watch_model(model_file: Path | None, directory: Path) -> Iterator[Path | None]:
    from evenhand.service.model_watcher import ModelWatcher

    if model_file is None:
        yield None
        return
    copy_path, stop_event = directory / "model.evenhand", threading.Event()
    watcher = threading.Thread(
        target=ModelWatcher(model_file, copy_path).watch_file, args=[stop_event]
    )
    watcher.start()
    try:
        yield copy_path
    finally:
        stop_event.set()
        watcher.join()


def run_server(
    model_file: Path | None,
    host: str,
    port: int,
    policy: AccessPolicy,
    worker_count: int,
    on_start: Callable[[str], None],
    database_url: str | None = None,
) -> None:
    """Serve until a signal arrives, then finish active requests. `on_start` receives the URL."""
    ignores_sighup = sys.platform == "win32" or signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    _install_sighup_handler(ignores_sighup)
    reserve_file_descriptors()
    with (
        _handle_exit_signals(),
        create_listener(host, port) as listener,
        create_temporary_directory(Path(tempfile.gettempdir())) as directory,
    ):
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(directory)
        from evenhand.service.app import create_app

        gc.freeze()  # Collections then skip the imported modules' objects.
        with _watch_model(model_file, directory) as copy_path:
            config = uvicorn.Config(
                partial(create_app, copy_path, policy, database_url, directory),
                factory=True,
                workers=worker_count,
                http=TimeoutProtocol,
                ws="none",
                lifespan="on",
                log_config=_LOGGING,
                access_log=False,  # A query can contain search terms.
                proxy_headers=False,
                server_header=False,
                timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
                timeout_worker_healthcheck=_SHUTDOWN_TIMEOUT_SECONDS,
            )
            on_start(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/")
            if worker_count == 1:
                uvicorn.Server(config).run([listener])
            else:
                supervisor = Multiprocess(config, [listener])
                _install_sighup_handler(ignores_sighup)  # uvicorn's only restarts workers.
                supervisor.run()
