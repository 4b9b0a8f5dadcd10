"""Cautions for a change after which a host or a proxy is spoken to without TLS.

A proxy is known to speak plain HTTP if the unchanged code also names it with http://.
"""

import re
from collections.abc import Iterator

from tlslab.analysis.proxies import greeted_in_tls
from tlslab.fixes.cure import Cure
from tlslab.fixes.edits import proxy_urls
from tlslab.fixes.source.source_file import SourceFile

_SCHEME = re.compile(r"""["'](https?)://""", re.IGNORECASE)


def find(cure: Cure) -> Iterator[str]:
    project, greeted = cure.before.project, greeted_in_tls(cure.before.result)
    urls = proxy_urls.of_proxies(project, greeted)
    for before in project.named(cure.edited):
        after = cure.after.sources.get(before.name)
        of_proxies = {url.scheme_at for url in urls if url.source is before}
        for at in set(_made_plain(before, after) if after else ()) - of_proxies:
            place = f"{before.name}:{before.line_at(at)}"
            yield f"It turns https:// into http:// at {place}, so what is sent there goes unencrypted"
    if not greeted:
        return
    plain = {url.address for url in proxy_urls.bare_urls(project) if url.scheme == "http"}
    if not cure.result.server.proxied:
        yield f"The requests no longer go through the proxy {greeted[0]}"
    elif not plain.issuperset([url.address or greeted[0] for url in urls] or greeted):
        yield (
            f"Nothing in your code shows that {greeted[0]} speaks plain HTTP, as the lab's proxy does. "
            "If it takes TLS, this fails, or sends its log-in and the hosts' names in clear"
        )


def _made_plain(before: SourceFile, after: SourceFile) -> Iterator[int]:
    """Yield where a string began with https, if the same line now has http in its place."""
    old, new = ({_line(one, n) for n in range(1, one.line_count + 1)} for one in (before, after))
    added = {_SCHEME.sub("", line): _SCHEME.findall(line) for line in new - old}
    for number in range(1, before.line_count + 1):
        schemes = added.get(_SCHEME.sub("", _line(before, number)), ())
        for was, now in zip(_SCHEME.finditer(before.line(number)), schemes, strict=False):
            if (was[1].lower(), now.lower()) == ("https", "http"):
                yield before.line_start(number) + was.start(1)


def _line(source: SourceFile, number: int) -> str:
    return source.line(number).strip()
