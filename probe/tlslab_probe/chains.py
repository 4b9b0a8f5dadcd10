"""Follows an exception to the innermost one that led to it."""

import errno

from tlslab_probe import frames, handlers, lookups, other_side
from tlslab_probe.events import qualified, text
from tlslab_probe.type_names import Any, Iterator  # noqa: F401

WAYS_TO_STOP = ("GreenletExit", "SystemExit", "KeyboardInterrupt", "GeneratorExit", "CancelledError")
LONGEST = 12  # links
MAX_MESSAGE = 1000
MAX_REMOTE_TRACEBACK = 16000
_REPEATS = 10  # of one line on a stack, which is then a recursion
_QUESTIONS = (TypeError, AttributeError, ValueError, NameError)
_SIGNALS = ("StopAsyncIteration", "Empty", "WouldBlock", "FileNotFoundError")


def summary(kind, value):
    # type: (Any, Any) -> str
    message = text(value)
    return "%s: %s" % (qualified(kind), message) if message else "%s" % qualified(kind)


def is_signal(error):
    # type: (Any) -> bool
    """Check for an exception by which working code says "not here" or "not yet"."""
    name = type(error).__name__
    if isinstance(error, (LookupError, ImportError, StopIteration)) or name in _SIGNALS or "Want" in name:
        return True
    waits = (errno.EAGAIN, errno.EINPROGRESS, errno.EINTR, errno.ENOENT)  # the last is also SSL's WANT_READ
    return isinstance(error, EnvironmentError) and error.errno in waits


def _steps_of(error):
    # type: (Any) -> list[tuple[Any, int]]
    return frames.steps(getattr(error, "__traceback__", None))


def visible(path):
    # type: (list[tuple[Any, int]]) -> list[tuple[Any, int]]
    return [step for step in path if frames.place(step[0].f_code.co_filename)]


def described(path):
    # type: (list[tuple[Any, int]]) -> list[dict[str, Any]]
    return frames.describe([(frame.f_code, line) for frame, line in path])


def _was_expected(context, error):
    # type: (Any, Any) -> bool
    """Check whether `error` only happened on the path that working code takes after `context`."""
    path = _steps_of(context)
    if not path or not (is_signal(context) or isinstance(context, _QUESTIONS)):
        return False
    handler = handlers.catching(path[0][0].f_code, path[0][1], type(context))
    if handler is None or handler.is_broad:
        return False
    is_translated = handler.raises and any(frame is path[0][0] for frame, _ in _steps_of(error)[-1:])
    return not is_translated or error.__suppress_context__


def _inner_ones(error):
    # type: (Any) -> Iterator[tuple[str, Any]]
    """Yield what may have led to an exception, with its relation, the most explicit first."""
    if any(base.__name__.endswith("ExceptionGroup") for base in lookups.bases(lookups.class_of(error))):
        for member in getattr(error, "exceptions", ()):
            yield "member", member
    yield "cause", getattr(error, "__cause__", None)
    attributes = lookups.namespace(error)
    for value in [attributes[name] for name in sorted(attributes)] + list(getattr(error, "args", None) or ()):
        yield "wrapped", value
    context = getattr(error, "__context__", None)
    if context is not None and not _was_expected(context, error):
        yield "context", context


def links(error):
    # type: (Any) -> list[tuple[str, Any]]
    """Return the relation and the exception of each link below `error`, the innermost last."""
    found = [("", error)]
    while len(found) <= LONGEST:
        for relation, inner in _inner_ones(found[-1][1]):
            is_error = lookups.is_a(inner, BaseException) and type(inner).__name__ not in WAYS_TO_STOP
            if is_error and not any(inner is known for _, known in found):
                found.append((relation, inner))
                break
        else:
            break
    return found[1:]


def _continued(outer, inner):
    # type: (list[tuple[Any, int]], list[tuple[Any, int]]) -> list[tuple[Any, int]]
    """Put its callers before an inner exception's traceback, which begins where it was caught."""
    for index, (frame, _) in enumerate(outer):
        if frame is inner[0][0]:
            return outer[:index] + inner
    return inner


def _one_round(path):
    # type: (list[tuple[Any, int]]) -> tuple[list[tuple[Any, int]], int]
    """Cut a recursion after its first round. Return the path, and how many of its last steps repeat."""
    keys = [(id(frame.f_code), line) for frame, line in path]
    counts = {}  # type: dict[Any, int]
    for key in keys:
        counts[key] = counts.get(key, 0) + 1
    for start, key in enumerate(keys):
        if counts[key] >= max(_REPEATS, max(counts.values()) // 4):
            end = keys.index(key, start + 1)
            return path[:end], end - start
    return path, 0


def _link(relation, error, is_hidden):
    # type: (str, Any, bool) -> dict[str, Any]
    if type(error).__name__.endswith("RemoteTraceback"):  # a pool's worker sends its chain as text
        return {"relation": "remote", "text": str(error)[:MAX_REMOTE_TRACEBACK]}
    raised = described(visible(_steps_of(error))[-1:])
    said = qualified(type(error)) if is_hidden else summary(type(error), error)[:MAX_MESSAGE]
    return {"relation": relation, "text": said, "stack": raised}


def _hides_its_context(error):
    # type: (Any) -> bool
    """Check for the user's `raise ... from None`, which keeps the earlier messages out of the output."""
    is_own = any(frames.owner(frame.f_code) == "script" for frame, _ in _steps_of(error)[-1:])
    return is_own and error.__suppress_context__ and error.__cause__ is None


def describe(error, path, chain):
    # type: (Any, list[tuple[Any, int]], list[tuple[str, Any]]) -> dict[str, Any]
    """Return the keys that an error's event has for its chain. `path` is its (frame, line) from the top."""
    innermost, has_path = error, True
    for _, innermost in chain:
        has_path = bool(_steps_of(innermost))
        path = _continued(path, _steps_of(innermost)) if has_path else path
    path = visible(path) if has_path else []
    is_hidden = bool(chain) and _hides_its_context(error)
    found = {"chain": [_link(relation, inner, is_hidden) for relation, inner in chain]}  # type: dict[str, Any]
    if isinstance(innermost, RuntimeError) and "recursion" in text(innermost):
        path, found["repeating"] = _one_round(path)
    elif path:
        found["other_side"] = other_side.of(innermost, *path[-1])
    if chain or found.get("repeating"):
        found["origin"] = described(path)
    return found
