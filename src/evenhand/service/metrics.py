"""Prometheus metrics, summed over the workers.

prometheus-client reads PROMETHEUS_MULTIPROC_DIR as it is imported, so `run_server` sets that first.
"""

import functools
from typing import Any

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Histogram,
    generate_latest,
)
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.responses import Response

_BUCKETS = (0.0005, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10)
_REQUEST_COUNTER = Counter("evenhand_requests", "Completed requests.", ["route", "status"])
_LATENCY_HISTOGRAM = Histogram(
    "evenhand_request_seconds",
    "From a request's headers to the end of its response.",
    ["route"],
    buckets=_BUCKETS,
)
_LIST_HISTOGRAM = Histogram(
    "evenhand_list_seconds",
    "The latency of the requests that returned a list.",
    ["route", "rule"],
    buckets=_BUCKETS,
)
MODEL_FILE_COUNTER = Counter("evenhand_model_files", "Model files loaded or rejected.", ["outcome"])


@functools.cache
def _get_series(route: str, status: int) -> tuple[Any, Any]:
    return _REQUEST_COUNTER.labels(route, status), _LATENCY_HISTOGRAM.labels(route)


@functools.cache
def _get_list_series(route: str, rule: str) -> Any:
    return _LIST_HISTOGRAM.labels(route, rule)


def record_request(route: str, status: int, seconds: float, rule: str | None) -> None:
    """Record one response. `route` is a path template and `rule` a name, never a client's text."""
    if rule:
        _get_list_series(route, rule).observe(seconds)
    counter, histogram = _get_series(route, status)
    counter.inc()
    histogram.observe(seconds)


def render_metrics() -> Response:
    """Return all workers' metrics in the Prometheus text format."""
    registry = CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
