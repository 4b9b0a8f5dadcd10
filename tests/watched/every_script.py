"""All the scripts, by the Python that runs them."""

from watched import Script, blocking, connections, healthy, queues, schedulers

FAULTY = [*schedulers.BLOCKING, *blocking.SCRIPTS, *queues.SCRIPTS, *connections.SCRIPTS]
HEALTHY = [*schedulers.HEALTHY, *healthy.SCRIPTS]


def on(python: str, scripts: list[Script]) -> list[Script]:
    return [script for script in scripts if script.python == python]
