"""Reads from a stack what its unit waits for, and at which lines. A stack is a list of positions."""

import re

from tlslab_probe import frames
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch.schedulers.hubs import GREEN

RUNNING, TURN, NETWORK, BLOCKING = "running", "turn", "network", "blocking"
SLEEPING, OTHERS, UNKNOWN = "sleeping", "others", "unknown"

SCHEDULERS = GREEN + ("asyncio/", "trio/", "anyio/", "uvloop/")
# A thread that has given up the GIL in one of these files is in a wait.
WAITING_FILES = ("ssl.py", "socket.py", "selectors.py", "threading.py")
_LOCKS = ("threading.py", "queue.py", "Queue.py")
_STDLIB_CLIENTS = ("urllib", "http/", "httplib")
_HTTP_OR_TLS = re.compile(r"http|urllib|ssl", re.IGNORECASE)
_PRIMITIVES = re.compile(
    r"^(subprocess|multiprocessing/|concurrent/|threading|[qQ]ueue\.py|(asyncio|gevent|eventlet)/.*subprocess"
    r"|asyncio/queues|trio/_channel|anyio/streams/memory)"
)
_SOCKET_CALLS = r"recv\w*|send(all|to)?|do_handshake|getaddrinfo|gethostbyname\w*|accept|poll|select"
_FUNCTIONS = (
    (SLEEPING, re.compile(r"sleep(_until|_forever)?$")),
    (TURN, re.compile(r"_?acquire|_get_conn$|_?wait_for_\w*connection$|wait_available$")),
    (
        NETWORK,
        re.compile(
            r"_?(%s|read(into|line|any)?|receive(_some)?|wait_for_data|drain|(wait_|wait_for_)(read|write)"
            r"|trampoline|create_connection|sock_\w+|connect_tcp|start_tls|wrap_socket)$" % _SOCKET_CALLS
        ),
    ),
)
_JOINS = r"join(all)?|i?wait(all|_for)?|gather|result|as_completed|communicate"
_JOINING_FUNCTION = re.compile(r"_?(%s|get|next|__next__|__aexit__)$" % _JOINS)
_SLEEP = re.compile(r"\bsleep\(")
# For a call into compiled code, which has no frame. A bare `with` that waits is at a lock.
_LINES = (
    (SLEEPING, _SLEEP),
    (TURN, re.compile(r"^with [\w.]+:|\.acquire\(")),
    (NETWORK, re.compile(r"\b(%s|connect(_ex)?)\(" % _SOCKET_CALLS)),
    (OTHERS, re.compile(r"\b(%s)\(" % _JOINS)),
)


def _below_own_code(stack):
    # type: (list[Any]) -> list[Any]
    """Return the positions below the user's last one, innermost first."""
    below = []
    for position in stack[::-1]:
        if frames.owner(position[0]) == "script":
            break
        below.append(position)
    return below


def reason(stack):
    # type: (list[Any]) -> str
    """Return the state of a unit that stands still at a visible stack."""
    line = frames.source_line(stack[-1][0].co_filename, stack[-1][1]) if stack else ""
    if _SLEEP.search(line) and not frames.file_name(stack[-1][0]).startswith(SCHEDULERS + _LOCKS):
        return SLEEPING  # even under a function that is called `send` or `read`
    below = [(frames.file_name(at[0]), at[0].co_name) for at in _below_own_code(stack)]
    in_primitive = False
    for name, function in below:
        in_primitive = in_primitive or bool(_PRIMITIVES.match(name) and function in ("wait", "get"))
        state = next((state for state, pattern in _FUNCTIONS if pattern.match(function)), None)
        if function == "connect" and name.startswith(SCHEDULERS):  # a client's may wait for its pool
            state = NETWORK
        if state == NETWORK and (in_primitive or any(_is_about_a_process(each) for each, _ in below)):
            return OTHERS
        if state:
            return OTHERS if state == NETWORK and _PRIMITIVES.match(name) else state
    if below and _PRIMITIVES.match(below[0][0]):
        return OTHERS
    state = next((state for state, pattern in _LINES if pattern.search(line)), UNKNOWN)
    joins = any(name.startswith(SCHEDULERS) and _JOINING_FUNCTION.match(function) for name, function in below)
    return OTHERS if state == UNKNOWN and joins else state


def _is_about_a_process(name):
    # type: (str) -> bool
    return name.endswith(("subprocess.py", "multiprocessing/connection.py"))


def does_work(stack):
    # type: (list[Any]) -> bool
    """Check for code other than that of a scheduler or a pool, whose own units need no lane."""
    for position in stack:
        owner, name = frames.place(position[0].co_filename) or ("", "")
        if name.startswith(_STDLIB_CLIENTS) or (owner != "stdlib" and not name.startswith(SCHEDULERS)):
            return True
    return False


def call_depth(stack):
    # type: (list[Any]) -> int
    """Return the depth of the line that asked to wait: the innermost outside schedulers and locks."""
    depth = len(stack) - 1
    while depth > 0 and frames.file_name(stack[depth][0]).startswith(SCHEDULERS + _LOCKS):
        depth -= 1
    return depth


def path(stack):
    # type: (list[Any]) -> dict[str, Any]
    """Return the packages between the user's line and a wait, and where the wait entered a scheduler."""
    depth, packages = call_depth(stack), []  # type: int, list[str]
    for position in _below_own_code(stack[: depth + 1])[::-1]:
        owner, name = frames.place(position[0].co_filename) or ("", "")
        package = re.split(r"/|\.py", name)[0]
        is_client = (
            package != "bin" if owner == "package" else name.startswith(_STDLIB_CLIENTS) and not packages
        )
        if is_client and package and package not in packages and not name.startswith(SCHEDULERS):
            packages.append(package)
    entry = frames.describe([at[:2] for at in stack[depth + 1 : depth + 2]])
    is_http = any(_HTTP_OR_TLS.search(frames.file_name(at[0])) for at in _below_own_code(stack))
    return {
        "packages": packages,
        "entry": entry[0] if entry else None,
        "is_on_a_socket": is_http and reason(stack) == NETWORK,
    }
