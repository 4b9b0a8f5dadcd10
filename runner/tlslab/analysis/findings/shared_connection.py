"""One TLS connection that two processes, or two event loops, used."""

import re
from collections import defaultdict

from pydantic import Field

from tlslab.analysis import sites
from tlslab.analysis.typed_finding import Evidence, TypedFinding
from tlslab.execution.events import Error, Event
from tlslab.results.model import BROKEN, Frame

_WRONG_LOOP = re.compile(r"Event loop is closed|different (event )?loop|should be used inside a task")


class Reuse(Event):
    """A write to a connection after a fork, or on another loop than the one that opened it."""

    KIND = "reuse"
    across: str
    opener: int
    number: int
    opened_site: int
    site: int


class Outlived(Event):
    """A second event loop started while a connection of the first was still open."""

    KIND = "outlived"
    opened_site: int


class SharedConnection(TypedFinding):
    KIND = "shared-connection"
    RANK = 15
    WATCHERS = ("sharing",)
    IS_FIXABLE = True

    across: str = ""
    """What shared it: process or loop."""
    opened_stack: list[Frame] = Field([], title="where it was opened")

    @classmethod
    def find(cls, evidence: Evidence) -> list["SharedConnection"]:
        stacks = sites.stacks(evidence.seen)
        uses = defaultdict(list)
        for event in evidence.seen.of(Reuse):
            uses[event.across, event.opener, event.number].append(event)
        found = {}
        for (across, opener, _), events in uses.items():
            users = {event.pid for event in events}
            # Handing a connection over to one child does no harm.
            is_harmful = len(users) > 1 or (users != {opener} and evidence.result.verdict in BROKEN)
            if across == "loop" or is_harmful:
                second = next((event for event in events if event.pid != opener), events[0])
                opened, used = stacks.get(second.opened_site, []), stacks.get(second.site, [])
                key = (across, str(sites.line_of(opened)), str(sites.line_of(used)))
                count = len(users | {opener}) if across == "process" else 2
                found[key] = _finding(across, opened, used, count)
        return list(found.values()) or _refused_by_the_client(evidence, stacks)


def _refused_by_the_client(evidence: Evidence, stacks: dict[int, list[Frame]]) -> list[SharedConnection]:
    """Find the use in a traceback, since a client that is bound to its first loop raises before it writes."""
    for error in evidence.seen.of(Error):
        for event in evidence.seen.of(Outlived):
            opened = stacks.get(event.opened_site, [])
            is_same_client = event.pid == error.pid and _client(opened) & _client(error.stack)
            if is_same_client and _WRONG_LOOP.search(error.text):
                return [_finding("loop", opened, error.stack, 2, "its client was used again")]
    return []


def _client(stack: list[Frame]) -> set[str]:
    """Return the packages that the user's innermost line had called."""
    own = max((index for index, frame in enumerate(stack) if frame.owner == "script"), default=0)
    return {frame.file.partition("/")[0] for frame in stack[own:] if frame.owner == "package"}


def _place(stack: list[Frame], other: list[Frame]) -> str:
    """Quote a stack's line, and its caller too if the other stack ends in the same helper."""
    own, others = ([frame for frame in each if frame.owner == "script"] for each in (stack, other))
    pairs = zip(reversed(own), reversed(others), strict=False)
    caller = next((mine for mine, theirs in pairs if str(mine) != str(theirs)), None)
    return sites.quoted(stack) + (f", called from {caller}" if caller and caller is not own[-1] else "")


def _finding(
    across: str, opened: list[Frame], used: list[Frame], users: int, how: str = "used again"
) -> SharedConnection:
    who = "two event loops" if across == "loop" else f"{users} processes"
    where = "on another loop" if across == "loop" else "after a fork"
    text = (
        f"One TLS connection was shared by {who}: it was opened at {_place(opened, used)}, "
        f"and {how} {where} at {_place(used, opened)}."
    )
    return SharedConnection(text=text, stack=used, count=users, across=across, opened_stack=opened)
