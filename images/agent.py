"""Starts, signals and reaps commands inside a sandbox, on either backend. Python 2.6 and later.

It reads one JSON request a line and writes one JSON message a line:

    {"trust": PEM, "bundles": [[source, copy], ...]}
        -> {"trusted": true}
    {"probe": folder, "files": how many open files the next command wants}
        -> nothing, but that command's events will also tell of Pythons that had no probe
    {"list_files": the plan of a `Listing`}, after "probe"
        -> nothing
    {"run": [argv], "env": {...}, "cwd": ..., "events": path, "witness": [script, arg...] or null,
     "clock": the path of clock.so, after "probe", or null}
        -> {"output": text}..., {"events": text}..., {"exit": {...}}
    {"look": the arguments of `MovedClock.look`}, while a command with a clock runs
        -> {"clock": what that returns}
    {"move": seconds, "is_last": whether to tell of the processes whose clock has not moved}, after that
    {"signal": "SIGTERM", "group": true}
    {"beside": [script, step, arg...], "env": {...}, "plan": its input}, while a command runs
        -> {"beside": its exit status}
    {"written": [[path, its earlier size, its earlier last bytes], ...] of files that were not listed}
        -> {"written": a text for each file that has changed since "list_files", or null}
    {"changed": [folder, ...], "but": a folder whose own time does not count}
        -> {"changed": whether anything in them was written since the CA was trusted, or IPC objects remain}

When a command ends, so does every process that it left. When the input ends, because the runner
is done or dead, so does the command.
"""

import codecs
import errno
import json
import os
import resource
import select
import signal
import subprocess
import sys
import time

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

OUTPUT_HEAD = 768 * 1024
OUTPUT_TAIL = 256 * 1024
EVENTS_LIMIT = 64 * 1024 * 1024
USUAL_OPEN_FILES = 10240  # not all that is allowed: Python 2 closes each in turn when it starts a child
PR_SET_CHILD_SUBREAPER = 36
SIGNAL_NAMES = dict((getattr(signal, name), name) for name in reversed(dir(signal)) if name.isalpha())


def send(**message):
    # type: (**Any) -> None
    data = (json.dumps(message) + "\n").encode("ascii")
    while data:
        data = data[os.write(1, data) :]


def native(text):
    # type: (Any) -> Any
    return text.encode("utf-8") if sys.version_info[0] == 2 else text


class Requests(object):
    """Standard input as JSON lines, without the buffering that would hide one from select()."""

    def __init__(self):
        # type: () -> None
        self.pending = b""

    def ready(self):
        # type: () -> bool
        return b"\n" in self.pending

    def take(self):
        # type: () -> Any
        parts = [self.pending]
        while b"\n" not in parts[-1]:
            parts.append(os.read(0, 65536))
            if not parts[-1]:
                raise EOFError
        line, self.pending = b"".join(parts).split(b"\n", 1)
        return json.loads(line.decode("ascii"))


class Output(object):
    """Passes the start of the output on as it comes, and keeps only the end of a flood."""

    def __init__(self, descriptor):
        # type: (int) -> None
        self.descriptor = descriptor
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.size = 0
        self.tail = b""

    def read(self):
        # type: () -> bool
        data = os.read(self.descriptor, 65536)
        room = max(0, OUTPUT_HEAD - self.size)
        self.size += len(data)
        if data[:room]:
            send(output=self.decoder.decode(data[:room]))
        self.tail = (self.tail + data[room:])[-OUTPUT_TAIL:]
        if self.size > 64 * OUTPUT_HEAD:
            time.sleep(0.001)  # an endless flood must not take a core from other cells
        return bool(data)

    def finish(self):
        # type: () -> None
        while select.select([self.descriptor], [], [], 0)[0] and self.read():
            pass
        dropped = self.size - OUTPUT_HEAD - len(self.tail)
        if dropped > 0:
            send(output="\n[tlslab: %d bytes of output left out]\n" % dropped)
        if self.tail:
            send(output=self.decoder.decode(self.tail, True))


def adopt_orphans():
    # type: () -> None
    """Become the parent of whatever a command leaves, daemons included."""
    if sys.platform.startswith("linux") and os.getpid() != 1:
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def children():
    # type: () -> list[int]
    found = []
    for name in os.listdir("/proc") if os.path.isdir("/proc") else []:
        try:
            if name.isdigit():
                with open("/proc/%s/stat" % name, "rb") as stat:
                    if int(stat.read().rsplit(b")", 1)[1].split()[1]) == os.getpid():
                        found.append(int(name))
        except (EnvironmentError, IndexError):
            pass  # it ended meanwhile
    return found


def kill(pid, number):
    # type: (int, int) -> None
    try:
        os.kill(pid, number)
    except OSError:
        pass  # already gone


def end_everything(group):
    # type: (int) -> None
    kill(-group, signal.SIGKILL)
    while True:
        try:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for pid in children():
                    kill(pid, signal.SIGKILL)
                time.sleep(0.005)
        except OSError:
            return


