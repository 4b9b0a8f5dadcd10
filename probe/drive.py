"""Runs the user's own client beside a service, in its network. Python 2.6 and later.

    drive.py wait PID    until the service is up: it listens, or it is a worker and has gone quiet
    drive.py send PID    runs the driver
    drive.py soak PID ROUNDS SECONDS   runs it again, for so many rounds for each of the service's workers
    drive.py rest PID    until the service has been quiet for a while, as a worker is once its jobs are done

The service is PID and the processes below it. The plan is JSON on standard input, with the `command`, its
`env` and `cwd`, and the loopback `ports` that it names. What happens is reported as events.
"""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time

from tlslab_probe import exchanges, procfs, running_queries, service
from tlslab_probe.events import cpu_clock, emit, wall_clock
from tlslab_probe.service_processes import (
    LONGEST_FINISH,
    LONGEST_SETTLING,
    POLL,
    Activity,
    cpu_seconds,
    ports_of,
    processes,
    soak,
)
from tlslab_probe.type_names import Any  # noqa: F401

WORKER_SECONDS = 1.5
"""A service that has no port and is quiet for so long waits for work. Celery pauses for 1 s as it starts."""
REST_SECONDS = 0.5
LONGEST_NAP, LONGEST_LOCK, MOST_WAKINGS = 5.0, 1.5, 4
ASLEEP, AT_A_LOCK = b"nanosleep", b"futex"
"""Words of the kernel's functions in which a thread waits."""
POLLS = 5
"""The exit status of a rest beside a worker that wakes by itself."""
AWAITS_A_QUERY = 4
"""The exit status of a rest that was none, since PostgreSQL was still at work."""
LOOK, LONGEST_LOOK = 0.01, 0.05
"""The pause between looks grows with their CPU time, but stays well below the server's shortest delay."""
OUTPUT_HEAD, OUTPUT_TAIL = 768 * 1024, 256 * 1024
MOST_REPORTED = 10000


def _native(text):
    # type: (Any) -> Any
    return text.encode("utf-8") if sys.version_info[0] == 2 else text


def _sleepers(pids, wait=ASLEEP):
    # type: (list[int], bytes) -> set[tuple[int, bytes]]
    """Return each process whose main thread is in that kind of wait, with how often it has waited."""
    asleep = [pid for pid in pids if wait in procfs.read("/proc/%d/wchan" % pid)]
    statuses = [(pid, procfs.read("/proc/%d/status" % pid)) for pid in asleep]
    return set((pid, b"".join(re.findall(b"\nvoluntary_ctxt.*", status))) for pid, status in statuses)


def wait(plan, root):
    # type: (Any, int) -> None
    """Wait for a port, or else for a quiet time. That is longer if the driver names a port, or in a sleep."""
    activity, sleepers = Activity(root), set()  # type: Activity, set[tuple[int, bytes]]
    naps = set()  # type: set[tuple[int, bytes]]
    while True:
        activity.poll()
        ports = ports_of(activity.pids) if activity.quiet_polls % 4 == 0 else []
        if set(ports) & set(plan["ports"]) or (ports and not plan["ports"]):
            break
        if activity.quiet_seconds < WORKER_SECONDS / 2:
            sleepers = _sleepers(activity.pids)
        elif activity.quiet_seconds >= WORKER_SECONDS:
            asleep = sleepers & _sleepers(activity.pids)
            naps |= asleep
            is_polling = len(naps) > len(set(pid for pid, _ in naps))  # it has woken, only to sleep again
            is_starting = plan["ports"] or (asleep and not is_polling)
            if not is_starting or activity.quiet_seconds >= LONGEST_SETTLING:
                break
    emit("listens")
    activity.settle(LONGEST_SETTLING)


def _output_of(file):
    # type: (Any) -> str
    size = os.fstat(file.fileno()).st_size
    file.seek(0)
    data = file.read(OUTPUT_HEAD)
    file.seek(max(len(data), size - OUTPUT_TAIL))
    return (data + file.read()).decode("utf-8", "replace")  # type: ignore[no-any-return]


