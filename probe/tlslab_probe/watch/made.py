"""Reports each call of the user's that builds an HTTP client, a pool, a connection or an SSL context.

Only the classes that others are built on are watched. An SDK's client is known by those that it builds.
Threads may all be the first at a call. Each then reports it, and all count in the tally that was stored
first. A lock would not do: a fork could inherit it while it is held.
"""

import os
import re
import sys

from tlslab_probe import frames, hooks
from tlslab_probe.events import emit, qualified, text
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch.arguments import Arguments, Signature

MOST_CALLS = 200
MOST_STACKS = 4  # of one call
KEPT_FRAMES = 6  # of the user's, in each

# For each role: the module, the classes and the method that makes one.
WATCHED = {
    "context": [("ssl", "SSLContext", "__new__"), ("OpenSSL.SSL", "Context", "__init__")],
    "pool": [
        ("requests.adapters", "HTTPAdapter", "__init__"),
        ("httpx", "HTTPTransport AsyncHTTPTransport", "__init__"),
        ("httpcore", "ConnectionPool AsyncConnectionPool", "__init__"),
        ("aiohttp.connector", "TCPConnector", "__init__"),
    ]
    + [(name + ".poolmanager", "PoolManager", "__init__") for name in hooks.URLLIB3]
    + [(name + ".connectionpool", "HTTPConnectionPool", "__init__") for name in hooks.URLLIB3],
    "client": [
        ("requests.sessions", "Session", "__init__"),
        ("httpx", "Client AsyncClient", "__init__"),
        ("aiohttp.client", "ClientSession", "__init__"),
        ("botocore.client", "BaseClient", "__init__"),
        ("tornado.httpclient", "AsyncHTTPClient", "initialize"),
        ("httplib2", "Http", "__init__"),
        ("urllib.request", "OpenerDirector", "__init__"),
        ("urllib2", "OpenerDirector", "__init__"),
    ],
    "connection": [
        ("http.client", "HTTPConnection", "__init__"),
        ("httplib", "HTTPConnection", "__init__"),
        ("eventlet.green.http.client", "HTTPConnection", "__init__"),
        ("httpcore", "HTTPConnection AsyncHTTPConnection", "__init__"),
    ],
}

_calls = {}  # type: dict[Any, Call]
_wrappers = {}  # type: dict[str, Any]


def _lineage(kind):
    # type: (Any) -> list[Any]
    """Return a class and its bases. Python 2's classic classes have no __mro__."""
    found = getattr(kind, "__mro__", None) or sum(map(_lineage, kind.__bases__), [kind])
    return [each for each in found if each.__module__ not in ("builtins", "__builtin__", "typing", "abc")]


def _function(frame):
    # type: (Any) -> Any
    """Return the function that a frame runs, if its class or its module has it."""
    receiver, name = frames.receiver(frame), frame.f_code.co_name
    holders = [frame.f_globals] if receiver is None else map(vars, _lineage(receiver.__class__))
    for found in [holder.get(name) for holder in holders]:
        for each in (found, getattr(found, "__wrapped__", None)):
            if getattr(each, "__code__", None) is frame.f_code:
                return each
    return None


def _name(frame):
    # type: (Any) -> str
    """Return the dotted name of what a frame runs. For a constructor, that of the class."""
    receiver, name = frames.receiver(frame), frame.f_code.co_name
    if receiver is None:
        return text("%s.%s" % (frame.f_globals.get("__name__"), name))
    return text(qualified(receiver.__class__)) + ("" if name == "__init__" else "." + text(name))


def _public_name(kind, package):
    # type: (Any, str) -> str
    """Return the name under which the package offers the class, or the nearest base that is its own."""
    members = sorted(getattr(sys.modules.get(package), "__dict__", {}).items(), key=lambda pair: pair[0])
    for base in _lineage(kind):
        for name, member in members:
            if member is base and not name.startswith("_"):
                return text("%s.%s" % (package, name))
    return ""


class Tally(object):
    """Counts calls, and reports seldom, yet early enough for a process that is killed."""

    def __init__(self, key, given, with_numbers):
        # type: (int, dict[str, Any], bool) -> None
        self.key, self.reported = key, 1
        self.marks = bytearray(1)  # one for each call: unlike `+=`, an append is not lost between threads
        self.arguments = Arguments(given, with_numbers)
        self.pid = os.getpid()

    @property
    def count(self):
        # type: () -> int
        return len(self.marks)

    def add(self, given):
        # type: (dict[str, Any]) -> None
        if self.pid != os.getpid():  # the parent reports its own
            self.pid, self.marks, self.reported = os.getpid(), bytearray(), 0
        self.marks.append(0)
        if self.arguments.compare(given) or self.count in (1, 2):
            self.report()

    def report(self):
        # type: () -> None
        if self.count != self.reported and self.pid == os.getpid():
            self.reported = self.count
            emit("made-again", key=self.key, count=self.count, varying=sorted(self.arguments.varying))


