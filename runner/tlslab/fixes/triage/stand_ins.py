"""Finds the stand-in answer at which a run failed, and writes the route that would replace it."""

import json
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tlslab.analysis.error_identity import error_type
from tlslab.analysis.error_sentences import short_type
from tlslab.analysis.findings.shared_object import SharedObject
from tlslab.analysis.judgement import Judgement
from tlslab.base.masking.secrets import redact
from tlslab.execution.transcript import Transcript
from tlslab.fixes.candidate import FaultContext
from tlslab.fixes.source.codebase import Codebase
from tlslab.fixes.triage.body_errors import OF_A_PARSER, BodyError
from tlslab.fixes.triage.own_errors import has_unanswered_requests
from tlslab.fixes.triage.value_trail import METHODS
from tlslab.results.model import Cause, Verdict, own_frame
from tlslab.spec.routes import parse_routes

NO_SUSPECT = "The run lacks a real answer from --routes, so no package is suspected."
_LONGEST_PATH = 80
_SHORTEST_WORD = 4
_ID = re.compile(r"/(?!v\d)[^/]*\d[^/]*")


@dataclass(frozen=True, repr=False)
class _Answered:
    method: str
    url: str
    """Without its scheme."""
    agent: str
    is_stand_in: bool

    @property
    def host(self) -> str:
        return re.split("[:/]", self.url)[0].lower()

    @property
    def path(self) -> str:
        return "/" + self.url.partition("?")[0].partition("/")[2]

    def is_sent_by(self, package: str) -> bool:
        words = [word for word in package.lower().split("_") if len(word) >= _SHORTEST_WORD]
        return any(word in f"{self.agent} {self.host}".lower() for word in words)


def reason(context: FaultContext) -> str:
    """Explain a failure at an answer of the lab's own making, or return ""."""
    result, error = context.result, context.result.error or ""
    if cause_of(context):
        return NO_SUSPECT
    is_unknown_path = any("404" in answer for answer in result.server.errors)
    if context.cell.server.routes or has_unanswered_requests(result) or not is_unknown_path:
        return ""
    if re.search(r"\b404\b|Not ?Found", error) or OF_A_PARSER.search(error_type(error)):
        return "The lab's server has no answer for a path that was asked of it. Supply one with --routes."
    return ""


def cause_of(context: FaultContext) -> Cause | None:
    """Return the cause of a run that failed at a stand-in answer, with the route to fill in."""
    result = context.result
    answered = _answered(result.behaviour.transcript) if result.behaviour else []
    if not any(one.is_stand_in for one in answered) or _has_another_cause(result):
        return None
    for error in _errors(result, Codebase(context.sources)):
        if sources := _sources(error, answered):
            return _cause(error, sources, context.cell.server.routes)
    return None


def _answered(transcript: Transcript) -> list[_Answered]:
    stand_ins = set(transcript.stand_ins)
    return [
        _Answered(one.method, one.url, dict(one.headers).get("user-agent", ""), place in stand_ins)
        for place, one in enumerate(transcript.in_order() if stand_ins else ())
        if one.status
    ]


def _has_another_cause(result: Judgement) -> bool:
    """Check for a failed request or a race. A stand-in answer is the same in every run."""
    errors = result.failure.errors if result.failure else ()
    comes_and_goes = any(sample.verdict != result.verdict for sample in result.samples)
    has_failed_request = any(error.source == "request" for error in errors)
    is_shared = bool(SharedObject.faults_among(result.findings))
    return result.verdict != Verdict.ERROR or comes_and_goes or has_failed_request or is_shared


def _errors(result: Judgement, project: Codebase) -> list[BodyError]:
    """Return the errors that a body's shape may explain: of the run's own chain, the innermost first."""
    chain = [(link.text, link.stack) for link in reversed(result.earlier_exceptions)]
    errors = [
        BodyError(text, stack, project)
        for text, stack in [*chain, (result.error or "", result.error_stack)]
        if stack
    ]
    return [error for error in errors if error.is_of_a_shape]


