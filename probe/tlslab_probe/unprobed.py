"""Finds the Python processes of a run that have no probe, and sees whether they connect to anything.

This runs in the agent, which is the ancestor of them all. A process with a probe handles SIGURG, and
gets no further look. The runner decides, from the address space in each probe's `start` event.
"""

import os
import re
import signal

from tlslab_probe import procfs
from tlslab_probe.events import text, wall_clock
from tlslab_probe.type_names import Any  # noqa: F401

SCAN_INTERVAL = 0.015
"""Python takes longer than this to start and to import a client."""
CLOSE_INTERVAL = 0.0001
"""A request over loopback keeps its socket for a few times this long."""
CLOSE_SECONDS = 1.0
"""For how long a new process gets such looks. After that their number falls with its age."""
SCAN_LOAD, CLOSE_LOAD = 0.02, 0.25  # of one core
LONGEST_PAUSE = 0.2
MAX_REPORTED = 1000

_PYTHON = re.compile(r"(python|pypy)[\d.]*[a-z]*( \(deleted\))?$")


def _connections_begun():
    # type: () -> int
    """Return how many TCP connections have been begun in this network, by anyone."""
    lines = [line.split() for line in procfs.read("/proc/net/snmp").splitlines() if line.startswith(b"Tcp:")]
    return int(dict(zip(*lines)).get(b"ActiveOpens", 0)) if len(lines) == 2 else 0


def _sleeps(pid):
    # type: (int) -> int
    """Return how often the process's first thread has waited."""
    found = re.search(b"\nvoluntary_ctxt_switches:\\s*(\\d+)", procfs.read("/proc/%d/status" % pid))
    return int(found.group(1)) if found else -1


def _is_python(pid):
    # type: (int) -> bool
    """Check for an interpreter, or a program that embeds one, such as uWSGI."""
    program = os.path.basename(procfs.target("/proc/%d/exe" % pid))
    return bool(_PYTHON.match(program)) or b"/libpython" in procfs.read("/proc/%d/maps" % pid)


def _command(pid):
    # type: (int) -> list[str]
    """Return the command as far as its script or module. Later arguments may be secrets."""
    words = [text(word) for word in procfs.read("/proc/%d/cmdline" % pid).split(b"\0") if word]
    for index, word in enumerate(words[1:], 1):
        if not word.startswith("-") or re.match(r"-[a-zA-Z]*c$", word):
            return words[: index + 1]
    return words


class _Descendant(object):
    """One process, from its fork or its last exec."""

    def __init__(self, pid, address_space):
        # type: (int, int) -> None
        self.pid, self.address_space = pid, address_space
        self.born = self.next_check = wall_clock()
        self.has_probe = self.has_connected = self.listens = False
        self.command = None  # type: list[str] | None
        self.counts = []  # type: list[tuple[int, int]]
        self.settled = set()  # type: set[int]
        self.unsettled = set()  # type: set[int]

    @property
    def is_suspect(self):
        # type: () -> bool
        return self.command is not None and not (self.has_probe or self.has_connected)

    def identify(self, fields):
        # type: (list[bytes]) -> None
        now = wall_clock()
        self.has_probe = self.has_probe or procfs.catches(fields, signal.SIGURG)
        if self.command is None and not self.has_probe and now >= self.next_check:
            self.next_check = now + (now - self.born)  # a library may be loaded late
            command = _is_python(self.pid) and _command(self.pid)
            if command and not self._is_replaced():
                self.command = command
                self.settled = procfs.sockets(self.pid) & procfs.sockets(int(fields[1]))  # inherited

    def _is_replaced(self):
        # type: () -> bool
        """Check for an exec, after which what was just read may be of another program."""
        return procfs.address_space(procfs.main_thread(self.pid)) not in (0, self.address_space)

    def take_counts(self, begun):
        # type: (int) -> None
        """Note the counts of connections and waits. A socket that is seen next may predate the last ones."""
        if self.unsettled and begun != self.counts[-1][0]:  # one may have connected since it was first seen
            self._settle()
        self.counts = self.counts[-1:] + [(begun, _sleeps(self.pid))]

    def look(self):
        # type: () -> None
        """Look for a TCP connection of its own making. The tables are slow, so only a new socket counts."""
        held = procfs.sockets(self.pid)
        new = held - self.settled - self.unsettled
        if new and not self._is_replaced():
            local = set(int(row[6]) for row in procfs.rows(["unix"]) if row[6:] and row[6].isdigit())
            self.settled = (self.settled | local) & held
            self.unsettled |= new - local
        if self.unsettled and (new or self.unsettled - held):
            self._settle()

    def _settle(self):
        # type: () -> None
        table = procfs.tcp_sockets()
        served = set(port for _, port, listens in table if listens)
        for inode, port, listens in table:
            if inode in self.unsettled:
                self.unsettled.remove(inode)
                self.settled.add(inode)
                self.listens = self.listens or listens
                self.has_connected = self.has_connected or port not in served
        gone = self.unsettled - procfs.sockets(self.pid)
        self.unsettled -= gone
        # One may be gone before the table is read. Unlike the socket with which urllib3 tests for IPv6,
        # a connection is counted by the kernel, and its process waits for the answer.
        begun, sleeps = self.counts[0]
        if gone and not self.listens and _connections_begun() != begun:
            self.has_connected = self.has_connected or _sleeps(self.pid) != sleeps


