"""The cause of an error at a proxy: the client spoke TLS to one that speaks plain HTTP."""

from tlslab.analysis.findings.handled_error import HandledError
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.proxies import greeted_in_tls
from tlslab.base.text import version_numbers
from tlslab.results.model import Cause, own_frame

RANK = 5

_FIRST_WITH_TLS_TO_PROXIES = (1, 26)


def explain(run: Judgement) -> Cause | None:
    if not (proxies := greeted_in_tls(run)):
        return None
    stacks = [run.error_stack, *(found.stack for found in HandledError.among(run.findings))]
    stack = next(filter(own_frame, stacks), run.error_stack)
    proxy, who = proxies[0], f"The call at {own_frame(stack)}" if own_frame(stack) else "The client"
    variables = [name for name in run.settings.env if name.lower() in ("https_proxy", "all_proxy")]
    sentences = [
        f"{who} spoke TLS to the proxy {proxy}, as a proxy's URL with https:// asks. "
        "That proxy speaks plain HTTP, as most do, so its answer was no TLS record.",
        *_since(run, any(frame.file.startswith("urllib3/") for frame in stack)),
        f"Write http:// in the proxy's URL{f', as in {variables[0]}' if variables else ''}; "
        "the tunnel still carries TLS to the host. If your proxy does take TLS, tell the lab by a route with "
        f'method = "CONNECT" and host = "{proxy}".',
    ]
    return Cause(text=" ".join(sentences), stack=stack)


def _since(run: Judgement, is_in_urllib3: bool) -> list[str]:
    is_recent = version_numbers(run.packages.get("urllib3", "")) >= _FIRST_WITH_TLS_TO_PROXIES
    has_changed = is_recent and (is_in_urllib3 or "HTTPSConnectionPool" in (run.error or ""))
    return ["Before 1.26, urllib3 ignored that scheme."] if has_changed else []
