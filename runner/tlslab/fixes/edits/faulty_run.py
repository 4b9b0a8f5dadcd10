"""The faulty run, in the form in which the rules read it."""

import ast
import math
from collections.abc import Sequence
from functools import cached_property
from typing import TypeVar

from packaging.utils import canonicalize_name

from tlslab.analysis.findings.blocking import Blocking
from tlslab.analysis.findings.connections import Connections
from tlslab.analysis.findings.queueing import Queueing
from tlslab.analysis.injected_faults import has_unfired_timer
from tlslab.analysis.made import Making
from tlslab.analysis.typed_finding import TypedFinding
from tlslab.base.text import version_numbers
from tlslab.fixes.candidate import FaultContext
from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import Codebase
from tlslab.fixes.source.source_file import SourceFile
from tlslab.results.model import BROKEN, SLOW, Frame
from tlslab.spec.servers import PROFILES

Kind = TypeVar("Kind", bound=TypedFinding)


class FaultyRun:
    """What a rule is given: the run's result, the user's parsed files, and facts that follow from them."""

    def __init__(self, context: FaultContext) -> None:
        self.result = context.result
        self.project = Codebase(context.sources)
        self.files = context.files
        self._script = context.script
        self.broken = self.result.verdict in BROKEN
        blocks = bool(self.findings(Blocking)) or has_unfired_timer(self.result)
        self.slow = self.result.verdict in SLOW or blocks
        self.python = version_numbers(self.result.python or "") or (3, 11)

    def findings(self, kind: type[Kind]) -> list[Kind]:
        return kind.faults_among(self.result.findings)

    @property
    def only_queues(self) -> bool:
        """True if the run is slow for a queue, and nothing was seen to block."""
        return not self.broken and bool(self.findings(Queueing)) and not self.findings(Blocking)

    @property
    def recursed(self) -> bool:
        """True if the run hit a RecursionError, the usual sign of a patch that came late."""
        return "RecursionError" in (self.result.error or "") + self.result.output

    @property
    def knows_lines(self) -> bool:
        """True if the run reported every line that ran."""
        return self.result.lines_run is not None

    def has_run(self, source: SourceFile, node: ast.AST) -> bool:
        """Check that the statement which holds the node was reached. True if the lines are not known."""
        if not self.knows_lines:
            return True
        ran = (self.result.lines_run or {}).get(source.name, frozenset())
        return not ran.isdisjoint(source.lines(source.statement(node)))

    @property
    def clients(self) -> Sequence[Making]:
        """The user's calls that built a client, a pool, a connection or an SSL context."""
        return self.result.makings

    def version(self, distribution: str) -> tuple[int, ...]:
        """Return the installed release as numbers, or () if it is not known."""
        installed = {canonicalize_name(name): version for name, version in self.result.packages.items()}
        return version_numbers(installed.get(canonicalize_name(distribution), ""))

    def has_variable(self, name: str) -> bool:
        """Check that the run had this environment variable, from the lab's server or from the user."""
        settings = self.result.settings
        profile = PROFILES.get(settings.server or "")
        return name in (*(profile.variables if profile else ()), *settings.env)

    @cached_property
    def stacks(self) -> list[list[Frame]]:
        """Every stack of the fault."""
        result = self.result
        return [result.error_stack, *result.hang_stacks, *(finding.stack for finding in result.findings)]

    @cached_property
    def _in_use(self) -> set[str]:
        frames = [frame for stack in self.stacks for frame in stack]
        frames += [frame for rebinding in self.result.timeline or [] for frame in rebinding.stack]
        called = (names.package(names.qualified(source, call.func)) for source, call in self.project.calls())
        return {*self.result.modules, *map(package_of, frames), *called}

    def uses(self, module: str) -> bool:
        """Check that the run imported the module. A run that crashed lists none, so other signs count."""
        return module in self._in_use

    @cached_property
    def entry(self) -> SourceFile | None:
        """The first of the user's files to run. For a command, that is read from the stacks."""
        if self._script is not None:
            return self.project.sources.get(self._script)
        early = [one.stack for one in self.result.stale] + [one.stack for one in self.result.timeline or []]
        outermost = (found[-1] for stack in early + self.stacks if (found := self.project.positions(stack)))
        if position := next(outermost, None):
            return self.project.first_importer(position.source)
        return next(iter(self.project.sources.values())) if len(self.project.sources) == 1 else None

    @property
    def connections_to_keep(self) -> int:
        """A pool size that is enough for the peak, which a busy machine keeps a little low."""
        peak = max([self.result.server.peak_in_flight, *(one.peak for one in self.findings(Connections))])
        return max(self.declared, math.ceil(peak / 10) * 10) if peak > 1 else 1

    @property
    def declared(self) -> int:
        """How many requests the user says should be in flight at once, or 0."""
        settings = self.result.settings
        return (settings.count or 0) if settings.overlap else 0


def package_of(frame: Frame) -> str:
    """Return the top-level module of a library's frame, or "" for one of the user's."""
    path = frame.file.removeprefix("src/")  # as Cython records it
    return "" if frame.owner == "script" else path.partition("/")[0].removesuffix(".py")
