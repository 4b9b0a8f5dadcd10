"""Drops the setting with which the user's code has each connection closed after one request."""

import ast
from collections.abc import Iterator
from functools import partial

from tlslab.search.candidates import Candidate
from tlslab.search.candidates.edits.source import arguments, names
from tlslab.search.candidates.edits.source.file import Source
from tlslab.search.candidates.edits.subject import Drafts, Subject, offer

_CLOSING = {"force_close": True, "max_keepalive_connections": 0, "keepalive_expiry": 0}
_HINT = "If it was set for a server that drops idle connections, keep it"


def propose(subject: Subject) -> Iterator[Candidate]:
    if not subject.findings("connections"):
        return
    for source in subject.project.sources.values():
        for keyword in source.find(ast.keyword):
            if keyword.arg in _CLOSING and _value(keyword.value) == _CLOSING[keyword.arg]:
                name = f"drop {source.of(keyword)} at {source.place(keyword)}"
                yield from offer(name, 0.88, partial(_drop, source, keyword), _HINT)
        for value in source.find(ast.Constant):
            if _value(value) == "close" and _value(_key(source, value)) == "connection":
                name = f"keep the connection alive at {source.place(value)}"
                yield from offer(name, 0.88, partial(_keep_alive, source, value), _HINT)
    for finding in subject.findings("connections"):
        for position in subject.project.positions(finding.stack)[:1]:
            source, statement = position.source, position.statement
            for keyword in source.find(ast.keyword, statement) if statement else []:
                if keyword.arg == "stream" and _value(keyword.value) and not _streams(source):
                    hint = "A connection is kept only once its answer has been read to the end"
                    name = f"drop stream=True at {source.place(keyword)}"
                    yield from offer(name, 0.7, partial(_drop, source, keyword), hint)


def _value(node: ast.AST | None) -> object:
    value = node.value if isinstance(node, ast.Constant) else None
    return value.strip().lower() if isinstance(value, str) else value


def _key(source: Source, value: ast.expr) -> ast.expr | None:
    """The key that the value is given for, in a dictionary or by `headers[key] = value`."""
    parent = source.parent(value)
    if isinstance(parent, ast.Dict) and value in parent.values:
        return parent.keys[parent.values.index(value)]
    if isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Subscript):
        return parent.targets[0].slice
    return None


def _streams(source: Source) -> bool:
    return any(names.last_name(node).startswith(("iter_", "raw")) for node in source.find(ast.Attribute))


def _drop(source: Source, keyword: ast.keyword, drafts: Drafts) -> None:
    if isinstance(call := source.parent(keyword), ast.Call):
        arguments.remove(drafts[source], call, [keyword])


def _keep_alive(source: Source, value: ast.Constant, drafts: Drafts) -> None:
    drafts[source].replace(value, source.quoted("keep-alive"))
