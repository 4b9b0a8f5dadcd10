"""The audit events of uvloop, which connects without Python's sockets."""

from tlslab_probe.hooks import wrap
from tlslab_probe.outside.hook import audit
from tlslab_probe.type_names import Any  # noqa: F401


def _connection(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    given = dict(zip(("host", "port"), args[2:]), **kwargs)
    if given.get("host"):
        audit("socket.connect", (None, (given["host"], given.get("port"))))
    return original(*args, **kwargs)


def _datagrams(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    given = dict(zip(("local_addr", "remote_addr"), args[2:]), **kwargs)
    audit("socket.bind", (None, given.get("local_addr") or ""))
    audit("socket.sendto", (None, given.get("remote_addr")))
    return original(*args, **kwargs)


def _unix_connection(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    audit("socket.connect", (None, args[2] if len(args) > 2 else kwargs.get("path")))
    return original(*args, **kwargs)


def watch(uvloop):
    # type: (Any) -> None
    wrap(uvloop.Loop, "create_connection", _connection)
    wrap(uvloop.Loop, "create_datagram_endpoint", _datagrams)
    wrap(uvloop.Loop, "create_unix_connection", _unix_connection)
