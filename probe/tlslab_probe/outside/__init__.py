"""The ports that the script binds, and what it reaches beside the lab's server, for the account.

Python 3.8 and later tell an audit hook. Earlier ones get the same calls from `wrappers`.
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

_said = {"holds": set(), "reached": set()}  # type: dict[str, set[str]]
_SANDBOX = os.path.realpath(os.path.dirname(PATH or "/dev/")) + os.sep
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


def _bound(_, address):
    # type: (Any, Any) -> None
    if isinstance(address, tuple) and address[1] and hasattr(address[0], "startswith"):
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
        if not address.startswith("\0") and os.path.realpath(address).startswith(_SANDBOX):
            return
    if address not in _settled:
        from tlslab_probe.outside import listeners

        whose = listeners.whose(address)
        if whose == listeners.ANOTHER:
            _say("reached", name)
        if whose != listeners.NOBODY:
            _settled.add(address)


HANDLERS = {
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
