"""The audit hook, which reports each port that is bound and each address that is reached."""

import os
import sys

from tlslab_probe import lab_server
from tlslab_probe.events import PATH, emit, text
from tlslab_probe.outside import descriptors, wanted
from tlslab_probe.type_names import Any  # noqa: F401

MAX_REPORTED = 20  # of each kind
DNS_PORT = 53
STREAM = 1  # socket.SOCK_STREAM

_reported = {"holds": set(), "reached": set()}  # type: dict[str, set[str]]
_SANDBOX = os.path.realpath(os.path.dirname(PATH or "/dev/")) + os.sep
_settled = set()  # type: set[Any]
_bound_ports = set()  # type: set[int]


def _report(kind, what):
    # type: (str, Any) -> None
    what = text(what).replace("\0", "@")
    if what not in _reported[kind] and len(_reported[kind]) < MAX_REPORTED:
        _reported[kind].add(what)
        emit(kind, what=what)


def _bound(_, address):
    # type: (Any, Any) -> None
    if isinstance(address, tuple) and address[1] and hasattr(address[0], "startswith"):
        _bound_ports.add(address[1])
        _report("holds", "port %d" % address[1])


def _connected(sock, address):
    # type: (Any, Any) -> None
    is_a_stream = isinstance(address, tuple) and getattr(sock, "type", STREAM) & 0xF == STREAM
    whose = _contacted(sock, address)
    if is_a_stream:
        host, port = text(address[0]), int(address[1])
        if whose:
            wanted.dialled(host, port, whose != "nobody")
        elif lab_server.stands_in_for(host) and port != DNS_PORT and not lab_server.is_usual_port(port):
            wanted.dialled(host, port, None)


def _contacted(_, address):
    # type: (Any, Any) -> str | None
    """Report an address that is another's. Return who listens there, if that had to be found out."""
    if isinstance(address, tuple):
        address = host, port = text(address[0]), int(address[1])
        if port == DNS_PORT or lab_server.is_at(host, port):
            return None
        name = ("[%s]:%d" if ":" in host else "%s:%d") % address
    elif address is None:  # sendmsg on a connected socket
        return None
    else:
        name = address = os.fsdecode(address) if sys.version_info[0] > 2 else address
        if not address.startswith("\0") and os.path.realpath(address).startswith(_SANDBOX):
            return None
    if address not in _settled:
        from tlslab_probe.outside import listeners

        whose = listeners.whose(address)
        if whose == listeners.ANOTHER:
            _report("reached", name)
        if whose != listeners.NOBODY:
            _settled.add(address)
        return whose
    return None


HANDLERS = dict.fromkeys(["socket.sendto", "socket.sendmsg"], _contacted)  # type: dict[str, Any]
HANDLERS.update(dict.fromkeys(["socket.getaddrinfo", "socket.gethostbyname"], wanted.looked_up))
HANDLERS["socket.connect"] = _connected
HANDLERS["socket.bind"] = _bound


def audit(event, args, handlers=HANDLERS):
    # type: (str, Any, dict[str, Any]) -> None
    """Handle an audit event. `handlers` is an argument so that it outlives the module's globals."""
    if event in handlers:
        try:
            handlers[event](*args)
        except Exception:
            pass  # arguments that the call itself is about to refuse


def check_open_sockets():
    # type: () -> None
    """Report the connections that are open now, since C code such as a database driver calls no hook."""
    try:
        for peer in descriptors.peers(_bound_ports):
            audit("socket.sendto", (None, peer))
    except EnvironmentError:
        pass  # out of descriptors
