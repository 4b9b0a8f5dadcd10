"""Reads what state the client objects on an error's traceback were in."""

from tlslab_probe import frames, lookups
from tlslab_probe.events import loaded, qualified, running_loop
from tlslab_probe.type_names import Any  # noqa: F401


def other_loop(error, path):
    # type: (Any, list[tuple[Any, int]]) -> dict[str, Any] | None
    """Describe the outermost object of a package that belongs to another event loop than the running one."""
    running = running_loop()
    if running is None or not isinstance(error, RuntimeError):
        return None
    for frame, _ in path:
        thing = frames.receiver(frame) if frames.owner(frame.f_code) == "package" else None
        fields = lookups.fields_of(thing)
        loop = fields.get("_loop")  # type: Any
        if loop is not running and hasattr(type(loop), "is_running"):
            # An object that raises the error itself has a reason of its own, such as being closed.
            return None if frames.receiver(path[-1][0]) is thing else _described(thing, fields, loop)
    return None


def _described(thing, fields, loop):
    # type: (Any, dict[str, Any], Any) -> dict[str, Any]
    state = "closed" if loop.is_closed() else "running" if loop.is_running() else "stopped"
    parts = [qualified(type(one)) for one in fields.values() if lookups.namespace(one).get("_loop") is loop]
    return {"thing": qualified(type(thing)), "state": state, "parts": parts}


def cancelled(path):
    # type: (list[tuple[Any, int]]) -> dict[str, Any] | None
    """Describe the requests that cancellations had left in a pool, if that pool failed as it was closed."""
    left_in = loaded("tlslab_probe.cancellations", "ever_left_in")
    is_closing = path and path[-1][0].f_code.co_name in ("close", "aclose")
    return left_in(frames.receiver(path[-1][0])) if left_in and is_closing else None
