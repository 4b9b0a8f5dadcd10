"""Runs a cell's set-up code and then its script, as Python itself would run the script."""

import json
import os
import sys

from tlslab_probe import failures, hooks
from tlslab_probe.type_names import Any  # noqa: F401


def _execute(path, namespace):
    # type: (str, dict[str, Any]) -> None
    namespace["__file__"] = path
    if sys.version_info[0] == 2:
        __import__("__builtin__").execfile(path, namespace)
    else:
        with open(path, "rb") as source:
            code = compile(source.read(), path, "exec")
        exec(code, namespace)


def _running(path):
    # type: (Any) -> Any
    path = os.path.abspath(path if isinstance(path, str) else path.encode("utf-8"))
    return lambda *_: _execute(path, {"__name__": "tlslab_setup"})


def schedule(steps):
    # type: (list[list[str]]) -> None
    """Schedule each [when, file] of TLSLAB_SETUP. When is "start", "first request" or "import MODULE"."""
    for when, path in steps:
        if when == "first request":
            failures.before_first_request.append(_running(path))
        elif when != "start":
            hooks.after_import(str(when.split()[1]), _running(path))
    for when, path in steps:
        if when == "start":
            _running(path)()


def run():
    # type: () -> None
    del sys.argv[0]
    path = os.path.abspath(sys.argv[0])
    sys.path[0] = os.path.dirname(path)
    namespace = sys.modules["__main__"].__dict__
    namespace["__doc__"] = None
    try:
        schedule(json.loads(os.environ.pop("TLSLAB_SETUP", "[]")))
        _execute(path, namespace)
    except BaseException:
        failures.report("script", *sys.exc_info())
        raise