def enter_session():
    # type: () -> None
    os.setsid()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job inherits it as ignored


def variables_of(request):
    # type: (Any) -> dict[str, str]
    return dict((native(name), native(value)) for name, value in request["env"].items())


def start_beside(request):
    # type: (Any) -> Any
    """Start a script of the lab's on this Python. It is given this process's id, after its first argument."""
    words = [native(word) for word in request["beside"]]
    command = [sys.executable, "-S", "-B"] + words[:2] + [str(os.getpid())] + words[2:]
    variables = dict(os.environ, **variables_of(request))
    for name in [name for name in variables if name.startswith("PYTHON") and sys.flags.ignore_environment]:
        del variables[name]
    with open(os.devnull, "r+") as nothing:
        process = subprocess.Popen(
            command, env=variables, stdin=subprocess.PIPE, stdout=nothing, close_fds=True
        )  # type: Any
    process.stdin.write(json.dumps(request["plan"]).encode("ascii"))
    process.stdin.close()
    return process


def start_witness(words):
    # type: (list[Any]) -> Any
    """Start a script of the lab's that prints a line when it is ready, and events when its input ends."""
    command = [sys.executable, "-SBE" if sys.flags.ignore_environment else "-SB"] + list(map(native, words))
    witness = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, close_fds=True)  # type: Any
    os.read(witness.stdout.fileno(), 1)
    return witness


def obey_clock(request, clock):
    # type: (Any, Any) -> None
    if "look" in request:
        send(clock=clock.look(*request["look"]))
        return
    clock.move(request["move"])
    if request["is_last"]:
        send(events=json.dumps({"kind": "unmoved", "programs": clock.unmoved()}) + "\n")


def obey(request, pid, beside, search, clock):
    # type: (Any, int, list[Any], Any, Any) -> None
    """Carry out a request that comes while a command runs."""
    if "look" in request or "move" in request:
        obey_clock(request, clock)
        return
    if "beside" in request:
        beside.append(start_beside(request))
        for watcher in filter(None, [search, clock]):
            watcher.ignore(beside[-1].pid)
        return
    for process in beside:  # or it would report the end of the service as the service's answer
        kill(process.pid, signal.SIGKILL)
    kill(-pid if request["group"] else pid, getattr(signal, request["signal"]))


def supervise(pid, output, requests, wakeup, beside, search, clock):
    # type: (int, Output, Requests, int, list[Any], Any, Any) -> tuple[int, Any]
    sources = [0, wakeup, output.descriptor]
    while True:
        ended, status, usage = os.wait4(pid, os.WNOHANG)
        if ended:
            return status, usage
        if beside and beside[0].poll() is not None:
            send(beside=beside.pop().returncode)
        pause = search.step() if search else 0.2
        try:
            readable = [0] if requests.ready() else select.select(sources, [], [], pause)[0]
        except select.error as error:
            if error.args[0] != errno.EINTR:
                raise
            continue
        if wakeup in readable:
            os.read(wakeup, 4096)
        if output.descriptor in readable and not output.read():
            sources.remove(output.descriptor)
        if 0 in readable:
            obey(requests.take(), pid, beside, search, clock)


def send_events(path):
    # type: (str) -> None
    if not os.path.exists(path):
        return
    with open(path, "rb") as events:
        while events.tell() < EVENTS_LIMIT:
            lines = events.readlines(65536)
            if not lines:
                break
            send(events=b"".join(lines).decode("utf-8", "replace"))
    folder, name = os.path.split(path)
    for entry in os.listdir(folder):
        if entry.partition(".")[0] == name:  # with the marks of a load
            os.unlink(os.path.join(folder, entry))


def trust(authority, bundles):
    # type: (str, list[list[Any]]) -> None
    """Write each copy as its source and the lab's CA. A new file, so that no link shares the change."""
    for source, copy in bundles:
        certificates = b""
        if source:
            with open(native(source), "rb") as original:
                certificates = original.read() + b"\n"
        if source == copy and authority.encode("ascii") in certificates:
            continue  # an earlier run had these files
        if os.path.lexists(native(copy)):
            os.unlink(native(copy))  # not a rename over it, which makes ext4 write the new one to the disk
        with open(native(copy), "wb") as new:
            new.write(certificates + authority.encode("ascii"))


def has_changed(folder, since, but):
    # type: (str, float, str) -> bool
    """Check whether anything in a folder was written after `since`, without crossing file systems.

    A folder's time changes when an entry comes or goes. That of `but` is ignored, though not its entries'.
    """
    for parent, folders, names in os.walk(folder):
        own = os.lstat(os.path.join(parent, os.curdir))
        folders[:] = [name for name in folders if os.lstat(os.path.join(parent, name)).st_dev == own.st_dev]
        if parent != but and own.st_mtime > since:
            return True
        if any(os.lstat(os.path.join(parent, name)).st_mtime > since for name in names):
            return True
    return False


