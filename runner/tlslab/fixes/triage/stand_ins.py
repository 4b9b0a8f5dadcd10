"""Recognises an error at an answer that only stood in for the real one."""

import re

from tlslab.analysis.error_identity import error_type
from tlslab.fixes.candidate import FaultContext
from tlslab.fixes.triage.own_errors import has_unanswered_requests
from tlslab.results.model import own_frame

_OF_A_BODY = re.compile(r"JSONDecode|Parser?Error|ValidationError|ContentTypeError")


def reason(context: FaultContext) -> str:
    """Explain a failure at a stand-in answer. Beside the user's routes, a library may have changed a URL."""
    result, error = context.result, context.result.error or ""
    if context.cell.server.routes or has_unanswered_requests(result):
        return ""
    is_unknown_path = any("404" in answer for answer in result.server.errors)
    if is_unknown_path and re.search(r"\b404\b|Not ?Found", error):
        return "The lab's server has no answer for a path that was asked of it. Supply one with --routes."
    if (is_unknown_path or result.server.unrouted) and _OF_A_BODY.search(error_type(error)):
        line = own_frame(result.error_stack)
        who = f"The code at {line}" if line else "The program"
        return (
            f"{who} could not read an answer, and the lab's server only stands in for the real one. "
            "Supply the real answers with --routes."
        )
    return ""
