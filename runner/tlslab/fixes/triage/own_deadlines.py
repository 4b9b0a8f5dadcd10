"""Recognises a deadline that the user's own call to an HTTP client lacks. No release gives it one."""

from tlslab.analysis import injected_faults
from tlslab.analysis.findings.no_deadline import NoDeadline
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.typed_finding import TypedFinding
from tlslab.fixes.edits.faulty_run import package_of
from tlslab.fixes.triage.stacks import below_own
from tlslab.results.model import own_frame

_CLIENTS = {
    *("requests", "grequests", "requests_futures", "urllib3", "httpx", "httpcore", "h11", "h2", "aiohttp"),
    *("httplib2", "tornado", "OpenSSL", "gevent", "gevent_openssl", "eventlet", "anyio", "trio", "uvloop"),
}
"""These, and what they run on, leave the deadline to their caller. An SDK may choose one."""


def reason(result: Judgement) -> str:
    found = injected_faults.found_in(result)
    if not all(map(_is_own, found)) or injected_faults.has_unfired_timer(result):
        return ""
    line = own_frame(found[0].stack)
    return f"It is for your own call at {line} to say how long it may wait, so no package is suspected."


def _is_own(found: TypedFinding) -> bool:
    if not (isinstance(found, NoDeadline) and own_frame(found.stack)):
        return False
    packages = {package_of(frame) for frame in below_own(found.stack) if frame.owner == "package"}
    if found.how == "retry-after":  # a library that sleeps may learn to cap that
        return packages <= {"gevent", "eventlet", "anyio", "trio"}
    return packages <= _CLIENTS
