"""`tlslab explain`: diagnoses cells of a stage."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tlslab.engine import flame
from tlslab.engine.diagnosis import Diagnosis, DiagnosisOptions
from tlslab.engine.session import Session
from tlslab.results.model import Results
from tlslab.spec.cell import Cell
from tlslab.spec.change import applied


@dataclass(frozen=True)
class ExplainRequest:
    cells: Sequence[Cell]
    diagnosis_options: DiagnosisOptions = DiagnosisOptions()  # noqa: RUF009
    flame: Path | None = None


def after_the_fix(flame: Path) -> Path:
    return flame.with_stem(f"{flame.stem}-after")


def explain(session: Session, request: ExplainRequest) -> Results:
    for cell in request.cells:
        diagnosis = Diagnosis(session, cell, request.diagnosis_options)
        if diagnosis.run().lock and (path := request.flame) and not session.runs.seals.obstacle(cell):
            session.listener.note(f"Flame graph: {flame.draw(session.runs, cell, path)}")
            for fix in diagnosis.fixes[:1]:
                drawn = flame.draw(session.runs, applied(cell, fix.changes), after_the_fix(path))
                session.listener.note(f'With "{fix.name}": {drawn}')
    return session.log.results
