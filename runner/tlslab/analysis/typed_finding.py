"""The base classes of the kinds of finding, and what they read."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pydantic import Field, SerializerFunctionWrapHandler, ValidationError, model_serializer

from tlslab.analysis.judgement import Judgement
from tlslab.analysis.traffic import each_is_serial
from tlslab.execution.observation import Observation
from tlslab.results.model import CellResult, Finding
from tlslab.spec.cell import Cell

ANY_KIND = "any"
"""The word of --fail-on for every fault."""


@dataclass(frozen=True)
class Evidence:
    """The input of each kind's `find`."""

    cell: Cell
    result: Judgement
    seen: Observation
    """The run that `result` is of."""
    patching: Observation | None = None
    """The run that had the timeline watcher. It may be `seen` itself."""


class TypedFinding(Finding):
    """A finding with its figures as fields, and with all that the lab knows of its kind.

    A figure is written and shown only if it was given. Its field's `title` is its label in the reports.
    A stored finding whose kind this release does not know behaves as this class does.
    """

    KIND: ClassVar[str] = ""
    """Its name in the result file and in --fail-on."""
    RANK: ClassVar[int] = 100
    """Where it is listed. Lower is worse."""
    WATCHERS: ClassVar[tuple[str, ...]] = ()
    """The probe's watchers that it needs. With none, it is read from the timed run itself."""
    INJECTION: ClassVar[str] = ""
    """A kind of --inject that brings it out, if no run without one can."""
    IS_FIXABLE: ClassVar[bool] = False
    """The search looks for a change that removes it."""
    ONLY_SLOWS: ClassVar[bool] = False
    """It cannot cause an error or a crash, so the account does not offer it as the cause of one."""

    kind: str = ""
    seconds: float | None = Field(None, title="time")

    @classmethod
    def find(cls, evidence: Evidence) -> Iterable[Self]:
        """Return the findings of this kind that a run shows, the worst first."""
        raise NotImplementedError

    @classmethod
    def among(cls, findings: Iterable[Finding]) -> list[Self]:
        """Return the findings of this kind, without stored ones whose figures have another shape."""
        typed = []
        for found in findings:
            if found.kind == cls.KIND:
                with suppress(ValidationError):
                    typed.append(found if isinstance(found, cls) else cls.model_validate(dict(found)))
        return typed

    @classmethod
    def faults_among(cls, findings: Iterable[Finding]) -> list[Self]:
        """Return the findings of this kind, without the remarks."""
        return [found for found in cls.among(findings) if not found.remark]

    @property
    def needs_fix(self) -> bool:
        return self.IS_FIXABLE and not self.remark

    @property
    def figures(self) -> dict[str, Any]:
        """The figures that its kind adds, and those of a later release, by name."""
        added = self.model_fields_set - Finding.model_fields.keys()
        return {name: value for name, value in self if name in added}

    def adds_to_failure(self, failed: CellResult) -> bool:
        """Check whether the account of a failed run should mention it in its first paragraph."""
        return not isinstance(self, CostFinding)

    def background(self, cell: CellResult) -> str:
        """Return a sentence to follow its text where it leads the account, or ""."""
        return ""

    def is_named_by(self, fail_on: Collection[str]) -> bool:
        """Check whether these words of --fail-on make it fail the command."""
        return not self.remark and (self.kind in fail_on or ANY_KIND in fail_on)

    def model_post_init(self, _: object) -> None:
        self.kind = self.kind or self.KIND

    @model_serializer(mode="wrap")
    def _without_absent_figures(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        kept = self.model_fields_set | Finding.model_fields.keys()
        return {name: value for name, value in serialize(self).items() if name in kept}


class OverlapFinding(TypedFinding):
    """A reason why requests did not overlap."""

    serial_workers: int = 0
    """How many processes each sent one request at a time, if its text begins by saying so."""

    def note_serial_workers(self, workers: int) -> None:
        if workers:
            self.text, self.serial_workers = f"{each_is_serial(workers)} {self.text}", workers


class CostFinding(TypedFinding):
    """Work that is done too often. A fix must lower its count."""

    IS_FIXABLE = True
    NOUN: ClassVar[str]
    """What is counted, in the plural."""
    COST_NAME: ClassVar[str]
    """Its name in a result's `costs` and in a remedy's `faults`."""
    COUNT_NEEDS_WATCHERS: ClassVar[bool] = True

    @property
    def cpu_share(self) -> float | None:
        return self.share

    @classmethod
    def count_in(cls, run: Judgement) -> int:
        """Count the work in a run. Override this where a count too low for a finding is known too."""
        return sum(found.count or 0 for found in cls.among(run.findings))