class Call(object):
    """One call in the user's code, with what it has built."""

    def __init__(self, key, entry, kind, signature, given):
        # type: (int, Any, Any, Signature, dict[str, Any]) -> None
        """`entry` is the frame that it called, or None if it called the watched class `kind` itself."""
        if entry is not None:
            signature = Signature(entry.f_code, _function(entry))
            is_constructor = entry.f_code.co_name == "__init__" and frames.receiver(entry) is not None
            kind = frames.receiver(entry).__class__ if is_constructor else None
            given = signature.of_frame(entry)
        self.signature, self.tally = signature, Tally(key, given, entry is None)
        self.callee = text(qualified(kind)) if entry is None else _name(entry)
        self.built = {}  # type: dict[Any, Tally]
        self.first = None  # type: Any
        self.stacks = {}  # type: dict[Any, Any]
        parameters = [text(name) for name in signature.names if name not in ("self", "cls")]
        emit(
            "making",
            key=key,
            callee=self.callee,
            classes=[qualified(each) for each in _lineage(kind)] if kind else [],
            parameters=parameters + ["**"] * bool(signature.kwargs),
            arguments=self.tally.arguments.shown,
        )

    def note_stack(self, own):
        # type: (list[Any]) -> None
        stack = frames.exact(own[-KEPT_FRAMES:])
        if len(self.stacks) < MOST_STACKS and frames.identity(stack) not in self.stacks:
            self.stacks[frames.identity(stack)] = stack
            emit("making-at", key=self.tally.key, stack=frames.describe(stack))

    def note_built(self, role, watched, kind, below, given):
        # type: (str, str, Any, list[Any], dict[str, Any]) -> None
        part = (watched, qualified(kind))  # botocore makes a new class for each client
        if below and (role == "connection" or watched == "botocore.BaseClient"):
            given = {}  # they are many, and the library's own
        if part not in self.built:
            self.first = self.first or part
            tally = Tally(hash((self.tally.key, part)), given, True)
            self.describe(tally, role, watched, kind, below)
            if self.built.setdefault(part, tally) is tally:
                return
        self.built[part].add(given)
        # What a call builds first, it may build only the first time, as urlopen does its opener.
        if part == self.first or (role == "connection" and self.built[part].count > self.tally.count):
            self.tally.add(self.signature.of_frame(below[0]) if below else given)

    def describe(self, tally, role, watched, kind, below):
        # type: (Tally, str, str, Any, list[Any]) -> None
        lineage = _lineage(kind)
        named = re.compile(r"\b(%s)\b" % "|".join([re.escape(each.__name__) for each in lineage]))
        chain = [_name(frame) for frame in below if frame.f_code.co_name == "__init__"]
        emit(
            "built",
            key=tally.key,
            by=self.tally.key,
            role=role,
            base=watched,
            classes=[qualified(each) for each in lineage],
            public_name=_public_name(kind, self.callee.split(".")[0]),
            chain=[name for index, name in enumerate(chain) if name not in chain[:index]],
            taken_by=sorted(
                name for name, each in self.signature.annotations().items() if named.search(each)
            ),
            arguments=tally.arguments.shown,
        )


def _split(live):
    # type: (list[Any]) -> tuple[list[Any], list[Any]]
    """Return the user's frames, and the library's below them. A subclass's `__init__` counts as neither."""
    own = []  # type: list[Any]
    below = []  # type: list[Any]
    for frame in live:
        code = frame.f_code
        if frames.owner(code) == "script":
            own.append(frame)
            below = []
        elif code.co_name == "<module>":  # what an import builds is the library's own
            own = []
        elif frames.owner(code):
            below.append(frame)
    return own, below


def _note(role, watched, signature, args, kwargs):
    # type: (str, str, Signature, Any, Any) -> None
    own, below = _split(frames.callers(sys._getframe(1)))
    made = frames.receiver(below[0]) if below else args[0]
    while (
        own[1:]
        and made is not None
        and own[-1].f_code.co_name == "__init__"
        and frames.receiver(own[-1]) is made
    ):
        own.pop()
    if not own:
        return
    kind = args[0] if isinstance(args[0], type) else args[0].__class__
    given = signature.of_call(args, kwargs)
    key = (own[-1].f_code.co_filename, own[-1].f_code.co_firstlineno, own[-1].f_lineno, own[-1].f_lasti)
    if key not in _calls:
        if len(_calls) >= MOST_CALLS:
            return
        _calls.setdefault(key, Call(hash(key), below[0] if below else None, kind, signature, given))
    _calls[key].note_stack(own)
    _calls[key].note_built(role, watched, kind, below, given)


def _watch(role, module, holder, method):
    # type: (str, str, str, str) -> None
    watched = "%s.%s" % ("urllib3" if "urllib3" in module else module.split(".")[0], holder)
    signatures = {}  # type: dict[Any, Signature]

    def construct(original, args, kwargs):
        # type: (Any, Any, Any) -> Any
        try:
            function = getattr(original, "__wrapped__", original)
            if function.__code__ not in signatures:
                signatures[function.__code__] = Signature(function.__code__, function)
            _note(role, watched, signatures[function.__code__], args, kwargs)
        except Exception:
            pass  # an object of an unforeseen shape, or a stack that is nearly full
        return original(*args, **kwargs)

    # requests offers urllib3's classes under its own name too. The same wrapper is put on only once.
    hooks.wrap_method(module, holder, method, _wrappers.setdefault(watched, construct))


def finish():
    # type: () -> None
    for call in list(_calls.values()):
        for tally in [call.tally] + list(call.built.values()):
            tally.report()


def install():
    # type: () -> Any
    for role, entries in WATCHED.items():
        for module, holders, method in entries:
            for holder in holders.split():
                _watch(role, module, holder, method)
    return finish
