"""Reads the proxy from the environment. aiohttp's `trust_env` would also send `.netrc` logins."""

from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass


def get_proxy_url(url: str) -> str | None:
    url_parts = urlsplit(url)
    proxy = getproxies().get(url_parts.scheme)
    if not proxy or proxy_bypass(url_parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
