"""Cautions against taking the timeout off a pool, where the user's code expects that it can run out."""

import ast
from collections.abc import Iterator

from tlslab.fixes.cure import Cure
from tlslab.fixes.source import arguments, names
from tlslab.fixes.source.codebase import Codebase

_ERRORS = ("PoolTimeout", "TimeoutException")


def find(cure: Cure) -> Iterator[str]:
    before = cure.before.project
    if not cure.edited or _endless_waits(cure.after) <= _endless_waits(before):
        return
    for site in before.reads():
        name = names.qualified(*site) or names.last_name(site.node)
        if name.endswith(_ERRORS):
            yield f"The code at {site} expects {name}, which a full pool would no longer raise"
            return


def _endless_waits(project: Codebase) -> int:
    given = (one.value for _, call in project.calls() for one in arguments.keywords(call, "pool"))
    return sum(isinstance(value, ast.Constant) and value.value is None for value in given)
