"""Tells from one stack what it waits for. A stack here is a list of (frame, line), the outermost first."""

import re
import struct

from tlslab_probe import frames, lookups
from tlslab_probe.events import qualified, text
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.waiting import lines, sleeps, slots
from tlslab_probe.watch import heap, pools, units

# The files through which one thread, greenlet or task waits for another.
PRIMITIVES = re.compile(
    r"^(threading|queue|Queue)\.py|^(concurrent|multiprocessing|gevent|eventlet|trio|anyio)/"
    r"|^(asyncio|tornado)/(locks|queues|tasks|taskgroups|timeouts|futures|threads)\.py"
)
_THEIR_MODULES = re.compile(
    r"_?(thread|threading|queue|Queue|asyncio|concurrent|multiprocessing|gevent|eventlet|greenlet|trio|anyio"
    r"|tornado|subprocess)\b"
)
_BY_CLASS = (
    ("lock", r"^_?(Py|C)?R?[lL]ock(Type)?$"),
    ("semaphore", r"Semaphore$|CapacityLimiter$"),
    ("queue", r"Queue$|Channel$|MemoryObject\w+Stream$"),
    ("event", r"^_?(Event|Condition|Barrier)$"),
    (
        "join",
        r"^(Thread|\w*Process|Popen|[gG]reenlet|GreenThread|Task|\w*Group|Nursery|\w*Pool|\w*Executor)$",
    ),
    ("future", r"Future$|Result$|^IMap"),
)
# A step of a connection decides before a read does, since a handshake reads too.
_BY_FUNCTION = (
    ("look-up", r"getaddrinfo|gethostbyname|^_?resolve_host"),
    ("handshake", r"handshake|^start_tls$|^wrap_socket$"),
    ("connect", r"^_?(sock_)?connect(_ex|_tcp|_sock)?$|create_connection$"),
    ("write", r"^(sendall|drain|_drain_helper|_send_request_body)$"),
    ("read", r"^_?(recv|receive|read)(_into|into|line|any|exactly|until|_some|_event)?$|^getresponse$"),
)
_OF_THE_NETWORK = re.compile(
    r"sock|ssl|http|urllib|greenio|greendns|asyncio/(streams|\w+_events)", re.IGNORECASE
)
_JOINS = re.compile(r"^(_shutdown|_python_exit|joinall|i?wait|_wait|_wait_for_one|as_completed|gather)$")
_CALLS_A_WAIT = re.compile(r"([A-Za-z_][\w.]*)\.(get|put|join|wait|acquire|result)\(")
_AWAITS = re.compile(r"\b(?:await|yield from|yield) ([A-Za-z_][\w.]*)\s*(?:$|[,)\]])")
_ENTERS = re.compile(r"(?:async )?with ([\w., ]+):")
_RUNS_OTHERS = re.compile(r"^(run_forever|run_until_complete|_run_once)$")
_LOOPS = ("asyncio/runners.py", "uvloop/", "trio/_core/_run.py", "tornado/ioloop.py")
# Cython's frames, and those by which trio raises a cancellation.
_ONLY_IN_TRACEBACKS = ("src/", "outcome/", "trio/_core/_run.py")
_SOL_SOCKET, _SO_RCVTIMEO = 1, 20
_HUBS = ("gevent/hub.py", "eventlet/hubs/")


class Wait(object):
    """A kind of wait, the object at which it waits if there is one, and the figures to report."""

    def __init__(self, kind, at=None, **figures):
        # type: (str, Any, **Any) -> None
        self.kind, self.at, self.figures = kind, at, figures


def _file(frame):
    # type: (Any) -> str
    return frames.file_name(frame.f_code)


def kind_of(thing):
    # type: (Any) -> str | None
    """Return the kind of wait that an object of a scheduler's or of the standard library's is for."""
    for base in lookups.bases(lookups.type_of(thing)):
        if _THEIR_MODULES.match(str(base.__module__)):
            for kind, pattern in _BY_CLASS:
                if re.search(pattern, base.__name__):
                    return kind
    return None