def _sources(error: BodyError, answered: Sequence[_Answered]) -> list[_Answered]:
    """Return the stand-ins that the error most likely came from. They differ only in their paths."""
    trail = error.trail
    packages = (error.packages | (trail.packages if trail else set())) - sys.stdlib_module_names
    if error.quotes_a_stand_in:
        candidates = [one for one in answered if one.is_stand_in]
    elif not trail or trail.sends:
        candidates = list(answered)
    else:
        candidates = [one for one in answered if any(map(one.is_sent_by, packages))]
    ranks = [_rank(one, error) for one in candidates]
    top = max(ranks, default=(0, 0, 0, 0))
    best = [one for one, rank in zip(candidates, ranks, strict=True) if rank == top]
    # Where nothing names the request, it is taken for the last one.
    chosen = [one for one in (best if any(top[:2]) else best[-1:]) if one.is_stand_in]
    if not chosen:
        return []
    shapes = {_shape(one) for one in chosen if _shape(one)[:3] == _shape(chosen[-1])[:3]}
    return [one for one in answered if one.is_stand_in and _shape(one) in shapes]


def _rank(request: _Answered, error: BodyError) -> tuple[int, int, int, int]:
    """Measure how far the error, the URL in the code, its method and an SDK's names agree with a request."""
    is_quoted = any(f"{request.path}{quote}" in error.text for quote in "'\"") and request.path != "/"
    if not (trail := error.trail):
        return is_quoted, 0, 0, 0
    spelt = sum(len(part) for part in trail.url_parts if part.strip("/") and part in request.url)
    has_method = request.method.lower() in trail.sends.intersection(METHODS)
    words = {part for word in trail.words for part in word.lower().split("_") if len(part) >= _SHORTEST_WORD}
    return (
        is_quoted,
        spelt,
        has_method,
        0 if trail.sends else sum(word in request.path.lower() for word in words),
    )


def _shape(request: _Answered) -> tuple[str, str, int, str]:
    """Return what requests have in common that differ only in an id."""
    return request.method, request.host, request.path.count("/"), _ID.sub("/", request.path)


def _path_of(requests: Sequence[_Answered]) -> str:
    """Return a pattern for the requests' paths, with a * for what varies and for what is secret."""
    hidden = [redact(f"://{one}", is_quoted=True).partition("://")[2] for one in {r.path for r in requests}]
    segments = zip(*(one.split("/") for one in hidden), strict=False)
    path = "/".join(each[0] if len(set(each)) == 1 and "*" not in each[0] else "*" for each in segments)
    is_whole = len(path) <= _LONGEST_PATH and not path.endswith("$")
    return path if is_whole else f"{path[: min(_LONGEST_PATH, len(path) - 1)]}*"


def _cause(error: BodyError, sources: Sequence[_Answered], routes: str | None) -> Cause:
    request, path = sources[-1], _path_of(sources)
    host = "*" if "*" in redact(request.host) else request.host
    route = {"host": host, "method": request.method, "path": path, "body": error.wanted}
    if isinstance(route["body"], str):
        route["content_type"] = "application/xml"
    has_recording = bool(routes) and any(one.recorded for one in parse_routes(routes or ""))
    is_json = bool(routes and re.match(r"\s*(\{|\[\s*\{)", routes)) and not has_recording
    if has_recording:
        where = 'Record that request too, or put the route below in a file that has `recording = "FILE"`'
    else:
        where = "Add the route below to your file" if routes else "Give --routes a file of the route below"
    line = own_frame(error.stack)
    text = (
        f"{line or 'The program'} failed with {short_type(error.text)}, most likely on the answer to "
        f"{request.method} {host}{path}. No route fitted that request, so it got the lab's stand-in: "
        f"200 and a small JSON body. {where}, with the real answer."
    )
    toml = "\n".join(["[[routes]]", *(f"{key} = {_inline(value)}" for key, value in route.items())])
    return Cause(text=text, stack=list(error.stack), route=json.dumps(route) if is_json else toml)


def _inline(value: Any) -> str:
    """Write a value as TOML, on one line."""
    if isinstance(value, dict):
        keys = (key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _inline(key) for key in value)
        pairs = ", ".join(f"{key} = {_inline(item)}" for key, item in zip(keys, value.values(), strict=True))
        return f"{{ {pairs} }}" if value else "{}"
    return f"[{_inline(value[0])}]" if isinstance(value, list) else json.dumps(value, ensure_ascii=False)
