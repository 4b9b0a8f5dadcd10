"""The user's pip settings, read by pip's own option parser, so with its precedence."""

import os
import ssl
from functools import cached_property
from pathlib import Path

from tlslab.base import pip_internals
from tlslab.base.cache import Cache
from tlslab.base.masking import secrets
from tlslab.spec.sources import PUBLIC, Indexes

_PROXY_VARIABLES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "https_proxy", "http_proxy", "all_proxy")


class PipSettings:
    """The options of `pip install`, after those of the user's files."""

    def __init__(self, cache: Cache, given: Indexes) -> None:
        self._cache = cache
        self.options = options = pip_internals.install_options()
        configured = [options.index_url, *options.extra_index_urls]
        indexes = [*([given.main] if given.main else configured), *given.extra]
        self.indexes: list[str] = [] if options.no_index or given.no_index else list(dict.fromkeys(indexes))
        """The main one is first."""
        self.given_links = [_as_url(link) for link in given.find_links]
        self.find_links = [*map(_as_url, options.find_links), *self.given_links]
        named = [url for url in (*given.order.urls, *dict(given.own_index).values()) if url != PUBLIC]
        self.logins = [*indexes, *given.credentials, *named, *configured, *self.find_links]
        """Every URL that may say how to log in to its host."""
        self.formats = options.format_control
        for kind, value in given.formats:
            sets = (self.formats.no_binary, self.formats.only_binary)
            self.formats.handle_mutual_excludes(value, *(sets if kind == "no-binary" else sets[::-1]))
        self.allows_prereleases: bool = options.pre or given.allows_prereleases
        options.trusted_hosts = [*options.trusted_hosts, *given.trusted_hosts]
        options.cache_dir, options.no_input = None, True
        if options.proxy and "://" not in options.proxy:
            options.proxy = f"http://{options.proxy}"
        for url in {*self.logins, options.proxy or "", *(os.environ.get(n, "") for n in _PROXY_VARIABLES)}:
            secrets.remember_package_urls(url)

    @cached_property
    def variables(self) -> dict[str, str]:
        """The proxy and the certificates, as uv and rattler take them."""
        options = self.options
        variables = {"SSL_CERT_FILE": str(self._bundle())}
        variables |= {"SSL_CLIENT_CERT": options.client_cert} if options.client_cert else {}
        if options.proxy is not None or options.no_proxy_env:
            variables |= dict.fromkeys(_PROXY_VARIABLES, options.proxy or "")
            variables |= dict.fromkeys(("NO_PROXY", "no_proxy"), "" if options.proxy else "*")
        return variables

    def _bundle(self) -> Path:
        """Write all the CAs that pip trusts. Its `cert` adds to the system's, and uv's replaces them."""
        system = ssl.get_default_verify_paths()
        own = self.options.cert or os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
        places = map(Path, filter(None, (own, system.cafile, system.capath, pip_internals.bundled_cas())))
        files = [file for place in places for file in (place.glob("*.[0-9]") if place.is_dir() else [place])]
        bundle = self._cache.scratch() / "cas.pem"
        bundle.write_bytes(b"\n".join(file.read_bytes() for file in dict.fromkeys(files) if file.is_file()))
        return bundle


def _as_url(link: str) -> str:
    is_url = "://" in link or link.startswith("file:")
    return link if is_url else Path(os.path.abspath(os.path.expanduser(link))).as_uri()
