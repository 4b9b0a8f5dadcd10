"""`tlslab build` and `tlslab clean`: filling the cache, and removing what the lab made."""

from collections.abc import Sequence

from tlslab.backends.host import Missing
from tlslab.base.cache import remove_tree
from tlslab.base.errors import LabError
from tlslab.base.progress import say
from tlslab.base.text import plural
from tlslab.base.threads import cores, in_background, parallel_map
from tlslab.engine.session import Lab
from tlslab.spec.cell import Cell, Recipe


def build(lab: Lab, cells: Sequence[Cell]) -> str:
    """Everything that a run of these cells needs, so that it needs no network."""

    def one(cell: Cell) -> str | None:
        try:
            environment = lab.place(cell).environment
        except Missing as missing:
            say(f"{cell.id}: skipped: {missing}")
            return None
        return environment.lock.id if environment else None

    backends = {lab.backend for cell in cells if isinstance(cell.environment, Recipe)}
    servers = [in_background(backend.build_server) for backend in backends]
    locks = set(filter(None, parallel_map(one, cells, 4 * cores())))
    for server in servers:
        server.result()
    return f"{plural(len(locks), 'environment')} ready in {lab.cache.root}"


def clean(lab: Lab, every_image: bool) -> str:
    lab.cache.require_sole_use()
    images = 0
    if every_image or any(lab.cache.folder("images").iterdir()):
        from tlslab.backends.docker.backend import DockerBackend

        try:
            backend = DockerBackend(lab.downloads)
        except LabError:
            say("no Docker engine answers, so the images stay. Run `tlslab clean --all` when one does.")
        else:
            images = backend.images.remove(every_image)
    remove_tree(lab.cache.root)
    return f"removed {lab.cache.root} and {plural(images, 'image')}"
