"""Finds the strings in the user's code that give a proxy's URL."""

import ast
import re
from collections.abc import Collection
from typing import NamedTuple

from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import Codebase
from tlslab.fixes.source.source_file import SourceFile

_URL = re.compile(r"""(?i)[a-z]*["']+(https?)://([^/\s]*?)/?["']+""")
_PLACEHOLDER = re.compile(r"[{%$]|^$|[:@]$")
_KEYS = ("https", "https://", "all", "all://")


class BareUrl(NamedTuple):
    """A string that has a scheme and at most an address, and no path."""

    source: SourceFile
    node: ast.expr
    scheme: str
    address: str
    """As it is written, without a log-in."""

    @property
    def scheme_at(self) -> int:
        return self.source.start(self.node) + self.source.of(self.node).index("://") - len(self.scheme)


def bare_urls(project: Codebase) -> list[BareUrl]:
    found = []
    for source, node in project.find(ast.expr):
        may_be_one = isinstance(node, ast.Constant | ast.List)  # an f-string is parsed as a list
        if may_be_one and (url := _URL.fullmatch(source.of(node))) and not _is_a_key(source, node):
            found.append(BareUrl(source, node, url[1].lower(), url[2].rpartition("@")[2].lower()))
    return found


def of_proxies(project: Codebase, proxies: Collection[str]) -> list[BareUrl]:
    """Return the https:// strings that name one of these HOST:PORT, or else those that build a proxy's."""
    urls = [url for url in bare_urls(project) if url.scheme == "https"] if proxies else []
    named = [url for url in urls if url.address in proxies]
    return named or [url for url in urls if _PLACEHOLDER.search(url.address) and _is_a_proxys(url)]


def _is_a_key(source: SourceFile, node: ast.expr) -> bool:
    parent = source.parent(node)
    is_index = isinstance(parent, ast.Subscript) and parent.slice is node
    return is_index or (isinstance(parent, ast.Dict) and node in parent.keys)


def _is_a_proxys(url: BareUrl) -> bool:
    """Check what the finished string is given to. This only chooses what to try: a run decides."""
    source, value = url.source, url.node
    while _builds_on(parent := source.parent(value), value) and isinstance(parent, ast.expr):
        value = parent
    match parent:
        case ast.Dict():
            key = parent.keys[parent.values.index(value)] if value in parent.values else None
            return getattr(key, "value", None) in _KEYS
        case ast.keyword():
            word = parent.arg or ""
        case ast.Call():
            word = names.last_name(parent.func)
        case ast.Assign():
            word = " ".join(map(source.of, parent.targets))
        case ast.Return() if function := source.function(parent):
            word = function.name
        case _:
            return False
    return "prox" in word.lower()


def _builds_on(parent: ast.AST | None, value: ast.expr) -> bool:
    is_call = isinstance(parent, ast.Call) and parent.func is value
    return is_call or isinstance(parent, ast.BinOp | ast.Attribute)
