"""A run in which most answers were errors that the script did not ask for."""

from collections import Counter

from pydantic import Field

from tlslab.analysis.typed_finding import Evidence, TypedFinding
from tlslab.base.text import plural


class HttpStatus(TypedFinding):
    KIND = "http-status"
    RANK = 10

    statuses: dict[str, int] = Field({})

    @classmethod
    def find(cls, evidence: Evidence) -> list["HttpStatus"]:
        ledger = evidence.seen.ledger
        errors = Counter(ledger.errors)
        count = errors.total()
        if 2 * count <= ledger.answered:
            return []
        example, times = errors.most_common(1)[0]
        text = (
            f"The lab's server gave an error status to {count} of {plural(ledger.answered, 'request')}"
            f"{':' if times == count else ', such as'} {example}. "
            "It answers /get, /post, /delay/SECONDS, /bytes/N, /status/CODE and /drip."
        )
        return [HttpStatus(text=text, count=count, share=count / ledger.answered, statuses=dict(errors))]
