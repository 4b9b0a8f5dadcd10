"""From the timeline's events to who patched what, what was left alone, and what went stale."""

from tlslab.execution.observation import Event, Observation, frames
from tlslab.results.model import Rebinding, Stale, Unpatched

# What a monkey-patcher is expected to replace, and the argument of its that decides.
_OPTIONS = {
    "socket.socket": "socket",
    "ssl.SSLContext": "ssl",
    "select.select": "select",
    "select.poll": "select",
    "time.sleep": "time",
}


def _distinct(events: list[Event], *keys: str) -> list[Event]:
    """Each worker of a service reports the same things."""
    found: dict[str, Event] = {}
    for event in events:
        found.setdefault(repr([event[key] for key in keys]), event)
    return list(found.values())


def timeline(seen: Observation) -> list[Rebinding]:
    return [
        Rebinding(name=event["name"], old=event["old"], new=event["new"], stack=frames(event["stack"]))
        for event in _distinct(seen.of("rebind"), "name", "old", "new", "stack")
    ]


def unpatched(seen: Observation) -> list[Unpatched]:
    """Only of interest once something has been patched, or greenlets are in use."""
    patchers = seen.of("patcher")
    if not patchers and not {"gevent", "eventlet"} & modules(seen):
        return []
    rebound = {event["name"] for event in seen.of("rebind")}
    found = []
    for event in _distinct(seen.of("binding"), "name"):
        option = _OPTIONS.get(event["name"])
        if option and event["value"] and event["name"] not in rebound:
            culprit = next((patcher for patcher in patchers if option in patcher["switched_off"]), None)
            found.append(
                Unpatched(
                    name=event["name"],
                    value=event["value"],
                    option=f"{option}=False" if culprit else None,
                    stack=frames(culprit["stack"]) if culprit else [],
                )
            )
    return found


def stale(seen: Observation) -> list[Stale]:
    return [
        Stale(holder=event["holder"], name=event["name"], stack=frames(event["stack"]))
        for event in _distinct(seen.of("stale"), "holder")
    ]


def modules(seen: Observation) -> set[str]:
    return {name for event in seen.of("modules") for name in event["names"]}
