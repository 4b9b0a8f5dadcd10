"""Recognizes a sleep, with its length and the Retry-After of a response that the sleeping code has."""

import gc
import re
import time
import types

from tlslab_probe import frames, lookups
from tlslab_probe.events import qualified
from tlslab_probe.type_names import Any, Iterator  # noqa: F401
from tlslab_probe.waiting import lines
from tlslab_probe.watch import pools

SCHEDULERS = ("asyncio/", "gevent/", "eventlet/", "trio/", "anyio/")
MAX_DEPTH = 8
MAX_OBJECTS = 3000
_CALL = re.compile(r"([A-Za-z_][\w.]*)\((.*)\)\s*$")
_ARITHMETIC = re.compile(r"^([-+/(), \d.]|\*(?!\* *\d{3})|min|max|int|float)+$")
_RESPONSE = re.compile(r"Response$|^HTTPError$")
_OPAQUE = (type, types.ModuleType, types.FunctionType, types.FrameType, types.TracebackType)


def number(value):
    # type: (Any) -> float | None
    """Return a finite number that is not negative as a float, else None."""
    is_number = issubclass(type(value), (int, float)) and type(value) is not bool
    return float(value) if is_number and 0 <= value < 1e12 else None


def _evaluated(frame, expression):
    # type: (Any, str) -> float | None
    """Work out arithmetic on numbers and variables. Anything else, such as a call, gives None."""

    def written_out(name):
        # type: (Any) -> Any
        value = number(lookups.value_of(frame, name.group()))
        return name.group() if value is None else "%f" % value

    plain = pools.NAME.sub(written_out, expression)
    try:
        return number(eval(plain, {})) if _ARITHMETIC.match(plain) else None
    except Exception:
        return None


def find(stack):
    # type: (list[Any]) -> tuple[int, float | None] | None
    """Return the depth of the frame that called a sleep, and the seconds if known. None if there is none."""
    depth = len(stack)
    while depth > 1 and frames.file_name(stack[depth - 1][0].f_code).startswith(SCHEDULERS):
        depth -= 1
    for frame, _ in stack[depth : depth + 1]:
        code = frame.f_code
        if code.co_name == "sleep" and code.co_argcount:
            return depth - 1, number(frame.f_locals.get(code.co_varnames[0]))
    frame, line = stack[-1]
    call = _CALL.search(lines.running(frame, line))
    callee = call and lookups.value_of(frame, call.group(1))
    if call and callable(callee) and getattr(callee, "__name__", "") == "sleep":
        return len(stack) - 1, _evaluated(frame, call.group(2))
    return None


def _is_a_librarys_response(thing):
    # type: (Any) -> bool
    """Check for a response whose properties may be read, since none is the user's code."""
    is_response = _RESPONSE.search(lookups.type_of(thing).__name__)
    return bool(is_response) and (lookups.definition(thing) or {}).get("owner") in ("package", "stdlib")


def _responses(stack):
    # type: (list[Any]) -> Iterator[Any]
    """Yield the responses that the frames' variables lead to, the nearest first."""
    level = [value for frame, _ in stack[::-1] for value in list(frame.f_locals.values())]
    seen = set()  # type: set[int]
    for _ in range(MAX_DEPTH):
        fresh = []
        for thing in level:
            is_new = id(thing) not in seen and len(seen) < MAX_OBJECTS
            if is_new and not issubclass(type(thing), _OPAQUE):
                seen.add(id(thing))
                fresh.append(thing)
                if _is_a_librarys_response(thing):
                    yield thing
        level = gc.get_referents(*fresh)


def _seconds_asked(headers):
    # type: (Any) -> float | None
    given = (headers.get("Retry-After") or "").strip()
    if re.match(r"\d+(\.\d+)?$", given):
        return number(float(given))
    until, now = [time.strptime(each, "%a, %d %b %Y %H:%M:%S GMT") for each in (given, headers.get("Date"))]
    return number(time.mktime(until) - time.mktime(now))


def _status(response):
    # type: (Any) -> int | None
    statuses = [getattr(response, name, None) for name in ("status_code", "status", "code")]
    return next((int(one) for one in map(number, statuses) if one), None)


def _answer(stack):
    # type: (list[Any]) -> dict[str, Any]
    """Return the nearest response's Retry-After with its status, or else the nearest error status."""
    failed = []
    for response in _responses(stack):
        try:
            status = _status(response)
            failed += [{"status": status}] if status and status >= 400 else []
            return {"retry_after": _seconds_asked(response.headers), "status": status}
        except Exception:
            continue  # it has no such header, or is no HTTP response
    return failed[0] if failed else {}


def reasons(stack):
    # type: (list[Any]) -> dict[str, Any]
    """Return the answer that a sleep follows, and the class of the object whose method sleeps."""
    owner = frames.receiver(stack[-1][0]) if stack else None
    return dict(_answer(stack), thing="" if owner is None else qualified(lookups.type_of(owner)))
