"""Finds the calls that would wait without end, with their requests and what catches their errors."""

import ast
from dataclasses import dataclass
from functools import cached_property

from tlslab.analysis.findings.no_deadline import NoDeadline
from tlslab.fixes.edits import call_sites
from tlslab.fixes.edits.faulty_run import FaultyRun, package_of
from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import CallSite, Located, Position
from tlslab.fixes.tls.request_sites import RequestSite, sites_in
from tlslab.fixes.triage.stacks import below_own
from tlslab.results.model import Frame

_LIBRARIES = ("requests", "httpx", "aiohttp", "urllib3", "urllib", "urllib2", "http", "httplib")
"""Each comes before those that it is built on."""
_PYTHON_3_NAMES = {"urllib2": "urllib", "httplib": "http"}
_SPAWNERS = ("grequests", "requests_futures", "gevent", "eventlet", "anyio", "trio")


@dataclass(frozen=True, eq=False)
class EndlessCall:
    run: FaultyRun
    stack: list[Frame]
    how: str = "stall"
    is_unfired: bool = False

    @cached_property
    def positions(self) -> list[Position]:
        return self.run.project.positions(self.stack)

    @cached_property
    def site(self) -> CallSite | None:
        """The user's innermost call, if the line was in one."""
        for position in self.positions[:1]:
            if isinstance(node := call_sites.running(position), ast.Call):
                return Located(position.source, node)
        return None

    @cached_property
    def modules(self) -> set[str]:
        """The libraries on its stack."""
        return set(map(package_of, self.stack))

    @cached_property
    def library(self) -> str:
        """The HTTP client that waits, or ""."""
        found = next((name for name in _LIBRARIES if name in self.modules), "")
        return _PYTHON_3_NAMES.get(found, found)

    @property
    def is_in_an_sdk(self) -> bool:
        """True if the user's line calls another package, which calls the HTTP client."""
        called = (package_of(frame) for frame in below_own(self.stack) if frame.owner == "package")
        return next((name for name in called if name not in _SPAWNERS), _LIBRARIES[0]) not in _LIBRARIES

    @cached_property
    def objects(self) -> list[CallSite]:
        """The calls that the user's frames were in, and those that made what they use."""
        return list(dict.fromkeys(call_sites.objects(self.run.project, self.stack)))

    @cached_property
    def requests(self) -> list[RequestSite]:
        """Those on its line, or else those of the response or client that it uses, or else those that ran."""
        sites = sites_in(self.run.project)
        for position in self.positions:
            here = [one for one in sites if one.source.statement(one.function) is position.statement]
            if here := [one for one in here if self.site and one.call is self.site.node] or here:
                return here
        answered = [one for one in sites if one.call and Located(one.source, one.call) in self.objects]
        if used := answered or [one for one in sites if one.client in self.objects]:
            return used
        ran = (one for one in sites if self.run.has_run(one.source, one.function))
        return [] if self.is_in_an_sdk else [one for one in ran if one.library == self.library]

    @cached_property
    def caught(self) -> set[str]:
        """The dotted names of what the handlers around its lines catch."""
        found = set()
        for position in self.positions:
            source, statement = position.source, position.statement
            for block in source.ancestors(statement) if statement else ():
                if statement and isinstance(block, ast.Try):
                    is_guarded = source.child_holding(block, statement) in block.body
                    kinds = [one.type for one in block.handlers if one.type and is_guarded]
                    named = (one for kind in kinds for one in getattr(kind, "elts", [kind]))
                    found |= {names.qualified(source, one) or names.last_name(one) for one in named}
        return found


def in_run(run: FaultyRun) -> list[EndlessCall]:
    return [EndlessCall(run, one.stack, one.how, one.unfired is not None) for one in run.findings(NoDeadline)]
