"""Counts what the process has at one moment, without its garbage."""

import gc
import sys

from tlslab_probe import frames, procfs
from tlslab_probe.events import loaded
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import responses, units

UNITS = ("thread", "task", "greenlet")
COUNTED = ("descriptor", "slot") + UNITS
BYTES_OF_A_BLOCK = 80  # a usual mean, for the small objects that do not come from malloc

_allocator = []  # type: list[Any]


def _mallinfo():
    # type: () -> Any
    """Return glibc's function that describes malloc's heap, or None."""
    try:
        import ctypes

        library = ctypes.PyDLL(None)
        is_wide = hasattr(library, "mallinfo2")
        fields = [("field%d" % at, ctypes.c_size_t if is_wide else ctypes.c_uint) for at in range(10)]
        function = library.mallinfo2 if is_wide else library.mallinfo
        function.restype = type("Mallinfo", (ctypes.Structure,), {"_fields_": fields})
        return function
    except Exception:
        return None


def memory():
    # type: () -> int
    """Return the bytes in use. Unlike the resident size, they leave out what was freed."""
    if not _allocator:
        _allocator.append(_mallinfo())
    if not _allocator[0]:
        return 4096 * int(b"".join(procfs.read("/proc/self/statm").split()[1:2]) or 0)
    heap = _allocator[0]()
    blocks = sys.getallocatedblocks() if hasattr(sys, "getallocatedblocks") else 3 * len(gc.get_objects())
    return int(heap.field4 + heap.field7 + BYTES_OF_A_BLOCK * blocks)  # hblkhd and uordblks


def collect():
    # type: () -> None
    """Free the garbage, unless the script has turned the collector off: its cycles then stay for good."""
    if gc.isenabled():
        gc.collect()


def descriptors():
    # type: () -> dict[int, str]
    """Return what each open descriptor leads to."""
    links = [(int(name), procfs.target("/proc/self/fd/" + name)) for name in procfs.entries("/proc/self/fd")]
    return dict(pair for pair in links if pair[1])


def everyone():
    # type: () -> list[units.Unit]
    """Return the threads, tasks and greenlets. The probe's frames are left out: they make a cycle."""
    has_others = loaded("greenlet", "greenlet") or any(units.task_classes())
    found = units.threads() + (units.parked() if has_others else [])
    for unit in found:
        unit.live = [frame for frame in unit.live if frames.owner(frame.f_code)]
    return found


def key_of(unit):
    # type: (units.Unit) -> int
    return int(unit.thing) if unit.kind == "thread" else id(unit.thing)


class Census(object):
    """The process after so many requests. It refers to none of the script's objects."""

    def __init__(self, requests, own_bytes, unmeasured):
        # type: (int, int, int) -> None
        """What memory gained during earlier censuses is left out, with the requests that ended then."""
        self.requests, self.measured = requests, requests - unmeasured
        self.counts = {"memory": memory() - own_bytes, "slot": len(responses.unclosed())}
        self.descriptors = descriptors()
        self.counts["descriptor"] = len(self.descriptors)
        self.units = set()  # type: set[int]
        self.counts.update(dict.fromkeys(UNITS, 0))
        for unit in everyone():
            self.units.add(key_of(unit))
            self.counts[unit.kind] += 1

    def rate_since(self, earlier, resource):
        # type: (Census, str) -> float
        requests = (
            self.measured - earlier.measured if resource == "memory" else self.requests - earlier.requests
        )
        return float(self.counts[resource] - earlier.counts[resource]) / max(1, requests)
