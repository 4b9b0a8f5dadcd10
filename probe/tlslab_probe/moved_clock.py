"""The agent's side of the moved clock: it looks whether a command's threads all sleep, and moves their time.

`images/clock.c` is the command's side, and has the layout of the file that they share.
"""

import mmap
import os
import signal
import struct
import time

from tlslab_probe import procfs
from tlslab_probe.type_names import Any  # noqa: F401

_SLOTS = 4096
_OFFSET, _HELD, _FIRST_SLOT, _SLOT_SIZE = 0, 8, 24, 24
_EVERYONE = -1
_SECOND = 10**9
_ESTABLISHED, _KEEPALIVE = b"01", b"02"
_PATIENCE = 0.02
_LONG_SKIP = 10.0
_LISTED_FOR = 0.05


def _monotonic():
    # type: () -> int
    if hasattr(time, "monotonic"):
        return int(time.monotonic() * _SECOND)
    import ctypes

    moment = (ctypes.c_long * 2)()
    ctypes.CDLL(None).syscall(228, 1, moment)  # clock_gettime(CLOCK_MONOTONIC)
    return int(moment[0] * _SECOND + moment[1])


def _port(address):
    # type: (bytes) -> int
    return int(address.rpartition(b":")[2], 16)


def _status(pid, thread):
    # type: (int, str) -> dict[bytes, bytes]
    lines = procfs.read("/proc/%d/task/%s/status" % (pid, thread)).splitlines()
    return dict((line.partition(b":")[0], line.partition(b":")[2].strip()) for line in lines)


def _sockets():
    # type: () -> dict[str, Any]
    """Describe the established connections, and say whether any of them is a caller's."""
    rows = procfs.rows(["tcp", "tcp6"])
    listening = set(_port(row[1]) for row in rows if row[3] == procfs.LISTENING)
    ticks, sockets = float(os.sysconf("SC_CLK_TCK")), {}
    for row in rows:
        if row[3] == _ESTABLISHED:
            timer, _, left = row[5].partition(b":")
            keepalive = int(left, 16) / ticks if timer == _KEEPALIVE else None
            sockets[_port(row[1])] = [int(row[4].partition(b":")[0], 16), keepalive]
    return {"sockets": sockets, "has_callers": bool(listening.intersection(sockets))}


