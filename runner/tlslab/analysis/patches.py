"""Reads the timeline's events: who patched what, what was left alone, and what went stale."""

from collections.abc import Callable, Iterable

from pydantic import BaseModel

from tlslab.analysis import made
from tlslab.analysis.judgement import Judgement
from tlslab.execution.events import E, Event
from tlslab.execution.observation import Observation
from tlslab.results.model import Frame, Rebinding, Stale, Unpatched

# What a monkey-patcher is expected to replace, and the argument of its that decides.
_OPTIONS = {
    "socket.socket": "socket",
    "ssl.SSLContext": "ssl",
    "select.select": "select",
    "select.poll": "select",
    "time.sleep": "time",
}
RESOLVER = "getaddrinfo"


class Binding(Event):
    KIND = "binding"
    name: str
    value: str | None


class Rebind(Event):
    KIND = "rebind"
    name: str
    old: str | None
    new: str | None
    stack: list[Frame]


class Patcher(Event):
    KIND = "patcher"
    switched_off: list[str]
    stack: list[Frame]


class Use(BaseModel):
    """A line that reads a stale name."""

    line: int
    code: str
    function: str
    function_end: int


class StaleName(Event):
    KIND = "stale"
    holder: str
    name: str
    stack: list[Frame]
    file: str = ""
    """The holder's."""
    uses: tuple[Use, ...] = ()
    is_instance: bool = False
    is_watched: bool = True
    """The timeline follows `name`. Any other counts only on a fault's stack."""

    @property
    def attribute(self) -> str:
        return self.name.rpartition(".")[2]


class Modules(Event):
    KIND = "modules"
    names: list[str]


def with_timeline(run: Judgement, seen: Observation) -> Judgement:
    """Add all that the timeline's run showed to a judgement."""
    modules = sorted({name for event in seen.of(Modules) for name in event.names})
    uses_greenlets = seen.of(Patcher) or {"gevent", "eventlet"} & set(modules)
    return run.but(
        modules=modules,
        lines_run=made.lines_run(seen),
        makings=made.makings(seen),
        timeline=[
            Rebinding(name=event.name, old=event.old, new=event.new, stack=event.stack)
            for event in _distinct(seen.of(Rebind), lambda e: (e.name, e.old, e.new, e.stack))
        ],
        stale=[
            Stale(holder=event.holder, name=event.name, stack=event.stack)
            for event in _distinct(seen.of(StaleName), lambda event: event.holder)
            if event.is_watched and not event.is_instance
        ],
        unpatched=_unpatched(seen) if uses_greenlets else [],
    )


def _distinct(events: Iterable[E], key: Callable[[E], object]) -> list[E]:
    """Drop repeats, since each worker of a service reports the same things."""
    found: dict[str, E] = {}
    for event in events:
        found.setdefault(repr(key(event)), event)
    return list(found.values())


def _unpatched(seen: Observation) -> list[Unpatched]:
    rebound = {event.name for event in seen.of(Rebind)}
    found = []
    for event in _distinct(seen.of(Binding), lambda event: event.name):
        option = _OPTIONS.get(event.name)
        if option and event.value and event.name not in rebound:
            item = Unpatched(name=event.name, value=event.value)
            if patcher := next((one for one in seen.of(Patcher) if option in one.switched_off), None):
                item.option, item.stack = f"{option}=False", patcher.stack
            found.append(item)
    patchers = seen.of(Patcher)  # the timeline does not follow this name
    if patchers and all("dns" in one.switched_off for one in patchers):
        found.append(Unpatched(name=RESOLVER, value=None, option="dns=False", stack=patchers[0].stack))
    return found
