"""The names that patches rebind, with what each held when it was last checked."""

from tlslab_probe import frames
from tlslab_probe.events import emit, qualified, text
from tlslab_probe.type_names import Any  # noqa: F401

WATCHED = {
    "socket": ("socket",),
    "ssl": ("SSLContext", "SSLSocket"),
    "select": ("select", "poll", "epoll"),
    "selectors": ("DefaultSelector",),
    "time": ("sleep",),
    "urllib3.util.ssl_": ("SSLContext",),
    "requests.packages.urllib3.util.ssl_": ("SSLContext",),
    "OpenSSL.SSL": ("Connection",),
}
PATCHERS = {"patch_all": "gevent/", "monkey_patch": "eventlet/"}

_bindings = []  # type: list[list[Any]]  # [namespace, attribute, dotted name, original, current]


def watch(module):
    # type: (Any) -> None
    if any(binding[0] is module.__dict__ for binding in _bindings):
        return
    for attribute in WATCHED.get(module.__name__, ()):
        value = module.__dict__.get(attribute)
        name = "%s.%s" % (module.__name__, attribute)
        _bindings.append([module.__dict__, attribute, name, value, value])
        emit("binding", name=name, value=qualified(value))


def _assignment_line(code, last, attribute):
    # type: (Any, int, str) -> int
    """Look back from a line for that of an assignment, which may be noticed some lines later."""
    for line in range(last, code.co_firstlineno - 1, -1):
        source = frames.source_line(code.co_filename, line)
        if "setattr" in source or "delattr" in source or attribute + "=" in source.replace(" ", ""):
            return line
    return last


def have_changed():
    # type: () -> bool
    for binding in _bindings:  # noqa: SIM110  (any() is slower, and this is a hot path)
        if binding[0].get(binding[1]) is not binding[4]:
            return True
    return False


def report_changes(frame=None, last_line=0):
    # type: (Any, int) -> None
    """Report each name that was rebound. With no frame, no code was being followed, so no line is known."""
    for binding in _bindings:
        namespace, attribute, name, _, known = binding
        if namespace.get(attribute) is not known:
            value = binding[4] = namespace.get(attribute)
            stack = []  # type: list[Any]
            if frame:
                line = _assignment_line(frame.f_code, last_line, attribute)
                stack = frames.describe(frames.positions(frame.f_back) + [(frame.f_code, line)])
            emit("rebind", name=name, old=qualified(known), new=qualified(value), stack=stack)


def report_patcher(frame):
    # type: (Any) -> None
    if PATCHERS[frame.f_code.co_name] in frame.f_code.co_filename:
        options = dict(frame.f_locals, **frame.f_locals.get("on", {}))  # eventlet takes **on
        emit(
            "patcher",
            function=frame.f_code.co_name,
            switched_off=sorted(text(name) for name, value in options.items() if value is False),
            stack=frames.describe(frames.positions(frame.f_back)),
        )


def replaced():
    # type: () -> dict[int, Any]
    """Return the namespace and the dotted name of each original that has been replaced, by its id."""
    changed = [b for b in _bindings[::-1] if b[4] is not b[3]]
    patches = set(id(b[4]) for b in changed)  # one name's original may be another's patch
    return dict((id(b[3]), (b[0], b[2])) for b in changed if b[3] is not None and id(b[3]) not in patches)
