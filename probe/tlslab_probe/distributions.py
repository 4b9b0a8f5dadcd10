"""Reports which distribution installed each folder of site-packages, where their names differ."""

import os
import re
import sys

from tlslab_probe import pausing
from tlslab_probe.events import emit, text
from tlslab_probe.type_names import Any, Iterator  # noqa: F401

DEEPEST = 4  # folders of a namespace package, as in opentelemetry/exporter/otlp/proto
_LISTS = ("RECORD", "installed-files.txt", "top_level.txt")

_reported = []  # type: list[bool]


def _listing(folder):
    # type: (str) -> str
    """Return a distribution's files, one a line, from the best list that it has."""
    for name in _LISTS:
        try:
            with open(os.path.join(folder, name), "rb") as opened:
                listed = opened.read().decode("utf-8", "replace")
        except EnvironmentError:
            continue
        return listed.replace("\n", "/\n") if name == "top_level.txt" else listed
    return ""


def _installed():
    # type: () -> Iterator[tuple[str, str]]
    for site in sys.path:
        if site.endswith(("site-packages", "dist-packages")) and os.path.isdir(site):
            for entry in os.listdir(site):
                if entry.endswith((".dist-info", ".egg-info")):
                    name = entry.rpartition(".")[0].partition("-")[0]
                    yield text(name), _listing(os.path.join(site, entry))


def _owners(listings, parent="", depth=1):
    # type: (dict[str, str], str, int) -> dict[str, str]
    """Map each folder or module in `parent` to its distribution. A shared folder is divided further."""
    pattern = r"(?m)^(?:\.\./)?(%s\w+)(?:/|\.py\b|\.[\w.-]*so\b)" % re.escape(parent)
    claims = {}  # type: dict[str, list[str]]
    for name, listing in listings.items():
        for path in set(re.findall(pattern, listing)):
            if not path.endswith(("__pycache__", "__init__")):
                claims.setdefault(path, []).append(name)
    owners = {}
    for path, names in claims.items():
        if len(names) == 1:
            owners[path] = names[0]
        elif depth < DEEPEST:
            owners.update(_owners(dict((name, listings[name]) for name in names), path + "/", depth + 1))
    return owners


def report():
    # type: () -> None
    if _reported:
        return
    _reported.append(True)
    try:
        with pausing.doing_io():
            owners = _owners(dict(_installed()))
    except Exception:
        return  # the runner then goes by the folders' names
    differing = dict((path, name) for path, name in owners.items() if path.lower() != name.lower())
    if differing:
        emit("distributions", owners=differing)
