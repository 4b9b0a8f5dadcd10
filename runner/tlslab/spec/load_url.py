"""The URL of `--load`, which must be on loopback."""

import contextlib
import ipaddress
from urllib.parse import quote, urlsplit

from tlslab.base.errors import UsageError


def checked_url(text: str) -> str:
    """Return the URL with a scheme and a port, and with only what a request line can carry."""
    try:
        url = urlsplit(text.strip() if "://" in text else f"http://{text.strip()}")
        port = url.port or {"http": 80, "https": 443}[url.scheme]
    except (ValueError, KeyError):
        url = None
    if not url or url.scheme not in ("http", "https") or not url.hostname:
        raise UsageError(f"--load {text!r} should be a URL such as http://127.0.0.1:8000/path")
    # A server prints the address that it is bound to, and people paste that.
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(url.hostname, url.hostname)
    if not _is_loopback(host):
        raise UsageError(
            f"--load {text}: {host} is not on loopback. "
            "The lab sends load only to 127.0.0.1, ::1 or localhost."
        )
    user, at, _ = url.netloc.rpartition("@")
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    target = quote((url.path or "/") + (f"?{url.query}" if url.query else ""), safe="%/?=&:;,@+$!*'()[]~")
    return f"{url.scheme}://{user}{at}{address}{target}"


def address_of(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    assert parts.hostname and parts.port
    return parts.hostname, parts.port


def place_of(url: str) -> str:
    """Return a URL's host and port as text, without any log-in."""
    return urlsplit(url).netloc.rpartition("@")[2]


def _is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
