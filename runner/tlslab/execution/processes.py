"""Reads another process's descendants, threads' CPU time and files from /proc."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

PROC = Path("/proc")


@dataclass(frozen=True)
class ThreadClock:
    running: int
    """Nanoseconds on a core, or in the queue for one."""
    is_asleep: bool


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _status(folder: Path) -> list[str]:
    """Return the fields of `stat` after the program's name: its state, then its parent."""
    return _text(folder / "stat").rpartition(")")[2].split()


def is_alive(pid: int) -> bool:
    return _status(PROC / str(pid))[:1] not in ([], ["Z"])


def family(pid: int) -> list[int]:
    """Return the process and all below it, without the caller and what the caller started."""
    parents = {int(entry.name): int(fields[1]) for entry in PROC.glob("[0-9]*") if (fields := _status(entry))}
    found = [pid]
    for parent in found:
        found += [child for child in parents if parents[child] == parent and child != os.getpid()]
    return found


def clocks(pid: int) -> dict[int, ThreadClock]:
    found = {}
    with contextlib.suppress(OSError):
        for folder in (PROC / str(pid) / "task").iterdir():
            if times := _text(folder / "schedstat").split():
                running = int(times[0]) + int(times[1])
                found[int(folder.name)] = ThreadClock(running, _status(folder)[:1] == ["S"])
    return found


def has_greenlets(pid: int) -> bool:
    return "greenlet" in _text(PROC / str(pid) / "maps")


def folder(pid: int) -> str:
    try:
        return os.readlink(PROC / str(pid) / "cwd")
    except OSError:
        return ""


def source(pid: int, path: str) -> list[str]:
    """Return the lines of a file as the process sees it, which may be from inside a container."""
    seen = PROC / str(pid) / ("root" if os.path.isabs(path) else "cwd") / path.lstrip("/")
    return _text(seen).split("\n") if os.path.isfile(seen) else []


def why_refused(pid: int) -> str:
    """Say why this process may not read the other's memory, and what to do."""
    status = _text(PROC / str(pid) / "status").splitlines()
    owners = [line.split()[1:3] for line in status if line.startswith("Uid:")]
    scope = _text(PROC / "sys/kernel/yama/ptrace_scope").strip()
    instead = "A service that is started by `tlslab doctor -- COMMAND` needs no such right."
    if scope == "3":
        return f"kernel.yama.ptrace_scope is 3, which forbids it until the next boot. {instead}"
    if os.geteuid() == 0:
        return f"this root lacks CAP_SYS_PTRACE. In Docker, add --cap-add SYS_PTRACE. {instead}"
    if owners and set(owners[0]) != {str(os.geteuid())}:
        return f"it belongs to user {owners[0][-1]}. Run this command with sudo. {instead}"
    if scope in ("1", "2"):
        return f"kernel.yama.ptrace_scope is {scope}. Run this command with sudo. {instead}"
    return f"it is not dumpable, or a security policy forbids ptrace. Run this command with sudo. {instead}"
