"""Cautions for a change that turns off a check of certificates, or what the environment sets."""

import ast
import re
from collections.abc import Iterator, Sequence

from tlslab.fixes.cure import Cure
from tlslab.fixes.source import counterparts, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import SourceFile
from tlslab.fixes.suite_edits import OF_TESTS

_CHECKS = re.compile(r"verify(_ssl|_certs)?|ssl|(check|assert)_hostname|validate_cert")
_NO_CHECKS = ("CERT_NONE", "VERIFY_NONE", "_create_unverified_context", "_create_stdlib_context")
_Site = Located[ast.AST]


def find(cure: Cure) -> Iterator[str]:
    before, after = cure.before.project, cure.after
    files = [name for name in cure.edited if not OF_TESTS.search(name)]
    was_off = _checks_off(before, files)
    for off in counterparts.unmatched(
        _checks_off(after, files), was_off, lambda one: counterparts.home(*one), bool
    ):
        yield f"It turns off a check of the server's certificate at {off}"
    for off in counterparts.unmatched(
        _ignoring_variables(after, files), _ignoring_variables(before, files), bool
    ):
        yield f"The proxies and CAs that the environment names no longer reach the client at {off}"


def _ignoring_variables(project: Codebase, files: Sequence[str]) -> list[_Site]:
    """Return each `trust_env=False`, with which a client ignores the proxies and CAs that variables name."""
    return [
        Located(source, value)
        for source in project.named(files)
        for word, value in _named_values(source)
        if word == "trust_env" and _may_be_off(source, value)
    ]


def _named_values(source: SourceFile) -> list[tuple[str, ast.expr]]:
    """Return each value that is given under a name: as a keyword, an attribute or a key."""
    given = [(one.arg or "", one.value) for one in source.find(ast.keyword)]
    targets: list[ast.expr] = [*source.find(ast.Attribute), *source.find(ast.Subscript)]
    given += [(_word(one), value) for one in targets if (value := names.assigned(source, one))]
    for table in source.find(ast.Dict):
        given += [(str(getattr(k, "value", "")), v) for k, v in zip(table.keys, table.values, strict=True)]
    return given


def _word(target: ast.expr) -> str:
    return (
        str(getattr(target.slice, "value", ""))
        if isinstance(target, ast.Subscript)
        else names.last_name(target)
    )


def _checks_off(project: Codebase, files: Sequence[str]) -> list[_Site]:
    found: list[_Site] = []
    for source in project.named(files):
        given = _named_values(source)
        found += [
            Located(source, v) for word, v in given if _CHECKS.fullmatch(word) and _may_be_off(source, v)
        ]
        words = ((one, str(getattr(one, "value", ""))) for one in source.find(ast.expr))
        found += [Located(source, one) for one, text in words if (names.last_name(one) or text) in _NO_CHECKS]
    return found


def _may_be_off(source: SourceFile, value: ast.AST, depth: int = 0) -> bool:
    match value:
        case ast.Constant(value=literal):
            return literal in (False, 0)
        case ast.BoolOp(values=choices):
            return any(_may_be_off(source, one, depth) for one in choices)
        case ast.IfExp(body=first, orelse=second):
            return _may_be_off(source, first, depth) or _may_be_off(source, second, depth)
        case ast.Name() if depth < 3:
            given = (names.assigned(source, one) for one in names.resolve(source, value))
            return any(_may_be_off(source, one, depth + 1) for one in given if one)
    return False
