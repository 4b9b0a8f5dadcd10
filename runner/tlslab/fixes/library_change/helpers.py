"""Finds the imports, definitions and files that hunks need, when they are moved to the other release."""

import ast
import re
from collections.abc import Sequence
from functools import cache, cached_property

from tlslab.fixes.library_change import shapes
from tlslab.fixes.library_change.hunks import Hunk, Module

_OWN = ("self", "cls")


class Helpers:
    """What the release on one side has, and the other lacks."""

    def __init__(self, hunks: Sequence[Hunk], side: int) -> None:
        self._hunks = hunks
        self._side = side
        self._needs = cache(self._needed_by)
        self._words = cache(self._words_of_the_other)

    def of(self, chosen: Sequence[Hunk]) -> list[Hunk]:
        """Return the further hunks that define what the chosen ones use, and so on."""
        found = list(chosen)
        for hunk in found:
            found += [helper for helper in self._needs(hunk) if helper not in found]
        return found[len(chosen) :]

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


def _words_of(node: ast.Import | ast.ImportFrom) -> set[str]:
    """Return the parts of the names in an import. `from . import x` also has an empty one."""
    module = [node.module or ""] if isinstance(node, ast.ImportFrom) else []
    return set(re.split(r"[. ]", " ".join([*module, *(alias.name for alias in node.names)])))


def _is_imported(hunk: Hunk, words: set[str]) -> bool:
    module = hunk.module
    is_named = module.dotted.rpartition(".")[2] in words or ("" in words and "__init__" in module.name)
    return is_named and not hunk.is_inside and "." not in hunk.unit
