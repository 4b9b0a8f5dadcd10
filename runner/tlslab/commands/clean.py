"""`tlslab clean`: removes the cache, and the images that the lab built."""

from tlslab.base.cache import remove_tree
from tlslab.base.errors import LabError
from tlslab.base.text import plural
from tlslab.engine.session import Session


def clean(session: Session, every_image: bool) -> str:
    session.cache.require_sole_use()
    session.catching_up.result()
    images = 0
    if every_image or any(session.cache.folder("images").iterdir()):
        from tlslab.backends.docker.docker_backend import DockerBackend

        try:
            backend = DockerBackend(session.builder.downloads)
        except LabError:
            session.progress.say(
                "no Docker engine answers, so the images stay. Run `tlslab clean --all` when one does."
            )
        else:
            images = backend.images.remove(every_image)
    remove_tree(session.cache.root)
    return f"removed {session.cache.root} and {plural(images, 'image')}"
