"""Builds a cell's entry in the result file from the cell, the judgement of its run and its diagnosis."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tlslab.analysis import findings
from tlslab.analysis.causes import cause_of
from tlslab.analysis.findings.blocking import blocked_at
from tlslab.analysis.judgement import Judgement
from tlslab.results.model import Cause, CellResult, Cost, Fix, LibraryChange, Rate, Search
from tlslab.spec.cell import Cell


@dataclass
class DiagnosisResult:
    """What a diagnosis has learnt so far from other runs than the subject's own."""

    import_order: dict[str, str] = field(default_factory=dict)
    rate: Rate | None = None
    fixes: Sequence[Fix] = ()
    search: Search | None = None
    library_change: LibraryChange | None = None
    stand_in: Cause | None = None
    """The cause, if the subject failed at an answer that no route gave."""


def entry_of(cell: Cell, run: Judgement, diagnosis: DiagnosisResult | None = None) -> CellResult:
    label, remarks, found = cell.label, cell.remarks, diagnosis or DiagnosisResult()
    entry = CellResult(
        id=label.id,
        stage=label.subject if label.is_stage else None,
        variant=label.change or label.variant,
        role=label.role,
        verdict=run.verdict,
        expected=remarks.expect,
        skipped_packages=list(remarks.skipped),
        highlight=list(remarks.highlight),
        note=remarks.note,
        published=remarks.published,
        cause=(found.stand_in or _cause(run, found.library_change)) if label.role == "subject" else None,
        blocked_at=blocked_at(run.findings),
        costs=[
            Cost(kind=cost.COST_NAME, count=cost.count or 0, cpu_share=cost.cpu_share, stack=cost.stack)
            for cost in findings.costs(run.findings)
        ],
    )
    for name, value in (vars(run) | vars(found)).items():
        if name in CellResult.model_fields:
            setattr(entry, name, list(value) if isinstance(value, list | tuple) else value)
    return entry


def _cause(run: Judgement, change: LibraryChange | None) -> Cause | None:
    cause = cause_of(run)
    if not change:
        return cause
    text = f"{cause.text} {change.text}" if cause else change.text
    return Cause(text=text, stack=cause.stack if cause else [], library_change=change)
