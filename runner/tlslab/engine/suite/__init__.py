"""`--test`: runs the user's own tests without and with a fix."""

from typing import TYPE_CHECKING

from tlslab.engine.fix_options import DiagnosisOptions
from tlslab.engine.session import Session
from tlslab.spec.cell import Cell

if TYPE_CHECKING:
    from tlslab.engine.suite.suite import Suite


def suite_of(session: Session, subject: Cell, options: DiagnosisOptions) -> "Suite | None":
    """Return the user's tests, if they named any. Raise UsageError if those could not be run."""
    if not options.test:
        return None
    from tlslab.engine.suite.suite import Suite  # slow to import

    tried = [change for changes in options.ideas.values() for change in changes]
    return Suite(session, subject, options.test, tried)
