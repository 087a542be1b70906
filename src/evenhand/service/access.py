"""Authentication, and the checks of the Host and Origin headers."""

import functools
import hmac
import ipaddress
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException

_PROTECTED_PATH_PREFIXES = ("/v1/", "/metrics")
_ROOM_PATH_PREFIX = "/v1/rooms/"  # Each route under it checks its own token.


def parse_bearer_token(authorization: str) -> str:
    """Return the token of an Authorization header, or an empty string if it has none."""
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


@functools.lru_cache(maxsize=64)
def _parse_hostname(authority: bytes) -> str:
    try:
        return urlsplit(f"//{authority.decode('latin-1')}").hostname or ""
    except ValueError:
        return ""


def parse_hostnames(hosts: Iterable[str]) -> frozenset[str]:
    """Return the hostname of each host or URL, without its scheme and port."""
    return frozenset(_parse_hostname(host.rpartition("://")[2].encode()) for host in hosts) - {""}


@functools.lru_cache(maxsize=64)
def is_loopback(hostname: str) -> bool:
    """Return whether `hostname` is a loopback address or a localhost name."""
    try:
        return ipaddress.ip_address(hostname).is_loopback
    except ValueError:
        return hostname == "localhost" or hostname.endswith(".localhost")


@dataclass(frozen=True)
class AccessPolicy:
    """The Host, Origin and bearer token that a request must have."""

    is_local: bool
    """Whether the service listens on loopback, where any other Host means DNS rebinding."""
    allowed_hosts: frozenset[str] = frozenset()
    """The service's public hostnames, behind a proxy."""
    token: bytes | None = field(default=None, repr=False)

    def _is_host_allowed(self, hostname: str, path: str) -> bool:
        is_restricted = self.is_local or self.allowed_hosts
        if not is_restricted or is_loopback(hostname) or hostname in self.allowed_hosts:
            return True
        # Probes and scrapers bypass the proxy, and send the instance's own address as Host.
        # DNS rebinding gains nothing: /healthz holds no data, and /metrics requires the token.
        return bool(self.allowed_hosts) and (
            path == "/healthz" or (path == "/metrics" and self.token is not None)
        )

    def is_operator(self, token: str) -> bool:
        """Return whether `token` is the operator's. With none set, every client is the operator."""
        return self.token is None or hmac.compare_digest(token.encode(), self.token)

    def require_operator(self, token: str) -> None:
        """Raise a 401 unless `token` is the operator's."""
        if not self.is_operator(token):
            message = "The token is missing or invalid. Send Authorization: Bearer TOKEN."
            raise HTTPException(401, message)

    def check_request(self, method: str, path: str, headers: Mapping[bytes, bytes]) -> None:
        """Raise a 403 for a disallowed Host or Origin, or a 401 for a missing or wrong token."""
        host = headers.get(b"host", b"")
        if not self._is_host_allowed(_parse_hostname(host), path):
            raise HTTPException(403, "The Host header is not allowed. Add it with --allow-host.")
        if method not in ("GET", "HEAD") and (origin := headers.get(b"origin")) is not None:
            authority = origin.partition(b"://")[2]
            is_same_origin = authority.lower() == host.lower()
            if not is_same_origin and _parse_hostname(authority) not in self.allowed_hosts:
                raise HTTPException(403, "Cross-origin requests are not allowed.")
        if (
            self.token is not None
            and path.startswith(_PROTECTED_PATH_PREFIXES)
            and not path.startswith(_ROOM_PATH_PREFIX)
        ):
            authorization = headers.get(b"authorization", b"").decode("latin-1")
            self.require_operator(parse_bearer_token(authorization))
