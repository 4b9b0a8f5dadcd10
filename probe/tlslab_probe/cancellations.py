"""Remembers what a pool still held of a request once that request had been cancelled."""

import weakref

from tlslab_probe import frames, lookups
from tlslab_probe.type_names import Any, Iterator  # noqa: F401
from tlslab_probe.watch import responses, units

MOST_LOOKS = 500
MOST_LINES = 20  # finding a task's parent takes a pass over the heap
MOST_LAYERS = 3

_AT_REST = ("IDLE", "CLOSED")

_left = weakref.WeakKeyDictionary()  # type: Any  # by pool: each connection, held weakly, and its stack
_looks = [0]


def _field(thing, name):
    # type: (Any, str) -> Any
    fields = lookups.namespace(thing)
    return fields.get(name, fields.get("_" + name))


def _members(pool):
    # type: (Any) -> Iterator[list[Any]]
    """Yield each request or connection that a pool lists, with the connections that it wraps."""
    for part in lookups.fields_of(pool).values():
        groups = [each for each in part.values() if type(each) is set] if type(part) is dict else [part]
        for member in [one for group in groups if type(group) in (list, set) for one in group]:
            layers = [member]
            while len(layers) < MOST_LAYERS and _field(layers[-1], "connection") is not None:
                layers.append(_field(layers[-1], "connection"))
            yield layers


def _is_taken(layers):
    # type: (list[Any]) -> bool
    """Check that no other request can have the connection or its place. Over HTTP/2 one can."""
    return not any(
        "HTTP2" in type(layer).__name__ or getattr(_field(layer, "state"), "name", "") in _AT_REST
        for layer in layers
    )


def _pools_of(things):
    # type: (list[Any]) -> list[Any]
    near = things + [part for thing in things for part in lookups.namespace(thing).values()]
    return list(dict((id(each), each) for each in near if responses.is_pool(each)).values())


def _own_stack(caller):
    # type: (Any) -> list[Any]
    """Return the user's lines in the cancelled task, or else in the task that waits for it."""
    live = units.with_parent(frames.callers(caller), may_infer=False)
    return frames.own(frames.exact(live[len(units.outside_tasks(live)) :]))


def note(traceback, caller, response=None):
    # type: (Any, Any, Any) -> None
    """Look at the pools on a cancellation's traceback, now that the client has cleared up after it.

    With a `response`, only a cancellation that passed through it counts.
    """
    _looks[0] += 1
    path = frames.steps(traceback) if _looks[0] <= MOST_LOOKS else []
    things = [frames.receiver(frame) for frame, _ in path if frames.owner(frame.f_code) == "package"]
    inside = set(id(thing) for thing in things if thing is not None)
    if response is not None and id(response) not in inside:
        return
    for pool in _pools_of(things):
        for layers in _members(pool):
            is_its_own = any(id(layer) in inside for layer in layers)
            if is_its_own and (_is_taken(layers) or _field(layers[0], "request") is not None):
                _remember(pool, layers[-1], caller)


def _remember(pool, connection, caller):
    # type: (Any, Any, Any) -> None
    known = _left.setdefault(pool, [])
    if not any(reference() is connection for reference, _ in known):
        known.append((weakref.ref(connection), _own_stack(caller) if len(known) < MOST_LINES else []))


def ever_left_in(pool):
    # type: (Any) -> dict[str, Any] | None
    """Describe the cancelled requests that the pool did not forget."""
    return _described([stack for _, stack in _left.get(pool, ())]) if responses.is_pool(pool) else None


def still_in(pool):
    # type: (Any) -> dict[str, Any] | None
    """Describe those whose connections the pool still holds, and cannot give to another request."""
    known = _left.get(pool) if _left else None
    if not known:
        return None
    taken = set(id(layers[-1]) for layers in _members(pool) if _is_taken(layers))
    return _described([stack for reference, stack in known if id(reference()) in taken])


def _described(stacks):
    # type: (list[list[Any]]) -> dict[str, Any] | None
    """Return their number, and the first stack that has a line."""
    return {"count": len(stacks), "stack": frames.describe(max(stacks, key=bool))} if stacks else None
