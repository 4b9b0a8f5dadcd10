"""Reports TLS connections that are used by another process or event loop than the one that opened them.

It also looks for threads that are in one connection at once, since a run that crashes of that cannot say so.
"""

import itertools
import os
import sys
import weakref

from tlslab_probe import frames, hooks, shared
from tlslab_probe.events import emit, get_ident, running_loop
from tlslab_probe.shared import report
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import connections, schedulers

MOST_LOOKS = 32

_getpid = os.getpid
_numbers = itertools.count(1)
_opened = weakref.WeakKeyDictionary()  # type: Any
_forks = [0]
_looks = [0]
_outlived = set()  # type: set[int]


class Opening(object):
    def __init__(self, loop, site):
        # type: (Any, int) -> None
        self.pid, self.forks, self.number = _getpid(), _forks[0], next(_numbers)
        self.loop = loop and weakref.ref(loop)
        self.site = site
        self.reported = set()  # type: set[Any]


def _look_for_company():
    # type: () -> None
    """Look at the first few handshakes, writes and reads of threads, until one overlap is found."""
    if _looks[0] >= MOST_LOOKS or get_ident() == frames.main_thread[0]:
        return
    _looks[0] += 1
    try:
        if report.overlap(sys._getframe(), shared.other_threads()):
            _looks[0] = MOST_LOOKS
    except Exception:
        pass  # an object of an unforeseen shape


def _handshake(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    if args[0] not in _opened and not getattr(args[0], "server_side", False):
        _opened[args[0]] = Opening(None, connections.site_here())  # a socket that blocks belongs to no loop
        _look_for_company()
    return original(*args, **kwargs)


def _wrap_bio(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    connection = original(*args, **kwargs)
    if not getattr(connection, "server_side", False):
        _opened[connection] = Opening(running_loop(), connections.opening_site(args[0]))
    return connection


def _write(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    opening = _opened.get(args[0])
    if opening is not None:
        if opening.forks != _forks[0]:
            _report(opening, "process")
        elif opening.loop:
            loop = running_loop()
            if loop is not None and loop is not opening.loop():
                _report(opening, "loop")
        else:
            _look_for_company()
    return original(*args, **kwargs)


def _read(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    if args[0] in _opened:
        _look_for_company()
    return original(*args, **kwargs)


def _report(opening, across):
    # type: (Opening, str) -> None
    """Report a use once. After a fork that includes the opener's, since the fault takes two users."""
    if (_getpid(), across) not in opening.reported:
        opening.reported.add((_getpid(), across))
        opened = {"opener": opening.pid, "number": opening.number, "opened_site": opening.site}
        emit("reuse", across=across, site=connections.site_here(), **opened)


def _loop_starts(loop):
    # type: (Any) -> None
    for opening in list(_opened.values()):
        if opening.loop and opening.loop() is not loop and opening.site not in _outlived:
            _outlived.add(opening.site)
            emit("outlived", opened_site=opening.site)


def _fork(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    _forks[0] += 1
    return original(*args, **kwargs)


def install():
    # type: () -> None
    schedulers.install()
    schedulers.on_loop_start.append(_loop_starts)
    hooks.wrap(os, "fork", _fork)
    hooks.wrap_method("ssl", "SSLContext", "wrap_bio", _wrap_bio)
    hooks.wrap_method("ssl", "SSLObject", "write", _write)
    hooks.wrap_method("ssl", "SSLSocket", "read", _read)
    for module, holder, writers in (
        ("ssl", "SSLSocket", ("send", "write")),
        ("gevent.ssl", "SSLSocket", ("send", "write")),
        ("OpenSSL.SSL", "Connection", ("send", "sendall", "write")),
    ):
        hooks.wrap_method(module, holder, "do_handshake", _handshake)
        for writer in writers:
            hooks.wrap_method(module, holder, writer, _write)