class ProcessScanner(object):
    """Follows the descendants of this process. Call `step` again after the seconds that it returns."""

    def __init__(self):
        # type: () -> None
        self._descendants = {}  # type: dict[int, _Descendant]
        self._unrelated = set(procfs.pids())
        self._found = []  # type: list[_Descendant]
        self._last_pid = b""
        self._next_scan = self._next_look = 0.0
        self._scan_costs = [0.0] * 5

    def ignore(self, pid):
        # type: (int) -> None
        self._unrelated.add(pid)

    def step(self):
        # type: () -> float
        began = wall_clock()
        if began >= self._next_scan:
            self._scan()
            # The least of the last costs, so that a wait for a core does not open a gap.
            self._scan_costs = self._scan_costs[1:] + [wall_clock() - began]
            pause = max(SCAN_INTERVAL, min(self._scan_costs) / SCAN_LOAD)
            self._next_scan = wall_clock() + min(LONGEST_PAUSE, pause)
        suspects = self._suspects()
        if suspects and wall_clock() >= self._next_look:
            self._look_at(suspects)
        return max(0.0, min(self._next_scan, self._next_look if suspects else self._next_scan) - wall_clock())

    def _look_at(self, suspects):
        # type: (list[_Descendant]) -> None
        began = wall_clock()
        for process in suspects:
            process.look()
        now = wall_clock()
        age = now - max(process.born for process in suspects)
        pause = max(CLOSE_INTERVAL, (now - began) / CLOSE_LOAD - (now - began))
        self._next_look = now + min(SCAN_INTERVAL, pause * max(1, age / CLOSE_SECONDS))

    def _scan(self):
        # type: () -> None
        last_pid = procfs.read("/proc/loadavg").rpartition(b" ")[2]
        if last_pid != self._last_pid or last_pid.strip() == b"0":  # a system that does not say
            self._last_pid = last_pid
            self._adopt(set(procfs.pids()))
        for pid, process in list(self._descendants.items()):
            fields = procfs.main_thread(pid)
            address_space = procfs.address_space(fields)
            if fields[:1] in ([], [b"Z"]):
                self._retire(self._descendants.pop(pid))
                self._unrelated.add(pid)
            elif address_space:
                if address_space != process.address_space:
                    self._retire(process)
                    process = self._descendants[pid] = _Descendant(pid, address_space)
                process.identify(fields)
        suspects = self._suspects()
        begun = _connections_begun() if suspects else 0
        for process in suspects:
            process.take_counts(begun)

    def _suspects(self):
        # type: () -> list[_Descendant]
        return [process for process in self._descendants.values() if process.is_suspect]

    def _adopt(self, alive):
        # type: (set[int]) -> None
        self._unrelated &= alive
        stats = [(pid, procfs.main_thread(pid)) for pid in alive - self._unrelated - set(self._descendants)]
        parents = dict((pid, int(fields[1])) for pid, fields in stats if fields)
        own = [os.getpid()] + list(self._descendants)
        for parent in own:
            for pid in [pid for pid in parents if parents[pid] == parent]:
                self._descendants[pid] = _Descendant(pid, 0)
                own.append(pid)
        # One whose parent has just ended is about to be this process's own.
        settled = self._unrelated | set(parents) | set([0])
        strangers = set(parents) - set(self._descendants)
        self._unrelated.update(pid for pid in strangers if parents[pid] in settled)

    def _retire(self, process):
        # type: (_Descendant) -> None
        if process.is_suspect:
            process.look()
        if process.command is not None and not process.has_probe and len(self._found) < MAX_REPORTED:
            self._found.append(process)

    def events(self):
        # type: () -> list[dict[str, Any]]
        """End the search, and return an event for each Python process in which no probe was seen."""
        while self._descendants:
            self._retire(self._descendants.popitem()[1])
        return [
            {
                "kind": "unprobed",
                "pid": process.pid,
                "address_space": process.address_space,
                "command": process.command,
                "has_connected": process.has_connected,
            }
            for process in self._found
        ]
