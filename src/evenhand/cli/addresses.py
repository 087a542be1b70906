"""This machine's addresses on the local network, read from its interfaces without any traffic."""

import socket
from ipaddress import IPv4Address, IPv4Network

# Interfaces of containers, virtual machines and VPNs, which a phone on the Wi-Fi cannot reach.
_VIRTUAL_PREFIXES = (
    *("docker", "br-", "bridge", "veth", "virbr", "vmnet", "vmware", "vbox", "virtualbox"),
    *("podman", "lxc", "lxd", "cni", "tun", "utun", "tap", "wg", "tailscale", "zt", "ppp"),
)
_HOME_NETWORK = IPv4Network("192.168.0.0/16")


def list_local_addresses() -> list[str]:
    """Return the IPv4 addresses of the active interfaces, the likeliest for a phone first."""
    import psutil

    active_names = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    candidates = [
        (name.lower().startswith(_VIRTUAL_PREFIXES), IPv4Address(entry.address))
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if name in active_names and entry.family == socket.AF_INET
    ]
    ranked = sorted(
        (is_virtual, not address.is_private, address not in _HOME_NETWORK, address)
        for is_virtual, address in candidates
        if not (address.is_loopback or address.is_link_local)
    )
    return [str(address) for *_, address in ranked]
