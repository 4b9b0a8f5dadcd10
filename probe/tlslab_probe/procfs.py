"""Reads /proc. A process may end at any moment, and what it had then reads as empty."""

import os

MYPY = False
if MYPY:
    from typing import Iterable  # noqa: F401

LISTENING = b"0A"
_START_OF_STACK = 25


def read(path):
    # type: (str) -> bytes
    try:
        with open(path, "rb", 0) as file:
            return file.read()
    except EnvironmentError:
        return b""


def entries(folder):
    # type: (str) -> list[str]
    try:
        return os.listdir(folder)
    except OSError:
        return []


def target(link):
    # type: (str) -> str
    try:
        return os.readlink(link)
    except OSError:
        return ""


def pids():
    # type: () -> list[int]
    return [int(name) for name in entries("/proc") if name.isdigit()]


def stat(folder):
    # type: (str) -> list[bytes]
    """Return the fields after the program's name: its state, its parent, and so on."""
    return read(folder + "/stat").rpartition(b")")[2].split()


def main_thread(pid):
    # type: (int) -> list[bytes]
    """Return the `stat` of a process's first thread. That of the process adds up all of its threads."""
    return stat("/proc/%d/task/%d" % (pid, pid))


def address_space(fields):
    # type: (list[bytes]) -> int
    """Return a number, from `stat`, that a fork keeps and an exec changes. It is 0 if it cannot be had."""
    return int(fields[_START_OF_STACK]) if len(fields) > _START_OF_STACK else 0


def sockets(pid):
    # type: (int) -> set[int]
    """Return the inodes of a process's sockets."""
    links = [target("/proc/%d/fd/%s" % (pid, name)) for name in entries("/proc/%d/fd" % pid)]
    return set(int(link[8:-1]) for link in links if link.startswith("socket:["))


def rows(tables):
    # type: (Iterable[str]) -> list[list[bytes]]
    return [row.split() for table in tables for row in read("/proc/net/" + table).splitlines()[1:]]


def tcp_sockets():
    # type: () -> list[tuple[int, int, bool]]
    """Return the inode and local port of each TCP socket that listens or connects, and whether it listens."""
    return [
        (int(row[9]), int(row[1].rpartition(b":")[2], 16), row[3] == LISTENING)
        for row in rows(["tcp", "tcp6"])
    ]
