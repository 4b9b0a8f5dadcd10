"""A made-up diagnosis with lanes: three greenlets that block in turn, its control, and its fix."""

from tlslab.analysis.activity import activity_in
from tlslab.execution.observation import Observation
from tlslab.results.model import CellResult


def frame(file, line, owner="package", function=""):
    return {"file": file, "line": line, "owner": owner, "function": function}


_LAYERS = {"kind": "socket-layers", "pid": 1, "layers": ["client.tls.Wrapped", "tls.Connection"]}
_INJECTED = [frame("app.py", 1, "script"), frame("client/__init__.py", 4), frame("injector/tls.py", 8)]
_PATCHING = Observation(
    events=[
        {
            "kind": "rebind",
            "name": "client.Context",
            "old": None,
            "new": "client.tls.Context",
            "stack": _INJECTED,
        },
        {"kind": "patcher", "switched_off": ["select"], "stack": [frame("app.py", 2, "script")]},
    ]
)


def report_of(*lanes, **keys):
    lines = [["app.py", 9, "get(<url>)", "script"], ["client/wait.py", 5, "poller.poll(t)", "package"]]
    places = {"0": [0, None], "1": [0, 1]}
    return {"kind": "lanes", "pid": 1, "began": 100, "lanes": lanes, "lines": lines, "places": places, **keys}


def activity(*reports, patching=None):
    return activity_in(Observation(events=[*reports, _LAYERS | {"context": "client.tls.Context"}]), patching)


def _cell(name, role, delay, is_serial, **keys):
    starts = [round(number * delay * is_serial, 3) for number in range(3)]
    spans = [{"start": start, "end": round(start + delay, 3)} for start in starts]
    mark = "b1" if is_serial else "n1"
    lanes = [f"greenlet 0t {one['start'] * 1000:.0f}{mark} {one['end'] * 1000:.0f}" for one in spans]
    wait = {"state": "blocking", "place": 1, "packages": ["client"], "is_on_a_socket": True}
    if not is_serial:
        wait |= {
            "state": "network",
            "scheduler": "gevent",
            "entry": frame("gevent/select.py", 3, function="poll"),
        }
    return CellResult(
        id=name,
        role=role,
        verdict="serial" if is_serial else "concurrent",
        seconds=20 * delay,
        settings={"delay": delay},
        server={"spans": spans, "requests": 3, "seconds": spans[-1]["end"]},
        activity=activity(report_of(*lanes, wait=wait), patching=_PATCHING if is_serial else None),
        **keys,
    )


CONTROL = _cell("app.py/unchanged", "control", 0.2, True)
FIXED = _cell("app.py/patch-select", "remedy", 0.2, False)
SUBJECT = _cell(
    "app.py",
    "subject",
    1.0,
    True,
    findings=[{"kind": "blocking", "text": "app.py:9 (`get(<url>)`) blocked the hub."}],
    fixes=[{"name": "patch select", "verdict": "concurrent", "worked": True, "cell": FIXED.id}],
)


def cells():
    return [SUBJECT, CONTROL, FIXED]
