"""LOG_LEVEL=DEBUG: urllib3's log."""

import os

from tlslab_probe import hooks
from tlslab_probe.events import emit, text
from tlslab_probe.type_names import Any  # noqa: F401


def _listen(urllib3):
    # type: (Any) -> None
    import logging  # urllib3 has just imported it

    class Handler(logging.Handler):
        def emit(self, record):
            # type: (logging.LogRecord) -> None
            line = "%6.3f s %s %s" % (record.relativeCreated / 1000, record.levelname, record.getMessage())
            emit("line", section="urllib3 log", text=text(line))

    logger = logging.getLogger(urllib3.__name__)
    logger.setLevel(getattr(logging, os.environ["TLSLAB_LOG_LEVEL"]))
    logger.addHandler(Handler())


def install():
    # type: () -> None
    for name in hooks.URLLIB3:
        hooks.after_import(name, _listen)
