"""`tlslab build`: fills the cache."""

from collections.abc import Sequence

from tlslab.backends.host import Missing
from tlslab.base.text import plural
from tlslab.base.threads import cores, in_background, parallel_map
from tlslab.engine.session import Session
from tlslab.spec.cell import Cell, Recipe


def build(session: Session, cells: Sequence[Cell]) -> str:
    """Build everything that a run of these cells needs, so that it needs no network."""

    def one(cell: Cell) -> str | None:
        try:
            environment = session.builder.build(cell).environment
        except Missing as missing:
            session.progress.say(f"{cell.id}: skipped: {missing}")
            return None
        return environment.lock.id if environment else None

    backends = {session.builder.backend for cell in cells if isinstance(cell.environment, Recipe)}
    servers = [in_background(backend.build_server) for backend in backends]
    locks = set(filter(None, parallel_map(one, cells, 4 * cores())))
    for server in servers:
        server.result()
    return f"{plural(len(locks), 'environment')} ready in {session.cache.root}"
