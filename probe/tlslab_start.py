"""Starts the probe once in a process. Both sitecustomize and the lab's .pth file call it.

It lies outside the probe's package, because that reads the lab's variables as it is imported.
"""

import os

_started = []  # type: list[bool]


def _restore_variables(path):
    # type: (bytes) -> None
    """Give the lab's variables back to a process whose environment was cleared."""
    import json

    try:
        with open(path) as file:
            variables = json.load(file)
    except EnvironmentError:
        return  # no run has begun, or this process may not read it
    for pair in variables.items():
        name, value = [text if isinstance(text, str) else text.encode("utf-8") for text in pair]
        os.environ.setdefault(name, value)


def start(variables=None):
    # type: (bytes | None) -> None
    if "TLSLAB_DRIVER" in os.environ:  # the user's own client is not diagnosed
        return
    if variables and "TLSLAB_EVENTS" not in os.environ:
        _restore_variables(variables)
    if os.environ.get("TLSLAB_EVENTS") and not _started:
        _started.append(True)
        if os.environ.get("TLSLAB_SUITE"):
            from tlslab_probe import suite

            suite.start()
        else:
            from tlslab_probe import lifecycle

            lifecycle.start()
