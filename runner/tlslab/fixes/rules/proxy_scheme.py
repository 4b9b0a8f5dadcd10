"""Writes http:// in the URL of a plain proxy, to which the client spoke TLS."""

from functools import partial

from tlslab.analysis.proxies import greeted_in_tls
from tlslab.fixes.edits import proxy_urls
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.offers import Candidates, Drafts, offer
from tlslab.fixes.priority import Priority, Tier

ORDER = 1


def propose(run: FaultyRun) -> Candidates:
    if not (proxies := greeted_in_tls(run.result)):
        return
    urls = [url for url in proxy_urls.of_proxies(run.project, proxies) if run.has_run(url.source, url.node)]
    if urls:
        places = ", ".join(dict.fromkeys(url.source.place(url.node) for url in urls))
        yield from offer(
            f"http:// in the proxy's URL at {places}",
            Priority(Tier.EVIDENT),
            partial(_drop_the_s, urls),
            observation=f"the client spoke TLS to the plain proxy {proxies[0]}",
        )


def _drop_the_s(urls: list[proxy_urls.BareUrl], drafts: Drafts) -> None:
    for url in urls:
        drafts[url.source].splice(url.scheme_at, url.scheme_at + len("https"), "http")
