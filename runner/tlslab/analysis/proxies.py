"""Reads from a run that it failed by speaking TLS to a plain proxy."""

import re

from tlslab.analysis.judgement import Judgement
from tlslab.results.model import BROKEN

_OF_PLAIN_TEXT = re.compile(
    r"wrong.version.number|record.layer.failure|unknown.protocol|packet.length.too.long|ProxyError", re.I
)


def greeted_in_tls(run: Judgement) -> list[str]:
    """Return the HOST:PORT of each plain proxy that the client greeted in TLS, if the run failed of that."""
    if run.verdict not in BROKEN or not run.server.tls_to_proxy:
        return []
    texts = [run.error or "", *(link.text for link in run.earlier_exceptions)]
    is_shown = any(map(_OF_PLAIN_TEXT.search, texts)) or not run.server.requests
    return list(run.server.tls_to_proxy) if is_shown else []
