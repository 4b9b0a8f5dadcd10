"""`tlslab explain`: diagnoses cells of a stage."""

from collections.abc import Sequence
from pathlib import Path

from tlslab.engine import flame
from tlslab.engine.diagnosis import Diagnosis, DiagnosisOptions
from tlslab.engine.session import Session
from tlslab.results.model import Results
from tlslab.search.budget import Budget
from tlslab.spec.cell import Cell
from tlslab.spec.change import applied


def after_the_fix(flame: Path) -> Path:
    return flame.with_stem(f"{flame.stem}-after")


def explain(session: Session, cells: Sequence[Cell], options: DiagnosisOptions, svg: Path | None) -> Results:
    for cell in cells:
        session.exit_budget = Budget()
        diagnosis = Diagnosis(session, cell, options)
        if diagnosis.run().lock and svg and not session.runs.seals.obstacle(cell):
            session.listener.note(f"Flame graph: {flame.draw(session.runs, cell, svg)}")
            for fix in diagnosis.fixes[:1]:
                drawn = flame.draw(session.runs, applied(cell, fix.changes), after_the_fix(svg))
                session.listener.note(f'With "{fix.name}": {drawn}')
    return session.log.results