class MovedClock(object):
    def __init__(self, path):
        # type: (Any) -> None
        size = _FIRST_SLOT + _SLOTS * _SLOT_SIZE
        with open(path if isinstance(path, str) else path.encode("utf-8"), "w+b") as file:
            os.fchmod(file.fileno(), 0o666)  # a service may become another user
            file.truncate(size)
            self._shared = mmap.mmap(file.fileno(), size)
        self.path = path
        self._command = 0
        self._beside = []  # type: list[int]
        self._pids = []  # type: list[int]
        self._listed = 0.0, b""
        self._sockets = 0.0, {}  # type: tuple[float, dict[str, Any]]

    def variables(self, library, given):
        # type: (str, dict[str, str]) -> dict[str, str]
        """Return the variables that make a command use this clock. The library is in the working folder."""
        if " " in library or ":" in library:  # LD_PRELOAD has no quoting
            library = "/proc/%d/cwd/%s" % (os.getpid(), os.path.basename(library))
        preloaded = " ".join([library, given.get("LD_PRELOAD", "")]).strip()
        return dict(given, LD_PRELOAD=preloaded, TLSLAB_CLOCK=self.path)

    def follow(self, command):
        # type: (int) -> None
        self._command = command

    def ignore(self, pid):
        # type: (int) -> None
        self._beside.append(pid)

    def _read(self, at):
        # type: (int) -> int
        return int(struct.unpack_from("q", self._shared, at)[0])

    def _write(self, at, value):
        # type: (int, int) -> None
        self._shared[at : at + 8] = struct.pack("q", value)  # one store: `pack_into` would clear it first

    def _now(self):
        # type: () -> int
        return _monotonic() + self._read(_OFFSET)

    def _deadlines(self):
        # type: () -> dict[int, tuple[int, int]]
        """Return, by owner, each deadline and the place of its slot."""
        content, found = self._shared[_FIRST_SLOT:], {}
        rest = content.lstrip(b"\0")
        while rest:
            at = (len(content) - len(rest)) // _SLOT_SIZE * _SLOT_SIZE
            owner, deadline = struct.unpack_from("qq", content, at)
            if owner and deadline:
                found[owner] = deadline, _FIRST_SLOT + at
            rest = content[at + _SLOT_SIZE :].lstrip(b"\0")
        return found

    def _processes(self):
        # type: () -> list[int]
        """Return the command's processes. They are listed again when any process has been started."""
        newest = procfs.read("/proc/loadavg").rpartition(b" ")[2]
        if newest != self._listed[1] or time.time() - self._listed[0] > _LISTED_FOR:
            others = set(procfs.with_descendants(self._beside)) if self._beside else set()
            self._pids = [pid for pid in procfs.with_descendants([os.getpid()])[1:] if pid not in others]
            self._listed = time.time(), newest
        return self._pids

    def ring_alarms(self):
        # type: () -> None
        for owner, (deadline, at) in self._deadlines().items():
            if owner < 0 and deadline <= self._now():
                interval = self._read(at + 16)
                self._write(at + 8, self._now() + interval if interval else 0)
                if -owner in self._processes():
                    try:
                        os.kill(-owner, signal.SIGALRM)
                    except OSError:
                        pass  # it has just ended

    def _scan(self, pids):
        # type: (list[int]) -> dict[int, tuple[int, Any]] | None
        """Return each thread's deadline, or 0 and how often it has slept. None if any of them is awake."""
        deadlines, now, found = self._deadlines(), self._now(), {}  # type: Any, int, dict[int, Any]
        for pid in pids:
            if -pid in deadlines:
                found[-pid] = deadlines[-pid][0], None
            for thread in procfs.entries("/proc/%d/task" % pid):
                status, deadline = _status(pid, thread), deadlines.get(int(thread), (0,))[0]
                if status.get(b"State", b"Z")[:1] in (b"R", b"D"):
                    return None
                if status.get(b"Name") != procfs.PROBES_THREAD:
                    found[int(thread)] = (
                        deadline,
                        None if deadline else status.get(b"voluntary_ctxt_switches"),
                    )
        return None if any(0 < deadline <= now for deadline, _ in found.values()) else found

    def _asleep(self, but=0):
        # type: (int) -> dict[int, tuple[int, Any]] | None
        """Scan twice, since one thread can wake another that has been looked at, and then sleep."""
        pids = [pid for pid in self._processes() if pid != but]
        first = self._scan(pids)
        return first if first is not None and first == self._scan(pids) else None

    def _with_sockets(self, oldest, **seen):
        # type: (float, **Any) -> dict[str, Any]
        if time.time() - self._sockets[0] >= oldest:  # reading them takes milliseconds
            self._sockets = time.time(), _sockets()
        return dict(self._sockets[1], processes=len(self._pids), **seen)

    def look(self, insists, oldest):
        # type: (bool, float) -> dict[str, Any] | None
        """Wait briefly for every thread to sleep. Then keep them so until `move`, and describe them.

        With `insists`, threads that never rest are described too, as having a timer that is due.
        What is said of the sockets may be `oldest` seconds old.
        """
        until = time.time() + _PATIENCE
        while time.time() < until:
            self.ring_alarms()
            self._write(_HELD, _EVERYONE)
            threads = self._asleep()
            if threads:
                deadlines = [deadline for deadline, _ in threads.values() if deadline]
                timer = max(0, min(deadlines) - self._now()) / 1e9 if deadlines else None
                return self._with_sockets(oldest, timer=timer, is_asleep=True)
            self._write(_HELD, 0)
            time.sleep(0.0003)
        return self._with_sockets(oldest, timer=0, is_asleep=False) if insists else None

    def move(self, seconds):
        # type: (float) -> None
        """Move the clock, and let the threads go on. After a long skip, workers wake before their master."""
        self._write(_OFFSET, self._read(_OFFSET) + int(seconds * _SECOND))
        if seconds > _LONG_SKIP and len(self._processes()) > 1:
            self._write(_HELD, self._command)
            until = time.time() + 1
            while time.time() < until and self._asleep(but=self._command) is None:
                time.sleep(0.001)
        self._write(_HELD, 0)

    def unmoved(self):
        # type: () -> list[str]
        """Name the processes that have a TCP connection, and whose clock cannot be moved."""
        inodes = set(inode for inode, _, listens in procfs.tcp_sockets() if not listens)
        name = os.path.basename(self.path).encode("ascii")
        pids = [pid for pid in self._processes() if inodes & procfs.sockets(pid)]
        others = [pid for pid in pids if name not in (procfs.read("/proc/%d/maps" % pid) or name)]
        return [procfs.read("/proc/%d/comm" % pid).strip().decode("utf-8", "replace") for pid in others]
