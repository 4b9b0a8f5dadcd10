"""What runs in each Python process of the user's own tests, in place of the rest of the probe."""

import json
import os
import sys

from tlslab_probe import hooks, script
from tlslab_probe.events import emit, text
from tlslab_probe.suite import outcomes


def start():
    # type: () -> None
    """Start to report. TLSLAB_SUITE is the cell's own Python, as the shell finds it."""
    own_prefix = os.path.dirname(os.path.dirname(os.environ["TLSLAB_SUITE"]))
    if os.path.realpath(sys.prefix) == os.path.realpath(own_prefix):
        emit("suite-python")
    else:
        emit("suite-python", other=text(sys.executable))
    hooks.install()
    outcomes.install()
    script.schedule(json.loads(os.environ.get("TLSLAB_SETUP", "[]")))
