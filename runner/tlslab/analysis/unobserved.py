"""The Python processes that sent requests with no probe in them."""

import os
import re

from tlslab.execution.events import Attempts, Start, Unprobed
from tlslab.execution.observation import Observation

_MOST_NAMED = 3


def senders(seen: Observation) -> list[Unprobed] | None:
    """Return those that did, or None if none did. The list is empty if only the server saw one."""
    starts = seen.of(Start)
    probed = {start.address_space for start in starts}
    unprobed = [process for process in seen.of(Unprobed) if process.address_space not in probed]
    if connected := [process for process in unprobed if process.has_connected]:
        return connected
    # A request may be over between two of the agent's looks.
    is_unexplained = seen.ledger.from_python and not seen.of(Attempts)
    return unprobed if is_unexplained and (unprobed or not starts) else None


def sentence(processes: list[Unprobed]) -> str:
    commands = [*dict.fromkeys(_shown(process.command) for process in processes if process.command)]
    who = f"{len(processes)} Python processes" if processes[1:] else "A Python process"
    named = f" ({', '.join(commands[:_MOST_NAMED])})" if commands else ""
    advice = (
        "To test them, run Python without -S, which keeps the probe out."
        if any(_skips_site(process.command) for process in processes)
        else "To test them, pass PYTHONPATH and the TLSLAB_ variables on to it, without -I, -E or -S. "
        "The Python that is examined needs neither, unless doctor lacks user namespaces."
    )
    return (
        f"{who} sent requests unobserved{named}, so errors, blocking calls, queues and repeated set-up "
        f"went untested there. {advice}"
    )


def _shown(command: list[str]) -> str:
    return "`" + " ".join(os.path.basename(word) or word for word in command)[:100] + "`"


def _skips_site(command: list[str]) -> bool:
    return any(re.fullmatch(r"-[a-zA-VYZ]*S[a-zA-Z]*", word) for word in command[1:])
