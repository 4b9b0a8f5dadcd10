"""What the script does outside its sandbox: the ports and paths that it holds, and what it reaches.

The runner repeats a script many times, and side by side, only if it does neither. Python 3.8 and later
tell an audit hook. Earlier ones get the same calls from `wrappers`.
"""

import os
import sys

from tlslab_probe import failures, lab_server
from tlslab_probe.events import PATH, emit, text
from tlslab_probe.hooks import after_import
from tlslab_probe.outside import descriptors

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

MAX_REPORTED = 20  # of each kind
DNS_PORT = 53
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
UNSHARED = ("/dev/", "/proc/", "/sys/")

_said = {"holds": set(), "reached": set()}  # type: dict[str, set[str]]
_own_paths = set([os.path.realpath(os.path.dirname(PATH or "/dev/"))])
_settled = set()  # type: set[Any]
_bound_ports = set()  # type: set[int]


def _say(kind, what):
    # type: (str, Any) -> None
    what = text(what).replace("\0", "@")
    if what not in _said[kind] and len(_said[kind]) < MAX_REPORTED:
        _said[kind].add(what)
        emit(kind, what=what)


def _native(path):
    # type: (Any) -> Any
    return os.fsdecode(path) if sys.version_info[0] > 2 else path


def _is_own(path):
    # type: (str) -> bool
    while path not in _own_paths:
        path, name = os.path.split(path)
        if not name:
            return False
    return True


def _is_named_by_tempfile():
    # type: () -> bool
    frame = sys._getframe()  # type: Any
    while frame is not None and frame.f_globals.get("__name__") != "tempfile":
        frame = frame.f_back
    return frame is not None


def _wrote(path):
    # type: (Any) -> None
    if isinstance(path, int) or path is PATH:
        return
    path = _native(path)
    if "__pycache__" in path or (path.startswith(UNSHARED) and not path.startswith("/dev/shm/")):
        return
    path = os.path.realpath(path)
    if _is_own(path):
        return
    if not _is_named_by_tempfile():
        _say("holds", path)
    elif not os.path.isdir(path):  # tempfile also opens the folder that it was given
        _own_paths.add(path)


def _opened(path, _, flags):
    # type: (Any, Any, int) -> None
    if flags & WRITING:
        _wrote(path)


def _locked(file, *_):
    # type: (Any, *Any) -> None
    path = os.readlink("/proc/self/fd/%d" % (file if isinstance(file, int) else file.fileno()))
    if path.startswith("/") and not path.endswith(" (deleted)"):
        _wrote(path)


def _database(path, *_):
    # type: (Any, *Any) -> None
    if _native(path) and not _native(path).startswith((":memory:", "file:")):
        _wrote(path)


def _bound(_, address):
    # type: (Any, Any) -> None
    if not isinstance(address, tuple):
        if _native(address).startswith("\0"):
            _say("holds", address)
        elif address:
            _wrote(address)
    elif address[1] and hasattr(address[0], "startswith"):
        _bound_ports.add(address[1])
        _say("holds", "port %d" % address[1])


def _contacted(_, address):
    # type: (Any, Any) -> None
    if isinstance(address, tuple):
        address = host, port = text(address[0]), int(address[1])
        if port == DNS_PORT or lab_server.is_at(host, port):
            return
        name = ("[%s]:%d" if ":" in host else "%s:%d") % address
    elif address is None:  # sendmsg on a connected socket
        return
    else:
        name = address = _native(address)
        if not address.startswith("\0") and _is_own(os.path.realpath(address)):
            return
    if address not in _settled:
        from tlslab_probe.outside import listeners

        whose = listeners.whose(address)
        if whose == listeners.ANOTHER:
            _say("reached", name)
        if whose != listeners.NOBODY:
            _settled.add(address)


HANDLERS = {
    "open": _opened,
    "os.mkdir": lambda path, *_: _wrote(path),
    "os.rename": lambda _, path, *rest: _wrote(path),
    "os.link": lambda _, path, *rest: _wrote(path),
    "os.symlink": lambda _, path, *rest: _wrote(path),
    "fcntl.flock": _locked,
    "fcntl.lockf": _locked,
    "sqlite3.connect": _database,
    "socket.bind": _bound,
    "socket.connect": _contacted,
    "socket.sendto": _contacted,
    "socket.sendmsg": _contacted,
}  # type: dict[str, Any]


def audit(event, args, handlers=HANDLERS):
    # type: (str, Any, dict[str, Any]) -> None
    """Take an audit event. `handlers` is an argument so that it outlives the module's globals."""
    if event in handlers:
        try:
            handlers[event](*args)
        except Exception:
            pass  # arguments that the call itself is about to refuse


def check_open_sockets():
    # type: () -> None
    """Look at the connections that are open now, since C code such as a database driver tells no hook."""
    try:
        for peer in descriptors.peers(_bound_ports):
            audit("socket.connect", (None, peer))
    except EnvironmentError:
        pass  # out of descriptors


def _watch_uvloop(module):
    # type: (Any) -> None
    from tlslab_probe.outside import libuv

    libuv.watch(module.Loop)


def install():
    # type: () -> None
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(audit)
    else:
        from tlslab_probe.outside import wrappers

        wrappers.install()
    after_import("uvloop", _watch_uvloop)
    failures.before_first_request.append(check_open_sockets)
