"""Finds the imports, definitions and files that hunks need, when they are moved to the other release."""

import ast
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from tlslab.fixes.library_change import shapes
from tlslab.fixes.library_change.hunks import Hunk, Module

_OWN = ("self", "cls")


@dataclass(frozen=True)
class Mixture:
    """One release with some hunks of the other."""

    base: int
    """The side of the release that runs."""
    hunks: Sequence[Hunk]
    helpers: Sequence[Hunk] = ()
    """Further hunks, which define what those use."""
    kept: Collection[Hunk] = ()
    """Those of both whose old lines stay, since other code still uses the names that they bind."""


class Helpers:
    """Completes the hunks that the release on side `base` takes."""

    def __init__(self, hunks: Sequence[Hunk], base: int) -> None:
        self._hunks = hunks
        self._side = 1 - base
        self._needs = cache(self._needed_by)
        self._words = cache(self._words_of_the_other)

    def mixture(self, chosen: Sequence[Hunk]) -> Mixture:
        taken, found = set(chosen), list(chosen)
        for hunk in found:
            found += [helper for helper in self._needs(hunk) if helper not in taken]
            taken.update(self._needs(hunk))
        helpers = found[len(chosen) :]
        kept = {hunk for hunk in helpers if hunk.is_import}
        for hunk in found:
            if any(not self._users.get(name, set()) <= taken - kept for name in self._lost_by(hunk)):
                kept.add(hunk)
        return Mixture(1 - self._side, chosen, helpers, kept)

    def _lost_by(self, hunk: Hunk) -> set[str]:
        return set() if hunk.is_inside else defined_by(hunk, 1 - self._side) - defined_by(hunk, self._side)

    @cached_property
    def _users(self) -> dict[str, set[Hunk]]:
        """The hunks that stop using each name."""
        users: dict[str, set[Hunk]] = {}
        for hunk in self._hunks:
            for name in _used_by(hunk, 1 - self._side) - _used_by(hunk, self._side):
                users.setdefault(name, set()).add(hunk)
        return users

    @cached_property
    def _definers(self) -> dict[str, list[Hunk]]:
        definers: dict[str, list[Hunk]] = {}
        for hunk in self._hunks:
            for name in defined_by(hunk, self._side) - defined_by(hunk, 1 - self._side):
                definers.setdefault(name, []).append(hunk)
        return definers

    def _needed_by(self, hunk: Hunk) -> list[Hunk]:
        nodes = list(shapes.walk(hunk.parts[self._side].nodes))
        attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
        local = {node.id for node in nodes if isinstance(node, ast.Name)}
        local |= {node.attr for node in attributes if getattr(node.value, "id", None) in _OWN}
        local |= {"annotations"} if nodes else set()  # of __future__
        local |= self._lost_by(hunk)  # it may have moved
        needs = [one for one in self._defining(local) if one.module is hunk.module and one.module.is_in_both]
        for words in (_words_of(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)):
            needs += [one for one in self._defining(words) if _is_imported(one, words)]
        needs += self._defining({node.attr for node in attributes if self._is_new(node.attr)})
        return list(dict.fromkeys(needs))

    def _defining(self, names: set[str]) -> list[Hunk]:
        return [hunk for name in sorted(names) for hunk in self._definers.get(name, ())]

    def _is_new(self, name: str) -> bool:
        """Check that the other release does not have an attribute's name for something else."""
        definers = self._definers.get(name, ())
        return len(definers) == 1 and name not in self._words(definers[0].module)

    def _words_of_the_other(self, module: Module) -> set[str]:
        source = module.sources[1 - self._side]
        nodes = shapes.walk([source.tree] if source else [])
        return {node.attr for node in nodes if isinstance(node, ast.Attribute)}


def defined_by(hunk: Hunk, side: int) -> set[str]:
    """Return the names that code elsewhere can use: of a module, in a module or a class, or on `self`."""
    nodes = hunk.parts[side].nodes
    if not hunk.module.is_in_both:
        return {hunk.module.dotted.rpartition(".")[2]} if nodes else set()
    if not hunk.is_inside:
        return {name for node in nodes for name in shapes.bound_names(node)}
    attributes = (node for node in shapes.walk(nodes) if isinstance(node, ast.Attribute))
    stored = (node for node in attributes if isinstance(node.ctx, ast.Store))
    return {node.attr for node in stored if getattr(node.value, "id", None) in _OWN}


def _used_by(hunk: Hunk, side: int) -> set[str]:
    used: set[str] = set()
    for node in shapes.walk(hunk.parts[side].nodes):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            used.add(node.id)
        elif isinstance(node, ast.Attribute):
            used.add(node.attr)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            words = _words_of(node)
            is_own = getattr(node, "level", 0) or hunk.module.dotted.partition(".")[0] in words
            used |= words if is_own else set()
    return used


def _words_of(node: ast.Import | ast.ImportFrom) -> set[str]:
    """Return the parts of the names in an import. `from . import x` also has an empty one."""
    module = [node.module or ""] if isinstance(node, ast.ImportFrom) else []
    return set(re.split(r"[. ]", " ".join([*module, *(alias.name for alias in node.names)])))


def _is_imported(hunk: Hunk, words: set[str]) -> bool:
    module = hunk.module
    is_named = module.dotted.rpartition(".")[2] in words or ("" in words and "__init__" in module.name)
    return is_named and not hunk.is_inside and "." not in hunk.unit