def _below_own(stack):
    # type: (list[Any]) -> list[Any]
    """Return the frames of the libraries that the user's innermost line has called."""
    live = [frame for frame, _ in stack]
    return live[len(units.up_to_own(live)) :]


def _is_a_scheduler(stack):
    # type: (list[Any]) -> bool
    """Check for an event loop or a hub that has nothing to run."""
    library = _below_own(stack)
    if any(frame.f_code.co_flags & frames.COROUTINE or frame.f_code.co_name == "_run" for frame in library):
        return False
    runs_a_loop = any(
        _RUNS_OTHERS.match(one.f_code.co_name) or _file(one).startswith(_LOOPS) for one in library
    )
    return runs_a_loop or (_file(stack[0][0]).startswith(_HUBS) and len(library) == len(stack))


def socket_of(library):
    # type: (list[Any]) -> Any
    """Return the socket that one of the innermost methods belongs to, or that its object holds."""
    for thing in map(frames.receiver, library[:-7:-1]):
        for each in [thing] + [
            part for name, part in heap.attributes(thing) if name.endswith(("sock", "socket"))
        ]:
            if hasattr(type(each), "gettimeout"):
                return each
    return None


def _of_socket(sock):
    # type: (Any) -> dict[str, Any]
    found = {}  # type: dict[str, Any]
    try:
        timeout = sock.gettimeout()
        found.update(timeout=sleeps.number(timeout) or None, has_no_timeout=timeout is None)
        found["port"] = int(sock.getsockname()[1])
        seconds, microseconds = struct.unpack("ll", sock.getsockopt(_SOL_SOCKET, _SO_RCVTIMEO, 16))
        if seconds or microseconds:
            found.update(kernel_timeout=seconds + microseconds / 1e6, has_no_timeout=False)
    except Exception:
        pass  # there is none, or it is closed
    return found


def _of_transport(library):
    # type: (list[Any]) -> dict[str, Any]
    """Return the port of the event loop's connection that one of the innermost methods' objects leads to."""
    things = list(map(frames.receiver, library[:-7:-1]))
    for _ in range(3):
        for thing in things:
            if hasattr(type(thing), "get_extra_info") and hasattr(type(thing), "is_closing"):
                address = thing.get_extra_info("sockname")
                if type(address) is tuple:
                    return {"port": address[1]}
        parts = [pair for thing in things for pair in heap.attributes(thing)]
        things = [part for name, part in parts if name.endswith(("transport", "protocol"))]
    return {}


def _on_the_network(stack, may_look):
    # type: (list[Any], bool) -> Wait | None
    library, sock = _below_own(stack), None
    called = [one.f_code.co_name for one in library if _OF_THE_NETWORK.search(_file(one))]
    frame, line = stack[-1]
    code = lines.running(frame, line)
    if may_look and not library:
        sock = next((one for _, one in lines.named(frame, code) if hasattr(type(one), "gettimeout")), None)
    in_c = re.findall(r"(\w+)\(", code)
    if sock is not None or (library and _OF_THE_NETWORK.search(_file(frame))):
        called += in_c
    else:
        called += [name for name in in_c if name in ("getaddrinfo", "gethostbyname")]
    for kind, pattern in _BY_FUNCTION:
        if any(re.search(pattern, name) for name in called):
            if kind == "connect" and "await waiter" in code and "transport" in frame.f_code.co_name:
                kind = "handshake"  # asyncio does it in callbacks, once it has a connected socket
            figures = (_of_socket(sock or socket_of(library)) or _of_transport(library)) if may_look else {}
            return Wait(kind, **figures)
    return None


