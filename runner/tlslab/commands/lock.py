"""`tlslab lock`: the committed locks of stages, of the server, of the databases and of the images' base."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tlslab.backends.docker.base_images import BASE_LOCK, BASE_SPECS, SERVER, SERVER_LOCK
from tlslab.base.text import slug
from tlslab.base.threads import Once, cores, parallel_map
from tlslab.engine.session import Session
from tlslab.environments import conda, databases, driver_tools
from tlslab.environments.lock_format import Lock, write_lock
from tlslab.environments.locking import committed_locks
from tlslab.spec.cell import Recipe, Service
from tlslab.spec.expand import Choices, cells_of
from tlslab.spec.services import KINDS
from tlslab.spec.stage import Stage


def recipes_of(stage: Stage) -> dict[Path, Recipe]:
    """Return each of the stage's environments by the file of its lock, which is named for its first cell."""
    found: dict[str, tuple[Path, Recipe]] = {}
    for cell in cells_of([stage], Choices(pythons="all")) if stage.data.python else []:
        assert isinstance(cell.environment, Recipe)
        path = stage.folder / "locks" / f"{slug(cell.label.but(subject='', suffixes=()).id)}.toml"
        found.setdefault(cell.environment.request, (path, cell.environment))
    return dict(found.values())


def outdated(stages: Sequence[Stage]) -> Iterator[Path]:
    """Yield the locks that are missing, or that answer a stage.toml which has changed since."""
    for stage in stages:
        answered = committed_locks(stage.folder / "locks")
        yield from (path for path, recipe in recipes_of(stage).items() if recipe.request not in answered)


def write_locks(session: Session, stages: Sequence[Stage], keep: bool, images_too: bool) -> list[Path]:
    """Resolve every environment, and only then write the locks, so that a failure loses none."""
    recipes = {path: recipe for stage in stages for path, recipe in recipes_of(stage).items()}
    recipes |= {SERVER_LOCK: SERVER} if images_too else {}
    folders = {path.parent for path in recipes}
    kept = {request: lock for f in folders for request, lock in committed_locks(f).items()} if keep else {}
    resolved: Once[Lock] = Once()

    def resolve(recipe: Recipe) -> Lock:
        request = recipe.request
        return kept.get(request) or resolved(request, lambda: session.builder.locker.resolve(recipe))

    locks = dict(zip(recipes, parallel_map(resolve, recipes.values(), 2 * cores()), strict=True))
    for path, specs in {BASE_LOCK: BASE_SPECS, driver_tools.LOCK: driver_tools.NAMES}.items():
        if images_too and not (keep and path.exists()):
            locks[path] = Lock(format=1, conda=conda.solve(session.builder.downloads, specs))
    for kind in KINDS if images_too else ():
        if not (keep and databases.committed_lock(kind).exists()):
            locks[databases.committed_lock(kind)] = databases.solve(session.builder.downloads, Service(kind))
    for path, lock in locks.items():
        write_lock(path, lock)
    for stage in stages:
        for path in set((stage.folder / "locks").glob("*.toml")) - set(locks):
            path.unlink()
    return list(locks)
