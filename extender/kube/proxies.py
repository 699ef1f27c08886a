"""Chooses the proxy for the API server as kubectl does. aiohttp's own choice knows no address ranges."""

from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib import request
from urllib.parse import urlsplit

from extender.errors import UserError


def proxy_for(server: str, proxy_url: str | None, environment: Mapping[str, str]) -> str | None:
    """The proxy's URL, or None for a direct connection. Raises `UserError` for a proxy that we cannot use.

    `proxy_url` is the kubeconfig's, which comes first and has no exceptions.
    """
    if proxy_url:
        return _checked(proxy_url, "the kubeconfig's proxy-url")
    url = urlsplit(server)
    name, proxy = _variable(environment, f"{url.scheme}_proxy")
    _, exceptions = _variable(environment, "no_proxy")
    if not proxy or _is_exempt(url.hostname or "", url.port or (443 if url.scheme == "https" else 80), exceptions):
        return None
    return _checked(proxy if "://" in proxy else f"http://{proxy}", name)


def _variable(environment: Mapping[str, str], name: str) -> tuple[str, str]:
    """A variable's name and value. As in Go, the upper-case spelling comes first."""
    spelling = name.upper() if environment.get(name.upper()) else name
    return spelling, environment.get(spelling, "").strip()


def _is_exempt(host: str, port: int, no_proxy: str) -> bool:
    entries = [entry.strip() for entry in no_proxy.split(",")]
    if host == "localhost" or "*" in entries:
        return True
    if any(_is_within(host, network) for network in ("127.0.0.0/8", "::1", *entries)):
        return True
    names = {"no": ",".join(entry.removeprefix("*") for entry in entries)}
    authority = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    return bool(request.proxy_bypass_environment(authority, names))  # type: ignore[attr-defined]


def _is_within(host: str, network: str) -> bool:
    with suppress(ValueError):  # One of the two is a name.
        return ip_address(host) in ip_network(network, strict=False)
    return False


def _checked(proxy: str, source: str) -> str:
    """The URL itself, if we can use it. It may hold a password, so no message quotes it."""
    if proxy.lower().startswith("socks"):
        raise UserError(f"{source} names a SOCKS proxy, which Evenkeel does not support; use an http or https proxy")
    with suppress(ValueError):
        url = urlsplit(proxy)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return proxy
    raise UserError(f"{source} is not the URL of an http or https proxy")
