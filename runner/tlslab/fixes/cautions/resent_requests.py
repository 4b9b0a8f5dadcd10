"""Cautions against a change with which the server got a request again that is not idempotent."""

from collections.abc import Iterator

from tlslab.analysis.behaviour.items import IDEMPOTENT, label_of
from tlslab.analysis.judgement import Judgement
from tlslab.fixes.cure import Cure


def find(cure: Cure) -> Iterator[str]:
    for label in sorted(_sent_again(cure.result) - _sent_again(cure.fault.result)):
        yield f"The server got {label}, gave no answer, and got it again, so it may be carried out twice"


def _sent_again(run: Judgement) -> set[str]:
    """Name the requests that followed an unanswered one to the same URL, with no key to tell a repeat by."""
    if not (behaviour := run.behaviour):
        return set()
    unanswered, again = set(), set()
    for request in behaviour.transcript.in_order():
        has_key = any("idempotency" in name for name, _ in request.headers)
        if request.method in IDEMPOTENT or has_key:
            continue
        if (request.method, request.url) in unanswered:
            again.add(label_of(request, behaviour))
        if request.status is None:
            unanswered.add((request.method, request.url))
    return again
