"""Gives the search and `blame` what they need to know about a fault, and the checks of a fix."""

from dataclasses import replace
from functools import cache

from tlslab.analysis.judgement import Judgement
from tlslab.engine.reproduction import own_files, sources_of
from tlslab.engine.session import Session
from tlslab.engine.suite.suite import Suite
from tlslab.environments.index_catalog import IndexCatalog
from tlslab.fixes import cautions
from tlslab.fixes.candidate import FaultContext
from tlslab.fixes.cure import Cure
from tlslab.fixes.project_files import ProjectFiles
from tlslab.fixes.trial import FixTrial
from tlslab.fixes.vetting import Checks
from tlslab.search.trials import Baseline
from tlslab.spec import entry_module
from tlslab.spec.cell import Cell, Recipe


def context_of(session: Session, cell: Cell, result: Judgement) -> FaultContext:
    """Describe a fault to the sources of candidates."""
    sources, recipe, builder = sources_of(cell, result), cell.environment, session.builder
    script = cell.workload.script_name or entry_module.of(cell.workload.command, sources, own_files(result))
    context = FaultContext(cell, result, sources, script if script in sources else None)
    context = replace(context, nearby=ProjectFiles.of(cell))
    if not isinstance(recipe, Recipe):
        return context
    return replace(context, catalog=IndexCatalog(builder.downloads, recipe, builder.locker.lock(recipe)))


def checks_for(session: Session, suite: Suite | None) -> Checks:
    @cache
    def fault_of(baseline: Baseline) -> FaultContext:
        return context_of(session, baseline.cell, baseline.result)

    def cautions_of(trial: FixTrial) -> tuple[str, ...]:
        assert trial.result
        fault = fault_of(trial.baseline)
        return cautions.of(Cure(fault, trial.changes, trial.cell, trial.result, has_tests=suite is not None))

    def source_of(trial: FixTrial) -> str:
        return b"\n".join(fault_of(trial.baseline).sources.values()).decode(errors="replace")

    return Checks(cautions_of, source_of, suite.vet if suite else None)