def _follow(driver, ports):
    # type: (Any, list[int]) -> exchanges.Waits
    """Wait for the driver, and time its requests.

    Its connections to anything else are reported as they open, since a gate run is stopped before its end.
    """
    waits, known = exchanges.Waits(), set()  # type: exchanges.Waits, set[int]
    while driver.poll() is None:
        began, found = cpu_clock(), exchanges.connections()
        waits.look([one for one in found if one.port in ports])
        new = [
            one for one in found if one.inode not in known and not set([one.port, one.far_port]) & set(ports)
        ]
        if new:
            own = set(inode for pid in procfs.with_descendants([driver.pid]) for inode in procfs.sockets(pid))
            elsewhere = [[one.port, one.far_port] for one in new if one.inode in own]
            if elsewhere and len(known) < MOST_REPORTED:
                emit("driver-connects", ports=elsewhere)
            known.update(one.inode for one in new)
        time.sleep(min(LONGEST_LOOK, max(LOOK, 4 * (cpu_clock() - began))))
    waits.look([one for one in exchanges.connections() if one.port in ports])
    return waits


def _drive(plan, ports, is_first):
    # type: (Any, list[int], bool) -> bool
    """Run the driver once, and return whether it succeeded. A later round is reported only if it failed."""
    output = tempfile.TemporaryFile()
    with open(os.devnull) as nothing:
        driver = subprocess.Popen(
            ["/bin/sh", "-c", _native(plan["command"])],
            env=dict((_native(name), _native(value)) for name, value in plan["env"].items()),
            cwd=_native(plan["cwd"]),
            stdin=nothing,
            stdout=output,
            stderr=output,
            close_fds=True,
            preexec_fn=os.setsid,
        )
    waits = _follow(driver, ports)
    try:
        os.killpg(driver.pid, signal.SIGKILL)
    except OSError:
        pass  # it left nothing running
    if is_first or driver.returncode:
        emit(
            "driver",
            status=driver.returncode,
            output=_output_of(output),
            ports=ports,
            waits=waits.seconds[:MOST_REPORTED],
            most_at_once=waits.most_at_once,
        )
    output.close()
    return not driver.returncode


def send(plan, root):
    # type: (Any, int) -> None
    ports = ports_of(processes(root))
    emit("load-start")
    service.mark(service.LOADED)
    cpu, began = cpu_seconds(root), wall_clock()
    _drive(plan, ports, True)
    seconds = wall_clock() - began
    Activity(root).settle(LONGEST_FINISH)  # an error is logged after its answer
    emit("work", seconds=seconds, cpu_seconds=max(0.0, cpu_seconds(root) - cpu))


def send_again(plan, root, rounds, seconds):
    # type: (Any, int, str, str) -> None
    ports = ports_of(processes(root))
    soak(root, lambda: _drive(plan, ports, False), int(rounds), float(seconds))


def _has_woken(pids, wait, patience):
    # type: (list[int], bytes, float) -> bool
    """Wait for a process to leave that kind of wait. Return False if none is in one, or none does."""
    sleepers, deadline = _sleepers(pids, wait), wall_clock() + patience
    while sleepers and wall_clock() < deadline:
        time.sleep(POLL)
        if sleepers - _sleepers(pids, wait):
            return True
    return False


def _see_it_poll(activity):
    # type: (Activity) -> bool
    """Let a worker that waits for a sleep or its threads look for its next job. Return whether one woke."""
    has_slept = False
    for wakings in range(MOST_WAKINGS):
        if _has_woken(activity.pids, AT_A_LOCK, LONGEST_LOCK):
            has_slept = False
        elif not has_slept and _has_woken(activity.pids, ASLEEP, LONGEST_NAP):
            has_slept = True
        else:
            return wakings > 0
        activity.settle(LONGEST_FINISH, int(REST_SECONDS / POLL))
    return True


def rest(plan, root):
    # type: (Any, int) -> None
    """Wait for a quiet time. PostgreSQL is asked at both ends, as one look may fall between queries."""
    was_at_work = any(map(running_queries.has_any, plan["postgres"]))
    activity = Activity(root)
    activity.settle(LONGEST_FINISH, int(REST_SECONDS / POLL))
    polls = not ports_of(activity.pids) and _see_it_poll(activity)
    if was_at_work or any(map(running_queries.has_any, plan["postgres"])):
        sys.exit(AWAITS_A_QUERY)
    if polls:
        sys.exit(POLLS)


if __name__ == "__main__":
    steps = {"wait": wait, "send": send, "soak": send_again, "rest": rest}  # type: dict[str, Any]
    steps[sys.argv[1]](json.load(sys.stdin), int(sys.argv[2]), *sys.argv[3:])