def has_ipc_objects():
    # type: () -> bool
    """Check for System V's shared memory, semaphores and queues, which outlive their processes."""
    for table in filter(os.path.exists, ["/proc/sysvipc/" + kind for kind in ("shm", "sem", "msg")]):
        with open(table) as rows:
            if rows.readlines()[1:]:
                return True
    return False


def allow_open_files(wanted):
    # type: (int) -> None
    """Set the limit that commands inherit, as far as the system allows."""
    hard, wanted = resource.getrlimit(resource.RLIMIT_NOFILE)[1], max(wanted, USUAL_OPEN_FILES)
    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(hard, wanted), hard))


def search_for_unprobed(probe):
    # type: (str) -> Any
    sys.dont_write_bytecode = True
    if native(probe) not in sys.path:
        sys.path.append(native(probe))
    from tlslab_probe import unprobed

    return unprobed.ProcessScanner()


def start_clock(request):
    # type: (Any) -> Any
    """Make the clock of a command, and give the command the variables for it."""
    from tlslab_probe.moved_clock import MovedClock

    clock = MovedClock(request["events"] + ".clock")
    request["env"] = clock.variables(request["clock"], request["env"])
    return clock


def list_files(plan):
    # type: (Any) -> Any
    from tlslab_probe.written.listing import Listing

    return Listing(plan)


def written_since(listing, others):
    # type: (Any, list[Any]) -> Any
    try:
        return listing.written(others)
    except Exception:  # the run counts all the same, and a traceback could quote a file
        return None


def run(request, requests, wakeup, search):
    # type: (Any, Requests, int, Any) -> None
    witness = request.get("witness") and start_witness(request["witness"])
    clock = request.get("clock") and start_clock(request)
    for watcher in filter(None, [search, clock] if witness else []):
        watcher.ignore(witness.pid)
    started = time.time()
    reader, writer = os.pipe()
    try:
        with open(os.devnull) as nothing:
            child = subprocess.Popen(
                [native(word) for word in request["run"]],
                env=variables_of(request),
                cwd=native(request["cwd"]),
                stdin=nothing,
                stdout=writer,
                stderr=writer,
                close_fds=True,
                preexec_fn=enter_session,
            )
    except OSError as error:
        os.close(reader)
        send(failed="%s: %s" % (request["run"][0], error.strerror))
        return
    finally:
        os.close(writer)
    output = Output(reader)
    if clock:
        clock.follow(child.pid)
    beside = []  # type: list[Any]
    try:
        status, usage = supervise(child.pid, output, requests, wakeup, beside, search, clock)
        seconds = time.time() - started
        if witness:
            send(events=witness.communicate()[0].decode("ascii"))
    finally:
        for process in beside:
            kill(process.pid, signal.SIGKILL)
            process.wait()
        end_everything(child.pid)
        child.returncode = 0  # reaped above; Popen must not wait for it again
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    output.finish()
    os.close(reader)
    send_events(native(request["events"]))
    if search:
        send(events="".join(json.dumps(event) + "\n" for event in search.events()))
    ending = {
        "pid": child.pid,
        "status": os.WEXITSTATUS(status) if os.WIFEXITED(status) else None,
        "signal": SIGNAL_NAMES.get(os.WTERMSIG(status), "a signal") if os.WIFSIGNALED(status) else None,
        "seconds": seconds,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
    }
    send(exit=ending)


def main():
    # type: () -> None
    adopt_orphans()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    allow_open_files(USUAL_OPEN_FILES)
    wakeup, alarm = os.pipe()
    requests = Requests()
    laid_out, search, listing = 0.0, None, None
    send(ready=True)
    try:
        while True:
            request = requests.take()
            if "trust" in request:
                trust(request["trust"], request["bundles"])
                laid_out = time.time()
                send(trusted=True)
            elif "changed" in request:
                folders, but = map(native, request["changed"]), native(request.get("but") or "")
                send(changed=has_ipc_objects() or any(has_changed(each, laid_out, but) for each in folders))
            elif "probe" in request:
                search = search_for_unprobed(request["probe"])
                allow_open_files(request["files"])
            elif "list_files" in request:
                listing = list_files(request["list_files"])
            elif "written" in request:
                send(written=written_since(listing, request["written"]))
            elif "run" in request:  # a signal that arrives after its command ended is dropped
                signal.signal(signal.SIGCHLD, lambda *_: os.write(alarm, b"."))
                signal.siginterrupt(signal.SIGCHLD, False)
                run(request, requests, wakeup, search)
                search = None
    except EOFError:
        pass
    except EnvironmentError as error:
        if error.errno != errno.EPIPE:
            send(failed=str(error))


if __name__ == "__main__":
    main()
    os._exit(0)  # nothing is buffered, and Python's tidying up only delays the runner
