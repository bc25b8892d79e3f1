"""Checks URLs against the fetch allowlist, and whether an IP address is public."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address
from urllib.parse import unquote

from yarl import URL

_NAT64 = IPv6Network("64:ff9b::/96")


def is_public_address(address: str) -> bool:
    try:
        parsed = ip_address(address)
    except ValueError:
        return False
    if isinstance(parsed, IPv6Address):
        translated = IPv4Address(parsed.packed[-4:]) if parsed in _NAT64 else None
        if embedded := parsed.ipv4_mapped or parsed.sixtofour or translated:
            return is_public_address(str(embedded))
        if parsed.is_site_local:
            return False
    return parsed.is_global and not (parsed.is_multicast or parsed.is_reserved)


def is_allowed_url(url: URL, allowlist: Iterable[str]) -> bool:
    if url.scheme not in ("http", "https") or not url.host or url.user or url.password:
        return False
    # A server may decode these, even twice, and traverse out of the allowed path.
    segments = unquote(url.path).replace("\\", "/").split("/")
    if any(segment.partition(";")[0] == ".." for segment in segments):
        return False
    return any(_is_entry_match(url, entry) for entry in allowlist)


def _is_entry_match(url: URL, entry: str) -> bool:
    has_scheme = "://" in entry
    rule = URL(entry if has_scheme else f"{url.scheme}://{entry}")
    host, expected_host = (url.host or "").rstrip("."), (rule.host or "").rstrip(".")
    return (
        (
            host.endswith(expected_host[1:])
            if expected_host.startswith("*.")
            else host == expected_host
        )
        and (url.scheme, url.port) == (rule.scheme, rule.port)
        and f"{url.path}/".startswith(rule.path.rstrip("/") + "/")
    )