def _at_a_primitive(stack):
    # type: (list[Any]) -> Wait | None
    """Find the lock, queue or the like that the innermost caller from outside their modules waits at."""
    depth = len(stack)
    while depth and PRIMITIVES.match(_file(stack[depth - 1][0])):
        depth -= 1
    inside = [frame for frame, _ in stack[depth:]]
    if not depth:  # the interpreter's end, or a worker that has no work
        return Wait("join", caller=0) if inside[0].f_code.co_name == "_shutdown" else Wait("idle")
    frame, line = stack[depth - 1]
    code = lines.running(frame, line)
    if inside and frames.receiver(inside[0]) is None and _JOINS.match(inside[0].f_code.co_name):
        return Wait("join", caller=depth - 1)
    thing, method = _waited_at(inside)
    if thing is None:
        thing, method = _waited_at_in_c(frame, code)
    if thing is None:
        is_a_join = not inside and any(map(_JOINS.match, re.findall(r"(\w+)\(", code)))
        return Wait("join", caller=depth - 1) if is_a_join else None
    name, made = lines.name_and_making(frame, line, thing)
    making = frames.describe([(frame.f_code, made)])[0] if made else None
    figures = {"thing": qualified(lookups.type_of(thing)), "name": name, "made": making, "method": method}
    return Wait(kind_of(thing) or "", thing, caller=depth - 1, **figures)


def _waited_at(inside):
    # type: (list[Any]) -> tuple[Any, str]
    """Return the outermost object whose method waits, and that method. For a pool of workers, the worker."""
    called = [(frames.receiver(frame), text(frame.f_code.co_name)) for frame in inside]
    called = [(thing, method) for thing, method in called if kind_of(thing)]
    if called and kind_of(called[0][0]) == "join":
        return [pair for pair in called if kind_of(pair[0]) == "join"][-1]
    return called[0] if called else (None, "")


def _waited_at_in_c(frame, code):
    # type: (Any, str) -> tuple[Any, str]
    """Return the object and the method of a wait that has no frame, if the line can wait for only one."""
    entered = _ENTERS.match(code)
    uses = _CALLS_A_WAIT.findall(code) + [(name, "") for name in _AWAITS.findall(code)]
    uses += [(name, "") for name in pools.NAME.findall(entered.group(1))] if entered else []
    found = [(lookups.value_of(frame, name), method) for name, method in uses]
    found = [pair for pair in found if kind_of(pair[0])]
    return found[0] if len(set(id(thing) for thing, _ in found)) == 1 else (None, "")


def pool_of(stack):
    # type: (list[Any]) -> Wait | None
    things = slots.find(_below_own(stack))
    return Wait("pool", things[0], **slots.describe(things)) if things else None


def of(stack):
    # type: (list[Any]) -> Wait
    """Return what a stack waits for. This reads the variables of its frames."""
    if _is_a_scheduler(stack):
        return Wait("scheduler")
    sleep = sleeps.find(stack)
    if sleep:
        return Wait("sleep", caller=sleep[0], seconds=sleep[1])
    return pool_of(stack) or _on_the_network(stack, True) or _at_a_primitive(stack) or Wait("")


def of_a_bystander(stack):
    # type: (list[Any]) -> Wait
    """Return a wait for a pool or the network. A variable of the user's, once read, would be kept alive."""
    return pool_of(stack) or _on_the_network(stack, False) or Wait("")


def _as_it_waited(stack):
    # type: (list[Any]) -> list[Any]
    """Return a traceback's stack without the last frames, which a waiting call does not have."""
    depth = len(stack)
    while depth and _file(stack[depth - 1][0]).startswith(_ONLY_IN_TRACEBACKS):
        depth -= 1
    return stack[:depth]


def of_a_failed_call(stack):
    # type: (list[Any]) -> Wait
    """Return what a call waited for until its timeout. The user's variables are not read here either."""
    library = _below_own(stack)
    if not library:
        return Wait("")
    found = pool_of(_as_it_waited(stack)) or _on_the_network(stack, True)
    if not found and all(PRIMITIVES.match(_file(frame)) for frame in library):
        thing, method = _waited_at(library)
        if thing is not None:
            found = Wait(kind_of(thing) or "", thing, thing=qualified(lookups.type_of(thing)), method=method)
        elif _file(library[-1]) == "concurrent/futures/_base.py":  # its `result` has let go of `self`
            found = Wait("future", thing="concurrent.futures.Future")
    code = library[-1].f_code
    if not found and code.co_name == "sleep" and _file(library[-1]).startswith(sleeps.SCHEDULERS):
        seconds = sleeps.number(library[-1].f_locals.get(code.co_varnames[0]))
        found = Wait("sleep", caller=max(0, len(stack) - 2), seconds=seconds)
    return found or Wait("")
