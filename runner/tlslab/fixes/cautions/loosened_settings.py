"""Cautions against a change that loosens a limit, a wait or a timeout which is kept as a setting.

The code that reads a setting is often a framework's, so here its name says what it is. No value is quoted.
"""

import ast
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from tlslab.fixes.cautions.evidence import flow_controls, loosening
from tlslab.fixes.cautions.evidence.flow_controls import Control, Kind
from tlslab.fixes.cure import Cure
from tlslab.fixes.source import amounts, names
from tlslab.fixes.source.amounts import Amount
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import SourceFile
from tlslab.spec.change import source_of

_NUMBER = r"""["']?(?P<value>-?\d+(?:\.\d+)?|(?i:null|none|inf))(?P<unit>(?:/?[a-z]{1,6})?)(?![\w.:-])"""
_ENTRY = re.compile(rf"""(?P<key>[A-Za-z_][\w.-]*)["']?\s*[=:>]\s*{_NUMBER}""")
_OPTION = re.compile(rf"""(?<![\w-])--(?P<key>[a-z][\w-]*)["',\s]+{_NUMBER}""")
_HEADING = re.compile(r"""\s*(?:\[+(?P<section>[^\]]+)\]+|["']?(?P<key>[\w.-]+)["']?\s*[:=]\s*\{?)\s*$""")


class _Setting(NamedTuple):
    amount: Amount
    place: str
    unit: str = ""


_Settings = dict[tuple[str, ...], _Setting]
"""By path: the sections or classes around each, and then its own name."""


def find(cure: Cure) -> Iterator[str]:
    for name, after in cure.cell.workload.edits:
        if name not in cure.edited:
            before = source_of(cure.fault.cell, name)
            yield from _compare(cure, _of_text(name, before), _of_text(name, after), is_python=False)
        elif (old := cure.before.project.sources.get(name)) and (new := cure.after.sources.get(name)):
            settings = _of_python(cure.before.project, old), _of_python(cure.after, new)
            yield from _compare(cure, *settings, is_python=True)


def _compare(cure: Cure, before: _Settings, after: _Settings, is_python: bool) -> Iterator[str]:
    known = flow_controls.of(cure.before.project)
    for path in {**before, **after}:
        old, new = before.get(path), after.get(path)
        reader = _reader(known, path[-1])
        if old is None and new and reader and not is_python:  # it overrides the default in the code
            old = _Setting(reader.amount, new.place)
        kind = reader.kind if reader else next(filter(None, map(flow_controls.kind_of, path[::-1][:2])), None)
        if old is None or kind is None or (is_python and _is_followed(known, old.amount)):
            continue
        if new is None and not is_python:
            yield f"It removes your {kind} `{path[-1]}` at {old.place}, {loosening.RISKS[kind]}"
        elif new and (new.unit != old.unit or _is_looser(kind, path[-1], old.amount, new.amount)):
            yield loosening.caution(kind, path[-1], old.place)


def _reader(known: list[Control], key: str) -> Control | None:
    """Return a control in the code that gets its value through this key."""
    return next((one for one in known if key.lower() in map(str.lower, one.amount.keys)), None)


def _is_followed(known: list[Control], amount: Amount) -> bool:
    """Check that the number reaches a control in the code, and so is judged there."""
    return any(amount.literals & one.amount.literals for one in known)


def _is_looser(kind: Kind, name: str, old: Amount, new: Amount) -> bool:
    return loosening.is_looser(kind, *(flow_controls.normalised(kind, name, one) for one in (old, new)))


def _of_python(project: Codebase, source: SourceFile) -> _Settings:
    """Return the numbers that a module or a class assigns to names."""
    found: _Settings = {}
    for target in source.find(ast.Name):
        if (value := names.assigned(source, target)) and not source.function(target):
            amount = amounts.of(project, source, value)
            if amount.literals or amount.number == math.inf:
                owner = getattr(names.scope(source, target), "name", "")
                found[owner, "", target.id] = _Setting(amount, str(Located(source, target)))
    return found


def _of_text(name: str, data: bytes) -> _Settings:
    """Return the numbers in a file of keys and values, such as YAML, TOML, JSON, INI or `.env`."""
    found: _Settings = {}
    headings: list[tuple[int, str]] = []
    for number, whole in enumerate(data.decode(errors="replace").splitlines(), 1):
        line = re.sub(r"(^|\s)[#;].*", "", whole)
        if not line.strip():
            continue
        heading = _HEADING.match(line)
        depth = -1 if heading and heading["section"] else len(line) - len(line.lstrip())
        headings = [one for one in headings if one[0] < depth]
        for entry in (*_ENTRY.finditer(line), *_OPTION.finditer(line)):
            path = (*(text for _, text in headings), entry["key"])
            while path in found:  # as in a list of like entries
                path = ("", *path)
            value = float(entry["value"]) if amounts.NUMBER.fullmatch(entry["value"]) else math.inf
            found[path] = _Setting(Amount.exactly(value), f"{name}:{number}", entry["unit"])
        headings += [(depth, heading["section"] or heading["key"])] if heading else []
    return found
