"""Tells which of the user's sleeps and requests let other greenlets run, before a cure and after it."""

import ast
import re
import textwrap
from collections.abc import Iterable
from functools import cached_property

from tlslab.fixes.cure import Cure
from tlslab.fixes.edits import green_postgres, monkey_patches, start_up
from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import CallSite, Codebase, Located
from tlslab.fixes.source.source_file import SourceFile
from tlslab.fixes.state import calls, effects, tasks
from tlslab.fixes.state.places import HTTP_CLIENTS
from tlslab.spec.change import CodeFirst

_REQUEST = re.compile(r"get|post|put|patch|delete|head|options|request|send|urlopen|getresponse")
_ON_PYTHONS_SOCKETS = {*HTTP_CLIENTS, "http", "httplib"} - {"curl_cffi", "aiohttp"}


def with_code_first(cure: Cure) -> Codebase:
    """Return the changed files, and as further files the code that the cure has the lab run first."""
    steps = [change.code for change in cure.changes if isinstance(change, CodeFirst)]
    added = {f"<remedy {number}>": textwrap.dedent(code).encode() for number, code in enumerate(steps)}
    return Codebase({name: source.data for name, source in cure.after.sources.items()} | added)


class GreenCalls:
    """It judges only `time.sleep`, HTTP requests and psycopg2's queries. Other calls may or may not wait."""

    def __init__(self, cure: Cure) -> None:
        self._project, result = cure.after, cure.before.result
        self._cure = cure
        self._unpatched = {names.package(one.name) for one in result.unpatched}
        self._had_green_sockets = bool(result.timeline) and "socket" not in self._unpatched
        self._before = monkey_patches.patched_by(cure.before.project)
        self._after = monkey_patches.patched_by(with_code_first(cure))

    @property
    def has_green_threads(self) -> bool:
        """True if `threading` is patched. A server such as gunicorn patches it with the sockets."""
        return "thread" in self._after or (self._had_green_sockets and not self._before)

    @cached_property
    def has_new_wait_callback(self) -> bool:
        before = self._cure.before
        is_new = before.uses("psycopg2") and not green_postgres.is_made_green(before.project)
        return is_new and green_postgres.is_made_green(with_code_first(self._cure))

    def made_before_patch(self) -> list[CallSite]:
        return start_up.made_before_patch(with_code_first(self._cure), self._cure.before.entry)

    def switching_before(self) -> list[CallSite]:
        return self._requests if self._had_green_sockets else []

    def switching_now(self, blocked: Iterable[CallSite]) -> list[CallSite]:
        """Return the calls in tasks that go to a newly patched module, or to a library that blocked."""
        added = (self._after - self._before) & self._unpatched
        libraries = {self._library(*site) for site in blocked} | (added & {"time"})
        libraries |= _ON_PYTHONS_SOCKETS if "socket" in added else set()
        sleeps = [site for site in self._project.calls() if self._project.callee(*site) == "time.sleep"]
        alike = [site for site in (*sleeps, *self._requests) if self._library(*site) in libraries]
        alike += green_postgres.queries(self._project) if self.has_new_wait_callback else []
        return [site for site in alike if self._runs_in_a_task(*site)]

    @cached_property
    def _requests(self) -> list[CallSite]:
        named = (
            site for site in self._project.calls() if _REQUEST.fullmatch(names.last_name(site.node.func))
        )
        return [site for site in named if self._library(*site) in _ON_PYTHONS_SOCKETS]

    def _library(self, source: SourceFile, call: ast.Call) -> str:
        """Return the library that a call goes to, as its function or as a method of its client."""
        if dotted := names.qualified(source, call.func):
            return names.package(dotted)
        made = effects.makers(self._project, source, getattr(call.func, "value", call.func))[0]
        is_an_answer = _REQUEST.fullmatch(names.member(made))
        return "" if is_an_answer else names.package(made)

    def _runs_in_a_task(self, source: SourceFile, node: ast.AST) -> bool:
        function = source.function(node)
        callers = calls.leading_to(self._project, [Located(source, function)]) if function else []
        return any(one.node.decorator_list or tasks.may_be_a_task(self._project, one) for one in callers)
