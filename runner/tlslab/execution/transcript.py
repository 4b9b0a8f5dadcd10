"""The requests that the server saw in one run, in full. They may hold secrets, so no file gets them."""

from dataclasses import dataclass, field
from typing import NamedTuple


class SentRequest(NamedTuple):
    method: str
    url: str
    """Without its scheme."""
    headers: list[tuple[str, str]]
    """Their names are in lower case."""
    body: str | None
    """None if the server did not read it."""
    status: int | None
    """None if it got no answer."""


@dataclass(frozen=True, repr=False)
class Transcript:
    """Each distinct request and set of headers stands once, and the rest refers to it by its index."""

    headers: list[list[tuple[str, str]]] = field(default_factory=list)
    requests: list[tuple[str, str, int, str | None, int | None]] = field(default_factory=list)
    order: list[int] = field(default_factory=list)
    had_cookie: dict[str, list[bool]] = field(default_factory=dict)
    """By route, whether each request sent back a cookie of the server's. Empty unless it set them."""
    ports: list[int] = field(default_factory=list)
    """The server's, which differ from run to run."""
    stand_ins: list[int] = field(default_factory=list)
    """The places in `order` of the requests to other hosts that no route answered."""

    def distinct(self) -> list[SentRequest]:
        return [
            SentRequest(method, url, self.headers[index], body, status)
            for method, url, index, body, status in self.requests
        ]

    def in_order(self) -> list[SentRequest]:
        distinct = self.distinct()
        return [distinct[index] for index in self.order]
