"""The faulty run, in the form in which the rules read it."""

import math
from functools import cached_property

from packaging.utils import canonicalize_name

from tlslab.base.versions import version_numbers
from tlslab.fixes.candidate import FaultContext
from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import Codebase
from tlslab.fixes.source.source_file import SourceFile
from tlslab.results.model import BROKEN, SLOW, Finding, Frame
from tlslab.spec.servers import PROFILES


class FaultyRun:
    def __init__(self, context: FaultContext) -> None:
        self.result = context.result
        self.project = Codebase(context.sources)
        self._script = context.script
        self.broken = self.result.verdict in BROKEN
        self.slow = self.result.verdict in SLOW or bool(self.findings("blocking"))
        self.python = version_numbers(self.result.python or "") or (3, 11)

    def findings(self, kind: str) -> list[Finding]:
        return [finding for finding in self.result.findings if finding.kind == kind and not finding.remark]

    @property
    def only_queues(self) -> bool:
        """True if the run is slow for a queue, and nothing was seen to block."""
        return not self.broken and bool(self.findings("queueing")) and not self.findings("blocking")

    def version(self, distribution: str) -> tuple[int, ...]:
        """The installed release as numbers, or () if it is not known."""
        installed = {canonicalize_name(name): version for name, version in self.result.packages.items()}
        return version_numbers(installed.get(canonicalize_name(distribution), ""))

    def has_variable(self, name: str) -> bool:
        """True if the run's environment had it, from the lab's server or from the user."""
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
        """True if the run imported the module. A run that crashed lists none, so other signs count too."""
        return module in self._in_use

    @cached_property
    def entry(self) -> SourceFile | None:
        """The first of the user's files to run. For a command, that is read from the stacks."""
        if self._script is not None:
            return self.project.sources.get(self._script)
        early = [
            *(one.stack for one in self.result.stale),
            *(one.stack for one in self.result.timeline or []),
        ]
        outermost = (found[-1] for stack in early + self.stacks if (found := self.project.positions(stack)))
        source = next((position.source for position in outermost), None)
        if source is None:
            return next(iter(self.project.sources.values())) if len(self.project.sources) == 1 else None
        return self.project.first_importer(source)

    @property
    def connections_to_keep(self) -> int:
        """Enough for the peak, which a busy machine keeps a little low."""
        peaks = [number(finding, "peak") for finding in self.findings("connections")]
        peak = max([self.result.server.peak_in_flight, *peaks])
        return max(self.declared, math.ceil(peak / 10) * 10) if peak > 1 else 1

    @property
    def declared(self) -> int:
        """How many requests the user says should be in flight at once, or 0."""
        settings = self.result.settings
        return (settings.count or 0) if settings.overlap else 0


def figure(finding: Finding, key: str) -> object:
    """One of the figures that a kind of finding adds."""
    return (finding.model_extra or {}).get(key)


def number(finding: Finding, key: str) -> int:
    value = figure(finding, key)
    return value if isinstance(value, int) else 0


def other_stack(finding: Finding, key: str) -> list[Frame]:
    frames = figure(finding, key)
    return [Frame.model_validate(frame) for frame in frames] if isinstance(frames, list) else []


def package_of(frame: Frame) -> str:
    """The top-level module of a library's frame, or "" for one of the user's."""
    path = frame.file.removeprefix("src/")  # as Cython records it
    return "" if frame.owner == "script" else path.partition("/")[0].removesuffix(".py")
