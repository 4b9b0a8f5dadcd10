"""Reads the CPU clock of a thread that has no scheduler, and so did not register itself."""

import os

from tlslab_probe import frames
from tlslab_probe.events import loaded
from tlslab_probe.watch import kernel


class _Clock(kernel.Thread):
    """The CPU clock of a thread whose id is known."""

    def __init__(self, native_id):
        # type: (int) -> None
        self.id = native_id


def cpu_of(ident):
    # type: (int) -> float | None
    """Return a thread's CPU seconds. Before Python 3.8, only the main thread's id is known."""
    native_id = getattr((loaded("threading", "_active") or {}).get(ident), "native_id", None)
    native_id = os.getpid() if ident == frames.main_thread[0] else native_id
    return _Clock(native_id).cpu() if native_id else None
