"""Which proxy the environment puts between the client and a node."""

import contextlib
import ipaddress
import os
import urllib.request

from raftcast.core.addresses import Address


def websocket_proxy(address: Address) -> str | None:
    if address.is_loopback or urllib.request.proxy_bypass(address.host):
        return None
    proxies = urllib.request.getproxies()
    url = proxies.get("https") or proxies.get("http")  # As gRPC chooses.
    return url if not url or "://" in url else f"http://{url}"


def grpc_proxy(address: Address) -> str | None:
    """The one that gRPC chooses by itself, and does not name in its errors."""
    url = _first_set("grpc_proxy", "https_proxy", "http_proxy")
    exempt = filter(None, map(str.strip, _first_set("no_grpc_proxy", "no_proxy").split(",")))
    if address.is_loopback or any(_covers(each, address.host) for each in exempt):
        return None
    return url if url.startswith("http://") else None


def without_login(url: str) -> str:
    return url.rpartition("@")[2].rpartition("://")[2].rstrip("/")


def _first_set(*names: str) -> str:
    return next((os.environ[name] for name in names if name in os.environ), "")


def _covers(exemption: str, host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(exemption, strict=False)
    return host.lower().endswith(exemption.lower())
